"""From a fit to the best subsets of its columns, with their table, printout and plot."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.design.call import Invocation
from lmpy.design.layout import Piece
from lmpy.design.spec import DesignSpec
from lmpy.formula.terms import as_operand
from lmpy.printing.display import keep_digits
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LeastSquares, OwnMethods
from lmpy.selection.changes import rows_and_floors
from lmpy.selection.criteria import penalized
from lmpy.selection.refits import SELECTION_NOTE, on_same_rows, repeated_search
from lmpy.selection.subset_search import (
    MAX_COLUMNS,
    BestSoFar,
    Problem,
    backward,
    exhaustive,
    forward,
)
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.labels import label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each criterion, its title and the sign that makes smaller better.
CRITERIA = {
    "bic": ("BIC", 1),
    "cp": ("Cp", 1),
    "adjr2": ("Adjusted R-squared", -1),
    "rsq": ("R-squared", -1),
    "rss": ("RSS", 1),
}
METHODS = {"exhaustive": exhaustive, "forward": forward, "backward": backward}


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Printed, OwnMethods):
    """The best subsets of each size. It prints as leaps prints its summary.

    Attributes
    ----------
    table : DataFrame
        For each subset, indexed by its size: rss, rsq, adjr2, cp and bic.
    variables : Series
        For each subset, its columns' names joined by plus signs.
    which : DataFrame
        For each subset, whether it has each column.

    Examples
    --------
    >>> from lmpy import datasets, regsubsets
    >>> found = regsubsets("mpg ~ .", datasets.load("mtcars"))
    >>> found.best("bic")
    3
    >>> list(found.coef(3).index)
    ['(Intercept)', 'wt', 'qsec', 'am']
    """

    full: LeastSquares
    call: Invocation
    method: str
    nbest: int
    forced_in: Array
    forced_out: Array
    members: Array
    rss: Array

    @property
    def _first(self) -> int:
        """The position of the first column after any intercept."""
        return int(self.full.spec.terms.intercept)

    @cached_property
    def _sizes(self) -> Array:
        return np.asarray(self.members.sum(axis=1) - self._first)

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self._sizes, name="size")

    @cached_property
    def _places(self) -> Array:
        """Each subset's rank among those of its size, from 1."""
        return np.arange(len(self.rss)) - np.searchsorted(self._sizes, self._sizes) + 1

    @cached_property
    def criteria(self) -> dict[str, Array]:
        solved, n, ranks = self.full.factorization, self.full.counts.n_obs, self.members.sum(axis=1)
        explained = solved.effects[self._first :]
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained = self.rss / (solved.rss + explained @ explained)
            return {
                "rss": self.rss,
                "rsq": 1 - unexplained,
                "adjr2": 1 - unexplained * (n - self._first) / (n - ranks),
                "cp": penalized(self.rss, ranks, n, self.full.variance or np.nan),
                "bic": n * np.log(unexplained) + ranks * np.log(n),
            }

    @property
    def table(self) -> ResultTable:
        values = np.array(list(self.criteria.values())).T
        return result_table(values, self._index, label_index(list(self.criteria)))

    @property
    def variables(self) -> pd.Series:
        names = self.full.spec.names.to_numpy()[self._first :]
        sums = [" + ".join(names[row]) for row in self.members[:, self._first :]]
        return pd.Series(sums, self._index)

    @property
    def which(self) -> pd.DataFrame:
        return pd.DataFrame(self.members.copy(), self._index, self.full.spec.names.view())

    def summary(self) -> Subsets:
        """The subsets themselves, which already print as leaps' summary."""
        return self

    def best(self, criterion: str = "bic") -> int:
        """The size of the best subset by "bic", "cp" or "adjr2"."""
        return int(self._sizes[self.ranking(criterion)[0]])

    def ranking(self, criterion: str) -> Array:
        check_choice("criterion", criterion, CRITERIA)
        values = self.criteria[criterion]
        if np.isnan(values).all():
            raise LmpyError(f"{criterion} is undefined: the model of all columns fits exactly.")
        return np.argsort(CRITERIA[criterion][1] * values, kind="stable")

    def _columns(self, size: int, place: int) -> Array:
        if np.ndim(size) or np.ndim(place):
            raise LmpyError("Ask for one subset at a time: size and place are single numbers.")
        found = np.flatnonzero((self._sizes == size) & (self._places == place))
        if not len(found):
            raise LmpyError(
                f"There is no subset of size {size} in place {place}: the sizes run from "
                f"{self._sizes[0]} to {self._sizes[-1]}, with up to {self.nbest} of each."
            )
        return np.flatnonzero(self.members[found[0]])

    def model(self, size: int, place: int = 1) -> Any:
        """The best subset of a size, or the one in another `place`, fitted to the same rows."""
        formula = _formula_of_columns(self.full.spec, self._columns(size, place))
        fit = on_same_rows(self.full, formula)
        if fit.counts.n_obs != self.full.counts.n_obs:
            raise LmpyError(
                "This subset would be fitted to more rows. "
                "Leave out the incomplete ones with subset=."
            )
        again = repeated_search(self.full, partial(self._model_again, size, place))
        return replace(fit, search=again, notes=(*fit.notes, SELECTION_NOTE))

    def _model_again(self, size: int, place: int, full: LeastSquares) -> Any:
        """The model that this search finds in another fit, which may lack some of the columns."""
        names = self.full.spec.names
        forced = (full.spec.names.isin(names[mask]) for mask in (self.forced_in, self.forced_out))
        return _search(full, full.call, self.method, size, place, *forced).model(size, place)

    def coef(self, size: int, place: int = 1) -> pd.Series:
        """The coefficients of a subset, under the names of the full model's columns."""
        columns = self._columns(size, place)
        names = label_index(self.full.spec.names[columns])
        return keep_digits(pd.Series(self.full.on_columns(columns).coef.copy(), index=names))

    def plot(self, ax: Axes | None = None, *, scale: str = "bic") -> Figure:
        """A row for each subset, the best on top, with its columns filled in.

        `scale` is "bic", "cp", "adjr2", "rsq" or "rss".
        """
        from lmpy.plots.result_plots import draw_subsets

        return draw_subsets(self, ax, scale=scale)

    def _parts(self) -> list[Part]:
        first, spec = self._first, self.full.spec
        names = list(spec.names[first:])
        forced = [
            Column(header, ["TRUE" if flag else "FALSE" for flag in flags[first:]])
            for header, flags in (("Forced in", self.forced_in), ("Forced out", self.forced_out))
        ]
        stars = [
            Column(name, ['"*"' if member else '" "' for member in column], left=True)
            for name, column in zip(names, self.members.T[first:])
        ]
        labels = [f"{size}  ( {place} )" for size, place in zip(self._sizes, self._places)]
        return [
            "Subset selection object",
            f"Call: {self.call.text}",
            f"{len(names)} Variables {' (and intercept)' if first else ''}",
            Grid(forced, names),
            f"{self.nbest} subsets of each size up to {self._sizes[-1]}",
            f"Selection Algorithm: {self.method}",
            Grid(stars, labels),
            *note_lines(spec.notes),
        ]


