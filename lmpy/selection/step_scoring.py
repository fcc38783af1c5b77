"""How a stepwise search scores the model it stands on and those one term away.

A scorer's `visit` moves to a model, and `without` and `with_added` then score its neighbours. Its
`tie` is the difference from a value that is only rounding.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from lmpy.formula.terms import Terms, update_formula, written
from lmpy.protocol import LeastSquares, is_ordinary_fit
from lmpy.selection.changes import Changes, StepScores, additions, deletions
from lmpy.selection.refits import on_same_rows, with_terms
from lmpy.selection.scope import Labelled, Term
from lmpy.selection.workspace import MAX_EAGER_COLUMNS, Located, Workspace
from lmpy.support.errors import listing, warn
from lmpy.support.threads import progress
from lmpy.validation.cv import CvResult, cross_validate
from lmpy.validation.downdate import FoldSums
from lmpy.validation.folds import Folds
from lmpy.validation.held_out import learned_from_rows

_TIE = 1e-11
_MAX_CELLS_PER_CANDIDATE = 2_000_000

Row: TypeAlias = tuple[int, float, float]


class Move(NamedTuple):
    """A term that enters, with the sign "+", or leaves."""

    sign: str
    term: Term
    label: str

    def __str__(self) -> str:
        return f"{self.sign} {self.label}"

    def made_from(self, terms: Terms) -> str:
        """The formula after the move."""
        return update_formula(terms.formula, f"~ . {self.sign} {written(self.term, self.label)}")


@dataclass(eq=False)
class ByPenalty:
    """AIC or Cp, from updates of one factorization.

    AIC falls without bound as a fit nears saturation. So in a scope that `can_saturate`, a term
    enters only if it also lowers the small-sample form, AICc. `held_back` says if that mattered.
    """

    space: Workspace
    scale: float
    k: float
    can_saturate: bool
    held_back: bool = False

    def __post_init__(self) -> None:
        self.name = "Cp" if self.scale else "AIC"

    def visit(self, terms: Terms) -> StepScores:
        self._design: Located = self.space.locate(terms.term_sets)
        self._fit = self._design.fit()
        return self._scores(Changes.none(self._fit, 0))

    def without(self, terms: Labelled) -> StepScores:
        return self._scores(deletions(self._design, self._fit, terms))

    def with_added(self, terms: Labelled) -> StepScores:
        changes = additions(self.space, self._design.spec.terms.term_sets, self._fit, list(terms))
        scores = self._scores(changes)
        return self._short_of_saturation(scores) if self.can_saturate else scores

    def _short_of_saturation(self, scores: StepScores) -> StepScores:
        parameters, values = scores.ranks + 1, scores.values
        spare = self.space.model.counts.n_obs - parameters - 1
        correction = 0.0 if self.scale else self.k * parameters * (parameters + 1)
        corrected = np.where(spare > 0, values + correction / np.maximum(spare, 1), np.inf)
        barred = (corrected >= corrected[0]) & (values < values[0])
        self.held_back = bool(barred.any())
        return scores._replace(values=np.where(barred, np.inf, values))

    def tie(self, value: float) -> float:
        return _TIE * (self.space.model.counts.n_obs + abs(value))

    def _scores(self, changes: Changes) -> StepScores:
        return changes.scores(self.space.model.counts.n_obs, self.scale, self.k)


class ByValidation:
    """Cross-validated error on fixed folds, over the rows that the first model can predict."""

    name, held_back = "CV", False

    def __init__(self, model: LeastSquares, folds: Folds, largest: Labelled) -> None:
        model = replace(model, search=None)  # its terms are taken as given
        self._model, self._folds = model, folds
        first = cross_validate(model, folds)
        first.report()
        self._gaps = first.unpredicted
        self._known = {frozenset(model.spec.terms.term_sets): self._row(model, first)}
        self._passed_over: set[str] = set()
        self._summed = None if first.n_unpredicted else _Summed.of(model, folds, largest)

    def visit(self, terms: Terms) -> StepScores:
        self._terms = terms
        return self._neighbours("", {})

    def without(self, terms: Labelled) -> StepScores:
        return self._neighbours("-", terms)

    def with_added(self, terms: Labelled) -> StepScores:
        scores = self._neighbours("+", terms)
        failed = {label for label, v in zip(terms.values(), scores.values[1:]) if v == np.inf}
        if new := sorted(failed - self._passed_over):
            warn(
                f"{listing(new)} was passed over: with it, some held-out rows cannot be predicted."
            )
            self._passed_over |= failed
        return scores

    def tie(self, value: float) -> float:
        return _TIE * value

    def _neighbours(self, sign: str, terms: Labelled) -> StepScores:
        current = frozenset(self._terms.term_sets)
        rows = [self._known[current]]
        for term, label in progress(terms.items(), len(terms), "step"):
            if (key := current ^ {term}) not in self._known:
                self._known[key] = self._score(key, Move(sign, term, label))
            rows.append(self._known[key])
        return StepScores(*np.array(rows).T)

    def _score(self, terms: frozenset[Term], move: Move) -> Row:
        if self._summed and (row := self._summed.score(terms)):
            return row
        fit = on_same_rows(self._model, move.made_from(self._terms))
        return self._row(fit, cross_validate(fit, self._folds))

    def _row(self, fit: LeastSquares, result: CvResult) -> Row:
        complete = not (result.unpredicted & ~self._gaps).any()
        error = result.without(self._gaps).mse if complete else np.inf
        return fit.rank, fit.factorization.rss, error


@dataclass(eq=False)
class _Summed:
    """The largest model's sums by fold, which score the models within it without the rows."""

    space: Workspace
    sums: FoldSums

    @classmethod
    def of(cls, model: LeastSquares, folds: Folds, largest: Labelled) -> "_Summed | None":
        """None where each training set would learn other columns, or the sums are too big."""
        if folds.leave_one_out or not is_ordinary_fit(model) or len(largest) > MAX_EAGER_COLUMNS:
            return None
        model = with_terms(model, largest)
        if learned_from_rows(model) or folds.count * model.spec.p**2 > _MAX_CELLS_PER_CANDIDATE:
            return None
        return cls(Workspace(model, {}), FoldSums(model, folds.codes[0], folds.count))

    def score(self, terms: frozenset[Term]) -> Row | None:
        """None unless the model has all its margins, and every training set fits it well."""
        largest = self.space.model
        if any(term - {name} not in terms for term in terms if len(term) > 1 for name in term):
            return None
        design = self.space.locate(term for term in largest.spec.terms.term_sets if term in terms)
        if design.whole is not largest.factorization or (fit := design.fit()).aliased.any():
            return None
        squares = self.sums.squares_on(design.positions)
        return (
            None if squares is None else (fit.rank, fit.rss, squares.sum() / largest.counts.n_obs)
        )
