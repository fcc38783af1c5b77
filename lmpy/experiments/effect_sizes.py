"""eta_squared() and omega_squared(): the share of the variance that each term explains."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from scipy import special

from lmpy.design.variables import find_variable
from lmpy.experiments.aov_table import RESIDUALS, STRATUM, AovTable, StrataSummary
from lmpy.experiments.strata_anova import StrataTable
from lmpy.formula.terms import expand_formula
from lmpy.inference.anova import anova
from lmpy.inference.term_tests import INTERCEPT
from lmpy.marginal.specs import as_list
from lmpy.printing.annotated import result_table
from lmpy.protocol import Model, offers
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.labels import label_index

Alternative: TypeAlias = Literal["greater", "two.sided", "less"]

_F = ("F value", "approx F", "F", "F-value", "F.ratio")
_DF = ("num Df", "numDF", "df1", "Df")
_ERROR_DF = ("den Df", "Den Df", "denDF", "df2")
# Beside a chi-square as large as this, only that of the errors varies enough to matter.
_CERTAIN = 1e9


@dataclass
class _Effects:
    """Each term's sum of squares and its error's, with their degrees of freedom.

    `errors` has each stratum's, outermost first. Without them, the table had only F tests, and
    the sums are in units of each term's own error variance.
    """

    labels: list[str]
    squares: Array
    df: Array
    rss: Array
    error_df: Array
    errors: dict[str, tuple[float, float]] | None = None
    strata: list[str] | None = None

    def all_errors(self, what: str) -> float:
        if self.errors is None:
            raise LmpyError(f"{what} needs sums of squares, but this table has only F tests.")
        return sum(rss for rss, _ in self.errors.values())


def eta_squared(
    x: Any,
    /,
    partial: bool = True,
    *,
    generalized: bool | str | list[str] = False,
    level: float = 0.95,
    alternative: Alternative = "greater",
) -> pd.DataFrame:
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
        By term: the measure, CI (the level), CI_low and CI_high, and with strata, Group.

    Examples
    --------
    >>> from lmpy import anova, datasets, eta_squared, lm
    >>> m = lm("breaks ~ wool * tension", data=datasets.load("warpbreaks"))
    >>> eta_squared(anova(m, type=2)).loc["tension"].round(3).to_dict()
    {'Eta2_partial': 0.261, 'CI': 0.95, 'CI_low': 0.088, 'CI_high': 1.0}
    """
    effects = _read(x)
    squares = effects.squares
    if generalized is not False:
        observed = _observed(effects.labels, generalized)
        others = effects.all_errors("generalized=") + squares[observed].sum()
        name, whole = "Eta2_generalized", others + squares * ~observed
    elif partial:
        name, whole = "Eta2_partial", squares + effects.rss
    else:
        name, whole = "Eta2", effects.all_errors("partial=False") + squares.sum()
    return _table(effects, name, squares, whole, level, alternative)


def omega_squared(
    x: Any,
    /,
    partial: bool = True,
    *,
    generalized: bool | str | list[str] = False,
    level: float = 0.95,
    alternative: Alternative = "greater",
) -> pd.DataFrame:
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
    effects = _read(x)
    squares, variance = effects.squares, effects.rss / effects.error_df
    excess = squares - effects.df * variance
    if generalized is not False:
        observed = _observed(effects.labels, generalized)
        # What chance gave the manipulated terms belongs to the errors.
        total = effects.all_errors("generalized=") + squares.sum() + _outer_variance(effects)
        name, whole = "Omega2_generalized", total - excess[~observed].sum() + excess * ~observed
    elif partial:
        name, whole = "Omega2_partial", squares + _beside(effects, variance)
    else:
        total = effects.all_errors("partial=False") + squares.sum()
        name, whole = "Omega2", np.asarray(total + _outer_variance(effects))
    return _table(effects, name, np.maximum(excess, 0), whole, level, alternative)


def _outer_variance(effects: _Effects) -> float:
    return next((rss / df for rss, df in (effects.errors or {}).values() if df), np.nan)


def _beside(effects: _Effects, variance: Array) -> Array:
    """What partial omega squared adds to a term's sum of squares in its denominator."""
    if effects.errors is None:
        return effects.rss + variance
    if effects.strata is None:
        return np.asarray((effects.error_df + effects.df.sum() + 1 - effects.df) * variance)
    outer, (rss, df) = next((k, e) for k, e in effects.errors.items() if e[1])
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
    effects: _Effects, name: str, part: Array, whole: Any, level: float, alternative: str
) -> pd.DataFrame:
    check_level(level)
    check_choice("alternative", alternative, get_args(Alternative))
    with np.errstate(divide="ignore", invalid="ignore"):
        share = part / whole
        f = share / (1 - share) * effects.error_df / effects.df
    tail = (1 - level) / (2 if alternative == "two.sided" else 1)
    low = _limits(f, effects, 1 - tail) if alternative != "less" else 0 * share
    high = _limits(f, effects, tail) if alternative != "greater" else 0 * share + 1
    columns: dict[str, Any] = {name: share, "CI": level, "CI_low": low, "CI_high": high}
    if effects.strata is not None:
        columns["Group"] = effects.strata
    one_sided = ['The limits are one-sided; alternative="two.sided" gives both.']
    return result_table(
        columns, label_index(effects.labels), notes=one_sided * (alternative != "two.sided")
    )


