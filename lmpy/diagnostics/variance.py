"""Tests of whether the errors have equal variance, and the covariance to use if they do not."""

from dataclasses import dataclass

import numpy as np

from lmpy.data.source import Source
from lmpy.design.frame import build_frame
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.sandwich_request import VcovType
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import build_spec
from lmpy.diagnostics.hypothesis_test import HypothesisTest, caller_name, check_residuals, tolerance
from lmpy.formula.terms import expand_formula, split_formula
from lmpy.linalg.rank import RankRule
from lmpy.printing.document import Part
from lmpy.printing.numbers import format_number
from lmpy.protocol import HasScores, LocallyLinear, needs
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.errors import LmpyError, name_rows

_FITTED = "fitted.values"
_NEARLY_EXACT = 0.99
_HIGH, _TIMES_THE_MEAN = 0.1, 3


@needs(LocallyLinear)
def bptest(
    model: LocallyLinear, /, varformula: str | None = None, studentize: bool = True
) -> HypothesisTest:
    """The Breusch-Pagan test of whether the variance depends on the predictors.

    Parameters
    ----------
    model : LmResult or NlsResult
        With weights, the test is of whether they account for the variance.
    varformula : str, optional
        A one-sided formula for the variance, in the data's columns and ``fitted.values``.
        The default is the model's own predictors.
    studentize : bool
        Use Koenker's form, which does not assume Gaussian errors.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import bptest, datasets, lm
    >>> test = bptest(lm("Hwt ~ Bwt", data=datasets.load("cats")))
    >>> round(test.statistic, 2), test.df
    (9.53, 1)
    """
    check_residuals(model, "bptest")
    if varformula is None and not model.is_linear:
        varformula = " + ".join(["~ 1", *(node.text for node in model.spec.terms.variables[1:])])
    if varformula is None:
        design, rule = model.frame.of_counted(model.design), model.spec.rank_rule(model.tol)
    else:
        design, rule = _variance_design(model, varformula)
    explained, total, df = _regress_squares(model, design, rule)
    if studentize and total <= 1e-20 * design.n:
        raise LmpyError(
            "The residuals all have the same size, so the studentized test is undefined."
        )
    statistic = design.n * explained / total if studentize else explained / 2
    method = f"{'studentized ' if studentize else ''}Breusch-Pagan test"
    return HypothesisTest.referred(method, caller_name(model), "BP", statistic, df)


@dataclass(frozen=True, eq=False, repr=False)
class ScoreTest(HypothesisTest):
    """The score test of constant variance; `data_name` is its variance formula."""

    @property
    def _subject(self) -> str:
        return f"Variance formula: ~ {self.data_name}"

    def _parts(self) -> list[Part]:
        statistic, p = format_number(self.statistic), format_number(self.p_value, 5)
        p = "< 2.22e-16" if self.p_value < EPSILON else p
        return [
            f"{self.method} ",
            f"{self._subject} ",
            f"{self.symbol} = {statistic}, Df = {self.df}, p = {p}",
        ]


@needs(LocallyLinear)
def ncv_test(model: LocallyLinear, /, var_formula: str | None = None) -> ScoreTest:
    """Cook and Weisberg's score test of whether the variance changes with the fitted values.

    Parameters
    ----------
    model : LmResult or NlsResult
        With weights, the test is of whether they account for the variance.
    var_formula : str, optional
        A one-sided formula for the variance, in place of the fitted values.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import datasets, lm, ncv_test
    >>> ncv_test(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    Non-constant Variance Score Test
    Variance formula: ~ fitted.values
    Chisquare = 0.7012015, Df = 1, p = 0.40238
    """
    check_residuals(model, "ncv_test")
    if var_formula is None:
        fitted = model.frame.of_counted(model.fitted_array)
        design = DesignMatrix(len(fitted), 2, [(0, ()), (1, (fitted,))], [])
        rule, text = RankRule(tolerance(model), True, {}), _FITTED
    else:
        design, rule = _variance_design(model, var_formula)
        text = split_formula(var_formula)[1].text
    explained, _, df = _regress_squares(model, design, rule)
    return ScoreTest.referred(
        "Non-constant Variance Score Test", text, "Chisquare", explained / 2, df
    )


def _regress_squares(
    model: LocallyLinear, design: DesignMatrix, rule: RankRule
) -> tuple[float, float, int]:
    """The explained and total sums of squares, and the df, for squared residuals of mean 1."""
    squares = np.square(model.frame.of_counted(model.weighted_residuals))
    squares = squares * (len(squares) / squares.sum()) - 1
    if not rule.intercept:
        design = design.append([np.ones(design.n)])
    solved = least_squares(design, squares, None, rule)[0][0]
    if solved.rank < 2:
        raise LmpyError(
            "The variance has nothing to depend on, as what it is tested against is constant. "
            'Give a formula for it, such as "~ x".'
        )
    effects = solved.effects[int(rule.intercept) :]
    return float(effects @ effects), float(squares @ squares), solved.rank - 1


def _variance_design(model: LocallyLinear, formula: str) -> tuple[DesignMatrix, RankRule]:
    """The design of a one-sided formula on the rows that count in the fit."""
    right = split_formula(formula)[1].text
    source = Source.of(model.frame.source)
    if _FITTED in right:
        source.vectors[_FITTED] = model.frame.in_source(model.fitted_array)
    spec, design = variance_terms(model.spec, right, source, model.frame.mask(model.frame.counted))
    return design, spec.rank_rule(tolerance(model))


def variance_terms(
    spec: DesignSpec, right: str, source: Source, rows: Array | None
) -> tuple[DesignSpec, DesignMatrix]:
    """The terms on which a fit's variance may depend, and their design on a mask of its rows."""
    terms = expand_formula(f"{spec.terms.variables[0].text} ~ {right}", source.dot_columns)
    frame, learned = build_frame(terms, source, rows)
    if len(frame.dropped):
        where = name_rows(source.index, frame.dropped)
        raise LmpyError(
            f"The variance formula ~ {right} has missing values in {where} of the fit. "
            "Leave such rows out with subset=."
        )
    own = build_spec(terms, frame, learned, None, None)
    if terms.offsets or not own.p:
        raise LmpyError(
            f"The variance formula ~ {right} needs a term or an intercept, and takes no offset."
        )
    return own, design_of(own, frame)


def suitable_sandwich(model: HasScores) -> VcovType:
    """HC3, unless some rows stand out in leverage, for which it corrects too little.

    HC4 was made for those (Cribari-Neto, 2004). Neither is defined at a leverage of 1.
    """
    highest = model.leverage.max()
    if highest > _NEARLY_EXACT:
        return "CR2"
    return (
        "HC4" if highest > max(_HIGH, _TIMES_THE_MEAN * model.rank / model.counts.n_obs) else "HC3"
    )
