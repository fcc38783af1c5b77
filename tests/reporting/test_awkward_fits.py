"""Awkward fits and users' text, as the diagnostics, tables and plots meet them."""

import html
import io
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import assert_digits, base_frame

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, lm, model_table, plots

d = base_frame()
MARKUP = "<script>&_%$a$|"


def test_a_summary_without_residual_degrees_of_freedom_prints(solver):
    text = str(lm("y ~ x", d.head(2)).summary())
    assert "no residual degrees of freedom" in text and "1.7" in text
    assert "NaN" in str(anova(lm("y ~ x + z + w", d.head(3))))


def test_an_aliased_column_keeps_its_row_under_a_sandwich(solver):
    model, without = lm("y ~ x + x2 + z", d.assign(x2=2 * d.x)), lm("y ~ x + z", d)
    for function in (lambda m: m.confint(vcov="HC3"), lambda m: m.vcov("HC3")[["x", "z"]]):
        assert function(model).loc["x2"].isna().all()
        np.testing.assert_allclose(function(model).drop("x2"), function(without))


@pytest.mark.parametrize("scheme", ["treatment", "SAS", "sum", "helmert", "poly"])
def test_type_three_does_not_depend_on_the_contrasts(scheme, solver):
    model = lm("y ~ g*h", d, contrasts=dict.fromkeys("gh", f"contr.{scheme}"))
    row = anova(model, type=3).loc["h"]
    assert (round(row["F value"], 3), round(row["Pr(>F)"], 5)) == (12.074, 0.07377)


def test_a_missing_predictor_costs_its_row_after_scaling(solver):
    assert lmpy.nobs(lm("y ~ scale(x)", d.assign(x=d.x.mask(d.x == 3)))) == 7


@pytest.mark.parametrize("index", [[0, 0, 1, 1, 2, 2, 3, 3], pd.MultiIndex.from_arrays([d.g, d.h])])
def test_a_dropped_row_under_repeated_labels(index, solver):
    frame = d.assign(y=d.y.mask(d.x == 3)).set_axis(index)
    model = lm("y ~ x", frame, na_action="exclude")
    assert_digits(np.sqrt(np.diag(model.vcov("HC1", cluster=frame.g))), 0.6889607, 0.1904175)
    for result in (
        lmpy.influence_measures(model),
        model.influence().hat,
        model.influence().coefficients,
        lmpy.augment(model)[["fitted", "resid", "hat", "sigma", "cooksd", "std_resid"]],
    ):
        assert result.index.equals(frame.index)
        missing = np.isnan(result.to_numpy(float)).reshape(8, -1)
        assert missing[2].all() and not np.delete(missing, 2, axis=0).any()


def test_a_constant_response_has_no_measures_of_fit(solver):
    with pytest.warns(LmpyWarning, match="constant"):
        row = lmpy.glance(lm("y ~ x", d.assign(y=0.1)))
    assert row[["r_squared", "statistic"]].isna().all(axis=None)


def test_the_fit_outlives_a_rebound_variable(solver):
    k = 2
    model = lm("y ~ I(x^k)", d)
    k = 3
    assert_digits(model.predict({"x": 2}), 4.380574)
    assert not np.allclose(lm("y ~ I(x^k)", d).fitted_values, model.fitted_values), k


def test_coefficients_of_one_name_stay_apart_in_tables(solver):
    model = lm("y ~ g + gb", d.assign(gb=d.z))
    assert_digits(lmpy.tidy(model).set_index("term").estimate[["gb", "gb.1"]], 0.3542456, 0.5338947)
    cells = model_table(model, stars=False).to_frame()["(1)"]
    assert cells[["gb", "gb.1"]].tolist() == ["0.354", "0.534"]


def test_an_interaction_beyond_the_limit_is_named():
    many = pd.DataFrame({"y": np.arange(400.0), "a": range(400), "b": np.arange(400) % 200})
    with pytest.raises(LmpyError, match=r"factor\(a\):factor\(b\) needs [\d,]+ columns.*20,000"):
        lm("y ~ factor(a):factor(b)", many)


def shown(page):
    """What a browser shows of some HTML."""
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def marked_up(place):
    """A fit in which one column, one level or every row label holds markup."""
    if place == "column":
        return lm(f"y ~ `{MARKUP}` + g", d.rename(columns={"x": MARKUP}))
    if place == "level":
        return lm("y ~ x + g", d.assign(g=d.g.replace("b", f"b{MARKUP}")))
    return lm("y ~ x + g", d.set_axis([f"{MARKUP}{row}" for row in d.index]))


@pytest.mark.parametrize("place", ["column", "level"])
def test_markup_stays_text_in_tables_for_papers(place):
    table = model_table(marked_up(place))
    assert MARKUP in shown(table.to_html())
    assert r"&lt;script&gt;&amp;\_%\$a\$\|" in table.to_markdown()
    assert r"\textless{}script\textgreater{}\&\_\%\$a\$\textbar{}" in table.to_latex()


@pytest.mark.parametrize(
    ("place", "function"),
    [
        ("column", lambda m: anova(m, type=3)),
        ("column", lmpy.drop1),
        ("column", lmpy.lrtest),
        ("column", lmpy.regsubsets),
        ("level", lambda m: lmpy.collinearity(m, threshold=1.01)),
        ("level", lambda m: m.summary(vcov="HC1")),
        ("level", lambda m: m.vcov("HC1")),
        ("level", lambda m: lmpy.bootstrap(m, "gaussian", 20, seed=1)),
        ("level", lambda m: lmpy.emmeans(m, "pairwise ~ g")),
        ("level", lambda m: lmpy.tukey_hsd(m, "g")),
        ("row", lmpy.influence_measures),
        ("row", lmpy.outlier_test),
    ],
)
def test_markup_stays_text_in_notebooks(place, function):
    page = function(marked_up(place))._repr_html_()
    assert MARKUP in shown(page) and "<script>" not in page


@pytest.mark.parametrize(
    ("place", "function"),
    [
        ("column", plots.added_variable),
        ("column", plots.component_residual),
        ("column", plots.ellipses),
        ("level", plots.coefficients),
        ("level", lambda m: plots.fitted_curve(m, "x", by="g")),
        ("level", lambda m: plots.emmip(m, "g")),
        ("level", lambda m: lmpy.tukey_hsd(m, "g").plot()),
        ("level", lambda m: lmpy.regsubsets(m).plot()),
        ("row", lambda m: plots.plot(m, which=4)),
        ("row", plots.influence),
    ],
)
def test_markup_stays_text_in_plots(place, function):
    # As mathematics, the label would be split into glyphs and lose its dollar signs.
    drawn = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        function(marked_up(place)).savefig(drawn, format="svg")
    texts = ElementTree.fromstring(drawn.getvalue()).iterfind(".//{*}text")
    assert any(MARKUP in (text.text or "") for text in texts)


def test_augment_refuses_data_whose_rows_were_renumbered():
    cars = lmpy.datasets.load("mtcars").reset_index(drop=True)
    model, moved = lm("mpg ~ wt", cars, subset="hp > 70"), cars.sort_values("qsec")
    table = model.augment(moved)
    np.testing.assert_allclose(table["mpg"] - table["fitted"], table["resid"])
    for other in (moved.reset_index(drop=True), moved.to_dict("list")):
        with pytest.raises(LmpyError, match="has renumbered them"):
            model.augment(other)