def _formula_of_columns(spec: DesignSpec, columns: Array) -> str:
    """Whole terms keep their labels. Any other column is written out, as a term by itself."""
    terms = spec.terms
    chosen = [np.isin(spec.columns_of(t), columns) for t in range(len(terms.terms))]
    whole = {term for term, mask in zip(terms.terms, chosen) if mask.all()}
    whole |= {()} if terms.intercept else set()
    labels: list[str] = []
    for label, term, pieces, mask in zip(terms.written, terms.terms, spec.pieces, chosen):
        # Without its margin, a factor would be given a column for every level.
        contrasted = [p for p in pieces if p.coding and p.coding.width < p.coding.size]
        margins = {tuple(v for v in term if v != piece.variable) for piece in contrasted}
        if term in whole and margins <= whole:
            labels.append(label)
            continue
        whole.discard(term)
        for j in np.flatnonzero(mask):
            places = np.unravel_index(j, [len(piece.suffixes) for piece in pieces], order="F")
            labels.append(":".join(_column(spec, p, int(k)) for p, k in zip(pieces, places)))
    return terms.with_terms(labels)


def _column(spec: DesignSpec, piece: Piece, place: int) -> str:
    text = as_operand(spec.terms.variables[piece.variable].text)
    if piece.coding is None:
        return text if len(piece.suffixes) == 1 else f"{text}[, {place + 1}]"
    values = piece.coding.expand(np.eye(1, piece.coding.width, place)[0]).tolist()
    tests = [
        f"{text} == {json.dumps(level, ensure_ascii=False)}"
        for level in spec.variables[piece.variable].levels
    ]
    shares = [(value, test) for value, test in zip(values, tests) if value]
    if len(shares) == 1 and shares[0][0] == 1:
        return f"as.numeric({shares[0][1]})"
    return f"I({' + '.join(f'{value!r} * ({test})' for value, test in shares)})"


