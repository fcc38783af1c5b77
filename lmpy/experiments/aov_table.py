"""The printout and the summary of aov: sequential sums of squares, which `split=` may divide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lmpy.design.spec import DesignSpec
from lmpy.design.variables import find_variable
from lmpy.inference.term_tests import INTERCEPT
from lmpy.linalg.factorization import Basis, Factorization
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import cell_matrix, format_number, format_numbers, zap_small
from lmpy.printing.r_tables import RESIDUALS, AnovaLayout
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.cautions import Note
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing, suggestion

STRATUM = "Error: "
Split: TypeAlias = dict[str, dict[str, Array]]
"""For each term, the design's columns in each named piece."""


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


def term_parts(
    spec: DesignSpec, fits: dict[str, Factorization], df: int, columns: int
) -> list[Part]:
    """The fits of one or more responses to `columns` of the design, with `df` left over."""
    first = next(iter(fits.values()))
    places = effects_by_term(spec, first, False)
    headers, counts = [*places, RESIDUALS], [*map(len, places.values()), df]
    shown, k = len(places) + bool(df), len(fits)
    sums = np.array(
        [[*(f.effects[p] @ f.effects[p] for p in places.values()), f.rss] for f in fits.values()]
    )
    cells = cell_matrix(format_numbers(zap_small(sums[:, :shown].T.ravel(), 7)), (shown, k))
    terms = [Column(name, [*own, str(count)]) for name, own, count in zip(headers, cells, counts)]
    grid = Grid(terms, [*(fits if k > 1 else ["Sum of Squares"]), "Deg. of Freedom"])
    lines = []
    if df:
        errors = " ".join(map(format_number, np.sqrt(sums[:, -1] / df)))
        lines.append(f"Residual standard error{'s' * (k > 1)}: {errors}")
    if places:
        if columns > first.rank:
            lines.append(f"{columns - first.rank} out of {columns} effects not estimable")
        balance = "are balanced" if _balanced(first) else "may be unbalanced"
        lines.append(f"Estimated effects {balance}")
    return ["Terms:", grid, "", *lines]


def _balanced(fit: Factorization) -> bool:
    """Whether the columns are orthogonal as they are coded."""
    r = np.abs(fit.raw_r[:, fit.kept])
    return bool(np.triu(r, 1).sum() <= np.sqrt(EPSILON) * r.trace())


def read_split(spec: DesignSpec, given: Any, expand: bool) -> Split:
    """The pieces that the user names and, with `expand`, those of their interactions."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise LmpyError('split must be a dict by term, such as {"dose": {"L": 1, "rest": [2, 3]}}.')
    labels, chosen = spec.terms.labels, {}
    for name, pieces in given.items():
        if (label := find_variable(str(name), labels)) is None:
            hint = suggestion(str(name), labels)
            raise LmpyError(f"split names {name}, which is not a term of the model.{hint}")
        chosen[labels.index(label)] = _pieces(spec, labels.index(label), pieces)
    mains = {spec.terms.terms[t][0]: p for t, p in chosen.items() if len(spec.terms.terms[t]) == 1}
    for t, term in enumerate(spec.terms.terms):
        if expand and t not in chosen and mains.keys() & set(term):
            chosen[t] = _crossed(spec, t, mains)
    return {
        labels[t]: {name: spec.starts[t] + places for name, places in pieces.items()}
        for t, pieces in chosen.items()
    }


def _pieces(spec: DesignSpec, t: int, given: Any) -> dict[str, Array]:
    label, names = spec.terms.labels[t], spec.names[spec.columns_of(t)].tolist()
    if isinstance(given, list | tuple):
        given = {f"C{i}": piece for i, piece in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        raise LmpyError(f'split[{label!r}] must be a dict, such as {{"L": 1, "rest": [2, 3]}}.')

    def place(contrast: Any) -> int:
        if isinstance(contrast, Integral) and 1 <= int(contrast) <= len(names):
            return int(contrast) - 1
        if isinstance(contrast, str) and contrast in names:
            return int(names.index(contrast))
        raise LmpyError(
            f"{label} has no contrast {contrast!r}. Count from 1 to {len(names)}, as in R, or "
            f"give names: {listing(names)}."
        )

    return {
        str(name): np.array([place(c) for c in np.atleast_1d(np.array(piece, dtype=object))], int)
        for name, piece in given.items()
    }


def _crossed(spec: DesignSpec, t: int, mains: dict[int, dict[str, Array]]) -> dict[str, Array]:
    """An interaction's columns for each combination of its factors' pieces."""
    slow_first = spec.pieces[t][::-1]
    columns = np.arange(len(spec.columns_of(t))).reshape([len(p.suffixes) for p in slow_first])
    choices = []
    for piece in slow_first:
        every = {"": np.arange(len(piece.suffixes))}
        if piece.variable in mains:
            main = spec.pieces[spec.terms.terms.index((piece.variable,))][0]
            every = mains[piece.variable] if main.suffixes == piece.suffixes else every
        choices.append(every.items())
    found = {}
    for choice in product(*choices):
        if name := ".".join(name for name, _ in choice[::-1] if name):
            found[name] = columns[np.ix_(*(places for _, places in choice))].ravel()
    return found
