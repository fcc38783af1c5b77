"""Confidence intervals for coefficients."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resampled, resolve_vcov
from lmpy.inference.coefficient_table import Adjust, CoefficientTable
from lmpy.inference.wald import SINGULAR
from lmpy.printing.annotated import notes_of, result_table, with_notes
from lmpy.printing.numbers import percent_labels
from lmpy.protocol import HasCovariance, ResampledCovariance, needs, require
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_choice, check_level
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.labels import label_index


def _by_response(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    whole = pd.concat([table.add_prefix(f"{y}:", axis=0) for y, table in tables.items()])
    return with_notes(whole, notes_of(next(iter(tables.values()))))


@needs(HasCovariance, each=_by_response)
def confint(
    model: HasCovariance,
    /,
    parm: Any = None,
    level: float = 0.95,
    type: str | None = None,
    *,
    adjust: Adjust | None = None,
    vcov: Vcov = None,
    cluster: Any = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> pd.DataFrame:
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
        to "profile", and `lad` to "percentile", or takes any other type of a `bootstrap`.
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
    chosen = coefficient_positions(model.coef_names, parm)
    names = model.coef_names if parm is None else model.coef_names[chosen]
    is_asked = any(part is not None for part in (vcov, cluster, *model.covariance_request))
    given = resolve_vcov(model, vcov, cluster) if is_asked else None
    types = model.interval_types(given)
    check_choice("type", type := type or ("wald" if adjust else types[0]), types)
    drawn = {name: value for name, value in (("b", b), ("seed", seed)) if value is not None}
    if drawn:
        require(model, ResampledCovariance, "Resampling by b= or seed=")
    if type != "wald":
        if adjust not in (None, "none"):
            raise LmpyError(f'adjust= is for type="wald", not for "{type}" intervals.')
        options = drawn | ({} if given is None else {"covariance": given})
        lower, upper = model.own_limits(type, chosen, level, **options)
        notes = model.interval_notes(type, chosen, level, **options)
        return with_notes(interval_table(lower, upper, names, level), notes)
    covariance = given or (resampled(model, b, seed) if drawn else resolve_vcov(model))
    count = np.count_nonzero(~np.isnan(model.coef_array[np.unique(chosen)])) if adjust else 1
    table, notes = CoefficientTable.of(covariance), covariance.notes
    if adjust == "scheffe" and count > 1 and covariance.freedom.varies:
        lower, upper = _hotelling_limits(covariance, table, chosen, level)
    else:
        lower, upper = table.limits(level, int(count), adjust)[:, chosen]
        if isinstance(table.df, np.ndarray):
            notes += covariance.df_notes(table.df[chosen], names)
    if adjust in ("bonferroni", "scheffe"):
        notes.append(f"These {count} intervals hold together, by {adjust.capitalize()}'s method.")
    return with_notes(interval_table(lower, upper, names, level), notes)


def _hotelling_limits(
    covariance: Covariance, table: CoefficientTable, chosen: Array, level: float
) -> Array:
    """Scheffe's limits from the joint test of the chosen coefficients, as that has its own df."""
    solved = covariance.model.factorization
    factor, df = covariance.freedom.joint(rows := solved.inverse[np.isin(solved.kept, chosen)])
    if np.isnan(factor):
        raise LmpyError(f'There are no Scheffe intervals: {SINGULAR}. Use adjust="bonferroni".')
    assert table.errors is not None
    widened = CoefficientTable(table.names, table.estimates, table.errors / np.sqrt(factor), df)
    return widened.limits(level, len(rows), "scheffe")[:, chosen]


def interval_table(lower: Array, upper: Array, names: pd.Index, level: float) -> pd.DataFrame:
    """Limits under R's column labels, such as "2.5 %"."""
    return result_table(np.array([lower, upper]).T, names, limit_labels(level))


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
