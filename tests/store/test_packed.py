import json

import numpy as np
import pandas as pd
import pytest

from lmpy import lm, load
from lmpy.store.codec import Decoder, encode
from lmpy.store.files import VERSION


@pytest.mark.parametrize("shape", [(30_000,), (20, 30, 40), (1000, 1010)])
def test_a_large_array_comes_back_to_the_bit(shape):
    array = np.random.default_rng(0).normal(size=shape)
    if len(shape) == 2:
        array = np.triu(array)
    else:
        array.flat[:3] = np.nan, np.inf, -0.0
    stored = json.loads(json.dumps(encode(array), allow_nan=False))
    np.testing.assert_array_equal(Decoder({}, {}, VERSION).decode(stored), array)


def test_a_fit_with_many_dummies_makes_a_small_file(tmp_path):
    rng = np.random.default_rng(1)
    d = pd.DataFrame(rng.normal(size=(6000, 3)) * [1, 1e6, 1], columns=["y", "x", "z"])
    d["id"] = pd.Categorical(np.arange(6000) % 1500)
    m = lm("y ~ x + I(2 * x) + id + z", d, weights=rng.uniform(1, 3, 6000))
    m.save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 3 * m.rank**2
    loaded = load(tmp_path / "m.json").summary().coefficients
    np.testing.assert_allclose(loaded, m.summary().coefficients, rtol=1e-10)
