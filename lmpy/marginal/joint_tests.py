"""Joint tests of marginal means, which may be dependent or only partly estimable.

joint_tests() makes each term's F test from interaction contrasts of the means.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import null_space

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.covariance.estimable import centre, non_estimable_combinations
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import Matrix, cells, with_cells
from lmpy.inference.inference import JointInference, infer_jointly, joint_cautions
from lmpy.inference.wald import SINGULAR, Hypothesis
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.marginal.axes import Axis
from lmpy.marginal.family import marginal_means
from lmpy.marginal.grid import ReferenceGrid, find_nesting
from lmpy.marginal.layout import MeansLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import HasCovariance, Linear, needs, warn_if_degenerate
from lmpy.support.argument_types import ClusterLike, Names
from lmpy.support.arrays import Array, column_squares
from lmpy.support.cautions import Caution
from lmpy.support.checks import as_list
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing

_REDUCED = "e: df1 reduced due to non-estimability"


@needs(HasCovariance, Linear)
def joint_tests(
    model: HasCovariance,
    /,
    by: Names | None = None,
    *,
    at: Any = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """Test each term by its contrasts among marginal means, overall or within groups.

    For factors these are the tests of type 3. With `by` they are the tests of simple effects.

    Parameters
    ----------
    model : fitted model
    by : str or list of str, optional
        Predictors at whose every level the other terms are tested.
    at : dict, optional
        Values for predictors, as in `emmeans`. Otherwise a covariate is held at its mean, and its
        own test is of its slope across the mean.
    vcov : str or matrix, optional
        The covariance of the coefficients, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        The model term, any `by` columns, df1, df2, F.ratio and p.value. Where cells are empty,
        the estimable part of a term is tested, and marked in a last column.

    Examples
    --------
    >>> from lmpy import datasets, joint_tests, lm
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> joint_tests(m, by="wool")
    wool = A:
     model term df1 df2 F.ratio p.value
     tension      2  48  10.312  0.0002
    <BLANKLINE>
    wool = B:
     model term df1 df2 F.ratio p.value
     tension      2  48   2.375  0.1039
    """
    covariance = resolve_vcov(model, vcov, cluster)
    grid = ReferenceGrid.build(model, as_list(by), at)
    groups = list(dict.fromkeys(map(grid.find, as_list(by))))
    fixed, nesting = {*groups, *map(grid.find, at or ())}, find_nesting(grid)
    moved = {n: axis if n in fixed else _across_mean(grid, axis) for n, axis in grid.axes.items()}
    found, lost = [], []
    for names in _terms(grid, [n for n in moved if moved[n].size > 1 and n not in groups], nesting):
        own = replace(grid, axes=grid.axes | {name: moved[name] for name in names})
        for levels, (test, reduced) in _tests(own, names, groups, nesting, covariance):
            if test.test.df:
                found.append((levels, ":".join(names), (test, reduced)))
            elif reduced:
                lost.append(":".join(names))
    if not found and not lost:
        raise LmpyError("No predictor varies within the groups, so there is nothing to test.")
    labels: dict[str, Any] = {"model term": [row[1] for row in found]}
    for i, name in enumerate(groups):
        labels[name] = grid.axes[name].column(np.array([row[0][i] for row in found], dtype=np.intp))
    notes = [f"Empty cells leave no test of {listing(list(dict.fromkeys(lost)))}."] * bool(lost)
    return tests_table(covariance, labels, [row[2] for row in found], groups, notes)


def _across_mean(grid: ReferenceGrid, axis: Axis) -> Axis:
    """A covariate at two values, equally far on each side of its mean and within its range."""
    if axis.size > 1 or not axis.is_numeric or isinstance(axis.values, Matrix):
        return axis
    mean, step = cells(axis.values)[0], 1.0
    if grid.model.rows is not None:
        x = cells(axis.observed)[grid.model.rows.positions]
        step = min(mean - np.nanmin(x), np.nanmax(x) - mean) / 2
    values = with_cells(axis.values, np.array([mean - step, mean + step]))
    return replace(axis, values=values, discrete=False)


def _terms(
    grid: ReferenceGrid, varying: list[str], nesting: dict[str, list[str]]
) -> list[list[str]]:
    """The sets of predictors that can have an interaction, smallest first, as in a * b * c."""
    found: set[tuple[int, ...]] = set()
    for term in grid.model.spec.terms.terms:
        used = [name for name in varying if any(name in grid.reads[v] for v in term)]
        for names in (c for size in range(len(used)) for c in combinations(used, size + 1)):
            whole = {*names, *(outer for name in names for outer in nesting.get(name, ()))}
            found.add(tuple(i for i, name in enumerate(varying) if name in whole))
    ordered = sorted(found, key=lambda places: (len(places), places[::-1]))
    return [[varying[i] for i in places] for places in ordered]


def _tests(
    grid: ReferenceGrid,
    names: list[str],
    by: list[str],
    nesting: dict[str, list[str]],
    covariance: Covariance,
) -> list[tuple[tuple[int, ...], tuple[JointInference, bool]]]:
    """Each group's levels and test. A factor that another is nested in is not contrasted."""
    means = marginal_means(grid, names + by, by, "equal", 0.0, covariance)
    inner = [n for n in names if not any(n in nesting.get(other, ()) for other in names)]
    found = []
    for members in means.groups:
        codes = {name: means.codes[name][members] for name in names}
        rows = means.combinations.matrix[members]
        contrasts = without_noise(_interaction(rows, codes, inner), rows)
        levels = tuple(int(means.codes[name][members[0]]) for name in by)
        found.append((levels, joint_test(covariance, contrasts)))
    return found


