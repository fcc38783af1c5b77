"""lm_list(): one linear model for each group of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.contrasts import ContrastsLike
from lmpy.design.call import lm_options, prepare_design
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping
from lmpy.design.sandwich_request import VcovType
from lmpy.estimators.panel.factors import in_level_order, source_factors, terms_of
from lmpy.estimators.panel.group_fits import GroupFits
from lmpy.estimators.panel.group_result import GroupedRows, LmList
from lmpy.formula.parts import expander
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.calls import one_call
from lmpy.support.checks import check_tol
from lmpy.support.errors import warn
from lmpy.support.groups import Groups


@one_call
def lm_list(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> LmList:
    """Fit one linear model to each group of the rows.

    The groups share their columns: a factor's levels, and whatever `poly`, `scale` or a spline
    learns, come from all the rows. A group that is too small or singular has NaN for what it cannot
    estimate, and a warning names it.

    Parameters
    ----------
    formula : str
        ``"y ~ x | group"``. ``a^b`` groups by the combinations of two columns.
    data, subset, weights, offset, na_action, contrasts, tol, env, drop, vcov, cluster
        As for `lm`.

    Returns
    -------
    LmList
        A mapping from each label to that group's `LmResult`. `coef`, `confint`, `tidy`, `glance`
        and `predict` take all the groups at once.

    Examples
    --------
    >>> from lmpy import datasets, lm_list
    >>> fits = lm_list("Hwt ~ Bwt | Sex", datasets.load("cats"))
    >>> fits.coefficients["Bwt"].round(2).to_dict()
    {'F': 2.64, 'M': 4.31}
    >>> round(fits["F"].r_squared, 3)
    0.283
    """
    check_tol(tol)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"tol": tol, "vcov": vcov, "cluster": cluster}
    expand = expander("lm_list")
    call, spec, frame, design = prepare_design(lm_list, formula, data, env, options, expand)
    terms = terms_of(spec)
    rows, labels = _grouped(frame, source_factors(terms, frame)[0])
    labels = labels.set_names([terms.variables[v].text for v in terms.factors[0]])
    found = GroupFits.of(design, frame, rows.kept, rows.lost.codes, spec.rank_rule(tol))
    fits = LmList(call, spec, labels, found, tol, rows)
    for note in fits.notes:
        warn(note)
    return fits


def _grouped(frame: ModelFrame, grouping: Grouping) -> tuple[GroupedRows, pd.Index]:
    """The groups in the order of R's levels. One whose rows are all incomplete is still listed."""
    dropped = frame.dropped[grouping.codes[frame.dropped] >= 0]
    if frame.rows is not None:
        grouping = grouping.take(np.concatenate([frame.rows, dropped]))
    order, labels = in_level_order(grouping.labels)
    is_sorted = (np.diff(order) > 0).all()
    codes, n = grouping.codes if is_sorted else np.argsort(order)[grouping.codes], len(frame.y)
    kept, lost = Groups(codes[:n], len(labels)), Groups(codes[n:], len(labels))
    return GroupedRows(frame, kept, dropped, lost), labels
