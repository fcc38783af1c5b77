"""diagnose finds what was planted, measures it, and keeps quiet otherwise."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import base_frame

import lmpy
from lmpy import diagnose, lm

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
    ],
)
def test_any_model_fits_on_one_screen(formula, solver):
    d = base_frame(y=lambda d: d.y.where(d.x != 3))
    lines = str(diagnose(lm(formula, d, na_action="exclude"))).splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 80
