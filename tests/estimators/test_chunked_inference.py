"""What a model fitted in chunks can do without its rows, beside lm and R."""

import pickle
import threading

import pandas as pd
import pytest
from chunked_support import assert_close, assert_same_fit, awkward, in_chunks
from support import assert_matches, dataset, reference

import lmpy
from lmpy import LmpyError, LmResult, anova, lm, lm_chunked, most_influential, vcov

D = awkward()
FORMULA = "y ~ x + poly(z, 2) + g * h + firm"
R = reference("core")


@pytest.fixture(scope="module", params=[None, "w"])
def models(request):
    options = {"weights": request.param}
    return lm_chunked(FORMULA, in_chunks(D), **options), lm(FORMULA, D, **options)


RESULTS = {
    "summary": lambda m: m.summary().coefficients,
    "fit": lambda m: [m.summary().r_squared, *m.summary().fstatistic, lmpy.aic(m), lmpy.nobs(m)],
    "confint": lambda m: m.confint(level=0.9),
    "anova": lambda m: anova(m),
    "type II": lambda m: anova(m, type=2),
    "type III": lambda m: anova(m, type=3),
    "nested": lambda m: anova(m.update(". ~ . - g:h - firm"), m),
    "hypothesis": lambda m: lmpy.linear_hypothesis(m, ["x = 1", "gb = gd"]),
    "drop1": lambda m: lmpy.drop1(m, test="F"),
    "step": lambda m: lmpy.step(m).coefficients,
    "add1": lambda m: lmpy.add1(m, "~ . + k + x:h", test="F"),
    "step up": lambda m: lmpy.step(m.update(". ~ g"), scope="~ x + z * g + h").coefficients,
    "predict": lambda m: m.predict(D[::30], interval="prediction", weights=2),
    **{kind: lambda m, kind=kind: vcov(m, kind) for kind in ("HC0", "HC1", "HC4")},
    "Newey-West": lambda m: vcov(m, lag=70),
    "two-way": lambda m: vcov(m, cluster=["firm", "h"]),
    "learned clusters": lambda m: vcov(m, cluster="cut(x, 9)"),
    "crossed clusters": lambda m: vcov(m, cluster="~ k:h"),
    "robust summary": lambda m: m.summary(vcov="HC1").coefficients,
    "robust anova": lambda m: anova(m, type=2, vcov="HC1"),
    "robust intervals": lambda m: m.confint(vcov=vcov(m, cluster="firm")),
}


@pytest.mark.filterwarnings("ignore:.*leverage is 1")
@pytest.mark.parametrize("name", RESULTS)
def test_same_as_lm(name, models):
    assert_close(*map(RESULTS[name], models))


@pytest.mark.parametrize("kind", ["HC2", "HC3", "HC4"])
def test_covariances_that_need_leverage_take_one_pass(kind, solver):
    source = in_chunks(D)
    model = lm_chunked("y ~ x + g", source)
    before = source.passes
    assert_close(vcov(model, kind), vcov(lm("y ~ x + g", D), kind))
    assert source.passes == before + 1


@pytest.mark.parametrize(
    ("name", "formula", "data", "options"),
    [
        ("crossed", "breaks ~ wool * tension", "warpbreaks", {}),
        ("zero_weights", "mpg ~ wt", "mtcars", {"weights": "carb - 1"}),
        ("subset", "mpg ~ wt * factor(cyl)", "mtcars", {"subset": "hp > 70"}),
        ("aliased", "mpg ~ wt + I(2 * wt) + hp", "mtcars", {}),
        ("missing", "Ozone ~ Solar.R + Wind * Temp", "airquality", {}),
        ("offset", "log(prestige) ~ poly(education, 2) + type + offset(women/100)", "Prestige", {}),
    ],
)
def test_same_as_r(name, formula, data, options, solver):
    model = lm_chunked(formula, in_chunks(dataset(data)), **options)
    assert_matches(model.summary().coefficients, R[f"{name} table"], rtol=1e-9)
    assert_matches(model, R[f"{name} print"])


def test_after_step_a_further_pass_reads_the_same_rows():
    frame = D.assign(noise=D.firm.mask(D.index < 30))
    chunked = lmpy.step(lm_chunked("y ~ noise + x + g", in_chunks(frame)), k=6)
    assert chunked.formula == "y ~ x"
    whole = lm("y ~ x", frame.dropna())
    assert_close(vcov(chunked, "HC3"), vcov(whole, "HC3"))
    assert list(most_influential(chunked).index) == list(most_influential(whole).index)


def test_after_a_step_up_a_further_pass_reads_the_new_columns():
    chunked = lmpy.step(lm_chunked("y ~ g", in_chunks(D)), scope="~ g + log(x) + h")
    assert "log(x)" in chunked.formula
    assert_close(vcov(chunked, "HC1"), vcov(lm(chunked.formula, D.dropna()), "HC1"))