def _limits(f: Array, effects: _Effects, below: float) -> Array:
    """The shares of variance at which F would be below its value with this probability."""
    shifts = [_noncentrality(*row, below) for row in zip(f, effects.df, effects.error_df)]
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - effects.error_df / (np.array(shifts) + effects.error_df))


def _noncentrality(f: float, df: float, left: float, below: float) -> float:
    from scipy.optimize import brentq

    if not f * df < _CERTAIN:
        return float(f * df * special.chdtri(left, below) / left)
    if special.fdtr(df, left, f) <= below:
        return 0.0

    def gap(shift: float) -> float:
        # The far tail may underflow to NaN.
        return float(np.nan_to_num(special.ncfdtr(df, left, shift, f))) - below

    high = f * df + 1
    while gap(high) > 0:
        high *= 2
    return float(brentq(gap, 0, high, rtol=1e-10))


def _read(x: Any) -> _Effects:
    given: Any = x
    table = anova(given) if offers(x, Model) else x
    if isinstance(table, StrataSummary):
        return _of_strata(table)
    if isinstance(table, StrataTable):
        rows = np.array([label != INTERCEPT for label in table.index], dtype=bool)
        squares, df, rss, left = table.to_numpy()[rows, :4].T
        strata = [name for name, keep in zip(table.strata, rows) if keep]
        return _Effects(list(table.index[rows]), squares, df, rss, left, dict(table.errors), strata)
    if not isinstance(table, pd.DataFrame) or not table.columns.isin([*_F, "Sum Sq"]).any():
        raise LmpyError(
            f"An effect size needs a model or a table of F tests, not this {type(x).__name__}."
        )
    if "Sum Sq" not in table:
        return _of_tests(table)
    if RESIDUALS not in table.index:
        raise LmpyError("The table has no residuals to compare the terms with.")
    rss, left = table.loc[RESIDUALS, ["Sum Sq", "Df"]]
    terms = _term_rows(table)
    squares, df = terms["Sum Sq"].fillna(0.0).to_numpy(), terms["Df"].to_numpy()
    same = np.ones(len(terms))
    return _Effects(list(terms.index), squares, df, rss * same, left * same, {"": (rss, left)})


def _term_rows(table: pd.DataFrame) -> pd.DataFrame:
    pieces = table.pieces if isinstance(table, AovTable) else ()
    rows = table[~table.index.isin([INTERCEPT, RESIDUALS, *pieces])]
    return rows[_column(rows, _DF) != 0]


def _column(table: pd.DataFrame, names: tuple[str, ...]) -> Array | None:
    return next((table[name].to_numpy(float) for name in names if name in table), None)


def _of_strata(summary: StrataSummary) -> _Effects:
    tables = {name.removeprefix(STRATUM): table for name, table in summary.items()}
    if not all("Sum Sq" in table for table in tables.values()):
        found = _of_tests(pd.concat(tables.values()))
        found.strata = [name for name, table in tables.items() for _ in _term_rows(table).index]
        return found
    errors = {
        name: tuple(table.loc[RESIDUALS, ["Sum Sq", "Df"]])
        if RESIDUALS in table.index
        else (0.0, 0)
        for name, table in tables.items()
    }
    rows = [
        (label, name, row["Sum Sq"], row["Df"])
        for name, table in tables.items()
        for label, row in _term_rows(table).iterrows()
    ]
    return _read(StrataTable.of(rows, errors))


def _of_tests(table: pd.DataFrame) -> _Effects:
    rows = _term_rows(table)
    if "Res.Df" in table:  # each row compares a model with the one before
        rows = rows.iloc[1:]
    f, df, left = (_column(rows, names) for names in (_F, _DF, _ERROR_DF))
    if left is None and RESIDUALS in table.index:
        left = np.full(len(rows), table.loc[RESIDUALS, "Df"])
    if left is None:
        left = np.full(len(rows), getattr(table, "denominator", np.nan))
    if f is None or df is None or (len(rows) and np.isnan(left).all()):
        raise LmpyError("An effect size needs the degrees of freedom of each F test and its error.")
    labels = list(rows.index)
    if "model term" in rows:
        labels = [", ".join(map(str, row)) for row in rows.loc[:, :"df1"].to_numpy()[:, :-1]]
    return _Effects(labels, f * np.abs(df), np.abs(df), left, left)
