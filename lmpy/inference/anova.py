"""Analysis of variance: of one model's terms, or of several nested models."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.formula.nodes import Name
from lmpy.formula.tokens import wrap
from lmpy.inference import term_tests
from lmpy.inference.comparison import TITLE, compare_models
from lmpy.inference.degenerate import warn_if_degenerate
from lmpy.inference.wald import SINGULAR, sum_of_squares, wald_test
from lmpy.printing.tables import AnovaTable
from lmpy.protocol import HasCovariance, LeastSquares, Linear, Model, needs, offers, require
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing, warn

_NUMERALS: dict[int | str, str] = {1: "I", 2: "II", 3: "III", "sequential": "I", "marginal": "III"}
_HYPOTHESES = {
    "I": term_tests.sequential,
    "II": term_tests.hierarchical,
    "III": term_tests.marginal,
}


AnovaType: TypeAlias = Literal[1, 2, 3, "I", "II", "III", "sequential", "marginal"]


@needs(HasCovariance)
def anova(
    model: HasCovariance,
    /,
    *others: HasCovariance,
    test: Literal["F", "Chisq", "LRT", "Cp"] | None = "F",
    type: AnovaType = 1,
    vcov: Vcov = None,
    cluster: Any = None,
) -> AnovaTable:
    """The analysis of variance of one model, or the comparison of nested models.

    Parameters
    ----------
    model, *others : fitted model
        With one model, its terms are tested. With several, each model is tested against the one
        before, by sums of squares, or else likelihoods, or else a Wald test.
    test : {"F", "Chisq", "Cp", None}
        The test for several models.
    type : {1, 2, 3}
        Test each term after those before it (1), after all that do not contain it (2), or
        after all others, with contrasts that sum to zero whichever the fit used (3). nlme's
        names "sequential" and "marginal" mean 1 and 3.
    vcov : str or matrix, optional
        Make Wald tests with this covariance: a type's name, or a matrix from `vcov`. Between
        two models it is that of the larger.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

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
    check_choice("type", type, get_args(AnovaType))
    numeral = _NUMERALS.get(type, str(type))
    if others:
        models = [require(one, HasCovariance, "anova()") for one in (model, *others)]
        if numeral != "I":
            raise LmpyError("type= is for the terms of one model, not for comparing models.")
        return model.present_models(compare_models(models, test, vcov, cluster), models)
    require(model, Linear, "anova() of one model")
    if test != "F":
        raise LmpyError("test= is for comparing models; the terms of one model get F tests.")
    if numeral == "II" and not model.spec.terms.terms:
        numeral = "III"  # as in R's car: there is only the intercept to test
    covariance = resolve_vcov(model, vcov, cluster)
    if covariance.kind is not None or not offers(model, LeastSquares):
        return model.present_terms(_wald_table(covariance, numeral))
    return _sequential(model) if numeral == "I" else _squares_table(model, numeral)


def _response_line(model: Model) -> str:
    response = model.spec.terms.variables[0]
    return f"Response: {response.name if isinstance(response, Name) else wrap(response.text)}"


def _f_columns(
    model: LeastSquares, values: Array, df: Array, divisor: float
) -> dict[str, list[float]]:
    constant = warn_if_degenerate(model).constant
    with np.errstate(divide="ignore", invalid="ignore"):
        f = values / df / (np.nan if constant else divisor)
    return {"F value": [*f, np.nan], "Pr(>F)": [*f_p_value(f, df, model.df_residual), np.nan]}


def _sequential(model: LeastSquares) -> AnovaTable:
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


def _untestable(labels: list[str], df: Array) -> list[str]:
    lost = [label for label, count in zip(labels, df) if not count]
    return [f"No test for {listing(lost)}: the other terms span the same columns."] if lost else []


def _squares_table(model: LeastSquares, numeral: str) -> AnovaTable:
    found = {
        label: (h.df, sum_of_squares(model, h) if h.df else np.nan)
        for label, h in _HYPOTHESES[numeral](model)
    }
    labels, (df, squares) = list(found), np.reshape(list(found.values()), (-1, 2)).T
    columns = {
        "Sum Sq": [*squares, model.factorization.rss],
        "Df": [*df, model.df_residual],
        **_f_columns(model, squares, df, model.variance),
    }
    heading = [f"Anova Table (Type {numeral} tests)", "", _response_line(model)]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, _untestable(labels, df))


def _wald_table(covariance: Covariance, numeral: str) -> AnovaTable:
    model = covariance.model
    tests = {label: wald_test(covariance, h) for label, h in _HYPOTHESES[numeral](model)}
    labels, (_, f, df, denominator) = list(tests), np.reshape(list(tests.values()), (-1, 4)).T
    failed = [label for label, bad in zip(labels, np.isnan(f) & (df > 0)) if bad]
    if failed and model.variance > 0:
        warn(f"There is no test for {listing(failed)}: {SINGULAR}.")
    f = f * (np.nan if warn_if_degenerate(model).constant else 1.0)
    columns = {"Df": [*df, covariance.freedom.df]}
    if covariance.freedom.varies:
        columns["Den Df"] = [*denominator, np.nan]
    columns |= {"F value": [*f, np.nan], "Pr(>F)": [*f_p_value(f, df, denominator), np.nan]}
    heading = [f"Analysis of Deviance Table (Type {numeral} tests)", "", _response_line(model)]
    notes = [*covariance.notes, *_untestable(labels, df)]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, notes)