def _forced_columns(spec: DesignSpec, argument: str, given: Any) -> Array:
    """A mask of the columns that have these names, or belong to terms that do."""
    mask = np.zeros(spec.p, dtype=bool)
    for name in [] if given is None else np.atleast_1d(np.asarray(given, dtype=object)):
        if name in spec.terms.labels:
            mask[spec.columns_of(spec.terms.labels.index(name))] = True
        elif name in spec.names[spec.starts[0] :]:
            mask[spec.names.get_loc(name)] = True
        else:
            hint = suggestion(str(name), [*spec.names, *spec.terms.labels])
            raise LmpyError(f"{argument} has {name!r}, which names no predictor or term.{hint}")
    return mask


def _search(
    full: LeastSquares,
    call: Invocation,
    method: str,
    nvmax: int | None,
    nbest: int,
    forced_in: Array,
    forced_out: Array,
) -> Subsets:
    """The best subsets of the columns of `full`. `call` is what the printout echoes."""
    if (both := forced_in & forced_out).any():
        raise LmpyError(f"{listing(full.spec.names[both])} is forced both in and out.")
    always = forced_in | (full.spec.assign == 0)
    optional = np.flatnonzero(~always & ~forced_out)
    problem = _problem(full, np.flatnonzero(always), optional)
    room = full.counts.n_obs - int(always.sum())
    _check_size(method, len(optional), room)
    largest = min(len(problem.independent), room - 1 if len(optional) > room else room)
    largest = largest if nvmax is None else min(largest, nvmax - int(forced_in.sum()))
    if largest < 1:
        raise LmpyError("No column is left to choose, given nvmax, force_in and force_out.")
    leaders = BestSoFar(len(optional), largest, nbest)
    METHODS[method](problem, leaders)
    found = [entry for entries in leaders.best for entry in entries]
    members = np.tile(always, (len(found), 1))
    packed = b"".join([subset.to_bytes(len(optional) // 8 + 1, "little") for _, subset in found])
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
    members[:, optional] = bits.reshape(len(found), -1)[:, : len(optional)]
    rss = np.array([value for value, _ in found])
    return Subsets(full, call, method, nbest, forced_in, forced_out, members, rss)


def _check_size(method: str, columns: int, room: int) -> None:
    if method != "forward" and columns > room:
        raise LmpyError(
            f"There are more columns to choose from ({columns:,}) than the rows can fit "
            f'({room:,}). Use method="forward".'
        )
    if method == "exhaustive" and columns > MAX_COLUMNS:
        raise LmpyError(
            f"An exhaustive search of {columns:,} columns is beyond the limit of {MAX_COLUMNS}. "
            'Use method="forward" or "backward".'
        )


def _problem(full: LeastSquares, always: Array, optional: Array) -> Problem:
    """Factor with the forced columns first; the rest of the triangle is then free of them."""
    columns, skip = np.append(always, optional), len(always)
    in_order = np.array_equal(columns, np.arange(full.spec.p))
    solved = full.factorization if in_order else full.on_columns(columns)
    if (aliased := solved.aliased[:skip]).any():
        names = listing(full.spec.names[always[aliased]])
        raise LmpyError(f"force_in has {names}, which the columns before it can make.")
    if not len(optional):
        return Problem(np.zeros((0, 0)), np.zeros(0), optional)
    rule = full.spec.rank_rule(full.tol, columns)
    matrix, floors = rows_and_floors(solved, slice(None), rule, ~solved.aliased)
    return Problem(matrix[skip:, skip:], floors[skip:], solved.kept[skip:] - skip)


def best_subsets(
    full: LeastSquares,
    call: Invocation,
    nvmax: int | None = None,
    nbest: int = 1,
    method: str = "exhaustive",
    force_in: Any = None,
    force_out: Any = None,
) -> Subsets:
    """The search that the arguments of `regsubsets` ask for, among the columns of a fit."""
    check_choice("method", method, METHODS)
    check_count("nbest", nbest, 1)
    if nvmax is not None:
        check_count("nvmax", nvmax, 1)
    inside = _forced_columns(full.spec, "force_in", force_in)
    outside = _forced_columns(full.spec, "force_out", force_out)
    return _search(full, call, method, nvmax, nbest, inside, outside)
