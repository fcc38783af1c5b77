"""LmRegressor in scikit-learn's own checks, pipelines and folds."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import dataset

from lmpy import LmpyError, compare, cv, lasso, lm
from lmpy.sklearn import LmRegressor


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@parametrize_with_checks([LmRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_transforms_are_learned_inside_each_fold():
    d, right = dataset("cats").sample(frac=1, random_state=1), "~ ns(Bwt, 3) + Sex"
    ours = cross_val_predict(LmRegressor(right), d[["Bwt", "Sex"]], d["Hwt"], cv=KFold(4))
    np.testing.assert_allclose(ours, cv(lm(f"Hwt {right}", d), np.arange(144) // 36).predictions)


def test_rows_match_by_position_and_a_column_may_be_called_y():
    d = dataset("cats").rename(columns={"Bwt": "y"})
    fit = LmRegressor().fit(d[["y"]], d["Hwt"].reset_index(drop=True))
    np.testing.assert_allclose([fit.intercept_, *fit.coef_], lm("Hwt ~ y", d).coefficients)


def test_a_response_in_the_formula_is_refused():
    with pytest.raises(LmpyError, match="no response"):
        LmRegressor("y ~ x0").fit([[1], [2]], [1, 2])


def test_nothing_else_called_y_is_taken_for_the_target():
    cars = dataset("mtcars")
    grid = pd.MultiIndex.from_product([range(4), range(8)], names=["y", "x"])
    X, want = cars[["wt"]].set_axis(grid), lm("mpg ~ wt", cars).coefficients["wt"]
    assert LmRegressor("~ wt").fit(X, cars.mpg).coef_ == pytest.approx([want])
    doubled = LmRegressor("~ I(wt * y)", env={"y": 2}).fit(cars[["wt"]], cars.mpg)
    assert doubled.model_.coefficients.iloc[1] == pytest.approx(want / 2)
    with pytest.raises(LmpyError, match="y is not a column"):
        LmRegressor("~ wt + log(y)").fit(cars[["wt"]], cars.mpg)


def test_coef_follows_the_columns_of_x_or_is_absent():
    cars = dataset("mtcars")
    X, b = cars[["disp", "hp", "wt"]], lm("mpg ~ wt + hp", cars).coefficients
    np.testing.assert_allclose(LmRegressor("~ wt + hp").fit(X, cars.mpg).coef_, [0, b.hp, b.wt])
    selector = SelectFromModel(LmRegressor("~ wt + hp + disp"), max_features=1, threshold=-np.inf)
    assert list(selector.fit(X, cars.mpg).get_feature_names_out()) == ["wt"]
    for formula in "~ wt * hp", "~ log(wt) + hp + disp", "~ wt + offset(hp)":
        assert not hasattr(LmRegressor(formula).fit(X, cars.mpg), "coef_")


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['sklearn'] = None; import lmpy.sklearn"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.strip().endswith('pip install "lmpy[sklearn]".')


AIR = dataset("airquality")[["Ozone", "Wind", "Month"]]
KEPT = AIR.dropna()


@pytest.mark.parametrize("right", ["~ Wind", "~ ns(Wind, 3)"])
@pytest.mark.parametrize(
    "splitter",
    [
        KFold(4, shuffle=True, random_state=0),
        splitters.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        splitters.GroupKFold(3),
        splitters.LeaveOneGroupOut(),
        splitters.TimeSeriesSplit(3, gap=2),
        splitters.ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_cv_takes_a_splitter(splitter, right):
    groups = "Month" if "Group" in type(splitter).__name__ else None
    pairs = list(splitter.split(KEPT, groups=KEPT.get(groups)))
    want = -splitters.cross_val_score(
        LmRegressor(right), KEPT, KEPT.Ozone, cv=pairs, scoring="neg_mean_squared_error"
    )
    data = KEPT if "ns" in right else AIR  # as in R, knots are placed before rows are dropped
    m = lm(f"Ozone {right}", data)
    for result in cv(m, splitter, groups=groups), cv(m, pairs), cv(m, iter(pairs)):
        np.testing.assert_allclose(result.table["mse"], want)
        assert result.n_unpredicted == 0
        assert "cross-validation" in str(result)
    table = compare(m, lm("Ozone ~ 1", data), folds=splitter, groups=groups)
    assert np.isclose(table.iloc[0].astype(float), result.mse).any()


def test_splits_of_the_whole_data_and_splits_that_cannot_be_used():
    m = lm("Ozone ~ Wind", AIR)
    assert cv(m, splitters.PredefinedSplit(AIR.Month)).mse == pytest.approx(cv(m, "Month").mse)
    with pytest.raises(LmpyError, match="divides a group"):
        cv(m, KFold(3), groups="Month")
    with pytest.raises(LmpyError, match="'groups' parameter"):
        cv(m, splitters.GroupKFold(3))
    with pytest.raises(LmpyError, match="same row"):
        cv(m, [([0, 1, 2], [2, 3])])
    with pytest.raises(LmpyError, match="hold out each row once"):
        lasso("Ozone ~ .", AIR, folds=splitters.TimeSeriesSplit(3))
    paths = [lasso("Ozone ~ .", AIR, folds=f) for f in (KFold(4), np.arange(116) // 29)]
    assert paths[0].lambda_ == paths[1].lambda_
