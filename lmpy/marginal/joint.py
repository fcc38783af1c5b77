"""Joint tests of combinations that may be dependent, or only partly estimable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import null_space

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.covariance.estimable import centre, non_estimable_combinations
from lmpy.inference.inference import JointInference, infer_jointly, joint_cautions
from lmpy.inference.wald import SINGULAR, Hypothesis
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.marginal.layout import MeansLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import warn_if_degenerate
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.support.distributions import f_p_value

_REDUCED = "e: df1 reduced due to non-estimability"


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
