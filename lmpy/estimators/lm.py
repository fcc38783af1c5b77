"""lm(): from a formula and data to a fitted linear model."""

from collections.abc import Mapping
from typing import Any

from lmpy.data.contrasts import ContrastsLike
from lmpy.design.call import prepare_design
from lmpy.design.frame import Counts
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.design.sandwich_request import VcovType
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.multivariate import MlmResult
from lmpy.estimators.panel.biases import bias_cautions
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.calls import one_call
from lmpy.support.checks import check_tol


@one_call
def lm(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    singular_ok: bool = True,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> LmResult:
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula : str
        An R formula, such as ``"log(y) ~ x * g + poly(z, 2)"``. With ``cbind(a, b)`` on the
        left, the result is an `MlmResult`.
    data : pandas or polars DataFrame, pyarrow Table or dict, optional
    subset, weights, offset : str or array, optional
        An R expression in the data's columns, or a value for each row. A Series is matched by
        label. `subset` is a mask, or in a string R's positions from 1, such as ``"-c(6, 16)"``.
        `offset` may be a matrix with a column for each response.
    na_action : {"omit", "exclude", "fail"}
        Drop incomplete rows; drop them but give NaN for them in per-row results; or refuse.
    contrasts : str or dict, optional
        One scheme for all factors, such as ``"contr.sum"``, or for each named factor a scheme,
        vector or matrix. A Series or DataFrame is matched by label.
    tol : float
        A column is aliased when the columns before it leave less than this share of it.
    singular_ok : bool
        If False, an aliased column is an error.
    env : dict, optional
        Values and functions that the formula may use. Without it, names that are not columns
        are looked up in the caller's scope, where only numbers, vectors and frames count.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.
    vcov, cluster : optional
        The model's default covariance, as the `type` and `cluster` of `vcov`. Every table,
        interval and test uses it, also after `update` and `save`.

    Returns
    -------
    LmResult

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> cats = datasets.load("cats")
    >>> lm("Hwt ~ Sex + Bwt", data=cats)
    <BLANKLINE>
    Call:
    lm(formula = Hwt ~ Sex + Bwt, data = cats)
    <BLANKLINE>
    Coefficients:
    (Intercept)         SexM          Bwt
        -0.4150      -0.0821       4.0758
    <BLANKLINE>
    """
    check_tol(tol)
    options = {
        "subset": subset,
        "weights": weights,
        "offset": offset,
        "na_action": na_action,
        "contrasts": contrasts,
        "tol": tol,
        "singular_ok": singular_ok,
        "vcov": vcov,
        "cluster": cluster,
        "drop": drop,
    }
    call, spec, frame, design = prepare_design(lm, formula, data, env, options, several=True)
    solved, approximate = least_squares(design, frame.target, frame.weights, spec.rank_rule(tol))
    report_rank(spec, solved[0], approximate, tol, singular_ok)
    if frame.y.ndim == 2:
        several: Any = MlmResult.build(call, spec, frame, solved, tol)
        return several
    notes = bias_cautions(spec, frame, solved[0].coef)
    return LmResult(call, spec, frame, Counts.of(frame), solved[0], tol, notes=notes)
