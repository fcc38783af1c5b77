"""eta_squared() and omega_squared(): the share of the variance that each term explains.

A term's F has a noncentral F distribution, whose noncentrality is the variance that the term
explains, summed over the rows, in units of its error variance. Inverting that distribution gives
exact limits for a term beside its own error (Steiger, Psychological Methods 9, 2004).

A share may also count other errors and terms, whose variance is estimated too. The term's sum of
squares is then compared with an estimate of its expectation that mixes several mean squares, and
the denominator of F gets Satterthwaite's degrees of freedom for that mixture.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import special

from lmpy.design.variables import find_variable
from lmpy.experiments.table_effects import Effects, read_effects
from lmpy.formula.terms import expand_formula
from lmpy.printing.layout import TableLayout
from lmpy.printing.table import ResultTable
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import as_list, check_choice, check_level
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.labels import label_index

Alternative: TypeAlias = Literal["greater", "two.sided", "less"]
# Beside a chi-square as large as this, only that of the errors varies enough to matter.
_CERTAIN = 1e9


class EffectSizeLayout(TableLayout):
    """A measure for each term, with its limits, which `tidy` cannot compute at another level."""

    def tidy(self, table: pd.DataFrame, level: float | None) -> pd.DataFrame:
        if level is not None and np.any(table.get("CI") != level):
            raise LmpyError("Give level= to eta_squared() or omega_squared() for other limits.")
        return super().tidy(table, None)


def eta_squared(
    x: Any,
    /,
    partial: bool = True,
    *,
    generalized: bool | str | list[str] = False,
    level: float = 0.95,
    alternative: Alternative = "greater",
) -> ResultTable:
    """Eta squared of each term of an analysis of variance, with confidence limits.

    Parameters
    ----------
    x : table or fitted model
        A result of `anova`, `joint_tests` or the summary of `aov` or `manova`. A model stands
        for its sequential table. A table without sums of squares gives the partial measure
        that its F implies.
    partial : bool
        Compare a term with its own error alone, and not with the total.
    generalized : bool, str or list of str
        Compare it with every error, so that designs can be compared. Name the factors that were
        observed rather than manipulated; their terms count as variation too.
    level : float
    alternative : {"greater", "two.sided", "less"}
        As in R's effectsize, the default is a lower limit, which agrees with the F test.

    Returns
    -------
    DataFrame
        By term: the measure, CI (the level), CI_low and CI_high, and with strata, Group. The
        limits are for the share in the population, which eta squared overstates; so with few rows
        for each degree of freedom it may lie above them.

    Examples
    --------
    >>> from lmpy import anova, datasets, eta_squared, lm
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> eta_squared(anova(m, type=2)).loc["tension"].round(3).to_dict()
    {'Eta2_partial': 0.261, 'CI': 0.95, 'CI_low': 0.078, 'CI_high': 1.0}
    """
    effects = read_effects(x)
    squares, counted = effects.squares, _counted(effects, partial, generalized)
    if counted is None:
        whole = squares + effects.rss[effects.homes]
    else:
        whole = effects.rss.sum() + squares[counted].sum() + squares * ~counted
    name = _name("Eta2", partial, generalized)
    return _table(effects, name, squares, whole, counted, level, alternative)


def omega_squared(
    x: Any,
    /,
    partial: bool = True,
    *,
    generalized: bool | str | list[str] = False,
    level: float = 0.95,
    alternative: Alternative = "greater",
) -> ResultTable:
    """Omega squared: eta squared less what chance would give it, and never below zero.

    Parameters
    ----------
    x, partial, generalized, level, alternative
        As for `eta_squared`. With strata, the outermost units count as the subjects.

    Returns
    -------
    DataFrame
        By term: the measure, CI (the level), CI_low and CI_high, and with strata, Group.

    Examples
    --------
    >>> from lmpy import datasets, lm, omega_squared
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> omega_squared(m)["Omega2_partial"].round(3).to_dict()
    {'wool': 0.049, 'tension': 0.217, 'wool:tension': 0.106}
    """
    effects = read_effects(x)
    squares, counted = effects.squares, _counted(effects, partial, generalized)
    excess = squares - effects.df * effects.variances[effects.homes]
    if counted is None:
        whole = squares + _beside(effects)
    else:
        # What chance gave the manipulated terms belongs to the errors.
        total = effects.rss.sum() + squares.sum() + effects.variances[effects.outer]
        whole = total - excess[~counted].sum() + excess * ~counted
    name = _name("Omega2", partial, generalized)
    return _table(effects, name, np.maximum(excess, 0), whole, counted, level, alternative)


def _name(measure: str, partial: bool, generalized: Any) -> str:
    return (
        f"{measure}_generalized"
        if generalized is not False
        else measure + "_partial" * bool(partial)
    )


def _counted(effects: Effects, partial: bool, generalized: Any) -> Array | None:
    """A mask of the terms that count in every denominator, or None for a partial measure."""
    if partial and generalized is False:
        return None
    if not effects.has_squares:
        option = "partial=False" if generalized is False else "generalized="
        raise LmpyError(f"{option} needs sums of squares, but this table has only F tests.")
    if isinstance(generalized, bool):
        return np.full(len(effects.labels), not generalized)
    return _observed(effects.labels, generalized)


def _beside(effects: Effects) -> Array:
    """What partial omega squared adds to a term's sum of squares in its denominator."""
    homes, outer, variances = effects.homes, effects.outer, effects.variances
    if not effects.has_squares:
        return np.asarray(effects.rss[homes] + variances[homes])
    if effects.strata is None:
        return np.asarray((effects.stratum_sizes - effects.df) * variances)
    return np.asarray(effects.rss[homes] * (homes != outer) + effects.rss[outer] + variances[outer])


