"""The sums of squares behind any table of F tests, from which effect sizes are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.experiments.aov_table import STRATUM, AovLayout, ResponseSummaries, StrataSummary
from lmpy.experiments.strata_anova import EPSILON, StrataLayout, strata_table
from lmpy.inference.anova import anova
from lmpy.inference.term_tests import INTERCEPT
from lmpy.printing.layout import TableLayout
from lmpy.printing.r_tables import RESIDUALS
from lmpy.printing.table import ResultTable, notes_of
from lmpy.protocol import Model, offers
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, cautions_among
from lmpy.support.errors import LmpyError

_F = ("F value", "approx F", "F", "F-value", "F.ratio")
_DF = ("num Df", "numDF", "df1", "Df")
_ERROR_DF = ("den Df", "Den Df", "denDF", "df2")


@dataclass
class Effects:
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
    cautions: Sequence[Caution] = ()
    n_obs: int | None = None
    """The number of rows, where the table leaves out some of the model's terms."""

    @cached_property
    def by_stratum(self) -> tuple[Array, Array, Array]:
        """Each term's stratum by position, and each stratum's residual squares and their df.

        In a table of F tests alone, terms with the same error df count as one stratum.
        """
        if self.errors is None:
            df, homes = np.unique(np.nan_to_num(self.error_df), return_inverse=True)
            return homes, df, df
        names = list(self.errors)
        homes = np.array([names.index(name) for name in self.strata or names * len(self.df)], int)
        rss, df = np.array(list(self.errors.values()), dtype=float).T
        return homes, rss, df

    @cached_property
    def stratum_sizes(self) -> Array:
        """The degrees of freedom of each stratum in all, which add up to the number of rows."""
        homes, _, df = self.by_stratum
        sizes = df + np.bincount(homes, np.nan_to_num(self.df), len(df))
        sizes[np.flatnonzero(df)[:1]] += 1  # the grand mean
        return np.asarray(sizes if self.n_obs is None else np.full(len(df), self.n_obs))

    def all_errors(self, what: str) -> float:
        """The sum of every error, which the option `what` needs."""
        if self.errors is None:
            raise LmpyError(f"{what} needs sums of squares, but this table has only F tests.")
        return sum(rss for rss, _ in self.errors.values())


def read_effects(x: Any) -> Effects:
    """The effects in a table, or of a model's sequential one. The intercept is left out."""
    given: Any = x
    table = anova(given) if offers(x, Model) else x
    notes = table.notes if isinstance(table, StrataSummary) else notes_of(table)
    return replace(_read(table), cautions=cautions_among(notes))


def _read(table: Any) -> Effects:
    inside = table.values() if isinstance(table, StrataSummary) else [table]
    if any(isinstance(one, ResponseSummaries) for one in inside):
        raise LmpyError("An effect size is of one response. Take its fit from .responses.")
    if isinstance(table, StrataSummary):
        return _of_strata(table)
    if isinstance(layout := _layout_of(table), StrataLayout) and "Error SS" in table:
        rows = np.array([label != INTERCEPT for label in table.index], dtype=bool)
        squares, df, rss, left = (
            table.loc[rows, ["Sum Sq", "num Df", "Error SS", "den Df"]].to_numpy().T
        )
        if EPSILON in table:  # a share of the variance does not depend on sphericity
            df, left = np.rint(np.array([df, left]) / table.loc[rows, EPSILON].to_numpy())
        strata = list(map(str, layout.strata_of(table[rows])))
        return Effects(list(table.index[rows]), squares, df, rss, left, dict(layout.errors), strata)
    if not isinstance(table, pd.DataFrame) or not table.columns.isin([*_F, "Sum Sq"]).any():
        raise LmpyError(
            f"An effect size needs a model or a table of F tests, not this {type(table).__name__}."
        )
    if "Sum Sq" not in table:
        return _of_tests(table)
    if RESIDUALS not in table.index:
        raise LmpyError("The table has no residuals to compare the terms with.")
    rss, left = table.loc[RESIDUALS, ["Sum Sq", "Df"]]
    terms = _term_rows(table)
    squares, df = terms["Sum Sq"].fillna(0.0).to_numpy(), terms["Df"].to_numpy()
    same = np.ones(len(terms))
    return Effects(list(terms.index), squares, df, rss * same, left * same, {"": (rss, left)})


def _layout_of(table: Any) -> TableLayout | None:
    return table._layout if isinstance(table, ResultTable) else None


def _term_rows(table: pd.DataFrame) -> pd.DataFrame:
    pieces = layout.pieces if isinstance(layout := _layout_of(table), AovLayout) else ()
    rows = table[~table.index.isin([INTERCEPT, RESIDUALS, "<none>", *pieces])]
    return rows[_column(rows, _DF) != 0]


def _column(table: pd.DataFrame, names: tuple[str, ...]) -> Array | None:
    return next((table[name].to_numpy(float) for name in names if name in table), None)


def _of_strata(summary: StrataSummary) -> Effects:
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
    return _read(strata_table(rows, errors))


def _of_tests(table: pd.DataFrame) -> Effects:
    rows = _term_rows(table)
    if "Res.Df" in table:  # each row compares a model with the one before
        rows = rows.iloc[1:]
    f, df, left = (_column(rows, names) for names in (_F, _DF, _ERROR_DF))
    if left is None and RESIDUALS in table.index:
        left = np.full(len(rows), table.loc[RESIDUALS, "Df"])
    if left is None and "<none>" in table.index and f is not None and df is not None:
        # Each row of drop1 or add1 is tested against the larger of two fits.
        rss = np.minimum(rows["RSS"].to_numpy(), table.loc["<none>", "RSS"])
        left = np.rint(f * df * rss / rows["Sum of Sq"].to_numpy())
    if left is None:
        left = np.full(len(rows), getattr(_layout_of(table), "denominator", np.nan))
    if f is None or df is None or (len(rows) and np.isnan(left).all()):
        raise LmpyError("An effect size needs the degrees of freedom of each F test and its error.")
    labels = list(rows.index)
    if "model term" in rows:
        labels = [", ".join(map(str, row)) for row in rows.loc[:, :"df1"].to_numpy()[:, :-1]]
    n_obs = getattr(_layout_of(table), "n_obs", None)
    return Effects(labels, f * np.abs(df), np.abs(df), left, left, n_obs=n_obs)
