"""NIST's certified problems, at default settings."""

import re

import numpy as np
import pandas as pd
import pytest
from support import outside_path

from lmpy import deviance, lm

POLYNOMIAL = "y ~ poly(x, {}, raw = TRUE)".format
# The formula, and the correct digits that R 4.5 gets on its worst coefficient with tol = 1e-12.
REGRESSIONS = {
    "Norris": ("y ~ x", 12.3),
    "Pontius": ("y ~ x + I(x^2)", 12.0),
    "NoInt1": ("y ~ 0 + x", 14.7),
    "NoInt2": ("y ~ 0 + x", 15),
    "Longley": ("y ~ .", 12.9),
    **{f"Wampler{i}": (POLYNOMIAL(5), r) for i, r in enumerate((9.3, 13.8, 9.5, 8.1, 6.1), 1)},
}
# The same for the F statistic.
ANOVAS = {
    "SiRstv": 13.3,
    "AtmWtAg": 9.7,
    **{f"SmLs0{i}": r for i, r in enumerate((15, 15, 14.9, 10.2, 10.2, 10.2, 4.8, 4.0, 4.4), 1)},
}


def read(name):
    lines = outside_path(f"nist/{name}.dat").read_text().splitlines()
    rows = [[float(word) for word in line.split()] for line in lines[60:] if line.strip()]
    return "\n".join(lines[:60]), pd.DataFrame(rows)


def correct_digits(got, certified):
    error = np.max(np.abs(np.asarray(got) / certified - 1))
    return 15 if error < 1e-15 else -np.log10(error)


def regression(name, formula):
    header, frame = read(name)
    model = lm(formula, frame.rename(columns={0: "y", 1: "x"}))
    certified = np.array(re.findall(r"(?m)^\s*B\d+\s+(\S+)", header), dtype=float)
    return model, correct_digits(model.coefficients, certified)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression(name):
    formula, r_digits = REGRESSIONS[name]
    assert regression(name, formula)[1] >= min(r_digits - 0.5, 13)


@pytest.mark.parametrize(
    "formula", [POLYNOMIAL(10), "y ~ x + " + " + ".join(f"I(x^{k})" for k in range(2, 11))]
)
def test_filip_keeps_every_coefficient(formula):
    model, digits = regression("Filip", formula)
    assert model.rank == 11
    assert digits >= 7
    assert correct_digits(deviance(model), 0.795851382172941e-3) >= 7


@pytest.mark.parametrize("name", ANOVAS)
def test_anova(name):
    header, frame = read(name)
    certified = float(re.search(r"(?m)^Between.* (\S+) *$", header).group(1))
    f = lm("y ~ factor(g)", frame.set_axis(["g", "y"], axis=1)).anova()["F value"].iloc[0]
    assert correct_digits(f, certified) >= min(ANOVAS[name] - 0.5, 13)


@pytest.mark.parametrize(("name", "degree", "digits"), [("Filip", 10, 6.5), ("Wampler3", 5, 9)])
def test_hard_problems_on_every_path(name, degree, digits, solver):
    model, found = regression(name, POLYNOMIAL(degree))
    assert model.rank == degree + 1
    assert found >= digits
