"""Confidence intervals for coefficients."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmpy.arrays import Array
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_choice, check_level, suggestion
from lmpy.fit import Fit, generic
from lmpy.inference.covariance import resolve_vcov
from lmpy.inference.noted import with_notes
from lmpy.printing.numbers import percent_labels
from lmpy.quick import float_frame, label_index


@generic
def confint(
    model: Fit,
    /,
    parm: Any = None,
    level: float = 0.95,
    *,
    adjust: str | None = None,
    vcov: Any = None,
) -> pd.DataFrame:
    """Confidence intervals for the coefficients.

    Parameters
    ----------
    model : LmResult
    parm : str or list of str, optional
        The coefficients' names. All by default.
    level : float
        The confidence level, between 0 and 1.
    adjust : {None, "bonferroni", "scheffe"}
        Widen the intervals so that they hold together at `level`. Scheffe's also hold for every
        linear combination of the chosen coefficients.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.

    Returns
    -------
    DataFrame
        The lower and upper limits, NaN for an aliased coefficient.

    Examples
    --------
    >>> from lmpy import confint, datasets, lm
    >>> cats = datasets.load("cats")
    >>> confint(lm("Hwt ~ Bwt", data=cats), "Bwt").round(3)
         2.5 %  97.5 %
    Bwt  3.539   4.529
    """
    check_level(level)
    solved, names = model.factorization, model.spec.names
    covariance = resolve_vcov(model, vcov)
    estimates, errors = solved.coef, solved.spread(covariance.errors, np.nan)
    count, notes = solved.rank, covariance.notes
    if parm is not None:
        chosen = coefficient_positions(names, parm)
        estimates, errors, names = estimates[chosen], errors[chosen], names[chosen]
        count = len(set(chosen[~np.isnan(estimates)].tolist()))
    margins = simultaneous_multiplier(level, model.df_residual, count, adjust) * errors
    if adjust in ("bonferroni", "scheffe"):
        notes.append(f"These {count} intervals hold together, by {adjust.capitalize()}'s method.")
    table = interval_table(estimates - margins, estimates + margins, names, level)
    return with_notes(table, notes)


def simultaneous_multiplier(level: float, df: float, count: int, adjust: str | None) -> float:
    """The standard errors on each side, for `count` intervals that are to hold together."""
    check_choice("adjust", adjust, (None, "none", "bonferroni", "scheffe"))
    if count > 1 and adjust == "scheffe":
        return float(np.sqrt(count * special.fdtri(count, df, level)))
    if count > 1 and adjust == "bonferroni":
        return float(-special.stdtrit(df, (1 - level) / (2 * count)))
    return float(t_multiplier(level, df))


def interval_table(lower: Array, upper: Array, names: pd.Index, level: float) -> pd.DataFrame:
    """Limits under R's column labels, such as "2.5 %"."""
    return float_frame(np.array([lower, upper]).T, names, limit_labels(level))


@lru_cache(maxsize=32)
def limit_labels(level: float) -> pd.Index:
    """The labels of an interval's two limits. The index is shared, so use a view of it."""
    return label_index(percent_labels([(1 - level) / 2, (1 + level) / 2]))


def coefficient_positions(names: pd.Index, parm: Any) -> Array:
    """The positions of the named coefficients, or of all if `parm` is None."""
    if parm is None:
        return np.arange(len(names))
    position = {name: i for i, name in enumerate(names.tolist())}
    wanted = list(parm) if pd.api.types.is_list_like(parm) else [parm]
    for name in wanted:
        if not isinstance(name, str):
            raise LmpyError(
                f"Give coefficients by name, not as {name!r}: R counts from 1, Python 0."
            )
        if name not in position:
            raise LmpyError(f"{name!r} is not a coefficient of the model.{suggestion(name, names)}")
    return np.array([position[name] for name in wanted], dtype=np.intp)
