"""lm(): from a formula and data to a fitted linear model."""

from collections.abc import Mapping
from typing import Any

from lmpy.design.matrix import design_of
from lmpy.fit import Counts, check_tol, least_squares, report_rank
from lmpy.model import prepare
from lmpy.models.multivariate import MlmResult
from lmpy.result import LmResult


def lm(
    formula: str,
    data: Any = None,
    *,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    singular_ok: bool = True,
    env: Mapping[str, Any] | None = None,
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
        label. `subset` is True or False for each row, never positions.
    na_action : {"omit", "exclude", "fail"}
        Drop incomplete rows; drop them but give NaN for them in per-row results; or refuse.
    contrasts : dict, optional
        For each named factor, a scheme such as ``"contr.sum"``, or a matrix.
    tol : float
        A column is aliased when the columns before it leave less than this share of it.
    singular_ok : bool
        If False, an aliased column is an error.
    env : dict, optional
        Values and functions that the formula may use. Without it, names that are not columns
        are looked up in the caller's scope, where only numbers, vectors and frames count.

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
    }
    call, spec, frame = prepare(lm, formula, data, env, options)
    design = design_of(spec, frame)
    solved, approximate = least_squares(design, frame.target, frame.weights, spec.rank_rule(tol))
    report_rank(spec, solved[0], approximate, tol, singular_ok)
    if frame.y.ndim == 2:
        several: Any = MlmResult.build(call, spec, frame, solved, tol)
        return several
    result = LmResult(call, spec, frame, solved[0], Counts.of(frame), tol)
    result.__dict__["design"] = design  # fills the cache
    return result
