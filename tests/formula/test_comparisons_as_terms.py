"""A term such as (hp > 100) keeps its parentheses in every formula that lmpy writes."""

import numpy as np
import pytest

from lmpy import add1, datasets, drop1, lm, lm_chunked, lrtest, regsubsets, step

CARS = datasets.load("mtcars")
PLAIN = CARS.assign(strong=CARS["hp"] > 100, slow=~(CARS["qsec"] < 17))
WRITTEN = {"strong": "(hp > 100)", "slow": "(!(qsec < 17))"}


def spelled(formula):
    for name, text in WRITTEN.items():
        formula = formula.replace(name, text)
    return formula


SEARCHES = {
    "update": lambda m, f: m.update(f(". ~ . + drat - slow")),
    "interaction": lambda m, f: m.update(f(". ~ . + strong:wt + slow:strong")),
    "backward": lambda m, f: step(m),
    "forward": lambda m, f: step(m.update(". ~ 1"), f("~ strong * wt + slow + drat")),
    "by cv": lambda m, f: step(m, f("~ strong * wt + slow"), criterion="cv", folds=4, seed=1),
}


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_a_new_model_is_that_of_the_same_columns(search):
    formula = "mpg ~ strong + slow + wt"
    expected = search(lm(formula, PLAIN), str)
    found = search(lm(spelled(formula), CARS), spelled)
    assert found.formula == spelled(expected.formula)
    np.testing.assert_allclose(found.coef(), expected.coef())


def test_tables_of_terms():
    plain, m = lm("mpg ~ strong + wt", PLAIN), lm("mpg ~ (hp > 100) + wt", CARS)
    assert list(drop1(m).index) == ["<none>", "hp > 100", "wt"]
    assert lrtest(m, "hp > 100").statistic == pytest.approx(lrtest(plain, "strong").statistic)
    chunked = lm_chunked(m.formula, lambda: [CARS[:16], CARS[16:]])
    for fit in (m, chunked):
        found = add1(fit, spelled("~ . + slow + drat"))
        np.testing.assert_allclose(found["RSS"], add1(plain, "~ . + slow + drat")["RSS"])


def test_best_subsets():
    found = regsubsets(spelled("mpg ~ strong + slow + wt + drat"), CARS)
    expected = regsubsets("mpg ~ strong + slow + wt + drat", PLAIN)
    for size in range(1, 5):
        np.testing.assert_allclose(found.model(size).coef(), expected.model(size).coef())