def _observed(labels: list[str], given: Any) -> Array:
    """A mask of the terms that hold one of the named factors."""
    terms = [expand_formula(f"~{label}").term_sets[0] for label in labels]
    known, names = sorted(set().union(*terms)), set()
    for name in as_list(given):
        found = find_variable(str(name), known) or find_variable(f"factor({name})", known)
        if found is None:
            hint = suggestion(str(name), known) or f" It has {listing(known)}."
            raise LmpyError(f"generalized names {name!r}, which is not in the table.{hint}")
        names.add(found)
    return np.array([bool(term & names) for term in terms], dtype=bool)


def _table(
    effects: Effects,
    name: str,
    part: Array,
    whole: Array,
    counted: Array | None,
    level: float,
    alternative: str,
) -> ResultTable:
    check_level(level)
    check_choice("alternative", alternative, get_args(Alternative))
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(effects.error_df[effects.homes] > 0, part / whole, np.nan)
    strata = (effects.homes[:, None] == np.arange(len(effects.rss))) | (counted is not None)
    if name == "Omega2_partial" and effects.strata is not None:  # it counts the subjects too
        strata[:, effects.outer] = True
    others = ~np.eye(len(share), dtype=bool) & (False if counted is None else counted)

    def limits(below: float) -> Array:
        return np.array(
            [_share_limit(effects, i, strata[i], others[i], below) for i in range(len(share))]
        )

    tail = (1 - level) / (2 if alternative == "two.sided" else 1)
    low = limits(1 - tail) if alternative != "less" else 0 * share
    high = limits(tail) if alternative != "greater" else 0 * share + 1
    columns: dict[str, Any] = {
        name: share,
        "CI": np.full(len(share), level),
        "CI_low": low,
        "CI_high": high,
    }
    if effects.strata is not None:
        columns["Group"] = effects.strata
    notes: list[Note] = [*effects.cautions]
    if not effects.has_squares:
        notes.append("The table has no sums of squares, so these are the sizes that F implies.")
    sided = ['The limits are one-sided; alternative="two.sided" gives both.']
    names = {name: "estimate", "CI": None, "CI_low": "conf_low", "CI_high": "conf_high"}
    layout = EffectSizeLayout(
        label="term",
        footer=sided * (alternative != "two.sided"),
        tidy_names=names | {"Group": "stratum"},
    )
    table = ResultTable.of(columns, None, layout, notes)
    table.index = label_index(effects.labels)
    return table


def _share_limit(effects: Effects, i: int, strata: Array, counted: Array, below: float) -> float:
    """The share at which the F of term i would be below its value with this probability.

    The masks `strata` and `counted` mark the errors and the other terms that it is compared with.
    """
    homes, rss, error_df = effects.homes, effects.rss, effects.error_df
    home, df = homes[i], effects.df[i]
    if not (error_df[home] > 0 and rss[home] > 0 and effects.squares[i] >= 0):
        return 1.0 if error_df[home] > 0 and effects.squares[i] > 0 else np.nan
    # From here on, variances are in units of the term's own error variance.
    unit = rss[home] / error_df[home]
    variances, squares = rss / unit / np.maximum(error_df, 1), effects.squares / unit
    # A counted term's sum of squares already holds the error on its degrees of freedom.
    sizes = effects.stratum_sizes - np.bincount(homes, effects.df * counted, len(rss))
    parts, noise = sizes * variances * strata, variances[homes]
    rest = parts.sum() + squares[counted].sum()
    # Half the variance of each independent piece of `rest`, but for the term's own error.
    spreads = np.append(
        np.delete(parts**2 / np.maximum(error_df, 1), home),
        (noise * np.maximum(2 * squares - effects.df * noise, effects.df * noise))[counted],
    )

    def denominator_df(shift: float) -> float:
        odds = shift / rest
        own = (df + odds * parts[home]) ** 2 / error_df[home]
        return float((df + shift) ** 2 / (own + odds**2 * spreads.sum()))

    shift = _noncentrality(squares[i] / df, df, denominator_df, below)
    return float(shift / (shift + rest))


def _noncentrality(f: float, df: float, left: Callable[[float], float], below: float) -> float:
    """The noncentrality at which F is below `f` with this probability.

    `left` gives the denominator's degrees of freedom at any noncentrality.
    """
    from scipy.optimize import brentq

    if f * df > _CERTAIN:
        return float(f * df * special.chdtri(left(f * df), below) / left(f * df))

    def gap(shift: float) -> float:
        # The far tail may underflow to NaN.
        return float(np.nan_to_num(special.ncfdtr(df, left(shift), shift, f))) - below

    if gap(0.0) <= 0:
        return 0.0
    high = f * df + 1
    while gap(high) > 0:
        high *= 2
    return float(brentq(gap, 0, high, rtol=1e-10))
