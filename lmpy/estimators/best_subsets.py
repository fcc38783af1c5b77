"""regsubsets(): from a formula or a fit to the best subsets of its columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from lmpy.estimators.lm import lm
from lmpy.protocol import LeastSquares, require
from lmpy.selection.subsets import Subsets, best_subsets
from lmpy.support.argument_types import ColumnLike, DataLike, Names
from lmpy.support.calls import one_call
from lmpy.support.errors import LmpyError


@one_call
def regsubsets(
    formula: str | LeastSquares,
    data: DataLike | None = None,
    *,
    nvmax: int | None = None,
    nbest: int = 1,
    method: Literal["exhaustive", "forward", "backward"] = "exhaustive",
    force_in: Names | None = None,
    force_out: Names | None = None,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
) -> Subsets:
    """Find the subsets of each size with the smallest residual sum of squares.

    As in R's leaps, the units are the design's columns, so a factor's dummies enter one by one.

    Parameters
    ----------
    formula : str or LmResult
        The model with all candidates. A fitted one needs no data, and need not hold its rows.
    data : DataFrame, optional
    nvmax : int, optional
        The largest size; by default all columns.
    nbest : int
        How many subsets of each size to keep.
    method : {"exhaustive", "forward", "backward"}
    force_in, force_out : str or list of str, optional
        Columns or terms that every subset has, or that none has.
    subset, weights, offset, na_action, contrasts, tol, env
        As in `lm`.

    Returns
    -------
    Subsets
        With ``table``, ``variables``, ``which``, ``best()``, ``coef()`` and ``plot()``.

    Examples
    --------
    >>> from lmpy import datasets, regsubsets
    >>> found = regsubsets("mpg ~ .", datasets.load("mtcars"), nvmax=3)
    >>> found.table.round(2)
             rss   rsq  adjr2     cp    bic
    size
    1     278.32  0.75   0.74  11.63 -37.79
    2     191.17  0.83   0.82   1.22 -46.35
    3     169.29  0.85   0.83   0.10 -46.77
    >>> found.variables[3]
    'wt + qsec + am'
    """
    options: dict[str, Any] = {
        "subset": subset,
        "weights": weights,
        "offset": offset,
        "contrasts": contrasts,
    }
    if not isinstance(formula, str):
        given = [name for name, v in {"data": data, "env": env, **options}.items() if v is not None]
        if given or na_action != "omit" or tol != 1e-7:
            name = given[0] if given else "na_action or tol"
            raise LmpyError(f"{name} goes with a formula; a fitted model has its own.")
        full = require(formula, LeastSquares, "regsubsets()")
        call = full.call
    else:
        fit = lm(formula, data, na_action=na_action, tol=tol, env=env, **options)
        full = require(fit, LeastSquares, "regsubsets()")
        call = replace(full.call, name="regsubsets")
    return best_subsets(full, call, nvmax, nbest, method, force_in, force_out)
