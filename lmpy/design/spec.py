"""The design's specification: all that was learned from the data, and the room that it takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.design.layout import Layout, Variable, absorb_advice, layout_of
from lmpy.expressions.evaluate import Learned
from lmpy.formula.nodes import Member, Name, names_in
from lmpy.formula.parser import parse
from lmpy.formula.parts import PartTerms, is_sunab
from lmpy.formula.terms import Terms
from lmpy.linalg.rank import RankRule, Rounding
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution
from lmpy.support.errors import listing
from lmpy.support.memory import require_memory

# The solvers hold about this many arrays the size of the triangular factor at once. They take
# more when columns are aliased, as those of nested or crossed factors often are.
_COPIES, _COPIES_IF_ALIASED = 5.5, 8.0
_FEW_COLUMNS = 100


@dataclass(eq=False)
class DesignSpec:
    """What turns any data into this model's columns. It is plain data, and holds no rows.

    `variables` is keyed by position in `terms.variables`. `offset` is the offset argument's
    expression, True if that was an array, or None.
    """

    terms: Terms
    learned: Learned
    variables: dict[int, Variable]
    offset: str | bool | None = None

    def __post_init__(self) -> None:
        self.layout = layout = layout_of(self.terms, self.variables)
        self.pieces, self.starts, self.p = layout.pieces, layout.starts, layout.p

    @cached_property
    def names(self) -> pd.Index:
        """The columns' names."""
        return self.layout.names.view()

    @cached_property
    def assign(self) -> Array:
        """For each column, the number of its term, counting from 1; the intercept's is 0."""
        return np.repeat(
            np.arange(len(self.starts)), [b - a for a, b in pairwise([0, *self.starts])]
        )

    def columns_of(self, term: int) -> Array:
        """The positions of the columns of `terms.terms[term]`."""
        return np.arange(self.starts[term], self.starts[term + 1])

    @cached_property
    def coarse(self) -> dict[int, Rounding]:
        """The columns that come from data stored in less than float64."""
        return coarse_columns(self.layout, self.learned.columns)

    def rank_rule(self, tol: float, columns: Array | None = None) -> RankRule:
        """How rank is decided for this design, or for some of its columns in the given order."""
        intercept = self.terms.intercept
        lower, mains = self.layout.lower_powers, self.layout.main_effects
        coarse = self.coarse
        if columns is not None:
            special = lower or mains or coarse
            place = {column: i for i, column in enumerate(columns.tolist())} if special else {}
            coarse = {place[a]: rounding for a, rounding in coarse.items() if a in place}
            lower = {place[a]: place[b] for a, b in lower.items() if a in place and b in place}
            mains = [(place[a], place[b]) for a, b in mains if a in place and b in place]
            intercept = bool(intercept and len(columns) and columns[0] == 0)
        return RankRule(tol, intercept, lower, mains, coarse)

    @cached_property
    def notes(self) -> list[Caution]:
        """The units in which dates and durations entered, and why a factor has .L and .Q."""
        notes = [
            self._caution(
                "units",
                f"{name} is in {column.unit}{' since 1970-01-01' * (column.kind == 'date')}.",
                [v for v in self.variables if name in self.terms.variables[v].text],
            )
            for name, column in self.learned.columns.items()
            if column.unit is not None and not self._only_marks_rows(name)
        ]
        if trends := self._unasked_trends():
            verb = "is an ordered categorical" if len(trends) == 1 else "are ordered categoricals"
            text = (
                f"{listing([self.terms.variables[v].text for v in trends])} {verb}, so .L and .Q "
                "are linear and quadratic trends over the levels. To compare each level with the "
                'first, pass contrasts="contr.treatment".'
            )
            notes.append(self._caution("ordered factor", text, trends))
        return notes

    def _only_marks_rows(self, name: str) -> bool:
        """Whether a column is only a panel's time or an absorbed factor, whose unit is nowhere."""
        terms = self.terms
        if not isinstance(terms, PartTerms):
            return False
        nodes = [terms.variables[v] for v in (0, *self.variables, *terms.offsets)]
        nodes += [terms.variables[v] for v in terms.slopes if v is not None]
        return not any(name in names_in(parse(n.text)) for n in nodes if not is_sunab(n))

    def _caution(self, cause: str, text: str, variables: list[int]) -> Caution:
        """A caution about the terms that hold any of the variables, or about all if none does."""
        terms = [t + 1 for t, term in enumerate(self.terms.terms) if set(term) & set(variables)]
        return Caution(cause, text, tuple(self.names[np.isin(self.assign, terms)]) or None)

    def _unasked_trends(self) -> list[int]:
        """The factors that have polynomial contrasts only because their column is ordered."""
        ordered = {k.rpartition("$")[2] for k, c in self.learned.columns.items() if c.ordered}
        if not ordered:
            return []
        used = {p.variable for term in self.pieces for p in term if p.suffixes[0] == ".L"}
        return [
            v
            for v, variable in self.variables.items()
            if v in used and variable.contrast is not None and variable.contrast.implied
            if ordered.intersection(names_in(self.terms.variables[v]))
        ]


def coarse_columns(layout: Layout, types: Mapping[str, ColumnType]) -> dict[int, Rounding]:
    """For each such column, the coarsest of those data columns' spacings, and their names."""
    epsilons = {name: column.epsilon for name, column in types.items() if column.epsilon}
    if not epsilons:
        return {}
    found = {}
    for term, start, end in zip(layout.pieces, layout.starts, layout.starts[1:]):
        nodes = [layout.terms.variables[p.variable] for p in term if p.coding is None]
        members = [part.text for node in nodes for part in node.walk() if isinstance(part, Member)]
        used = [*members, *(name for node in nodes for name in names_in(node))]
        if names := frozenset(name for name in used if name in epsilons):
            # The columns of a matrix were rounded one by one, unlike those of poly(x, 3).
            apart = len(term) == 1 and isinstance(nodes[0], Name) and end > start + 1
            for column in range(start, end):
                origins = frozenset([f"{nodes[0].text}[{column}]"]) if apart else names
                found[column] = Rounding(max(epsilons[name] for name in names), origins)
    return found


def check_fit_memory(spec: DesignSpec, n_rows: int) -> None:
    """Refuse a fit whose factorization there is no room for, and name its widest term."""
    if spec.p > _FEW_COLUMNS:
        codings = sum(piece.coding is not None for term in spec.pieces for piece in term)
        cells = (_COPIES_IF_ALIASED if codings > 1 else _COPIES) * min(n_rows, spec.p) * spec.p
        remedy = absorb_advice(spec.layout.factors_of(spec.layout.widest))
        what = f"A fit of {_columns(spec)}"
        require_memory(cells, what, remedy or "Use fewer terms or fewer columns.")


def check_dense_memory(spec: DesignSpec, n_rows: int, copies: float = 1.0) -> None:
    """Refuse to write out a design that there is no room for."""
    require_memory(
        copies * n_rows * spec.p,
        lambda: f"Writing out {n_rows:,} rows of {_columns(spec)}",
        "Take fewer rows; fitting and predicting do not need this matrix.",
    )


def _columns(spec: DesignSpec) -> str:
    if not spec.pieces:
        return "1 column"
    t = spec.layout.widest
    width = spec.starts[t + 1] - spec.starts[t]
    share = f", {width:,} of them for {spec.terms.labels[t]}," if width > 1 else ""
    return f"{spec.p:,} columns{share}"
