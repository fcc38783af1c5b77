"""What every estimator must do alike. Each test runs on each of them."""

import pickle
from dataclasses import FrozenInstanceError, dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import lmpy
from lmpy import LmpyError, LmpyWarning, NewLevelError, coef, fitted, predict, residuals


@dataclass
class Estimator:
    """A way to fit y on x and z. If `linear` it takes lm's formulas; if it `shrinks`, any rank."""

    name: str
    options: dict = field(default_factory=dict)
    formula: str = "y ~ x + z"
    linear: bool = True
    shrinks: bool = False

    def __call__(self, data, formula=None, **options):
        return getattr(lmpy, self.name)(formula or self.formula, data, **self.options, **options)


ALL = [
    Estimator("rlm"),
    Estimator("lad"),
    Estimator("ridge", {"lambda_": 3}, shrinks=True),
    Estimator("lasso", {"lambda_": 0.05, "alpha": 0.8}, shrinks=True),
    Estimator("pcr", {"ncomp": 1, "scale": True}, shrinks=True),
    Estimator("iterative_wls", {"variance": "~ z"}),
    Estimator("gls", {"correlation": "ar1", "time": "t"}),
    Estimator("nls", {"start": {"a": 0, "b": 1, "k": 1}}, "y ~ a + b * x + exp(k * z)", False),
]


def each(estimators):
    return pytest.mark.parametrize("fit", estimators, ids=lambda estimator: estimator.name)


every = each(ALL)
every_linear = each([e for e in ALL if e.linear])
same = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)


@pytest.fixture
def d():
    rng, n = np.random.default_rng(3), 81
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(0, 3, n)})
    frame["g"], frame["w"] = rng.choice(list("abcdef"), n), rng.uniform(0.5, 3, n)
    frame["y"] = 1 + 2 * frame.x + np.exp(frame.z / 2) + rng.standard_t(5, n)
    frame["t"] = np.arange(n)
    return frame.set_axis([f"r{i}" for i in range(n)])


@every
@pytest.mark.usefixtures("solver")
def test_fitted_values_residuals_and_predictions_agree(fit, d):
    m = fit(d)
    assert_series_equal(fitted(m) + residuals(m), d.y, check_names=False)
    assert_series_equal(predict(m), fitted(m))
    assert_series_equal(predict(m, d.iloc[::-3]), fitted(m).iloc[::-3])
    assert lmpy.nobs(m) == len(d) and m.coefficients.equals(coef(m))


@every_linear
@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("right", ["poly(x, 2) + g", "0 + g + x", "g * z + I(x - mean(x))"])
def test_the_design_is_that_of_lm(fit, d, right):
    m = fit(d, f"y ~ {right}", weights="w", contrasts={"g": "contr.sum"})
    design = lmpy.model_matrix(lmpy.lm(f"y ~ {right}", d, contrasts={"g": "contr.sum"}))
    assert list(coef(m).index) == list(design)
    same(design @ coef(m), fitted(m))
    same(predict(m, d.head(2)), fitted(m).head(2))


@every
def test_subset_and_missing_values_drop_rows(fit, d):
    want = coef(fit(d[d.w > 1]))
    same(coef(fit(d, subset="w > 1")), want)
    same(coef(fit(d, subset=(d.w > 1)[::-1])), want)
    gaps = d.assign(x=d.x.where(d.w > 1)).set_axis(np.arange(len(d)) // 2)
    same(coef(fit(gaps)), want)
    padded = fit(gaps, na_action="exclude")
    for result in fitted(padded), residuals(padded), predict(padded), predict(padded, gaps):
        assert result.index.equals(gaps.index) and result.isna().equals(gaps.x.isna())
    with pytest.raises(LmpyError, match="x is missing"):
        fit(gaps, na_action="fail")


@every
def test_weights_count_and_a_zero_weight_drops_its_row(fit, d):
    assert not np.allclose(coef(fit(d, weights="w")), coef(fit(d)), rtol=1e-3)
    same(coef(fit(d, weights=d.w[::-1])), coef(fit(d, weights="w")))
    zeroed, dropped = fit(d, weights="w * (w > 1)"), fit(d[d.w > 1], weights="w")
    same(coef(zeroed), coef(dropped))
    same(zeroed.summary().coefficients, dropped.summary().coefficients)
    assert lmpy.nobs(zeroed) == lmpy.nobs(dropped) and len(residuals(zeroed)) == len(d)
    with pytest.raises(LmpyError, match="negative"):
        fit(d, weights="w - 1")


@every_linear
def test_an_offset_is_taken_from_the_response(fit, d):
    want = fit(d, "I(y - w) ~ x + z")
    for m in fit(d, "y ~ x + z + offset(w)"), fit(d, offset="w"):
        same(coef(m), coef(want))
        same(fitted(m), fitted(want) + d.w)
        same(predict(m, d.assign(w=0.0)), fitted(want))


@every_linear
@pytest.mark.usefixtures("solver")
def test_units_and_origins_cost_no_digits(fit, d):
    d = d.assign(x=np.round(d.x * 64))
    m, moved = fit(d), fit(d.assign(x=d.x + 1.7e9, z=d.z * 1e16))
    same(coef(moved).iloc[1:] * [1, 1e16], coef(m).iloc[1:])
    same(fitted(moved), fitted(m))


@each([e for e in ALL if e.linear and not e.shrinks])
@pytest.mark.usefixtures("solver")
def test_an_aliased_column_is_dropped_as_in_lm(fit, d):
    m = fit(d.assign(x2=2 * d.x), "y ~ x + x2 + z")
    same(coef(m).drop("x2"), coef(fit(d)))
    assert np.isnan(coef(m)["x2"]) and "x2" in str(m.summary())
    with pytest.warns(LmpyWarning, match="rank-deficient"):
        got = predict(m, {"x": [3, 3], "x2": [6, 0], "z": [1, 1]})
    assert got.isna().tolist() == [False, True]


@every
def test_update_fits_again_from_the_stored_data(fit, d):
    original = d.copy()
    m = fit(d)
    assert_frame_equal(d, original)
    d["y"] = 0.0
    again = lmpy.update(m, weights="w")
    assert type(again) is type(m)
    same(coef(again), coef(fit(original, weights="w")))
    same(coef(m.update(data=original.head(60))), coef(fit(original.head(60))))
    if fit.linear:
        same(coef(m.update(". ~ . + g")), coef(fit(original, "y ~ x + z + g")))


@every
def test_saved_and_pickled_models_predict_alike(fit, d, tmp_path):
    m = fit(d, weights="w")
    lmpy.save(m, tmp_path / "model.json")
    loaded, unpickled = lmpy.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(m))
    for copy in loaded, unpickled:
        assert type(copy) is type(m) and str(copy) == str(m)
        assert_series_equal(predict(copy, d), predict(m, d))
        assert_frame_equal(copy.summary().coefficients, m.summary().coefficients)
        assert str(copy.summary()).splitlines()[-3:] == str(m.summary()).splitlines()[-3:]
    assert_series_equal(residuals(unpickled), residuals(m))
    with pytest.raises(LmpyError, match="rows of the data"):
        residuals(loaded)


