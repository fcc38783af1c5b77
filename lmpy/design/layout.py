"""The design's columns: how each term is coded, where its columns lie, and their names."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.contrasts import Coding, Contrast, code_levels
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.formula.nodes import power_of
from lmpy.formula.terms import Terms
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index

_LABELS_OF = re.compile(r"^(?:factor|as\.factor|C)\(([\w.]+)\)$")
_MAX_SHARED_LEVELS = 60


@dataclass(slots=True)
class Variable:
    """A predictor: a factor with `levels` and a `contrast`, or numeric columns with `suffixes`.

    Without `stem`, the suffixes are the columns' whole names.
    """

    suffixes: tuple[str, ...] = ("",)
    levels: tuple[str, ...] = ()
    contrast: Contrast | None = None
    stem: bool = True


@dataclass(slots=True)
class Piece:
    """A variable as one term uses it. A factor has a `coding`."""

    variable: int
    suffixes: tuple[str, ...]
    coding: Coding | None = None


def term_width(term: list[Piece]) -> int:
    """The number of a term's columns."""
    width = 1
    for piece in term:
        width *= len(piece.suffixes)
    return width


NUMERIC = Variable()


@dataclass(eq=False)
class Layout:
    """The columns that terms make of variables, which are keyed by position in the terms'."""

    terms: Terms
    variables: dict[int, Variable]

    def __post_init__(self) -> None:
        self.pieces = self._pieces()
        widths = [term_width(term) for term in self.pieces]
        self.starts = list(itertools.accumulate(widths, initial=int(self.terms.intercept)))
        self.p = self.starts[-1]
        if self.p > MAX_COLUMNS:
            widest = self.widest
            raise too_wide(
                self.terms.labels[widest], widths[widest], self.p, self.factors_of(widest)
            )

    @cached_property
    def widest(self) -> int:
        """The term with the most columns."""
        return int(np.argmax(np.diff(self.starts)))

    def factors_of(self, term: int) -> list[str]:
        """The variables of a term that is made of factors alone; none for any other term."""
        pieces = self.pieces[term]
        if any(piece.coding is None for piece in pieces):
            return []
        return [self.terms.variables[piece.variable].text for piece in pieces]

    def _pieces(self) -> list[list[Piece]]:
        factors = {v for v, variable in self.variables.items() if variable.levels}
        full = self.terms.dummy_coded(factors) if factors else set()
        made: dict[tuple[int, bool], Piece] = {}

        def piece(v: int, dummies: bool) -> Piece:
            variable = self.variables[v]
            if variable.contrast is None:
                return Piece(v, variable.suffixes)
            if (v, dummies) not in made:
                size, name = len(variable.levels), self.terms.variables[v].text
                if dummies:
                    coding, suffixes = Coding(size, np.arange(size)), variable.levels
                else:
                    coding, suffixes = code_levels(name, variable.levels, variable.contrast)
                made[v, dummies] = Piece(v, suffixes, coding)
            return made[v, dummies]

        return [[piece(v, (t, v) in full) for v in term] for t, term in enumerate(self.terms.terms)]

    @cached_property
    def names(self) -> pd.Index:
        """The columns' names. A name that R would repeat gets a suffix: gb, gb.1."""
        names = ["(Intercept)"] if self.terms.intercept else []
        for term in self.pieces:
            columns, joint = [""], ""
            for piece in term:
                v = piece.variable
                stem = joint + (self.terms.variables[v].text if self.variables[v].stem else "")
                columns = [fast + stem + slow for slow in piece.suffixes for fast in columns]
                joint = ":"
            names += columns
        return label_index(make_unique(names))

    @cached_property
    def main_effects(self) -> list[tuple[int, int]]:
        """Each column of an interaction, with the column of each numeric variable in it."""
        if not self.pieces or len(self.pieces[-1]) == 1:  # interactions come last
            return []
        alone: dict[int, int] = {}
        pairs: list[tuple[int, int]] = []
        for term, start, end in zip(self.pieces, self.starts, self.starts[1:]):
            if len(term) > 1:
                mains = [alone[piece.variable] for piece in term if piece.variable in alone]
                pairs += itertools.product(range(start, end), mains)
            elif term[0].coding is None and end == start + 1:
                alone[term[0].variable] = start
        return pairs

    @cached_property
    def lower_powers(self) -> dict[int, int]:
        """For each further power of a variable, the column of the power before it."""
        latest: dict[str, int] = {}
        lower = {}
        for t, term in enumerate(self.pieces):
            if len(term) == 1 and term[0].coding is None:
                base = power_of(self.terms.variables[term[0].variable], len(term[0].suffixes))
                for column in range(self.starts[t], self.starts[t + 1]) if base else ():
                    if base in latest:
                        lower[column] = latest[base]
                    latest[base] = column
        return lower


def layout_of(terms: Terms, variables: dict[int, Variable]) -> Layout:
    """The layout. Refits mostly find it made already, as it follows from the names alone."""
    if tuple(variables) != terms.predictors:
        return Layout(terms, variables)
    described = tuple([None if v is NUMERIC else _described(v) for v in variables.values()])
    return Layout(terms, variables) if () in described else _shared_layout(terms, described)


def _described(variable: Variable) -> tuple[Any, ...]:
    """A variable's fields, or none if its coding may be too large to keep."""
    contrast = variable.contrast
    if len(variable.levels) > _MAX_SHARED_LEVELS or (contrast and contrast.scheme != "treatment"):
        return ()
    # The type tells a reference level's position from its label: 1 from 1.0.
    return (
        variable.suffixes,
        variable.levels,
        contrast,
        variable.stem,
        type(contrast and contrast.base),
    )


@lru_cache(maxsize=512)
def _shared_layout(terms: Terms, described: tuple[tuple[Any, ...] | None, ...]) -> Layout:
    variables = (NUMERIC if fields is None else Variable(*fields[:4]) for fields in described)
    return Layout(terms, dict(zip(terms.predictors, variables)))


def make_unique(names: list[str]) -> list[str]:
    """The names, with repeats told apart by .1, .2 and so on."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen, unique = set(), []
    for name in names:
        if name in seen:
            name = next(n for i in itertools.count(1) if (n := f"{name}.{i}") not in taken)
            taken.add(name)
        seen.add(name)
        unique.append(name)
    return unique


def too_wide(label: str, width: int, total: int, factors: Sequence[str] = ()) -> LmpyError:
    """The error for a term that takes the design past its limit."""
    whole = f", and the design {total:,}" if total > width + 1 else ""
    problem = f"{label} needs {width:,} columns{whole}; the limit is {MAX_COLUMNS:,}."
    return LmpyError(problem + absorb_advice(factors))


def absorb_advice(factors: Sequence[str]) -> str:
    """How to fit a term made of these factors without a column for each level."""
    if not factors:
        return ""
    columns = "^".join(_LABELS_OF.sub(r"\1", factor) for factor in factors)
    return f' To absorb its levels as fixed effects, write feols("y ~ x | {columns}", data).'
