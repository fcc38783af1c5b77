"""nls without start values: R's self-starting models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_matches, dataset, reference

import lmpy
from lmpy import LmpyError, nls

R = reference("nls")
LOGISTIC = "density ~ SSfpl(log(conc), low, top, mid, scal)"
# Each curve as R's manual writes it, with true parameters for an x from 0 to 10.
WRITTEN = [
    ("SSlogis", "a / (1 + exp((b - x) / c))", (5, 4, 1)),
    ("SSlogis", "a / (1 + exp((b - x) / c))", (5, 6, -0.8)),
    ("SSfpl", "a + (b - a) / (1 + exp((c - x) / e))", (9, 2, 5, 0.7)),
    ("SSgompertz", "a * exp(-b * c^x)", (5, 6, 0.6)),
    ("SSgompertz", "a * exp(-b * c^x)", (5, 0.05, 1.7)),
    ("SSweibull", "a - b * exp(-exp(c) * x^e)", (2, -4, -4, 2.5)),
    ("SSmicmen", "a * x / (b + x)", (5, 1.5)),
    ("SSasymp", "a + (b - a) * exp(-exp(c) * x)", (1, 6, -1)),
    ("SSasympOff", "a * (1 - exp(-exp(b) * (x - c)))", (4, -1, 1)),
    ("SSasympOrig", "a * (1 - exp(-exp(b) * x))", (4, -1)),
    ("SSbiexp", "a * exp(-exp(b) * x) + c * exp(-exp(e) * x)", (4, 0.7, 2, -1.8)),
]


def assay():
    return dataset("DNase").query("Run == '1'")


@pytest.mark.parametrize("formula", [key for key in R if "~ SS" in key])
def test_agrees_with_r(formula):
    own = R.get(formula.split("~ ")[1].split("(")[0] + " data")
    data = assay() if own is None else pd.DataFrame(own["values"], columns=own["columns"])
    assert_matches(nls(formula, data).summary().coefficients.iloc[:, :2], R[formula], 2e-5)


@pytest.mark.parametrize("n", [25, 3000])
@pytest.mark.parametrize(("name", "written", "truth"), WRITTEN)
def test_reaches_the_fit_that_starts_at_the_truth_in_any_units(name, written, truth, n):
    rng, start = np.random.default_rng(n), dict(zip("abce", truth))
    d = pd.DataFrame({"x": rng.permutation(np.linspace(0, 10, n)), "w": rng.uniform(1, 3, n)})
    d["y"] = d.eval(written.replace("^", "**"), resolvers=[start]) + rng.normal(0, 0.1, n)
    formula = f"y ~ {name}(x, {', '.join(start)})"
    known, found = nls(f"y ~ {written}", d, start, weights="w"), nls(formula, d, weights="w")
    np.testing.assert_allclose(found.coefficients, known.coefficients, rtol=1e-4)
    np.testing.assert_allclose(lmpy.vcov(found), lmpy.vcov(known), rtol=1e-3)
    for along, up in [(1e4, -1e-7), (0.01, 1e9)]:
        other = nls(formula, d.assign(x=d.x * along, y=d.y * up), weights="w")
        np.testing.assert_allclose(other.fitted_values / up, found.fitted_values, atol=1e-4)


def test_a_control_at_dose_zero_lies_on_the_asymptote():
    d = pd.DataFrame({"dose": np.repeat([0, 0.1, 0.3, 1, 3, 10, 30], 3)})
    d["y"] = 100 / (1 + d.dose / 2) + np.random.default_rng(0).normal(size=21)
    m = nls("y ~ SSfpl(log(dose), top, bottom, mid, scal)", d)
    near = nls(m.formula, d.assign(dose=d.dose.clip(lower=1e-30)))
    np.testing.assert_allclose(m.confint(), near.confint(), rtol=1e-4)
    assert m.predict({"dose": [0]}).iloc[0] == pytest.approx(m.coefficients["top"])


def test_rows_that_do_not_count_do_not_steer_the_start():
    d = assay().assign(w=1.0)
    spoilt = pd.concat([d, d.assign(density=1e6, w=0.0), d.assign(conc=np.nan)], ignore_index=True)
    found = nls(LOGISTIC, spoilt, weights="w").coefficients
    np.testing.assert_allclose(found, nls(LOGISTIC, d).coefficients, rtol=1e-5)


def test_a_refit_finds_its_own_start_and_a_copy_predicts(tmp_path):
    m, new = nls(LOGISTIC, assay()), {"conc": [0.5, 4.0]}
    moved = m.update(data=assay().eval("conc = conc * 1e9")).coefficients - m.coefficients
    np.testing.assert_allclose(moved, [0, 0, np.log(1e9), 0], atol=1e-5)
    assert len(m.update(". ~ SSlogis(log(conc), top, mid, scal)").coefficients) == 3
    m.save(tmp_path / "curve.lmpy")
    for copy in (lmpy.load(tmp_path / "curve.lmpy"), pickle.loads(pickle.dumps(m))):
        np.testing.assert_allclose(copy.predict(new, se_fit=True), m.predict(new, se_fit=True))


def test_with_start_values_a_model_is_part_of_any_expression():
    teeth, start = dataset("ToothGrowth"), {"top": [40, 40], "half": 1, "c": 0}
    named = nls("len ~ c + SSmicmen(dose, top[supp], half)", teeth, start)
    written = nls("len ~ c + top[supp] * dose / (half + dose)", teeth, start)
    np.testing.assert_allclose(named.coefficients, written.coefficients)
    assert nls(LOGISTIC, assay(), upper={"top": 2}).coefficients["top"] == 2


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("SSlogis(conc, a, b)", "takes each of its 4 arguments"),
        ("SSlogis(conc, a, b, scale = c)", "no argument scale"),
        ("SSlogis(conc, 2, b, c)", "its Asym is 2. Give start="),
        ("SSlogis(conc, a, a, c)", "its xmid is a"),
        ("SSLogis(conc, a, b, c)", "Did you mean 'SSlogis'"),
        ("1 + SSlogis(conc, a, b, c)", "lone self-starting model"),
        ("SSlogis(conc > 1, a, b, c)", "distinct values of its input, but the data have 2"),
        ("SSweibull(log(conc), a, b, c, e)", "an x of 0 or more"),
        ("SSlogis(Run, a, b, c)", "Run is not numeric"),
        ("SSasymp(density^0.5, a, b, c)", "found no best curve"),
    ],
)
def test_refuses(right, message):
    with pytest.raises(LmpyError, match=message):
        nls(f"density ~ {right}", assay())
