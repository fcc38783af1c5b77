"""The columns of all the models that a search may visit, factored once where possible."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Value, is_missing, take
from lmpy.design.frame import build_frame
from lmpy.design.layout import Piece
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import build_matrix
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import describe_variable
from lmpy.formula.nodes import Node
from lmpy.formula.terms import Terms, as_operand, expand_formula
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_columns
from lmpy.protocol import LeastSquares
from lmpy.selection.recode import recoded, submodel, terms_on_same_rows
from lmpy.selection.refits import with_terms, without_rows
from lmpy.selection.scope import Labelled, Term
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.threads import blas_for

# A scope of up to this many columns is factored whole, though the search may not visit it all.
MAX_EAGER_COLUMNS = 400


@dataclass(eq=False)
class Located:
    """A design whose columns lie at `positions` in a factorization that may hold others."""

    spec: DesignSpec
    whole: Factorization
    positions: Array
    tol: float

    @classmethod
    def whole_of(cls, spec: DesignSpec, solved: Factorization, tol: float) -> "Located":
        """A design in its own factorization."""
        return cls(spec, solved, np.arange(spec.p), tol)

    def fit(self, columns: Array | None = None) -> Factorization:
        """The fit to the design, or to some of its columns in the given order."""
        chosen = self.positions if columns is None else self.positions[columns]
        if np.array_equal(chosen, np.arange(len(self.whole.coef))):
            return self.whole
        with blas_for(self.whole.rank * len(chosen) ** 2):
            return factor_columns(self.whole, chosen, self.spec.rank_rule(self.tol, columns))

    @cached_property
    def _blocks(self) -> dict[Any, range]:
        spans = zip(self.spec.pieces, self.spec.starts, self.spec.starts[1:])
        return {_coding(self.spec, term): range(start, end) for term, start, end in spans}

    def find(self, spec: DesignSpec) -> "Located | None":
        """Another design among this one's columns, unless it codes a term in another way."""
        found = [0] if spec.terms.intercept else []
        for term in spec.pieces:
            if (block := self._blocks.get(_coding(spec, term))) is None:
                return None
            found += block
        return Located(spec, self.whole, self.positions[found], self.tol)


def _coding(spec: DesignSpec, term: list[Piece]) -> tuple[tuple[str, int], ...]:
    """A factor's width tells its contrasts from its dummies."""
    return tuple([(spec.terms.variables[p.variable].text, len(p.suffixes)) for p in term])


def _widened(model: LeastSquares, further: Labelled) -> LeastSquares:
    """A model fitted in chunks reads its source once more, for all the terms at once."""
    widest = with_terms(model, further) if model.streams else model
    if widest.counts.n_obs != model.counts.n_obs:
        new = [label for term, label in further.items() if term not in model.spec.terms.term_sets]
        raise LmpyError(
            f"Missing values would change the rows from {model.counts.n_obs:,} to "
            f"{widest.counts.n_obs:,} when {listing(new)} is added. Leave those rows out with "
            "subset=, or fit the largest model and step down from it."
        )
    return widest


