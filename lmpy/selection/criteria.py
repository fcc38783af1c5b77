"""The criteria that trade a fit's residual sum of squares against its size."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lmpy.inference.nested import check_same_data
from lmpy.protocol import LeastSquares, needs, require
from lmpy.support.errors import LmpyError


class ExtractedAic(NamedTuple):
    """The number of coefficients estimated, and the criterion."""

    edf: int
    aic: float


def penalized(rss: Any, rank: Any, n: int, scale: float = 0.0, k: float = 2.0) -> Any:
    """AIC up to a constant or, when the error variance `scale` is known, Mallows' Cp."""
    if scale:
        return rss / scale - n + k * rank
    with np.errstate(divide="ignore"):
        return n * np.log(rss / n) + k * rank


def check_penalty(scale: Any, k: Any) -> None:
    """Refuse a variance or a penalty that cannot be one."""
    for name, value in (("scale", scale), ("k", k)):
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise LmpyError(f"{name} must be a number of at least 0, not {value!r}.")


@needs(LeastSquares)
def extract_aic(model: LeastSquares, /, scale: float = 0.0, k: float = 2.0) -> ExtractedAic:
    """The criterion that `step` minimizes: ``n log(RSS / n) + k edf``.

    It differs from `aic` by a constant that is the same for all models of the same rows.

    Parameters
    ----------
    model : LmResult
    scale : float
        A known error variance. If positive, the criterion is ``RSS / scale - n + k edf``.
    k : float
        The penalty for each coefficient; ``log(n)`` gives BIC.

    Returns
    -------
    tuple
        ``edf`` and ``aic``.

    Examples
    --------
    >>> from lmpy import datasets, extract_aic, lm
    >>> edf, value = extract_aic(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    >>> edf, round(value, 2)
    (3, 63.84)
    """
    check_penalty(scale, k)
    value = penalized(model.factorization.rss, model.rank, model.counts.n_obs, scale, k)
    return ExtractedAic(model.rank, float(value))


@needs(LeastSquares)
def mallows_cp(
    model: LeastSquares, /, full: LeastSquares | None = None, *, scale: float | None = None
) -> float:
    """Mallows' Cp, ``RSS / s2 - n + 2 p``, which is near p for a model without bias.

    Parameters
    ----------
    model : LmResult
    full : LmResult, optional
        The largest model under study, fitted to the same rows. Its variance estimate is s2.
    scale : float, optional
        s2 itself, in place of `full`.

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import datasets, lm, mallows_cp
    >>> mtcars = datasets.load("mtcars")
    >>> round(mallows_cp(lm("mpg ~ wt + hp", data=mtcars), lm("mpg ~ .", data=mtcars)), 3)
    1.771
    """
    if (full is None) == (scale is None):
        raise LmpyError(
            "Cp needs an error variance: give either the largest model as full=, or scale=."
        )
    if full is not None:
        require(full, LeastSquares, "full=")
        check_same_data([model, full])
        scale = reference_variance(full.factorization.rss, full.df_residual)
    if not scale:
        raise LmpyError("scale must be positive.")
    return extract_aic(model, scale).aic


def reference_variance(rss: float, df: int) -> float:
    """The largest model's estimate of the error variance, on which Cp rests."""
    if df <= 0 or rss == 0:
        raise LmpyError(
            "The largest model fits the data exactly, so it gives no error variance for Cp. "
            "Pass scale=."
        )
    return rss / df
