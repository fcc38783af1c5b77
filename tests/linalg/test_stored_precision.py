"""Rounding to float32 makes no new column, and costs no real one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lmpy import LmpyWarning, lm, lm_chunked

pytestmark = pytest.mark.usefixtures("solver")


def people(n=300):
    rng = np.random.default_rng(n)
    cm, other = rng.normal(170, 7, n), rng.normal(160, 7, n)
    exact = pd.DataFrame({"cm": cm, "inch": cm / 2.54, "other": other, "gap": cm - other})
    exact = exact.assign(kelvin=1e4 + other / 7, z=rng.normal(size=n), g=[*"ab"] * (n // 2))
    return exact.assign(y=cm / 10 + rng.normal(size=n))


@pytest.mark.parametrize(
    ("formula", "coarse"),
    [
        ("y ~ cm + inch + z", ["inch"]),
        ("y ~ inch + cm + z", ["inch"]),
        ("y ~ z + cm + inch", ["cm", "inch", "z"]),
        ("y ~ cm + other + gap", ["cm", "other"]),
        ("y ~ kelvin + other", ["kelvin"]),
        ("y ~ (cm + inch) * g", ["inch"]),
        ("y ~ inch + I(inch^2) + cm", ["inch"]),
        ("y ~ log(cm) + log(inch)", ["inch"]),
    ],
)
def test_a_rounded_copy_is_aliased_as_an_exact_one_is(formula, coarse):
    exact = people()
    rounded = exact.astype(dict.fromkeys(coarse, "float32"))
    with pytest.warns(LmpyWarning, match="float32"):
        model = lm(formula, rounded)
    right = lm(formula, exact)
    assert model.coefficients.isna().equals(right.coefficients.isna())
    np.testing.assert_allclose(model.predict(rounded), right.fitted_values, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_in_every_container():
    d = people().astype({"inch": "float32"})
    nullable = [
        d.astype({"inch": kind}) for kind in ("Float32", "float[pyarrow]", "Sparse[float32]")
    ]
    for data in (*nullable, pl.from_pandas(d), pa.table(d), dict(d)):
        assert lm("y ~ cm + inch", data).rank == 2
    assert lm("y ~ X", env={"y": d.y, "X": d[["cm", "inch"]].to_numpy("float32")}).rank == 2
    assert lm_chunked("y ~ cm + inch", lambda: [d[:100], d[100:]]).rank == 2
    assert lm("y ~ cm + inch", d, tol=1e-10).rank == 3


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ year + I(year^2) + I(year^3) + people",
        "y ~ poly(u, 10, raw = TRUE) + z",
        "y ~ z + stamp",
        "y ~ stamp * z + cm",
        "y ~ far",
        "y ~ cm + near",
    ],
)
def test_real_columns_stay(formula):
    d = people()
    k = np.arange(len(d))
    d = d.assign(year=2010 + k % 12, u=-3 - k / 50, far=1.6e7 + k % 8, near=d.cm + d.z / 1000)
    d = d.assign(people=np.exp(d.year % 2000 / 5), stamp=1.7e9 + k)
    coarse = dict.fromkeys(["year", "u", "z", "far", "cm", "near"], "float32")
    assert not lm(formula, d.astype(coarse)).coefficients.isna().any()


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_rounding_ties_no_other_term_to_a_dependence():
    exact = people()
    rounded = exact.astype(dict.fromkeys(["cm", "other", "gap", "z"], "float32"))
    model, right = (lm("y ~ cm + other + z + gap", data) for data in (rounded, exact))
    assert (model.alias().complete == 0).equals(right.alias().complete == 0)
    assert "Linearly dependent: cm, other, gap." in str(model.summary())
