"""Analysis of variance: of one model's terms, or of several nested models."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.distributions import f_p_value
from lmpy.errors import LmpyError, check_choice, listing, warn
from lmpy.fit import Fit, generic
from lmpy.formula.nodes import Name
from lmpy.formula.tokens import wrap
from lmpy.inference import term_tests
from lmpy.inference.comparison import TITLE, check_fits, compare_by_wald, compare_squares
from lmpy.inference.covariance import Covariance, resolve_vcov
from lmpy.inference.goodness import warn_if_degenerate
from lmpy.inference.wald import SINGULAR, Hypothesis, chi_square, sum_of_squares
from lmpy.printing.tables import AnovaTable

_NUMERALS = {1: "I", 2: "II", 3: "III"}
_HYPOTHESES = {
    "I": term_tests.sequential,
    "II": term_tests.hierarchical,
    "III": term_tests.marginal,
}


@generic
def anova(
    model: Fit, /, *others: Fit, test: str | None = "F", type: int | str = 1, vcov: Any = None
) -> AnovaTable:
    """The analysis of variance of one model, or the comparison of nested models.

    Parameters
    ----------
    model, *others : LmResult
        With one model, its terms are tested. With several, each model is tested against the one
        before, using the variance of the largest.
    test : {"F", "Chisq", "Cp", None}
        The test for several models.
    type : {1, 2, 3}
        Test each term after those before it (1), after all that do not contain it (2), or
        after all others, with contrasts that sum to zero whichever the fit used (3).
    vcov : str or matrix, optional
        Make Wald tests with this covariance: a type's name, or a matrix from `vcov`. Between
        two models it is that of the larger.

    Returns
    -------
    DataFrame
        It prints as in R.

    Examples
    --------
    >>> from lmpy import anova, datasets, lm
    >>> cats = datasets.load("cats")
    >>> small, large = lm("Hwt ~ Bwt", data=cats), lm("Hwt ~ Sex * Bwt", data=cats)
    >>> round(float(anova(small, large).loc[2, "Pr(>F)"]), 4)
    0.1337
    >>> round(float(anova(large, type=2).loc["Sex", "F value"]), 4)
    0.0745
    """
    check_choice("test", test, ("F", "Chisq", "LRT", "Cp", None))
    check_choice("type", type, (*_NUMERALS, *_HYPOTHESES))
    numeral = type if isinstance(type, str) else _NUMERALS[type]
    if others:
        check_fits("anova", others)
        if numeral != "I":
            raise LmpyError("type= is for the terms of one model, not for comparing models.")
        if vcov is None:
            return compare_squares([model, *others], test)
        return compare_by_wald([model, *others], test, vcov)
    if test != "F":
        raise LmpyError("test= is for comparing models; the terms of one model get F tests.")
    if numeral == "II" and not model.spec.terms.terms:
        numeral = "III"  # as in R's car: there is only the intercept to test
    covariance = resolve_vcov(model, vcov)
    if covariance.kind is not None:
        return _wald_table(covariance, numeral)
    if numeral == "I":
        return _sequential(model)
    return _squares_table(model, numeral)


def _response_line(model: Fit) -> str:
    response = model.spec.terms.variables[0]
    return f"Response: {response.name if isinstance(response, Name) else wrap(response.text)}"


def _f_columns(model: Fit, values: Array, df: Array, divisor: float) -> dict[str, list[float]]:
    constant = warn_if_degenerate(model).constant
    with np.errstate(divide="ignore", invalid="ignore"):
        f = values / df / (np.nan if constant else divisor)
    return {"F value": [*f, np.nan], "Pr(>F)": [*f_p_value(f, df, model.df_residual), np.nan]}


def _sequential(model: Fit) -> AnovaTable:
    solved, terms = model.factorization, model.spec.terms
    assign, size = model.spec.assign[solved.kept], len(terms.terms) + 1
    df = np.bincount(assign, minlength=size)[1:]
    squares = np.bincount(assign, solved.effects**2, size)[1:][df > 0]
    labels = [label for label, count in zip(terms.labels, df) if count]
    df = df[df > 0]
    columns = {
        "Df": [*df, model.df_residual],
        "Sum Sq": [*squares, solved.rss],
        "Mean Sq": [*(squares / df), model.variance],
        **_f_columns(model, squares, df, model.variance),
    }
    undefined = np.ones((len(labels) + 1, 5), dtype=bool)
    undefined[-1, 3:] = False
    heading = [*TITLE, _response_line(model)]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, undefined=undefined)


def _measured(
    tests: Iterable[tuple[str, Hypothesis]], measure: Callable[[Hypothesis], float]
) -> tuple[list[str], Array, Array]:
    """The terms' labels, degrees of freedom and statistics."""
    rows = [(label, h.df, measure(h) if h.df else np.nan) for label, h in tests]
    df, values = np.reshape([row[1:] for row in rows], (-1, 2)).T
    return [row[0] for row in rows], df, values


def _untestable(labels: list[str], df: Array) -> list[str]:
    lost = [label for label, count in zip(labels, df) if not count]
    return [f"No test for {listing(lost)}: the other terms span the same columns."] if lost else []


def _squares_table(model: Fit, numeral: str) -> AnovaTable:
    labels, df, squares = _measured(_HYPOTHESES[numeral](model), partial(sum_of_squares, model))
    columns = {
        "Sum Sq": [*squares, model.factorization.rss],
        "Df": [*df, model.df_residual],
        **_f_columns(model, squares, df, model.variance),
    }
    heading = [f"Anova Table (Type {numeral} tests)", "", _response_line(model)]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, _untestable(labels, df))


def _wald_table(covariance: Covariance, numeral: str) -> AnovaTable:
    model = covariance.model
    labels, df, chisq = _measured(_HYPOTHESES[numeral](model), partial(chi_square, covariance))
    failed = [label for label, bad in zip(labels, np.isnan(chisq) & (df > 0)) if bad]
    if failed and model.variance > 0:
        warn(f"There is no test for {listing(failed)}: {SINGULAR}.")
    columns = {"Df": [*df, model.df_residual], **_f_columns(model, chisq, df, 1.0)}
    heading = [f"Analysis of Deviance Table (Type {numeral} tests)", "", _response_line(model)]
    notes = [*covariance.notes, *_untestable(labels, df)]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, notes)