def test_the_summary_lacks_only_the_residuals(models):
    chunked, whole = (str(model.summary()) for model in models)
    assert "lm_chunked(formula = y ~ x" in chunked
    assert chunked.split("Coefficients:")[1] == whole.split("Coefficients:")[1]


@pytest.mark.parametrize("by", ["cooks_distance", "hat", "rstandard", "residual"])
def test_most_influential(by):
    chunked, whole = (
        f("y ~ x + g", s, weights="w") for f, s in ((lm_chunked, in_chunks(D)), (lm, D))
    )
    measures = lmpy.cooks_distance, lmpy.hatvalues, lmpy.rstandard, lmpy.residuals
    names = ["cooks_distance", "hat", "rstandard", "residual"]
    table = pd.concat([f(whole) for f in measures], axis=1, keys=names).dropna()
    expected = table.loc[table[by].abs().nlargest(7).index]
    assert_close(most_influential(chunked, 7, by=by).drop(columns="chunk"), expected)
    assert_close(most_influential(whole, 7, by=by), expected)


def test_a_row_of_leverage_one_is_the_most_influential():
    frame = D.assign(h=D.h.mask(D.index == 200, "solo"))
    top = most_influential(lm_chunked("y ~ x + h", in_chunks(frame, 100)), 1)
    assert (top.index[0], top.hat.iloc[0], top.chunk.iloc[0]) == (200, 1, "chunk 2")


@pytest.mark.parametrize(
    "needs_rows",
    [lmpy.residuals, lmpy.fitted, lmpy.predict, lmpy.hatvalues, lmpy.model_matrix, lmpy.effects],
)
def test_what_needs_the_rows_says_so(needs_rows, models):
    with pytest.raises(LmpyError, match="rows in memory"):
        needs_rows(models[0])


def test_clusters_must_be_columns(models):
    with pytest.raises(LmpyError, match="name a column"):
        vcov(models[0], cluster=D.firm)
    with pytest.raises(LmpyError, match="Did you mean 'firm'"):
        vcov(models[0], cluster="Firm")


def test_the_clusters_of_a_fit_are_checked_and_kept():
    for cluster, message in (("Firm", "Did you mean 'firm'"), (D.firm, "name a column")):
        with pytest.raises(LmpyError, match=message):
            lm_chunked("y ~ x", in_chunks(D), cluster=cluster)
    frames = [D]
    model, stale = (lm_chunked("y ~ x", lambda: frames, cluster="firm") for _ in range(2))
    copy = pickle.loads(pickle.dumps(model))
    frames[0] = D.assign(firm=D.k)
    for kept in (model, copy):
        assert_close(kept.confint(), lm("y ~ x", D, cluster="firm").confint())
    with pytest.raises(LmpyError, match="changed between passes"):
        stale.confint()


def test_a_chunk_without_a_complete_row_is_still_a_gap():
    chunked, whole = lm_chunked("y ~ x", in_chunks(D, 3, 4, 120, 121)), lm("y ~ x", D)
    assert_close(vcov(chunked, lag=3), vcov(whole, lag=3))


def test_models_of_different_rows_are_not_compared():
    small, large = (lm_chunked(formula, in_chunks(D)) for formula in ("y ~ x", "y ~ x + g"))
    with pytest.raises(LmpyError, match="different rows"):
        anova(small, large)


@pytest.mark.parametrize("left", ["cbind(y, z)", "cbind(y, I(3 * x + z / 1e6))"])
def test_several_responses(left):
    source, formula = in_chunks(D), f"{left} ~ x + g"
    chunked, whole = lm_chunked(formula, source, weights="w"), lm(formula, D, weights="w")
    before = source.passes
    assert_close(vcov(chunked), vcov(whole), 1e-7)
    assert_close(chunked.residual_products[1, 1], whole.residual_products[1, 1], 1e-7)
    assert source.passes == before
    for a, b in zip(chunked.responses.values(), whole.responses.values()):
        assert_close(vcov(a, cluster="firm"), vcov(b, cluster="firm"), 1e-7)
        assert_close(a.update(". ~ . + h").coefficients, b.update(". ~ . + h").coefficients, 1e-7)


def test_update_takes_other_arguments_and_sources(models):
    chunked, whole = models
    assert_same_fit(chunked.update(subset="x > 1"), whole.update(subset="x > 1"))
    assert_same_fit(chunked.update(source=in_chunks(D[50:])), whole.update(data=D[50:]))


def test_saved_or_pickled_it_is_a_plain_result(tmp_path):
    lock = threading.Lock()  # which no pickle can hold
    model = lm_chunked(FORMULA, lambda: lock and [D])
    model.save(tmp_path / "model.lmpy")
    for copy in (lmpy.load(tmp_path / "model.lmpy"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is LmResult
        assert str(copy.summary()) == str(model.summary())
        assert_close(copy.predict(D), model.predict(D))
        with pytest.raises(LmpyError, match="needs the rows"):
            vcov(copy, "HC1")
