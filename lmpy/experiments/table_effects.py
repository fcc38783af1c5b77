"""The sums of squares behind any table of F tests, from which effect sizes are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.experiments.aov_table import STRATUM, AovLayout, ResponseSummaries, StrataSummary
from lmpy.experiments.strata_anova import EPSILON, StrataLayout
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
    """Each term's sum of squares and degrees of freedom, and those of each stratum's error.

    The strata come outermost first, and `homes` has the position of each term's. If the table had
    only F tests, the sums are in units of each term's own error variance, and the terms whose
    errors have the same degrees of freedom count as one stratum.
    """

    labels: list[str]
    squares: Array
    df: Array
    homes: Array
    rss: Array
    error_df: Array
    has_squares: bool = True
    strata: list[str] | None = None
    """The name of each term's stratum, if the table has strata."""
    cautions: Sequence[Caution] = ()
    n_obs: int | None = None
    """The number of rows, where the table leaves out some of the model's terms."""

    @property
    def variances(self) -> Array:
        """Each stratum's error variance, NaN where its units are not replicated."""
        return np.asarray(self.rss / np.where(self.error_df > 0, self.error_df, np.nan))

    @property
    def outer(self) -> int:
        """The position of the outermost stratum that has an error."""
        return int(np.argmax(self.error_df > 0))

    @cached_property
    def stratum_sizes(self) -> Array:
        """The degrees of freedom of each stratum in all, which add up to the number of rows."""
        sizes = self.error_df + np.bincount(self.homes, np.nan_to_num(self.df), len(self.rss))
        sizes[self.outer] += 1  # the grand mean
        return np.asarray(sizes if self.n_obs is None else np.full(len(sizes), self.n_obs))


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
    if isinstance(layout := _layout_of(table), StrataLayout):
        if None in layout.strata_of(table):
            raise LmpyError(
                "An effect size needs the errors as anova() gave them. Pass the table before it "
                "is rounded or loses columns."
            )
        terms = table[table.index != INTERCEPT]
        # A share of the variance does not depend on sphericity.
        df = np.rint(terms["num Df"] / terms.get(EPSILON, 1.0))
        return _of_squares(terms.assign(Df=df), layout.strata_of(terms), layout.errors)
    if not isinstance(table, pd.DataFrame) or not table.columns.isin([*_F, "Sum Sq"]).any():
        raise LmpyError(
            f"An effect size needs a model or a table of F tests, not this {type(table).__name__}."
        )
    if "Sum Sq" not in table:
        return _of_tests(table)
    if RESIDUALS not in table.index:
        raise LmpyError("The table has no residuals to compare the terms with.")
    terms = _term_rows(table).fillna({"Sum Sq": 0.0})
    return replace(_of_squares(terms, [""] * len(terms), {"": _error_of(table)}), strata=None)


def _of_squares(terms: pd.DataFrame, strata: list[Any], errors: Mapping[str, Any]) -> Effects:
    """The effects of terms in these strata, each of which has its error's squares and df."""
    homes = np.array([list(errors).index(name) for name in strata], dtype=int)
    squares, df = terms[["Sum Sq", "Df"]].to_numpy(float).T
    rss, error_df = np.array(list(errors.values()), dtype=float).T
    return Effects(list(terms.index), squares, df, homes, rss, error_df, strata=strata)


def _error_of(table: pd.DataFrame) -> tuple[float, ...]:
    return tuple(table.loc[RESIDUALS, ["Sum Sq", "Df"]]) if RESIDUALS in table.index else (0, 0)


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
    terms = {name: _term_rows(table) for name, table in tables.items()}
    strata = [name for name, rows in terms.items() for _ in rows.index]
    if not all("Sum Sq" in table for table in tables.values()):
        return replace(_of_tests(pd.concat(tables.values())), strata=strata)
    errors = {name: _error_of(table) for name, table in tables.items()}
    return _of_squares(pd.concat(terms.values()), strata, errors)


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
    left, homes = np.unique(np.nan_to_num(left), return_inverse=True)
    return Effects(labels, f * np.abs(df), np.abs(df), homes, left, left, False, n_obs=n_obs)
