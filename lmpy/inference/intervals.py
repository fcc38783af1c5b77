"""Confidence intervals for coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError, check_level, suggestion
from lmpy.fit import Fit, generic
from lmpy.printing.numbers import percent_labels
from lmpy.printing.tables import label_index


@generic
def confint(model: Fit, /, parm: Any = None, level: float = 0.95) -> pd.DataFrame:
    """Confidence intervals for the coefficients.

    Parameters
    ----------
    model : LmResult
    parm : str or list of str, optional
        The coefficients' names. All by default.
    level : float
        The confidence level, between 0 and 1.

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
    errors = solved.spread(np.sqrt(model.variance * solved.unscaled_variances), np.nan)
    chosen = coefficient_positions(names, parm)
    margins = t_multiplier(level, model.df_residual) * errors[chosen]
    estimates = solved.coef[chosen]
    return interval_table(estimates - margins, estimates + margins, names[chosen], level)


def interval_table(lower: Array, upper: Array, names: pd.Index, level: float) -> pd.DataFrame:
    """Limits under R's column labels, such as "2.5 %"."""
    columns = label_index(percent_labels([(1 - level) / 2, (1 + level) / 2]))
    return pd.DataFrame(np.array([lower, upper]).T, index=names, columns=columns, copy=False)


def coefficient_positions(names: pd.Index, parm: Any) -> Array:
    """The positions of the named coefficients, or of all if `parm` is None."""
    if parm is None:
        return np.arange(len(names))
    position = {name: i for i, name in enumerate(names)}
    wanted = list(parm) if pd.api.types.is_list_like(parm) else [parm]
    for name in wanted:
        if not isinstance(name, str):
            raise LmpyError(
                f"Give coefficients by name, not as {name!r}: R counts from 1, Python 0."
            )
        if name not in position:
            raise LmpyError(f"{name!r} is not a coefficient of the model.{suggestion(name, names)}")
    return np.array([position[name] for name in wanted], dtype=np.intp)
