"""Analysis of variance: of one model's terms, or of several nested models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.formula.nodes import Name
from lmpy.formula.tokens import wrap
from lmpy.inference.comparison import TITLE, compare_models
from lmpy.inference.estimates import Combinations
from lmpy.inference.inference import Inference, infer_jointly, joint_cautions, singular_cautions
from lmpy.inference.term_tests import (
    INTERCEPT,
    AnovaType,
    TermTests,
    read_type,
    term_tests,
    untestable,
)
from lmpy.inference.wald import sum_of_squares
from lmpy.printing.r_tables import RESIDUALS, AnovaLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import (
    HasCovariance,
    LeastSquares,
    Linear,
    Model,
    needs,
    offers,
    require,
    warn_if_degenerate,
)
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError

MultivariateTest: TypeAlias = Literal["Pillai", "Wilks", "Hotelling-Lawley", "Roy"]


@needs(HasCovariance)
def anova(
    model: Model,
    /,
    *others: Model,
    test: Literal["F", "Chisq", "LRT", "Cp"] | MultivariateTest | None = "F",
    type: AnovaType = 1,
    at: Mapping[str, Any] | float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """The analysis of variance of one model, or the comparison of nested models.

    Parameters
    ----------
    model, *others : fitted model
        With one model, its terms are tested. With several, each model is tested against the one
        before, by sums of squares, or else likelihoods, or else a Wald test.
    test : {"F", "Chisq", "Cp", None}
        The test for several models. Several responses are tested together, by "Pillai" (their
        default), "Wilks", "Hotelling-Lawley" or "Roy".
    type : {1, 2, 3}
        Test each term after those before it (1), after all that do not contain it (2), or
        after all others, with contrasts that sum to zero whichever the fit used (3). nlme's
        names "sequential" and "marginal" mean 1 and 3.
    at : dict or 0, optional
        Where type 3 holds the covariates that interact, which is at their means by default.
        0 holds them all at zero, as R's car does.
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
    model = require(model, HasCovariance, "anova()")
    check_choice("test", test, ("F", "Chisq", "LRT", "Cp", None))
    if others:
        models = [require(one, HasCovariance, "anova()") for one in (model, *others)]
        check_comparison(type, at)
        return model.present_models(compare_models(models, test, vcov, cluster), models)
    require(model, Linear, "anova() of one model")
    if test != "F":
        raise LmpyError("test= is for comparing models; the terms of one model get F tests.")
    tests, covariance = term_tests(model, type, at), resolve_vcov(model, vcov, cluster)
    if covariance.kind is not None or not offers(model, LeastSquares):
        return model.present_terms(wald_table(covariance, tests))
    if tests.numeral == "I":
        return _sequential(model, covariance)
    return _squares_table(model, covariance, tests)


def check_comparison(type: AnovaType, at: Any) -> None:
    """Refuse the options that are for one model's terms."""
    if read_type(type, at) != "I":
        raise LmpyError("type= is for the terms of one model, not for comparing models.")


def response_line(model: Model) -> str:
    """The line of a heading that names the response."""
    response = model.spec.terms.variables[0]
    return f"Response: {response.name if isinstance(response, Name) else wrap(response.text)}"


def term_cautions(covariance: Covariance, labels: Sequence[str]) -> list[Note]:
    """The cautions of a table whose rows test the terms with these labels by sums of squares."""
    spec = covariance.model.spec
    terms = np.array([INTERCEPT, *spec.terms.labels])[spec.assign]
    rows = np.column_stack([np.array(labels, dtype=str)[:, None] == terms, np.zeros(len(labels))])
    return Inference(Combinations(covariance, rows)).cautions(labels)


def _f_columns(
    model: LeastSquares, values: Array, df: Array, divisor: float
) -> dict[str, list[float]]:
    constant = warn_if_degenerate(model).constant
    with np.errstate(divide="ignore", invalid="ignore"):
        f = values / df / (np.nan if constant else divisor)
    return {"F value": [*f, np.nan], "Pr(>F)": [*f_p_value(f, df, model.df_residual), np.nan]}


def _sequential(model: LeastSquares, covariance: Covariance) -> ResultTable:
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
    layout = AnovaLayout(heading=[*TITLE, response_line(model)], shows_nan=True)
    labels.append(RESIDUALS)
    return ResultTable.of(columns, labels, layout, term_cautions(covariance, labels))


def _squares_table(model: LeastSquares, covariance: Covariance, tests: TermTests) -> ResultTable:
    found = {
        label: (h.df, sum_of_squares(model, h) if h.df else np.nan) for label, h in tests.hypotheses
    }
    labels, (df, squares) = list(found), np.reshape(list(found.values()), (-1, 2)).T
    columns = {
        "Sum Sq": [*squares, model.factorization.rss],
        "Df": [*df, model.df_residual],
        **_f_columns(model, squares, df, model.variance),
    }
    heading = [f"Anova Table (Type {tests.numeral} tests)", "", response_line(model)]
    rows = [*labels, RESIDUALS]
    notes = [*tests.notes, *untestable(labels, df), *term_cautions(covariance, rows)]
    return ResultTable.of(columns, rows, AnovaLayout(heading=heading), notes)


def wald_table(covariance: Covariance, tests: TermTests) -> ResultTable:
    """A Wald test of each term, and a last row for the residual degrees of freedom."""
    model, freedom = covariance.model, covariance.freedom
    warn_if_degenerate(model)
    by_term = {label: infer_jointly(covariance, h) for label, h in tests.hypotheses}
    labels, found = list(by_term), list(by_term.values())
    _, f, df, denominator = np.reshape([one.test for one in found], (-1, 4)).T
    columns = {"Df": [*df, freedom.df]}
    if freedom.varies or (denominator[~np.isnan(f)] != freedom.df).any():
        columns["Den Df"] = [*denominator, np.nan]
    columns |= {"F value": [*f, np.nan], "Pr(>F)": [*f_p_value(f, df, denominator), np.nan]}
    heading = [f"Analysis of Deviance Table (Type {tests.numeral} tests)", "", response_line(model)]
    rows = [*labels, RESIDUALS]
    notes = [*tests.notes, *covariance.method_lines, *untestable(labels, df)]
    notes += joint_cautions([*(one.cautions for one in found), ()], rows)
    notes += singular_cautions(found, labels)
    return ResultTable.of(columns, rows, AnovaLayout(heading=heading), notes)
