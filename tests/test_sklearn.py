"""LmRegressor in scikit-learn's own checks, pipelines and folds."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import dataset

from lmpy import LmpyError, cv, lm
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