def _interaction(rows: Array, codes: dict[str, Array], inner: list[str]) -> Array:
    """The contrasts that sum to zero over each inner factor. The first factor varies fastest."""
    shape = [len(np.unique(levels)) for levels in codes.values()][::-1]
    if np.prod(shape) == len(rows):
        table = rows.reshape(*shape, -1)
        for axis, name in enumerate(list(codes)[::-1]):
            table = np.diff(table, axis=axis) if name in inner else table
        return table.reshape(-1, rows.shape[1])
    margins = []
    for name in inner:
        others = np.column_stack([0 * codes[name], *(c for n, c in codes.items() if n != name)])
        cell = np.unique(others, axis=0, return_inverse=True)[1].ravel()
        margins.append(cell == np.arange(cell.max() + 1)[:, None])
    return np.asarray(null_space(np.vstack(margins).astype(float)).T @ rows)


def joint_test(covariance: Covariance, rows: Array) -> tuple[JointInference, bool]:
    """The test that the rows, which end in an offset, are all zero; and whether only a part of
    that could be tested. Rows that follow from others do not count."""
    model, known = covariance.model, ~np.isnan(rows).any(axis=1)
    rows = rows[known & rows[:, :-1].any(axis=1)]
    if broken := non_estimable_combinations(model, rows[:, :-1]).any():
        rows = _estimable_part(covariance, rows)
    white = whiten(model.factorization, rows[:, :-1])
    gram = white @ white.T
    rows = rows[ordered_cholesky(gram, 1e-6 * np.sqrt(gram.diagonal()))[1]]
    found = infer_jointly(covariance, Hypothesis(rows[:, :-1], -rows[:, -1], len(rows)))
    return found, bool(broken or not known.all())


def _estimable_part(covariance: Covariance, rows: Array) -> Array:
    """The combinations of the rows that keep every dependence among the design's columns."""
    solved = covariance.model.factorization
    centred = centre(solved, rows[:, :-1])
    gaps, norms = centred @ solved.null_space, np.sqrt(column_squares(solved.raw_r))
    # A dependence has rounding noise on every kept column, even one that is no part of it.
    sizes = np.abs(centred[:, solved.kept]) @ (1 / norms[solved.kept])
    gaps[np.abs(gaps) <= 1e-9 * np.outer(sizes, norms @ np.abs(solved.null_space))] = 0.0
    gaps[~non_estimable_combinations(covariance.model, rows[:, :-1])] = 0.0
    scale = np.abs(gaps).max(axis=0)
    mix = null_space((gaps[:, scale > 0] / scale[scale > 0]).T, 1e-8).T
    mixed = without_noise(mix @ rows, rows)
    return np.asarray(mixed[mixed[:, :-1].any(axis=1)])


def without_noise(contrasts: Array, rows: Array) -> Array:
    """Contrasts of some rows, with what only rounding has left in a column set to zero."""
    sizes = np.abs(np.nan_to_num(rows)).max(axis=0, initial=0)
    return np.where(np.abs(contrasts) <= 1e-13 * sizes, 0.0, contrasts)


def tests_table(
    covariance: Covariance,
    labels: dict[str, Any],
    tests: Sequence[tuple[JointInference, bool]],
    by: Sequence[str],
    notes: Sequence[str],
) -> ResultTable:
    """Results of `joint_test`, after their labels."""
    warn_if_degenerate(covariance.model)
    found = [one for one, _ in tests]
    _, f, df, left = np.reshape([one.test for one in found], (-1, 4)).T
    columns = labels | {"df1": df, "df2": left, "F.ratio": f, "p.value": f_p_value(f, df, left)}
    if reduced := any(part for _, part in tests):
        columns["note"] = ["e" * part for _, part in tests]
    key, first = next(iter(labels.items()), (None, None))
    cautions = joint_cautions([one.cautions for one in found], first, key)
    if any(one.is_singular for one in found):
        cautions.append(Caution("singular covariance", f"A test is missing: {SINGULAR}."))
    layout = MeansLayout.of(labels, [_REDUCED] * reduced, by=by, tidy_names={"model term": "term"})
    return ResultTable.of(columns, None, layout, [*notes, *covariance.method_lines, *cautions])
