"""A formula that is meant for another estimator gets an error with the right call."""

import numpy as np
import pytest

from lmpy import LmpyError, datasets, lm

CARS = datasets.load("mtcars")


@pytest.mark.parametrize(
    ("formula", "functions"),
    [
        ("mpg ~ wt | cyl", {"feols", "ivreg", "lm_list"}),
        ("mpg ~ wt | cyl | hp ~ disp", {"feols"}),
        ("mpg ~ wt | hp | disp", {"ivreg"}),
    ],
)
def test_a_bar_offers_the_functions_that_read_it(formula, functions):
    with pytest.raises(LmpyError) as caught:
        lm(formula, CARS)
    offered = {f for f in ("feols", "ivreg", "lm_list") if f'{f}("{formula}"' in str(caught.value)}
    assert offered == functions


def test_strata_offer_aov():
    with pytest.raises(LmpyError, match=r"aov\("):
        lm("mpg ~ wt + Error(cyl)", CARS)


@pytest.mark.parametrize(
    ("term", "absorbed"), [("factor(id)", "id"), ("factor(a):factor(b)", r"a\^b")]
)
def test_too_many_levels_offer_feols(term, absorbed):
    k = np.arange(30_000)
    with pytest.raises(LmpyError, match=rf'feols\("y ~ x \| {absorbed}"'):
        lm(f"y ~ {term}", {"y": np.sin(k), "id": k, "a": k % 200, "b": k // 200})
