"""Prediction limits under a sandwich, which has no model of a new observation's variance."""

import numpy as np
import pandas as pd
import pytest

from lmpy import iterative_wls, lm, load, nls

SPREADS = {"fan": lambda x: x, "bow tie": lambda x: 0.2 + abs(x - 5.5), "equal": lambda x: 1}


def data(spread):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 200)
    return pd.DataFrame({"x": x, "y": x + SPREADS[spread](x) * rng.normal(size=len(x))})


def cautions(model, interval="prediction", **options):
    return model.predict({"x": [9.0]}, interval=interval, **options).cautions


@pytest.mark.parametrize("spread", SPREADS)
def test_a_caution_comes_exactly_with_unequal_spread(spread):
    d = data(spread)
    for m in (lm("y ~ x", d, vcov="HC3"), nls("y ~ a * x^b", d, {"a": 1, "b": 1}, vcov="HC3")):
        assert bool(cautions(m)) == (spread != "equal")
        assert not cautions(m, "confidence")
        assert "from sigma alone" in str(m.predict({"x": [9.0]}, interval="prediction"))


@pytest.mark.parametrize("spread", SPREADS)
def test_a_file_keeps_the_caution(spread, tmp_path):
    lm("y ~ x", data(spread), vcov="HC3").save(path := tmp_path / "m.json")
    load(path).save(path)
    assert bool(cautions(load(path))) == (spread != "equal")


def test_each_remedy_removes_the_caution():
    d = data("fan")
    assert not cautions(iterative_wls("y ~ x", d))
    assert not cautions(lm("y ~ x", d, weights="1 / x^2", vcov="HC3"), weights="1 / x^2")
