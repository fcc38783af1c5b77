"""ridge against MASS, lasso against glmnet and pcr against pls, with their paths and plots."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import assert_matches, dataset, reference

import lmpy
from lmpy import LmpyError, lasso, lm, pcr, ridge
from lmpy.estimators.penalized import compressed

R = reference("estimators")
CARS = dataset("mtcars")

SHRUNK = {
    "plain": "mpg ~ .",
    "no_intercept": "mpg ~ 0 + wt + hp + qsec",
    "collinear": "mpg ~ wt + I(2 * wt) + factor(cyl)",
    "wide": "mpg ~ .^2",
}
NETS = {
    "lasso": ("mpg ~ .", {}),
    "mixed": ("mpg ~ .", {"alpha": 0.3}),
    "ridge": ("mpg ~ .", {"alpha": 0}),
    "weighted": ("mpg ~ .", {"weights": "carb", "alpha": 0.8}),
    "raw": ("mpg ~ .", {"standardize": False}),
    "no_intercept": ("mpg ~ 0 + .", {"alpha": 0.5}),
}


@pytest.fixture
def engine(solver, monkeypatch):
    """On the paths for large data, factor each fold rather than write it out."""
    if solver != "householder":
        monkeypatch.setattr(compressed, "MAX_WRITTEN_CELLS", 0)


def in_turn(count, n=32):
    return np.arange(n) % count


def wide_frame(n=40, p=120):
    rng = np.random.default_rng(1)
    d = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return d.assign(y=3 * d.x0 - 2 * d.x1 + rng.normal(size=n))


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("name", SHRUNK)
def test_ridge_matches_mass(name):
    m = ridge(SHRUNK[name], CARS, lambda_=[0.1, 3, 10, 200])
    assert_matches(m.path, R[f"ridge {name}"])
    assert_matches(m.table["GCV"], R[f"ridge {name} GCV"])
    assert m.criterion == ("LOO" if name == "wide" else "GCV")
    assert m.lambda_ == m.table[m.criterion].idxmin()


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("formula", SHRUNK.values())
def test_ridge_leave_one_out_is_that_of_refits(formula):
    w = CARS["carb"].to_numpy() - 1.0
    m = ridge(formula, CARS, lambda_=[0.5, 20], criterion="loo", weights=w)
    x, y = lmpy.model_matrix(m).to_numpy(), CARS["mpg"].to_numpy()
    sizes = np.append(0, m.sizes) if m.spec.terms.intercept else m.sizes
    for penalty, got in m.table["LOO"].items():
        errors = []
        for i in range(32):
            roots = np.sqrt(w * (np.arange(32) != i))
            stacked = np.vstack([x * roots[:, None], np.diag(np.sqrt(penalty) * sizes)])
            coef = np.linalg.lstsq(stacked, np.append(y * roots, 0 * sizes), rcond=None)[0]
            errors.append(y[i] - x[i] @ coef)
        assert got == pytest.approx(np.average(np.square(errors), weights=w), rel=1e-7)


def test_the_default_ridge_path_brackets_its_minimum():
    for formula, data in ("mpg ~ .", CARS), ("mpg ~ .^2", CARS), ("Hwt ~ .", dataset("cats")):
        m = ridge(formula, data)
        assert 0 < m.chosen < 99 and m.table["df"].iloc[-1] < 0.01


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("name", NETS)
def test_lasso_matches_glmnet(name):
    formula, options = NETS[name]
    for count in 5, 16:
        m = lasso(formula, CARS, lambda_=[0.01, 0.2, 2, 0.7], folds=in_turn(count), **options)
        scores = [*m.table["CV"], *m.table["SE"], m.lambda_min, m.lambda_1se]
        assert_matches(
            scores, R[f"lasso {name} {count}"], 1e-9 if m.settings["alpha"] in (0, 1) else 1e-3
        )
    assert m.lambda_ == m.lambda_1se
    path = m.path.reindex(columns=["(Intercept)", *CARS.columns[1:]], fill_value=0.0)
    assert_matches(path, R[f"lasso {name}"], 1e-6)
    assert ((path == 0) == (np.array(R[f"lasso {name}"]["values"]) == 0)).all(axis=None)


def test_lasso_has_glmnets_default_path():
    assert_matches(lasso("mpg ~ .", CARS, seed=1).path.index, R["lasso path"])
    assert_matches(lasso("mpg ~ .", CARS, alpha=0.5, seed=1).path.index, R["mixed path"])
    wide = lasso("mpg ~ .^2", CARS, nlambda=12, seed=1).table.reset_index()
    assert_matches(wide[["lambda", "df", "R2"]], R["wide path"], 1e-6)


@pytest.mark.parametrize("alpha", [1, 0.999, 0.5])
@pytest.mark.parametrize(
    "formula", ["mpg ~ I(qsec + 2000) + I((qsec + 2000)^2)", "mpg ~ wt + I(-wt) + hp", "mpg ~ .^2"]
)
def test_lasso_is_optimal_on_collinear_columns(formula, alpha):
    penalty = 1e-4
    m = lasso(formula, CARS, lambda_=penalty, alpha=alpha)
    x = lmpy.model_matrix(m).iloc[:, 1:]
    slopes = m.coefficients.iloc[1:] * x.std(ddof=0)
    pulls = ((x - x.mean()) / x.std(ddof=0)).T @ m.residuals / (32 * penalty)
    pulls -= (1 - alpha) * slopes / CARS["mpg"].std(ddof=0)
    assert (pulls.abs() <= alpha + 1e-5).all()
    np.testing.assert_allclose(pulls[slopes != 0], alpha * np.sign(slopes[slopes != 0]), atol=1e-5)


@pytest.mark.parametrize("alpha", [1, 0.99, 0.5])
@pytest.mark.parametrize("right", ["factor(carb) * factor(gear)", "I(qsec + 2000) * factor(carb)"])
def test_lasso_survives_the_ties_of_sparse_cells(right, alpha):
    m = lasso(f"mpg ~ {right}", CARS, alpha=alpha, nlambda=20, folds=in_turn(3))
    assert (m.table["R2"].diff().iloc[1:] > -1e-9).all() and np.isfinite(m.table).all(axis=None)


def test_lasso_finds_the_signal_among_more_columns_than_rows():
    slopes = lasso("y ~ .", wide_frame(), seed=1).coefficients.iloc[1:]
    assert list(slopes.abs().nlargest(2).index) == ["x0", "x1"] and (slopes == 0).sum() > 100


def test_lasso_needs_no_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert lasso("mpg ~ .", CARS, seed=1).coefficients["wt"] < 0


@pytest.mark.parametrize("alpha", [1, 0.4])
@pytest.mark.parametrize(("n", "p"), [(80, 6), (80, 30), (20, 30), (20, 90)])
@pytest.mark.parametrize("lambda_", [None, 0.02])
def test_lasso_agrees_with_scikit_learn(n, p, alpha, lambda_):
    from sklearn.linear_model import ElasticNet

    rng = np.random.default_rng(p)
    x = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.3, 3, p)
    y = x[:, :4].sum(axis=1) + rng.normal(size=n)
    d = pd.DataFrame(x).add_prefix("x").assign(y=y / y.std())
    m = lasso("y ~ .", d, alpha=alpha, lambda_=lambda_, standardize=False, seed=1)
    peer = ElasticNet(m.lambda_, l1_ratio=alpha, tol=1e-13, max_iter=10**6).fit(x, d.y)
    np.testing.assert_allclose(m.coefficients, [peer.intercept_, *peer.coef_], atol=1e-7)


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("scale", [False, True])
def test_pcr_matches_pls(scale):
    m, key = pcr("mpg ~ .", CARS, scale=scale, folds=in_turn(5)), f"pcr {str(scale).upper()}"
    assert_matches(m.at(3).fitted_values.head(6), R[f"{key} fitted"])
    assert_matches(m.at(3).coefficients.iloc[1:], R[f"{key} slopes"])
    assert_matches(m.table["CV"].iloc[1:], R[f"{key} CV"])
    assert_matches(m.table["X"].iloc[1:], R[f"{key} X"])
    assert m.ncomp == 1 + np.argmin(R[f"{key} CV"]["values"])
    assert m.update(rule="1se").ncomp <= m.ncomp


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("right", ["Wind + Temp", "0 + Wind + I(Day > 15)"])
def test_cross_validation_is_that_of_refits(right):
    d = dataset("airquality").assign(fold=in_turn(4, 153), w=lambda d: d.Month - 5)
    m = pcr(f"Ozone ~ {right}", d, scale=True, folds="fold", weights="w")
    errors = pd.concat(
        d.Ozone - m.update(ncomp=1, folds=None, subset=d.fold != k).predict(d[d.fold == k])
        for k in range(4)
    ).dropna()
    assert m.table["CV"][1] == pytest.approx(np.average(errors**2, weights=d.w[errors.index]))


def test_pcr_stops_at_the_components_that_every_fold_has():
    assert pcr("y ~ .", wide_frame(), seed=1).path.index[-1] == 35
    assert np.abs(pcr("y ~ .", wide_frame(), ncomp=39).residuals).max() < 1e-10


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("formula", ["mpg ~ wt + hp + factor(cyl)", "mpg ~ 0 + wt + factor(cyl)"])
def test_no_shrinkage_is_least_squares(formula):
    want = lm(formula, CARS, weights="qsec").coefficients
    for estimator, option in (ridge, {"lambda_": 0}), (lasso, {"lambda_": 0}), (pcr, {"ncomp": 4}):
        got = estimator(formula, CARS, weights="qsec", **option).coefficients
        np.testing.assert_allclose(got, want, rtol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "option"),
    [(ridge, {"lambda_": 3}), (lasso, {"lambda_": 0.3}), (pcr, {"ncomp": 1})],
)
def test_whole_weights_repeat_rows_and_a_constant_gets_no_slope(estimator, option):
    d = CARS.assign(one=np.where(in_turn(2), 0.3, 0.1 + 0.2))
    weighted = estimator("mpg ~ wt + one + hp", d, weights="carb", **option).coefficients
    repeated = estimator("mpg ~ wt + hp", d.loc[d.index.repeat(d.carb)], **option).coefficients
    assert weighted["one"] == 0
    np.testing.assert_allclose(weighted.drop("one"), repeated)


@pytest.mark.parametrize("estimator", [lasso, pcr])
def test_the_seed_fixes_the_folds(estimator):
    first, again, other = (estimator("mpg ~ .", CARS, seed=seed).table for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_at_moves_along_the_path_and_update_stays_there():
    m = lasso("mpg ~ .", CARS, seed=1)
    least = m.at(m.lambda_min)
    assert least.lambda_ == m.update(rule="min").lambda_ < m.lambda_
    np.testing.assert_allclose(least.update().coefficients, m.path.loc[m.lambda_min], atol=1e-10)


@pytest.mark.parametrize(
    ("estimator", "formula", "options", "message"),
    [
        (ridge, "mpg ~ wt", {"lambda_": -1}, "not negative, but holds -1"),
        (ridge, "mpg ~ wt", {"lambda_": [1, np.nan]}, "finite"),
        (ridge, "mpg ~ wt", {"lambda_": "gcv"}, "must be a number"),
        (ridge, "mpg ~ .^2", {"criterion": "gcv"}, "GCV cannot choose"),
        (ridge, "mpg ~ 1", {}, "no predictor that varies"),
        (lasso, "mpg ~ wt", {"lambda_": [1, -0.5]}, "not negative"),
        (lasso, "mpg ~ wt", {"alpha": 2}, "alpha"),
        (lasso, "mpg ~ wt", {"lambda_min_ratio": 1}, "lambda_min_ratio"),
        (lasso, "mpg ~ wt", {"folds": 40}, "40 folds"),
        (lasso, "I(0 * mpg + 0.1) ~ wt", {}, "constant"),
        (pcr, "mpg ~ wt + I(2 * wt)", {"ncomp": 2}, "at most 1,"),
        (pcr, "mpg ~ wt", {"ncomp": 0.5}, "whole number"),
        (pcr, "mpg ~ wt", {"folds": "am", "weights": "am"}, "Only one fold"),
    ],
)
def test_bad_input_is_refused(estimator, formula, options, message):
    with pytest.raises(LmpyError, match=message):
        estimator(formula, CARS, **options)


@pytest.mark.parametrize("estimator", [ridge, lasso, pcr])
def test_a_shrunken_fit_offers_no_inference(estimator):
    m = estimator("mpg ~ wt + hp", CARS)
    assert list(m.summary().coefficients) == ["Estimate"]
    for function in lmpy.vcov, lmpy.confint, lmpy.anova, lmpy.aic:
        with pytest.raises(LmpyError):
            function(m)


@pytest.mark.parametrize("estimator", [ridge, lasso, pcr])
def test_plots_draw_the_path_and_the_errors(estimator):
    m = estimator("mpg ~ wt + `$h_p$`", CARS.rename(columns={"hp": "$h_p$"}))
    path, errors = lmpy.plot(m).axes
    scaled = m.path.sort_index()["wt"] * CARS["wt"].std(ddof=0)
    np.testing.assert_allclose(path.lines[0].get_xydata(), scaled.reset_index())
    np.testing.assert_allclose(errors.lines[0].get_ydata(), m.table[m.criterion].sort_index())
    assert errors.lines[-1].get_xdata()[0] == m.steps[m.chosen]
    assert [text.get_text() for text in path.get_legend().get_texts()] == ["wt", "`$h_p$`"]
    figure, ax = plt.subplots()
    assert m.plot("validation", ax=ax) is figure and ax.get_title() == "Validation"


def test_a_fixed_penalty_has_no_validation_plot():
    with pytest.raises(LmpyError, match="Nothing was validated"):
        ridge("mpg ~ wt", CARS, lambda_=1).plot("validation")


@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_one_penalty_gives_the_same_point_as_a_path(alpha):
    formula, cars = "mpg ~ wt + hp + disp + qsec + factor(cyl)", dataset("mtcars")
    path = lmpy.lasso(formula, cars, lambda_=[3, 0.5, 0.01], alpha=alpha, seed=1).path
    for penalty, expected in path.iterrows():
        alone = lmpy.lasso(formula, cars, lambda_=penalty, alpha=alpha).coefficients
        np.testing.assert_allclose(alone, expected, rtol=1e-6)


@pytest.mark.parametrize("lambda_", [None, 0.3])
def test_lasso_gives_the_slope_of_identical_columns_to_the_first(lambda_):
    cars = dataset("mtcars").assign(twin=lambda cars: -2 * cars.wt)
    options = {"lambda_": lambda_, "seed": 1}
    plain = lasso("mpg ~ hp + wt + qsec", cars, **options)
    twinned = lasso("mpg ~ hp + wt + twin + qsec", cars, **options)
    assert (twinned.path["twin"] == 0).all()
    np.testing.assert_allclose(twinned.coefficients.drop("twin"), plain.coefficients, rtol=1e-7)


@pytest.mark.parametrize("alpha", [0.05, 0.5, 1])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_path_is_optimal_at_every_penalty(alpha, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 200)) + seed * rng.normal(size=(25, 1))
    x = np.sign(x) if seed == 1 else np.hstack([x, x[:, :5]])
    d = pd.DataFrame(x).add_prefix("x").assign(y=x[:, :4].sum(axis=1) + rng.normal(size=25))
    m = lmpy.lasso("y ~ .", d, alpha=alpha, folds=3, seed=1, lambda_min_ratio=1e-3)
    z, slopes = (x - x.mean(axis=0)) / x.std(axis=0), m.path.to_numpy()[:, 1:] * x.std(axis=0)
    penalties = m.steps[:, None]
    pulls = (d.y.to_numpy() - slopes @ z.T) @ z / 25 - penalties * (1 - alpha) * slopes / d.y.std(
        ddof=0
    )
    shares = pulls / (alpha * penalties)
    assert np.abs(shares).max() < 1 + 1e-7
    np.testing.assert_allclose(shares[slopes != 0], np.sign(slopes[slopes != 0]), rtol=1e-7)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_a_path_predicts_at_any_penalty(name):
    cars, fit = dataset("mtcars"), getattr(lmpy, name)
    m, want = fit("mpg ~ .", cars), fit("mpg ~ .", cars, lambda_=0.1234).predict(cars)
    np.testing.assert_allclose(m.at(0.1234).predict(cars), want)
    np.testing.assert_allclose(m.predict(cars, lambda_=[0.1234, 2])[0.1234], want)


def test_lasso_in_threads_leaves_no_warning_filter():
    cars = dataset("mtcars")
    lmpy.lasso("mpg ~ .", cars, seed=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: lmpy.lasso("mpg ~ .", cars, seed=seed), range(8)))
    assert not [entry for entry in warnings.filters if entry[2] is Warning and entry[3]]


@pytest.mark.parametrize(("n", "p", "width"), [(100, 30, 0.3), (3000, 30, 1.0), (3000, 100, 0.1)])
def test_smooth_spectra_whose_least_squares_fit_is_noise(n, p, width):
    rng = np.random.default_rng(1)
    x = np.exp(-(((rng.uniform(size=(n, 1)) - np.linspace(0, 1, p)) / width) ** 2))
    y, w = x[:, 3] + rng.normal(size=n), rng.integers(0, 3, n)
    d = pd.DataFrame(x).add_prefix("x").assign(y=y)
    x, y = (v - np.average(v, 0, w) for v in (x, y))
    cross = x.T @ (x * w[:, None])
    slopes = np.linalg.solve(cross + np.diag(cross.diagonal()) / w.sum(), x.T @ (w * y))
    shrunk = ridge("y ~ .", d, lambda_=1, weights=w)
    np.testing.assert_allclose(shrunk.coefficients.iloc[1:], slopes, atol=1e-9)
    folded = {"weights": w, "folds": in_turn(3, n)}
    for m in (shrunk, lasso("y ~ .", d, alpha=0.5, **folded), pcr("y ~ .", d, ncomp=3, **folded)):
        assert m.table["R2"].iloc[m.chosen] == pytest.approx(1 - w @ m.residuals**2 / (w @ y**2))