class Workspace:
    """A model's variables and those of further terms, on the rows where all are complete.

    `model` is the given one, fitted again if rows were lost; `notes` then says why. `widest` is
    the fit that knows the variables of a model without rows: the model itself, or a fit of all
    the terms if its source can be read again.
    """

    def __init__(self, model: LeastSquares, further: Labelled) -> None:
        self.model = model
        self.notes: list[str] = []
        self.widest = _widened(model, further)
        terms = self.widest.spec.terms
        known = {terms.variables[v].text for v in terms.predictors}
        names = list(dict.fromkeys(n for term in further for n in sorted(term) if n not in known))
        nodes, values = self._evaluate(names) if names else ((), [])
        frame = self.model.rows
        self._terms = replace(terms, variables=(*terms.variables, *nodes))
        self._values = [] if frame is None else [*frame.values, *values]
        self._variables = dict(self.widest.spec.variables)
        for v, (node, value) in enumerate(zip(nodes, values), len(terms.variables)):
            self._variables[v] = describe_variable(node.text, value, self.model.frame.rows, None)
        self._numbers = {self._terms.variables[v].text: v for v in self._variables}
        self._factored = [Located.whole_of(self.widest.spec, self.widest.factorization, model.tol)]

    def _evaluate(self, names: list[str]) -> tuple[tuple[Node, ...], list[Value]]:
        model = self.model
        if model.rows is None:
            raise LmpyError(
                f"Adding {listing(names)} needs the rows of the data, which a model loaded from "
                "a file does not hold."
            )
        frame = model.rows
        right = " + ".join(map(as_operand, names))
        terms = expand_formula(f"{model.spec.terms.variables[0].text} ~ {right}")
        kept = None if frame.rows is None else frame.mask()
        na_action = model.call.options.get("na_action", "omit")
        extra = build_frame(terms, Source.of(frame.source), kept, na_action=na_action)[0]
        # The models of the search, and any later repeat of it, use the values just read.
        self.model = self.widest = model = replace(model, rows=replace(frame, source=extra.source))
        if len(lost := extra.dropped):
            pairs = zip(terms.variables, extra.values)
            culprits = [node.text for node, value in pairs if is_missing(take(value, lost)).any()]
            self.notes.append(
                f"{listing(culprits)} is missing in {len(lost):,} of the model's {len(frame.y):,} "
                f"rows, so every model was fitted to the other {len(extra.y):,}."
            )
            warn(self.notes[-1])
            self.model = self.widest = without_rows(model, lost)
        # The response is a variable of the scope only within an interaction.
        first = 0 if terms.variables[0].text in names else 1
        return terms.variables[first:], extra.values[first:]

    def width(self, terms: Iterable[Term]) -> float:
        """The number of columns that these terms have beside their margins."""
        variables = {name: self._variables[v] for name, v in self._numbers.items()}
        widths = {
            n: len(x.levels) - 1 if x.levels else len(x.suffixes) for n, x in variables.items()
        }
        return self._terms.intercept + sum(
            math.prod(widths[name] for name in term) for term in terms
        )

    def prepare(self, terms: Iterable[Term]) -> None:
        """Factor the largest model now, unless it is wide, so that the rows are read once."""
        terms = list(terms)
        if self.model.rows is not None and self.width(terms) <= MAX_EAGER_COLUMNS:
            self.locate(terms)

    def locate(self, terms: Iterable[Term]) -> Located:
        """The design with these terms, put in order and coded as in a formula of them."""
        numbered = [tuple(sorted([self._numbers[name] for name in term])) for term in terms]
        return self._locate(replace(self._terms, terms=tuple(sorted(numbered, key=len))))

    def model_of(self, formula: str) -> LeastSquares:
        """The model of a formula, made from the factorization of a model that holds no rows."""
        if self.model.learns_weights:
            raise LmpyError(
                "The chosen model must learn its own weights, which needs the rows of the data. "
                "Search before saving the model, or fit it again."
            )
        design = self._locate(terms_on_same_rows(self.widest, formula))
        return submodel(self.widest, design.spec, design.fit())

    def _locate(self, terms: Terms) -> Located:
        known = self.widest.spec
        variables = {
            v: self._variables[self._numbers[terms.variables[v].text]] for v in terms.predictors
        }
        spec = DesignSpec(terms, known.learned, variables, known.offset)
        for factored in self._factored:
            if (design := factored.find(spec)) is not None:
                return design
        design = Located.whole_of(spec, self._factor(spec), self.model.tol)
        # The first two are the start and, as a rule, the whole scope.
        self._factored[2:] = [*self._factored[2:][-1:], design]
        return design

    def _factor(self, spec: DesignSpec) -> Factorization:
        model, frame = self.model, self.model.rows
        if frame is None:
            return recoded(self.widest, spec)
        design = build_matrix(spec, self._values, frame.rows, len(frame.y))
        return least_squares(design, frame.target, frame.weights, spec.rank_rule(model.tol))[0][0]
