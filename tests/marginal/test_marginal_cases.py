"""Marginal means on awkward models, their properties, their plots, and bad input."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, emmeans, emmip, emtrends, lm, tukey_hsd
from lmpy.inference import estimates as combinations
from lmpy.inference.studentized_range import range_p_value, range_quantile
from lmpy.marginal import averaging

CARS, BREAKS = dataset("mtcars"), dataset("warpbreaks")
close = np.testing.assert_allclose


def numbers(table):
    return table.iloc[:, list(table).index("SE") - 1 :].to_numpy(float)


def random_frame(seed, n=300):
    rng = np.random.default_rng(seed)
    factors = {name: rng.choice(list("pqrs")[:k], n) for name, k in zip("abc", (3, 2, 4))}
    return pd.DataFrame({**factors, "x": rng.uniform(1, 5, n), "y": rng.normal(size=n)})


def test_studentized_range_agrees_with_r():
    p = [range_p_value(np.array([0.5, 2, 3.5, 5]), k, 17) for k in (2.5, 3, 12)]
    assert_matches(np.concatenate(p), reference("marginal")["ptukey"], 1e-5)


@pytest.mark.parametrize("df", [1, 4, 60, 1e6])
def test_studentized_range_of_two_means_is_students_t(df):
    q = np.array([0.0, 0.3, 2, 6, 15, 40])
    close(range_p_value(q, 2 + 1e-13, df), 2 * special.stdtr(df, -q / 2**0.5), rtol=1e-10)


@pytest.mark.parametrize(("k", "w"), [(3, 1.0), (10, 9.0), (200, 5.0), (200, 14.0)])
def test_studentized_range_tends_to_the_range(k, w):
    def density(z):
        outside = -np.expm1((k - 1) * np.log1p(-special.ndtr(z - w) / special.ndtr(z)))
        return k * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5 * special.ndtr(z) ** (k - 1) * outside

    exact = integrate.quad(density, w / 2 - 8, w / 2 + 7, epsabs=0, epsrel=1e-11)[0]
    close(range_p_value(np.array([w]), k, 1e13), exact, rtol=1e-8)


@pytest.mark.parametrize(("k", "df"), [(2.56, 1), (3, 48), (500, 3), (500, 1e5)])
def test_studentized_quantile_inverts_the_tail(k, df):
    levels = np.array([0.05, 0.95, 0.999999])
    q = np.array([range_quantile(level, k, df) for level in levels])
    close(range_p_value(q, k, df), 1 - levels, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_means_are_averaged_predictions_whatever_the_coding(seed, solver, monkeypatch):
    monkeypatch.setattr(averaging, "LARGE_CELLS", 50 if seed % 2 else 10**6)
    d = random_frame(seed)
    scheme = ["contr.sum", "contr.helmert", "contr.poly", "contr.treatment"][seed]
    m = lm("y ~ a * b + c * log(x) + b:c", d, contrasts={"a": scheme, "c": scheme})
    grid = pd.DataFrame(itertools.product("pqr", "pq", "pqrs"), columns=list("abc"))
    predicted = m.predict(grid.assign(x=d.x.mean()))
    close(emmeans(m, "a")["emmean"], predicted.groupby(grid.a).mean())
    close(emmeans(m, "c", by="a")["emmean"], predicted.groupby([grid.a, grid.c]).mean())


def test_many_pairs_by_subtraction_equal_those_computed_one_by_one(monkeypatch):
    d = random_frame(0).query("a != 'p' or c != 'q'")
    m = lm("y ~ a * c + x", d)
    means = emmeans(m, ["a", "c", "x"], at={"x": [1e6, 1e6 + 1, 2]}, vcov="HC1")
    direct = numbers(means.pairs())
    monkeypatch.setattr(combinations, "CACHED_CELLS", 1)
    close(numbers(means.pairs()), direct, rtol=1e-7)


def test_a_grid_too_large_to_write_out():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({f"f{j}": rng.choice(list("abcde"), 500) for j in range(30)})
    m = lm("y ~ .", d.assign(y=rng.normal(size=500)))
    differences = emmeans(m, "f7").contrast("trt.vs.ctrl")["estimate"]
    close(differences, m.coefficients.filter(like="f7"))
    with pytest.raises(LmpyError, match="the limit is"):
        emmeans(m, list(d))


def test_an_empty_cell_is_nan_and_the_rest_are_not(solver):
    m = lm("y ~ g * h", base_frame().head(7))
    close(emmeans(m, "g", by="h")["emmean"], [3.1, 5.65, 9.4, 8.0, np.nan, 4.2])
    close(emmeans(m, "g")["emmean"], [5.55, np.nan, 6.8])
    close(emmeans(m, "g").pairs()["estimate"], [np.nan, -1.25, np.nan])


def test_a_difference_can_be_estimable_when_the_means_are_not():
    m = lm("y ~ h + x + x2", base_frame(x2=lambda d: 2 * d.x))
    means = emmeans(m, "h", at={"x2": 0})
    assert means["emmean"].isna().all()
    close(means.pairs()["estimate"], -m.coefficients["hv"])


def test_nesting_is_judged_on_all_the_levels():
    d = base_frame(s=list("pqrpqrst"))
    m = lm("y ~ g + s", d)
    by_cell = d.groupby(["g", "s"]).y.mean()
    close(emmeans(m, "g")["emmean"], by_cell.groupby("g").mean())
    close(emmeans(m, "g", at={"g": "b"})["emmean"], by_cell["b"].mean())
    crossed = lm(
        "y ~ g * h", base_frame().iloc[[0, 1, 2, 5, 3]].assign(g=list("abcca"), h=list("uvuvu"))
    )
    assert emmeans(crossed, "g", at={"g": ["a", "b"]})["emmean"].isna().all()


def test_timestamps_cost_no_digits(solver):
    d = base_frame(t=lambda d: 1.7e9 + d.x)
    near, far = lm("y ~ g + x", d), lm("y ~ g + t", d)
    for result in (lambda e: e, lambda e: e.pairs(), lambda e: e.contrast("eff", adjust="scheffe")):
        close(numbers(result(emmeans(far, "g"))), numbers(result(emmeans(near, "g"))), rtol=1e-9)
    close(numbers(emtrends(far, "g", "t")), numbers(emtrends(near, "g", "x")), rtol=1e-9)


def test_dates_and_logicals():
    d = base_frame(day=pd.date_range("2024-03-01", periods=8), b=lambda d: d.z > 5)
    means = emmeans(lm("y ~ day", d), "day", at={"day": pd.Timestamp("2024-03-10")})
    close(means["emmean"], 13.439286, rtol=1e-7)
    assert means["day"][0] == pd.Timestamp("2024-03-10")
    close(emtrends(lm("y ~ day", d), "~ 1", "day")["day.trend"], 1.157143, rtol=1e-6)
    assert emmeans(lm("y ~ b", d), "b").pairs()["contrast"][0] == "FALSE - TRUE"


def test_a_factor_of_the_formula_can_be_named():
    m = lm("mpg ~ cut(hp, 3)", CARS)
    close(
        emmeans(m, "cut(hp,3)")["emmean"],
        CARS.mpg.groupby(pd.cut(CARS.hp, 3), observed=True).mean(),
    )


def test_a_trend_is_the_derivative_where_the_usual_step_is_too_long():
    d = base_frame(x=10.0 ** np.arange(8))
    m = lm("y ~ log(x)", d)
    slope = m.coefficients["log(x)"]
    close(emtrends(m, "x", "x", at={"x": [2, 50]})["x.trend"], [slope / 2, slope / 50], rtol=1e-8)
    close(emtrends(m, "x", "x", at={"x": 2}, delta_var=2)["x.trend"], slope * np.log(2) / 2)


def test_a_falling_transformation_keeps_its_limits_in_order():
    m = lm("I(1/mpg) ~ factor(cyl)", CARS)
    link, response = emmeans(m, "cyl"), emmeans(m, "cyl", type="response")
    close(response[["response", "lower.CL"]], 1 / link[["emmean", "upper.CL"]])
    ratios = [
        emmeans(lm(f"{y} ~ am", CARS), "am", type="response").pairs()
        for y in ("log(mpg)", "log(mpg, 10)")
    ]
    close(*map(numbers, ratios))


def test_a_model_without_rows(tmp_path):
    m = lm("mpg ~ factor(cyl) * am + wt", CARS)
    lmpy.save(m, tmp_path / "m.json")
    loaded = lmpy.load(tmp_path / "m.json")
    close(numbers(emmeans(loaded, "cyl")), numbers(emmeans(m, "cyl")))
    lmpy.save(lm("mpg ~ factor(cyl) + log(wt)", CARS), tmp_path / "m.json")
    with pytest.raises(LmpyError, match="mean of wt is unknown"):
        emmeans(lmpy.load(tmp_path / "m.json"), "cyl")


def test_other_inputs_give_the_same_means():
    polars = pytest.importorskip("polars")
    d = random_frame(2).assign(y=lambda d: d.y.mask(d.index % 9 == 0))
    expected = numbers(emmeans(lm("y ~ a * b + x", d.dropna()), "a", weights="cells"))
    for data in (polars.from_pandas(d), d.set_axis(d.index // 2)):
        m = lm("y ~ a * b + x", data, na_action="exclude")
        close(numbers(emmeans(m, "a", weights="cells")), expected)


def test_a_table_is_the_users_own():
    means = emmeans(lm("log(breaks) ~ tension", BREAKS), "tension", type="response")
    before = numbers(means.pairs())
    means.loc[0, "SE"] = 99.0
    assert type(means.table) is type(means.head(2)) is lmpy.ResultTable
    close(numbers(pickle.loads(pickle.dumps(means)).pairs()), before)
    assert str(pickle.loads(pickle.dumps(means.pairs()))) == str(means.pairs())


def test_a_constant_response_has_no_tests():
    with pytest.warns(LmpyWarning, match="constant"):
        assert emmeans(lm("y ~ g", base_frame(y=0.1)), "g").pairs()["p.value"].isna().all()


def test_users_text_stays_text():
    d = base_frame(g=lambda d: d.g.map({"a": "<script>", "b": "$x_1$", "c": "a&b"}))
    m = lm("y ~ g", d)
    for result in (emmeans(m, "g"), emmeans(m, "g").pairs(), tukey_hsd(m)):
        assert "<script>" not in result._repr_html_()
        assert "&lt;script&gt;" in result._repr_html_()
    labels = emmip(m, "g").axes[0].get_xticklabels()
    assert {label.get_text() for label in labels} == set(d.g)
    assert not any(label.get_parse_math() for label in labels)


def test_interaction_plot_draws_the_means():
    m = lm("breaks ~ wool * tension", BREAKS)
    ax, means = emmip(m, "wool ~ tension").axes[0], emmeans(m, "tension", by="wool")
    close(np.concatenate([line.get_ydata() for line in ax.lines]), means["emmean"])
    limits = [s[:, 1] for bars in ax.collections for s in bars.get_segments()]
    close(limits, means[["lower.CL", "upper.CL"]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "B"]
    close(means.plot().axes[0].lines[1].get_ydata(), means["emmean"][3:])


def test_effect_plot_spans_the_covariate_in_each_panel():
    m = lm("log(mpg) ~ poly(wt, 2) * am", CARS)
    figure = emmip(m, "~ wt | am", type="response")
    assert [ax.get_title() for ax in figure.axes] == ["am = 0", "am = 1"]
    x, y = figure.axes[1].lines[0].get_data()
    close([x[0], x[-1]], [CARS.wt.min(), CARS.wt.max()])
    close(y, np.exp(m.predict({"wt": x, "am": 1})))


def test_contrast_plots_draw_the_adjusted_intervals():
    m = lm("breaks ~ wool + tension", BREAKS)
    table = tukey_hsd(m, "tension")
    for result in (table, emmeans(m, "tension").pairs(reverse=True)):
        segments = lmpy.plot(result).axes[0].collections[0].get_segments()
        close([s[:, 0] for s in segments], table[["lwr", "upr"]])


def test_tukey_gives_way_where_it_does_not_apply():
    means = emmeans(lm("breaks ~ tension", BREAKS), "tension")
    changed = means.contrast("eff", adjust="tukey")
    close(changed["p.value"], means.contrast("eff", adjust="sidak")["p.value"])
    assert "sidak was used" in str(changed)


BAD = {
    "Did you mean 'cyl'": lambda m: emmeans(m, "cly"),
    "'hp' is not a predictor": lambda m: emmeans(m, "cyl", at={"hp": 100}),
    'new level "5"': lambda m: emmeans(m, "cyl", at={"cyl": [4, 5]}),
    "none of them missing": lambda m: emmeans(m, "cyl", at={"wt": [1, np.nan]}),
    r"log\(wt\) is undefined": lambda m: emmeans(m, "cyl", at={"wt": -1}),
    "at must be a dict": lambda m: emmeans(m, "cyl", at=[1]),
    "weights must be one of": lambda m: emmeans(m, "cyl", weights="even"),
    "level must lie": lambda m: emmeans(m, "cyl", level=95),
    "offset must be a single": lambda m: emmeans(m, "cyl", offset=[1, 2]),
    "adjust must be one of": lambda m: emmeans(m, "cyl").pairs("tuky"),
    "method must be one of": lambda m: emmeans(m, "cyl").contrast("pairs"),
    "needs 3 finite numbers": lambda m: emmeans(m, "cyl").contrast({"c": [1, -1]}),
    "by its label": lambda m: emmeans(m, "cyl").contrast("trt.vs.ctrl", ref=1),
    "needs the method": lambda m: emmeans(m, "cyl").contrast("eff", ref=4),
    "nothing to compare": lambda m: emmeans(m, "wt").pairs(),
    "not split by": lambda m: emmeans(m, "cyl").pairs(by="wt"),
    "cyl is not a numeric covariate": lambda m: emtrends(m, "~ 1", var="cyl"),
    "terms of factors": lambda m: tukey_hsd(m, "wt"),
    "needs a predictor": lambda m: emmip(m, "~ 1"),
    "needs a fitted model": lambda m: emmeans(CARS, "cyl"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(LmpyError, match=message):
        BAD[message](lm("mpg ~ factor(cyl) + log(wt)", CARS))


def test_unknown_keywords_are_refused():
    with pytest.raises(TypeError):
        emmeans(lm("breaks ~ tension", BREAKS), "tension").pairs(ajust="holm")
