"""Confidence intervals for coefficients."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov, resampled, resolve_vcov
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference
from lmpy.printing.numbers import percent_labels
from lmpy.printing.table import ResultTable, on_rows, result_table
from lmpy.protocol import HasCovariance, ResampledCovariance, needs, require
from lmpy.support.argument_types import ClusterLike, Names
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.checks import SeedLike, check_choice, check_level
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.labels import label_index

Adjust: TypeAlias = Literal["none", "bonferroni", "scheffe"]


@needs(HasCovariance)
def confint(
    model: HasCovariance,
    /,
    parm: Names | None = None,
    level: float = 0.95,
    type: str | None = None,
    *,
    adjust: Adjust | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> ResultTable:
    """Confidence intervals for the coefficients.

    Parameters
    ----------
    model : fitted model
    parm : str or list of str, optional
        The coefficients' names. All by default.
    level : float
        The confidence level, between 0 and 1.
    type : str, optional
        "wald" is the estimate with a multiple of its standard error on each side. `nls` defaults
        to "profile", and `lad` also takes "percentile" and the other types of a `bootstrap`.
        With weak instruments the default is "anderson-rubin".
    adjust : {None, "bonferroni", "scheffe"}
        Widen the intervals so that they hold together at `level`. Scheffe's also hold for every
        linear combination of the chosen coefficients.
    vcov : str or matrix, optional
        A type's name, such as "HC3", or a matrix from `vcov`.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
    b, seed : int, optional
        The number of resamples and their seed, for `lad`.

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
    check_choice("adjust", adjust, (None, *get_args(Adjust)))
    chosen = coefficient_positions(model.coef_names, parm)
    names = model.coef_names if parm is None else model.coef_names[chosen]
    is_asked = any(part is not None for part in (vcov, cluster, *model.covariance_request))
    given = resolve_vcov(model, vcov, cluster) if is_asked else None
    types = model.interval_types(given)
    check_choice("type", used := type or ("wald" if adjust else types[0]), types)
    drawn = {name: value for name, value in (("b", b), ("seed", seed)) if value is not None}
    if drawn:
        require(model, ResampledCovariance, "Resampling by b= or seed=")
    if used != "wald" and (limits := model.own_limits(used, chosen, level, **drawn)) is not None:
        if adjust not in (None, "none"):
            raise LmpyError(f'adjust= is for type="wald", not for "{used}" intervals.')
        return interval_table(limits, names, level, named_cautions(model.notes, names))
    covariance = given or (resampled(model, b, seed) if drawn else resolve_vcov(model))
    estimates = Coefficients(covariance, None if parm is None else chosen)
    inference = Inference(estimates, level, adjust or "none", type=type)
    notes = inference.notes(names, with_df=adjust != "scheffe")
    if adjust in ("bonferroni", "scheffe"):
        count = sum(size for size, _ in inference.families)
        notes.append(f"These {count} intervals hold together, by {adjust.capitalize()}'s method.")
    return interval_table(inference.limits, names, level, notes)


def interval_table(
    limits: Array, names: pd.Index, level: float, notes: Sequence[Note]
) -> ResultTable:
    """A row of lower and a row of upper limits, under R's labels, such as "2.5 %"."""
    return result_table(limits.T, names, limit_labels(level), notes=notes)


def named_cautions(notes: Iterable[Note], names: pd.Index, key: str | None = None) -> list[Note]:
    """The cautions for a table of the named coefficients that rests on no covariance.

    The names label its rows, or stand in the column `key`.
    """
    masks = {c: names.isin(c.coefficients or names) for c in cautions_among(notes)}
    return [on_rows(c, mask, list(names), key) for c, mask in masks.items() if mask.any()]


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
        if isinstance(name, float) and 0 < name < 1:
            raise LmpyError(f"{name!r} is not a coefficient. For the level, write level={name!r}.")
        if not isinstance(name, str):
            raise LmpyError(
                f"Give coefficients by name, not as {name!r}: R counts from 1, Python 0."
            )
        if name not in position:
            raise LmpyError(f"{name!r} is not a coefficient of the model.{suggestion(name, names)}")
    return np.array([position[name] for name in wanted], dtype=np.intp)