@every
def test_reporting_reads_it(fit, d):
    m = fit(d)
    table = lmpy.tidy(m)
    assert list(table["term"]) == list(coef(m).index)
    same(table["estimate"], coef(m))
    assert not (fit.shrinks and "p_value" in table)
    assert lmpy.glance(m)["nobs"].item() == len(d) and len(lmpy.augment(m)) == len(d)


@every_linear
def test_it_prints_and_keeps_users_text_as_text(fit, d):
    m = fit(d.assign(g=np.where(d.w > 1.5, "<script>", "&")), "y ~ x + g")
    for shown in m, lmpy.summary(m):
        assert "g<script>" in str(shown) and "g&lt;script&gt;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()


@every
def test_other_tables_give_the_same_fit(fit, d):
    polars = pytest.importorskip("polars")
    columns = {name: column.to_numpy() for name, column in d[["x", "z", "t", "y"]].items()}
    for data in columns, polars.DataFrame(columns):
        same(coef(fit(data)), coef(fit(d)))


@every
def test_the_result_cannot_be_changed(fit, d):
    m = fit(d)
    before = coef(m).copy(), residuals(m).copy()
    for result in coef(m), residuals(m), fitted(m):
        result.iloc[0] = 99.0
    assert coef(m).equals(before[0]) and residuals(m).equals(before[1])
    with pytest.raises(FrozenInstanceError):
        m.notes = ()


@every
def test_bad_input_names_its_cause(fit, d):
    m = fit(d)
    with pytest.raises(TypeError):
        fit(d, wieghts="w")
    with pytest.raises(TypeError):
        predict(m, data=d)
    with pytest.raises(LmpyError, match=r"\bx\b"):
        predict(m, d.drop(columns="x"))
    assert predict(m, d.head(0)).empty
    if fit.linear:
        with pytest.raises(NewLevelError, match="q"):
            predict(fit(d, "y ~ x + g"), {"x": [1], "g": ["q"]})
        with pytest.raises(LmpyError, match="one response"):
            fit(d, "cbind(y, w) ~ x")


@each([e for e in ALL if e.name != "iterative_wls"])
def test_what_holds_only_for_least_squares_is_refused(fit, d):
    of_rows = () if fit.name == "nls" else (lmpy.hatvalues, lmpy.cooks_distance)
    for function in *of_rows, lmpy.dfbeta, lmpy.step:
        with pytest.raises(LmpyError):
            function(fit(d))


@every
def test_it_can_be_resampled_and_cross_validated(fit, d):
    m, rows = fit(d), np.arange(len(d))
    if fit.name not in ("gls", "iterative_wls"):  # these hold their covariance or weights fixed
        chosen = np.array([rows, rows // 2 * 2])
        replicates = lmpy.bootstrap(m, "cases", indices=chosen).replicates
        same(replicates, [coef(fit(d.iloc[some])) for some in chosen], rtol=1e-5)
    halves = [d[rows % 2 == k] for k in (0, 1)]
    errors = pd.concat(a.y - predict(fit(b), a) for a, b in (halves, halves[::-1]))
    same(lmpy.cv(m, folds=rows % 2).mse, (errors**2).mean())
