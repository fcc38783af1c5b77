"""Huynh and Feldt's epsilon may exceed 1, but it never adds degrees of freedom."""

import numpy as np
import pandas as pd
import pytest

from lmpy import aov, sphericity


def test_an_epsilon_above_one_leaves_the_test_as_it_is():
    subject, time = np.indices((6, 3)).reshape(2, -1)
    d = pd.DataFrame({"id": subject, "time": time}).astype("category")
    d["y"] = 0.8 * time + np.random.default_rng(0).normal(size=18)
    m = aov("y ~ time + Error(id/time)", d)
    corrected = sphericity(m).corrections.loc["time"]
    assert corrected["HF eps"] > 1.2
    plain = m.summary()["Error: id:time"].loc["time", "Pr(>F)"]
    assert corrected["Pr(>F[HF])"] == pytest.approx(plain, rel=1e-12)


def test_two_subjects_have_the_least_epsilon_and_no_test_of_it():
    d = pd.DataFrame({"id": list("aaabbb"), "time": list("pqrpqr"), "y": [1, 4, 2, 3, 3, 7]})
    found = sphericity(aov("y ~ time + Error(id/time)", d))
    assert found.mauchly.isna().all(axis=None)
    assert found.corrections.loc["time", "GG eps"] == pytest.approx(0.5)
