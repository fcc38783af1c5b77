"""diagnose finds what was planted, measures it, and keeps quiet otherwise."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import base_frame

import lmpy
from lmpy import diagnose, lm
from lmpy.diagnostics.diagnosis import correlated_residuals, evidence

N = 2000
PLANTED = {
    "Curvature": lambda d: d.assign(y=d.y + 0.3 * d.z**2),
    "Unequal variance": lambda d: d.assign(y=d.x + d.e * np.where(d.z > 0, 1.5, 1)),
    "Non-normality": lambda d: d.assign(y=d.x + np.sin(9 * d.e)),
    "Correlated residuals": lambda d: d.assign(y=d.x + lfilter([1], [1, -0.5], d.e)),
    "Collinearity": lambda d: d.assign(z=d.x + 0.1 * d.z),
    "Influential rows": lambda d: d.assign(
        x=d.x.mask(d.index == "r7", 9), y=d.y.mask(d.index == "r7", 1)
    ),
}


def clean(n=N, seed=1):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame(rng.normal(size=(n, 3)), [f"r{i}" for i in range(n)], list("xze"))
    return d.assign(y=20 + d.x + d.e, g=rng.choice(list("abcdef"), n))


@pytest.mark.parametrize("problem", PLANTED)
def test_a_planted_problem_is_found_and_its_remedies_run(problem):
    m = lm("y ~ x + z + g", PLANTED[problem](clean()))
    report = diagnose(m)
    # One wild row also bends, spreads and skews the residuals.
    assert report.flagged == [problem] or report.flagged[-1] == problem == "Influential rows"
    for call in report.table.loc[problem, "remedies"]:
        assert call in str(report)
        assert eval(call, vars(lmpy) | {"m": m}) is not None


def test_sizes_are_those_planted(solver):
    def size(problem):
        return diagnose(lm("y ~ x + z", PLANTED[problem](clean()))).table.loc[problem, "size"]

    m = lm("y ~ x + z", PLANTED["Curvature"](clean()))
    curved = m.update(". ~ . + I(z^2)")
    assert size("Curvature") == pytest.approx(1 - lmpy.deviance(curved) / lmpy.deviance(m))
    assert ". ~ . + I(z^2)" in str(diagnose(m)) and not diagnose(curved).flagged
    assert size("Unequal variance") == pytest.approx(1.5, abs=0.1)
    assert size("Correlated residuals") == pytest.approx(0.5, abs=0.05)
    assert size("Collinearity") == pytest.approx(10, abs=0.5)


def test_rows_are_named():
    report = diagnose(lm("y ~ x + z", PLANTED["Influential rows"](clean())))
    assert list(report.rows) == ["r7"] and "rows r7," in str(report)
    assert "leverage 1: row 8" in " ".join(
        str(diagnose(lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"])))).split()
    )


def test_false_alarms_are_rare():
    alarms = [bool(diagnose(lm("y ~ x + z + g", clean(200, seed))).flagged) for seed in range(100)]
    assert sum(alarms) <= 10


@pytest.mark.parametrize(
    ("truth", "formula", "change"),
    [
        ("x + z**3", "y ~ x + z", "+ I(z^2) + I(z^3)"),
        ("x + z**3", "y ~ x + z + I(z^2)", "+ I(z^3)"),
        ("x + 2 * sin(2.5 * z)", "y ~ x + z", "- z + ns(z, 5)"),
        ("x + 2 * sin(2.5 * z)", "y ~ x * z", "+ ns(z, 5)[, -1]"),
        ("x + 2 * sin(2.5 * z)", "y ~ x + poly(z, 2)", "+ ns(z, 5)[, -1]"),
        ("x * z", "y ~ x + z + g", "+ x:z"),
        ("x * z", "y ~ x + z + g + u + v + w", "+ x:z"),
        ("2 * x * (g == 'a')", "y ~ x + z + g", "+ x:g"),
        ("2 * x * (z > 0)", "y ~ x + I(z > 0)", "+ x:I(z > 0)"),
        ("x * z", "y ~ ns(df = 3, x = x) + z", "+ x:z"),
        ("x**2", "y ~ 0 + x + z", "+ I(x^2)"),
    ],
)
def test_the_missing_term_is_named_and_adding_it_helps(truth, formula, change):
    d = clean(400).assign(**dict(zip("uvw", np.random.default_rng(2).normal(size=(3, 400)))))
    m = lm(formula, d.eval(f"y = {truth} + e", engine="python"))
    found = diagnose(m).table.loc["Curvature"]
    assert found.flagged and found.remedies[0] == f"update(m, '. ~ . {change}')"
    mended = m.update(f". ~ . {change}")
    assert mended.rank == len(mended.coefficients)
    assert 1 - mended.deviance() / m.deviance() == pytest.approx(found["size"], abs=0.01)


@pytest.mark.parametrize(
    ("spread", "words"),
    [
        ("exp(z / 2)", "at high as at low values of z"),
        ("0.2 + abs(z)", "at the ends of z as in its middle"),
        ("1 + 2 * (abs(z) < 0.5)", "in the middle of z as at its ends"),
        ("1 + (g == 'c')", "levels of g"),
    ],
)
def test_spread_is_found_in_any_shape_and_flags_nothing_else(spread, words):
    report = diagnose(lm("y ~ x + z + g", clean().eval(f"y = x + ({spread}) * e", engine="python")))
    assert report.flagged == ["Unequal variance"]
    assert words in report.table.loc["Unequal variance", "detail"]


def test_a_curve_in_sorted_rows_is_no_correlation():
    d = clean(200).sort_values("x").assign(y=lambda d: 2 * d.x.abs() + d.e)
    assert diagnose(lm("y ~ x", d)).flagged == ["Curvature"]


def test_rows_sorted_by_the_response_are_not_a_series():
    for keys, formula in (["y"], "y ~ x"), (["g", "y"], "y ~ x + g"):
        report = diagnose(lm(formula, clean(200).sort_values(keys)))
        assert "sorted by the response" in str(report) and not report.flagged


def test_a_date_index_gives_the_order():
    d = PLANTED["Correlated residuals"](clean(300)).set_axis(pd.date_range("2020", periods=300))
    shuffled = d.sample(frac=1, random_state=0)
    sizes = [diagnose(lm("y ~ x", one)).table["size"] for one in (d, shuffled)]
    pd.testing.assert_series_equal(*sizes)


def test_the_remedy_for_correlation_suits_its_source():
    d = clean(600).assign(firm=np.arange(600) // 20)
    d["y"] = d.x + d.e + np.random.default_rng(2).normal(size=30)[d.firm]
    advice = diagnose(lm("y ~ x", d)).table.loc["Correlated residuals", "remedies"]
    assert advice == ["summary(model, cluster='firm')"]
    d = PLANTED["Correlated residuals"](d)
    within, plain = (diagnose(lm(f, d)).table.iloc[3, -1] for f in ("y ~ factor(firm)", "y ~ x"))
    assert within == ['gls(model, correlation="ar1")'] and "HAC" in plain[0]


@pytest.mark.parametrize(
    ("problem", "request_"),
    [
        ("Unequal variance", {"vcov": "HC3"}),
        ("Correlated residuals", {"vcov": "HAC"}),
        ("Correlated residuals", {"cluster": np.arange(N) // 50}),
    ],
)
def test_what_the_models_covariance_covers_is_not_flagged(problem, request_):
    report = diagnose(lm("y ~ x + z", PLANTED[problem](clean()), **request_))
    assert not report.flagged and f"{problem:20}  allowed" in str(report)


def test_robust_errors_do_not_excuse_correlation():
    d = PLANTED["Correlated residuals"](clean())
    for request in ({"vcov": "HC3"}, {"cluster": np.arange(N) % 50}):
        assert diagnose(lm("y ~ x + z", d, **request)).flagged == ["Correlated residuals"]


def test_the_size_is_that_of_what_caused_the_flag():
    d = clean(20_000)
    d.loc["r5", "y"] += 8
    found = diagnose(lm("y ~ x", d)).table.loc["Influential rows"]
    assert found.flagged and found["size"] == pytest.approx(lm("y ~ x", d).rstudent()["r5"])
    found = diagnose(lm("y ~ x", PLANTED["Non-normality"](d))).table.loc["Non-normality"]
    assert found["size"] == pytest.approx(-1.5, abs=0.1)


def test_a_row_has_one_name():
    d = PLANTED["Influential rows"](clean()).reset_index(drop=True)
    report = diagnose(lm("y ~ x + z", d))
    assert list(report.rows) == [7] and "Deleting row 7 " in " ".join(str(report).split())
    assert "update(model, drop=[7])" in str(report)


@pytest.mark.parametrize("problem", list(PLANTED)[:4])
def test_long_data_is_judged_on_runs_of_its_rows(problem, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_ROWS", 1500)
    report = diagnose(lm("y ~ x + z + g", PLANTED[problem](clean(5000)), subset="x > -2"))
    assert report.flagged == [problem] and "use 1,500 of the rows" in str(report)


def test_runs_that_miss_every_residual_give_way_to_all_rows(monkeypatch):
    monkeypatch.setattr(evidence, "MAX_ROWS", 500)
    report = diagnose(lm("y ~ x", clean().assign(y=lambda d: 1.0 * (d.index == "r900"))))
    assert list(report.rows) == ["r900"] and "of the rows" not in str(report)


def test_simulated_moments_agree_with_the_exact_ones(monkeypatch):
    m = lm("y ~ x + factor(k)", clean(300).assign(k=np.arange(300) // 3), weights="exp(z)")
    exact = correlated_residuals._null_moments(m)
    monkeypatch.setattr(correlated_residuals, "_MAX_EXACT_RANK", 0)
    np.testing.assert_allclose(correlated_residuals._null_moments(m), exact, atol=0.02)


def test_a_flag_stands_out_in_html():
    html = diagnose(lm("y ~ x + z", PLANTED["Curvature"](clean())))._repr_html_()
    cells = [cell for cell in html.split("<td") if "font-weight" in cell or "<strong" in cell]
    assert any("LOOK" in cell for cell in cells) and not any(">ok<" in cell for cell in cells)


def test_a_significant_but_tiny_effect_is_not_flagged():
    d = clean(50_000)
    report = diagnose(lm("I(y + 0.03 * x^2) ~ x", d))
    assert report.table.loc["Curvature", "p_value"] < 1e-6 and not report.flagged


def test_right_weights_leave_nothing_to_flag():
    d = clean().assign(w=lambda d: np.exp(d.z), y=lambda d: d.x + d.e / np.sqrt(d.w))
    assert "Unequal variance" in diagnose(lm("y ~ x + z", d)).flagged
    assert not diagnose(lm("y ~ x + z", d, weights="w * (g != 'a')")).flagged


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 0",
        "y ~ 1",
        "y ~ h",
        "y ~ 0 + g",
        "y ~ x + I(2 * x)",
        "y ~ poly(x, 2) + offset(z)",
        "y ~ x * h",
        "y ~ poly(x, z, degree = 1)",
        "y ~ bs(x, knots = c(3), degree = 1, intercept = FALSE)",
    ],
)
def test_any_model_fits_on_one_screen(formula, solver):
    d = base_frame(y=lambda d: d.y.where(d.x != 3))
    lines = str(diagnose(lm(formula, d, na_action="exclude"))).splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 80
