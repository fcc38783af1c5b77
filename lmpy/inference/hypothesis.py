"""linear_hypothesis(): a joint test of linear restrictions on the coefficients."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.inference.comparison import (
    comparison_table,
    denominator_notes,
    wald_columns,
    with_last_test,
)
from lmpy.inference.constraints import constraint_text, read_constraints
from lmpy.inference.inference import infer_jointly
from lmpy.inference.wald import SINGULAR, Hypothesis, WaldTest, sum_of_squares
from lmpy.linalg.factorization import solve_upper
from lmpy.linalg.householder import triangle
from lmpy.printing.document import Part, note_lines
from lmpy.printing.r_tables import TableWithTest
from lmpy.protocol import HasCovariance, HasSquares, OwnMethods, needs, offers, warn_if_degenerate
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing

_DEPENDENT = 1e-11


@overload
def linear_hypothesis(model: OwnMethods, /, *arguments: Any, **options: Any) -> TableWithTest: ...
@overload
def linear_hypothesis(
    model: HasCovariance,
    /,
    hypothesis: Any,
    rhs: Any = None,
    *,
    test: Literal["F", "Chisq"] = "F",
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> TableWithTest: ...
@needs(HasCovariance)
def linear_hypothesis(
    model: Any,
    /,
    hypothesis: Any,
    rhs: Any = None,
    *,
    test: Literal["F", "Chisq"] = "F",
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> TableWithTest:
    """Test linear restrictions on the coefficients, all together.

    With several responses, a hypothesis holds for each, and gets the four multivariate tests, or
    the one named by ``test=``; ``p=`` is a matrix that combines the responses. Names such as
    "y1:x" state a hypothesis across responses.

    Parameters
    ----------
    model : fitted model
    hypothesis : str, list of str or matrix
        Equations in the coefficients' names, such as ``"wt = 2 hp"``; one with no ``=`` is set
        to `rhs`. Or a matrix with a row for each restriction and a column for each coefficient.
        A DataFrame's columns are matched by name.
    rhs : float or array, optional
        The right-hand sides. Zero by default.
    test : {"F", "Chisq"}
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        It prints as in R's car, and has ``statistic``, ``df`` and ``p_value``.

    Examples
    --------
    >>> from lmpy import datasets, linear_hypothesis, lm
    >>> m = lm("Hwt ~ Sex * Bwt", data=datasets.load("cats"))
    >>> test = linear_hypothesis(m, ["SexM = 0", "SexM:Bwt = 0"])
    >>> round(test.statistic, 3), test.df, round(test.p_value, 4)
    (2.041, (2, 140), 0.1337)
    """
    check_choice("test", test, ("F", "Chisq"))
    matrix, target = read_constraints(model.coef_names, hypothesis, rhs)
    lines = [constraint_text(model.coef_names, *row) for row in zip(matrix, target)]
    check_estimable(model, matrix, lines)
    kept = independent_restrictions(matrix, target, lines)
    df = len(kept)
    restrictions = Hypothesis(matrix[kept], target[kept], df)
    covariance = resolve_vcov(model, vcov, cluster)
    warn_if_degenerate(model)
    found, cautions, is_singular, _ = infer_jointly(covariance, restrictions)
    columns: dict[str, Any] = {"Res.Df": [model.df_residual + df, model.df_residual]}
    if covariance.kind is None and offers(model, HasSquares) and model.is_linear:
        rise, rss = sum_of_squares(model, restrictions), model.rss
        columns |= {"RSS": [rss + rise, rss], "Df": [np.nan, df], "Sum of Sq": [np.nan, rise]}
    elif (
        is_singular
        and (test == "F" or np.isnan(found.chisq))
        and np.isfinite(covariance.errors).any()
    ):
        raise LmpyError(f"The hypothesis cannot be tested: {SINGULAR}.")
    columns |= {"Df": [np.nan, df]} | wald_columns([None, found], test)
    implied = [line for i, line in enumerate(lines) if i not in kept]
    notes = [*covariance.method_lines, *cautions]
    notes += [f"Implied by the others, so not counted: {listing(implied)}."] * bool(implied)
    notes += denominator_notes([found], [model.df_residual], test)
    # R's car has its own note on the covariance in this place.
    below = ["", *note_lines(covariance.method_lines), *[""] * len(covariance.method_lines)]
    return hypothesis_table(columns, found, model.formula, lines, notes, below)


def check_estimable(model: HasCovariance, matrix: Array, lines: list[str]) -> None:
    """Refuse restrictions that need an aliased coefficient. A row may span several responses."""
    broken = non_estimable_combinations(model, matrix.reshape(-1, len(model.coef_array)))
    if len(rows := np.flatnonzero(broken.reshape(len(matrix), -1).any(axis=1))):
        aliased = listing(model.coef_names[model.factorization.aliased])
        raise LmpyError(f"{lines[rows[0]]} cannot be tested, because {aliased} is aliased.")


def hypothesis_table(
    columns: dict[str, Any],
    test: WaldTest,
    formula: str,
    lines: Sequence[str],
    notes: Sequence[Note],
    below: Sequence[Part] = ("",),
) -> TableWithTest:
    """The comparison of a model with the restricted one, under the `lines` of the hypothesis."""
    title, formulas = ["", "Linear hypothesis test:", *lines, ""], ["restricted model", formula]
    table = comparison_table(columns, formulas, title, notes, below, denominator=test.denominator)
    return with_last_test(table, columns, test.df, test.denominator)


def independent_restrictions(matrix: Array, target: Array, lines: list[str]) -> list[int]:
    """The restrictions that do not follow from earlier ones. It is an error if one denies them."""
    if len(matrix) == 1:
        return [0]
    used = matrix[:, matrix.any(axis=0)]
    sizes = np.abs(used).max(axis=1)
    rows = used / sizes[:, None]
    rows, target = rows / np.abs(rows).max(axis=0), target / sizes
    kept = list(range(len(rows)))
    while True:
        r = triangle(rows[kept].T)
        weak = np.flatnonzero(np.abs(r.diagonal()) < _DEPENDENT)
        first = int(weak[0]) if len(weak) else len(r)
        if first == len(kept):
            return kept
        row = kept.pop(first)
        mix, earlier = solve_upper(r[:first, :first], r[:first, first]), kept[:first]
        involved = np.abs(mix) > _DEPENDENT
        parts = (mix * target[earlier])[involved]
        if abs(target[row] - parts.sum()) > 1e-9 * (abs(target[row]) + np.abs(parts).sum()):
            others = listing([lines[i] for i, enters in zip(earlier, involved) if enters])
            raise LmpyError(f"The hypothesis {lines[row]} contradicts {others}.")
