"""The summary of aov: sequential sums of squares, in one stratum or in several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.spec import DesignSpec
from lmpy.experiments.split import Split
from lmpy.inference.term_tests import INTERCEPT
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.r_tables import RESIDUALS, AnovaLayout
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.support.cautions import Note
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import listing, suggestion

STRATUM = "Error: "


@dataclass(frozen=True, kw_only=True)
class AovLayout(AnovaLayout):
    """The layout of one stratum's table. Rows that `split` a term are among its `pieces`."""

    digits: int = 4
    pieces: Sequence[str] = ()
    margin: int = 0
    """The least width of the labels. R leaves room for an intercept that it does not show."""

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        labels = (f"  {label}" if label in self.pieces else str(label) for label in table.index)
        return super().body(table.set_axis([s.ljust(self.margin) for s in labels]), digits, stars)


def effects_by_term(spec: DesignSpec, fit: Basis, intercept: bool) -> dict[str, Any]:
    """The positions of each term's effects. A term that is wholly aliased is left out."""
    assign, labels = spec.assign[fit.kept], [INTERCEPT, *spec.terms.labels]
    numbers = [number for number in np.unique(assign).tolist() if number or intercept]
    return {labels[number]: np.flatnonzero(assign == number) for number in numbers}


def aov_table(
    spec: DesignSpec,
    fit: Factorization,
    df: int,
    split: Split,
    intercept: bool,
    testable: bool,
    footer: Sequence[str] = (),
) -> ResultTable:
    """Each term after those before it, tested against residuals on `df` degrees of freedom."""
    rows, pieces, squares = {}, [], fit.raw_effects**2
    for label, places in effects_by_term(spec, fit, intercept).items():
        rows[label] = len(places), squares[places].sum()
        for name, contrasts in split.get(label, {}).items():
            if len(chosen := places[np.isin(fit.kept[places], contrasts)]):
                pieces.append(f"{label}: {name}")
                rows[pieces[-1]] = len(chosen), squares[chosen].sum()
    labels = [*rows, RESIDUALS] if df else list(rows)
    counts, sums = np.reshape([*rows.values(), (df, fit.rss)][: len(labels)], (-1, 2)).T
    columns = {"Df": counts, "Sum Sq": sums, "Mean Sq": sums / counts}
    if df:
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.append(columns["Mean Sq"][:-1] / (fit.rss / df if testable else np.nan), np.nan)
        columns |= {"F value": f, "Pr(>F)": f_p_value(f, counts, df)}
    margin = len(INTERCEPT) * bool(spec.terms.intercept and 0 in fit.kept[:1])
    return ResultTable.of(columns, labels, AovLayout(pieces=pieces, margin=margin, footer=footer))


class Sections(Printed, dict[str, Any]):
    """Tables by name, one below the other."""

    footer: Sequence[str] = ()
    notes: Sequence[Note] = ()
    _column = ""
    _digits = 4

    def _titled(self, name: str, body: list[Part]) -> list[Part]:
        raise NotImplementedError

    def _parts(self, digits: int | None = None, stars: bool = True) -> list[Part]:
        digits = self._digits if digits is None else digits
        parts = [
            p for name, one in self.items() for p in self._titled(name, one._parts(digits, stars))
        ]
        return [*parts, *self.footer, *note_lines(self.notes)]

    def format(self, digits: int | None = None, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))

    def _tidy(self, level: float | None) -> ResultTable:
        tables = {name.removeprefix(STRATUM): one._tidy(level) for name, one in self.items()}
        whole = pd.concat(tables, names=[self._column]).reset_index(0).reset_index(drop=True)
        return result_table(whole, notes=[*notes_of(whole), *self.notes])


class StrataSummary(Sections):
    """The table of each stratum, under R's name for it, "Error: block", or just "block"."""

    _column = "stratum"

    @classmethod
    def of(
        cls, tables: Mapping[str, Printed], notes: Sequence[Note], digits: int
    ) -> "StrataSummary":
        """The summary of tables that are keyed by their strata's bare names."""
        found = cls({STRATUM + name: table for name, table in tables.items()})
        found.notes, found._digits = notes, digits
        return found

    def __missing__(self, name: str) -> Any:
        if (key := f"{STRATUM}{name}") in self:
            return self[key]
        hint = suggestion(key, self) or f" They are {listing(list(self), quote=True)}."
        raise KeyError(f"{name!r} is not one of the strata.{hint}")

    def _titled(self, name: str, body: list[Part]) -> list[Part]:
        return ["", name, *body]


class ResponseSummaries(Sections):
    """The analysis of each response, by name."""

    _column = "response"
    _digits = 5

    def _titled(self, name: str, body: list[Part]) -> list[Part]:
        return [f" Response {name} :", *body, ""]
