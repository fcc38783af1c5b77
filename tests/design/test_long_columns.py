"""Work that long columns get in parts, or by the machine's kernel, equals the plain formula."""

import numpy as np
import pytest

import lmpy
from lmpy.design import gram


@pytest.mark.parametrize("has_kernels", [False, True])
@pytest.mark.parametrize("columns", [2, 14, 15, 32, 33])
def test_self_products_under_either_kernel(columns, has_kernels, monkeypatch):
    monkeypatch.setattr(gram, "has_small_matrix_kernels", lambda: has_kernels)
    rows = np.random.default_rng(columns).normal(size=(columns, 2048))
    np.testing.assert_allclose(gram.self_products(rows), rows @ rows.T, atol=1e-10)


@pytest.mark.parametrize("term", ["poly(x, 3)", "ns(x, 4)", "cr(x, df = 4) - 1"])
def test_a_long_basis_has_the_rows_of_a_short_one(term):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(80_000) < 0.01, np.nan, rng.gamma(2, size=80_000))
    model = lmpy.lm(f"y ~ {term}", {"x": x, "y": np.sin(x) + rng.normal(size=len(x))})
    some = model.fitted_values.iloc[::997]
    np.testing.assert_allclose(model.predict({"x": x[some.index]}), some, atol=1e-12)
