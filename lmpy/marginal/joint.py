"""Joint tests of combinations that may be dependent, or only partly estimable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.covariance.estimable import centre, non_estimable_combinations
from lmpy.inference.degenerate import warn_if_degenerate
from lmpy.inference.wald import SINGULAR, Hypothesis, wald_test
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.marginal.layout import GroupedTable
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value

TEST_COLUMNS = ("df1", "df2", "F.ratio", "p.value")
_REDUCED = "e: df1 reduced due to non-estimability"


def joint_test(covariance: Covariance, rows: Array) -> tuple[list[float], bool]:
    """The test that the rows, which end in an offset, are all zero; and whether only a part of
    that could be tested. Rows that follow from others do not count."""
    model, known = covariance.model, ~np.isnan(rows).any(axis=1)
    rows = rows[known & rows[:, :-1].any(axis=1)]
    if broken := non_estimable_combinations(model, rows[:, :-1]).any():
        rows = _estimable_part(covariance, rows)
    white = whiten(model.factorization, rows[:, :-1])
    gram = white @ white.T
    rows = rows[ordered_cholesky(gram, 1e-6 * np.sqrt(gram.diagonal()))[1]]
    test = wald_test(covariance, Hypothesis(rows[:, :-1], -rows[:, -1], len(rows)))
    f = np.nan if model.goodness.constant else test.f
    figures = [test.df, test.denominator, f, float(f_p_value(f, test.df, test.denominator))]
    return figures, bool(broken or not known.all())


def _estimable_part(covariance: Covariance, rows: Array) -> Array:
    """The combinations of the rows that keep every dependence among the design's columns."""
    solved = covariance.model.factorization
    centred = centre(solved, rows[:, :-1])
    gaps, sizes = centred @ solved.null_space, np.abs(centred) @ np.abs(solved.null_space)
    gaps[np.abs(gaps) <= 1e-9 * sizes] = 0.0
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
    tests: Sequence[tuple[list[float], bool]],
    by: Sequence[str],
    notes: Sequence[str],
) -> GroupedTable:
    """Results of `joint_test`, after their labels."""
    figures = np.reshape([test for test, _ in tests], (-1, 4)).T
    columns = labels | dict(zip(TEST_COLUMNS, figures))
    if reduced := any(part for _, part in tests):
        columns["note"] = ["e" * part for _, part in tests]
    notes = [*notes, *covariance.notes]
    failed = (np.isnan(figures[2]) & (figures[0] > 0)).any()
    if (
        not warn_if_degenerate(covariance.model).constant
        and failed
        and covariance.model.variance > 0
    ):
        notes.append(f"A test is missing: {SINGULAR}.")
    return GroupedTable.of(columns, "", by, [_REDUCED] * reduced, notes)
