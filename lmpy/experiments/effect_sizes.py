"""eta_squared() and omega_squared(): the share of the variance that each term explains."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from lmpy.design.variables import find_variable
from lmpy.experiments.share_limits import ShareBase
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
    squares = effects.squares
    if generalized is not False:
        observed = _observed(effects.labels, generalized)
        others = effects.all_errors("generalized=") + squares[observed].sum()
        name, whole = "Eta2_generalized", others + squares * ~observed
        base = ShareBase.with_all_errors(effects, observed)
    elif partial:
        name, whole = "Eta2_partial", squares + effects.rss
        base = ShareBase.with_own_error(effects)
    else:
        name, whole = "Eta2", effects.all_errors("partial=False") + squares.sum()
        base = ShareBase.with_all_errors(effects, True)
    return _table(base, name, squares, whole, level, alternative)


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
    squares = effects.squares
    variance = effects.rss / np.where(effects.error_df > 0, effects.error_df, np.nan)
    excess = squares - effects.df * variance
    if generalized is not False:
        observed = _observed(effects.labels, generalized)
        # What chance gave the manipulated terms belongs to the errors.
        total = effects.all_errors("generalized=") + squares.sum() + _outer_variance(effects)
        name, whole = "Omega2_generalized", total - excess[~observed].sum() + excess * ~observed
        base = ShareBase.with_all_errors(effects, observed)
    elif partial:
        name, whole = "Omega2_partial", squares + _beside(effects, variance)
        base = ShareBase.with_own_error(effects, and_subjects=True)
    else:
        total = effects.all_errors("partial=False") + squares.sum()
        name, whole = "Omega2", np.asarray(total + _outer_variance(effects))
        base = ShareBase.with_all_errors(effects, True)
    return _table(base, name, np.maximum(excess, 0), whole, level, alternative)


def _outer_variance(effects: Effects) -> float:
    return next((rss / df for rss, df in (effects.errors or {}).values() if df), np.nan)


def _beside(effects: Effects, variance: Array) -> Array:
    """What partial omega squared adds to a term's sum of squares in its denominator."""
    if effects.errors is None:
        return effects.rss + variance
    if effects.strata is None:
        return np.asarray((effects.error_df + effects.df.sum() + 1 - effects.df) * variance)
    replicated = ((name, error) for name, error in effects.errors.items() if error[1])
    outer, (rss, df) = next(replicated, ("", (np.nan, np.nan)))
    return np.asarray(effects.rss * (np.array(effects.strata) != outer) + rss + rss / df)


def _observed(labels: list[str], given: Any) -> Array:
    """A mask of the terms that hold one of the named factors."""
    terms = (
        [expand_formula(f"~{label}").term_sets[0] for label in labels] if given is not True else []
    )
    known, names = sorted(set().union(*terms)), set()
    for name in as_list(given) if given is not True else ():
        if (
            found := find_variable(str(name), known) or find_variable(f"factor({name})", known)
        ) is None:
            hint = suggestion(str(name), known) or f" It has {listing(known)}."
            raise LmpyError(f"generalized names {name!r}, which is not in the table.{hint}")
        names.add(found)
    return np.array([bool(term & names) for term in terms] or [False] * len(labels), dtype=bool)


def _table(
    base: ShareBase, name: str, part: Array, whole: Any, level: float, alternative: str
) -> ResultTable:
    check_level(level)
    check_choice("alternative", alternative, get_args(Alternative))
    effects = base.effects
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(effects.error_df > 0, part / whole, np.nan)
    tail = (1 - level) / (2 if alternative == "two.sided" else 1)
    low = base.limits(1 - tail) if alternative != "less" else 0 * share
    high = base.limits(tail) if alternative != "greater" else 0 * share + 1
    columns: dict[str, Any] = {
        name: share,
        "CI": np.full(len(share), level),
        "CI_low": low,
        "CI_high": high,
    }
    if effects.strata is not None:
        columns["Group"] = effects.strata
    notes: list[Note] = [*effects.cautions]
    if effects.errors is None:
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
