"""linear_hypothesis() of several responses: L B P = rhs, or any equations in their coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import hotelling
from lmpy.covariance.request import resolve_vcov
from lmpy.covariance.responses import joint_vcov
from lmpy.experiments.multivariate_anova import (
    TESTS,
    TIDY_NAMES,
    Errors,
    classical_fits,
    statistic_columns,
    with_approximate_f,
)
from lmpy.inference.coefficient_names import words
from lmpy.inference.comparison import wald_columns
from lmpy.inference.constraints import constraint_text, read_constraints
from lmpy.inference.hypothesis import check_estimable, hypothesis_table, independent_restrictions
from lmpy.inference.wald import SINGULAR, Hypothesis, WaldTest, tested_effects
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.linalg.factorization import solve_upper
from lmpy.printing.document import Part
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import AnovaLayout, TableWithTest, matrix_grid
from lmpy.protocol import LeastSquares, SeveralResponses
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing
from lmpy.support.labels import label_index


class HypothesisTable(TableWithTest):
    """A row for each test, below the cross-products of the hypothesis, `ssph`, and error, `sspe`.

    Its `statistic`, `df` and `p_value` are those of the first row.
    """

    _metadata = [*TableWithTest._metadata, "ssph", "sspe", "transformation"]
    ssph: pd.DataFrame
    sspe: pd.DataFrame
    transformation: pd.DataFrame | None = None


def multivariate_hypothesis(
    model: SeveralResponses,
    /,
    hypothesis: Any,
    rhs: Any = None,
    *,
    test: str | None = None,
    p: Any = None,
    vcov: Any = None,
    cluster: Any = None,
) -> TableWithTest:
    """`linear_hypothesis` of several responses."""
    joint = label_index([f"{y}:{name}" for y in model.responses for name in model.coef_names])
    if _names_responses(hypothesis, model.coef_names, joint):
        if p is not None:
            raise LmpyError("p= combines the responses, so the hypothesis must not name them.")
        return _across(model, joint, hypothesis, rhs, test or "F", vcov, cluster)
    check_choice("test", test, (*TESTS, None))
    fits, mix = classical_fits(model, vcov, cluster), _read_transformation(model, p)
    names, combine = mix.columns, mix.to_numpy()
    matrix, target = _restrictions(fits[0], hypothesis, rhs, len(names))
    restrictions = Hypothesis(matrix, target @ np.linalg.pinv(combine), len(matrix))
    distances = tested_effects([fit.factorization for fit in fits], restrictions)[1] @ combine
    products = combine.T @ model.residual_products @ combine
    errors = Errors.of(products, fits[0].df_residual, list(names))
    chosen = TESTS if test is None else [test]
    rows = [errors.test(name, distances, len(matrix)) for name in chosen]
    columns = {"Df": [len(matrix)] * len(rows), **statistic_columns("test stat", rows)}
    ssph, sspe = (pd.DataFrame(one, names, names) for one in (distances.T @ distances, products))
    matrices = {
        **({} if p is None else {" Response transformation matrix:": mix}),
        "Sum of squares and products for the hypothesis:": ssph,
        "Sum of squares and products for error:": sspe,
    }
    above: list[Part] = [
        part for title, one in matrices.items() for part in ("", title, matrix_grid(one))
    ]
    heading: list[Part] = [*above, "", f"Multivariate Test{'s' * (test is None)}: "]
    layout = AnovaLayout(heading=heading, digits=7, tidy_names=TIDY_NAMES)
    table = HypothesisTable.of(columns, chosen, layout)
    table.ssph, table.sspe, table.transformation = ssph, sspe, None if p is None else mix
    return with_approximate_f(table, 0)


def _names_responses(hypothesis: Any, own: pd.Index, joint: pd.Index) -> bool:
    """Whether the hypothesis is about coefficients as `vcov` names them, such as "y1:x"."""
    across = joint.difference(own)
    if isinstance(hypothesis, pd.DataFrame):
        return bool(hypothesis.columns.isin(across).any())
    items = np.atleast_1d(np.array(hypothesis, dtype=object))
    if not all(isinstance(item, str) for item in items.flat):
        return items.shape[-1] == len(joint)
    return any(
        word.text in across for item in items.flat for word in words(item, across.append(own))
    )


def _read_transformation(model: SeveralResponses, p: Any) -> pd.DataFrame:
    responses = list(model.responses)
    if p is None:
        return pd.DataFrame(np.eye(len(responses)), responses, responses)
    try:
        table = pd.DataFrame(p).astype(float)
    except (TypeError, ValueError):
        table = pd.DataFrame()
    if not isinstance(table.index, pd.RangeIndex) and table.index.isin(responses).all():
        table = table.reindex(responses).fillna(0.0)
    elif not isinstance(table.index, pd.RangeIndex):
        table = pd.DataFrame()
    if len(table) != len(responses) or not table.size or not np.isfinite(table).all(axis=None):
        raise LmpyError(
            f"p must be a matrix of numbers with a row for each of {listing(responses)}."
        )
    numbered = isinstance(table.columns, pd.RangeIndex)
    names = [f"[,{j + 1}]" if numbered else str(j) for j in table.columns]
    return pd.DataFrame(table.to_numpy(), responses, names)


def _restrictions(model: LeastSquares, hypothesis: Any, rhs: Any, k: int) -> tuple[Array, Array]:
    """The independent rows of L, and a right-hand side for each row and combined response."""
    by_response = np.ndim(rhs) == 2
    matrix, target = read_constraints(model.coef_names, hypothesis, None if by_response else rhs)
    targets = np.repeat(target[:, None], k, axis=1)
    if by_response:
        given = np.array(rhs, dtype=float)
        if given.shape != targets.shape or not np.isfinite(given).all():
            raise LmpyError(f"rhs must be a {len(matrix)} x {k} matrix of finite numbers.")
        targets += given
    lines = [constraint_text(model.coef_names, *row) for row in zip(matrix, target)]
    check_estimable(model, matrix, lines)
    for column in targets.T:  # each may contradict itself
        kept = independent_restrictions(matrix, column, lines)
    return matrix[kept], targets[kept]


def _across(
    model: SeveralResponses,
    names: pd.Index,
    hypothesis: Any,
    rhs: Any,
    test: str,
    vcov: Any,
    cluster: Any,
) -> TableWithTest:
    """A Wald test, which is exact for one restriction on one combination of the responses."""
    check_choice("test", test, ("F", "Chisq"))
    if np.ndim(vcov):
        raise LmpyError('Across responses, vcov must be a name such as "HC3", not a matrix.')
    matrix, target = read_constraints(names, hypothesis, rhs)
    lines = [constraint_text(names, *row) for row in zip(matrix, target)]
    check_estimable(first := next(iter(model.responses.values())), matrix, lines)
    kept = independent_restrictions(matrix, target, lines)
    matrix, target, q = matrix[kept], target[kept], len(kept)
    joint = joint_vcov(model, vcov, cluster=cluster).to_numpy()
    spread = matrix @ np.nan_to_num(joint) @ matrix.T
    root, regular = ordered_cholesky(spread, 1e-6 * np.sqrt(np.abs(spread.diagonal())))
    covariance = resolve_vcov(first, vcov, cluster)
    factor, denominator = _freedom(covariance, matrix)
    if not regular.all() or np.isnan(factor):
        raise LmpyError(f"The hypothesis cannot be tested: {SINGULAR}.")
    gaps = matrix @ np.nan_to_num(model.coef_array.T.ravel()) - target
    chisq = float((solve_upper(root, gaps, transposed=True) ** 2).sum())
    found = WaldTest(chisq, factor * chisq / q, q, denominator)
    columns: dict[str, Any] = {
        "Res.Df": [first.df_residual + q, first.df_residual],
        "Df": [np.nan, q],
    }
    notes = [*covariance.method_lines, *covariance.coefficient_cautions]
    if covariance.kind is not None:
        notes.append(f"Denominator degrees of freedom: {format_number(denominator, 4)}.")
    elif q > 1:
        notes.append("Across responses, a joint Wald test is approximate; p= gives an exact one.")
    columns |= wald_columns([None, found], test)
    return hypothesis_table(columns, found, model.formula, lines, notes)


def _freedom(covariance: Covariance, matrix: Array) -> tuple[float, float]:
    """A factor on F, and the denominator's degrees of freedom, from the fewest of any part."""
    parts = matrix.reshape(-1, covariance.model.spec.p)
    if any(covariance.hides_any(part[None]) for part in parts if part.any()):
        return np.nan, np.nan
    if not covariance.freedom.varies:
        return 1.0, covariance.freedom.df
    return hotelling(float(np.min(covariance.df_of(parts[parts.any(axis=1)]))), len(matrix))
