"""step(): add or drop one term at a time while a criterion improves."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar, cast

import numpy as np
import pandas as pd

from lmpy.formula.terms import Terms, expand_formula
from lmpy.formula.tokens import wrap
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import AnovaLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, needs, warn_if_degenerate
from lmpy.selection.changes import StepScores
from lmpy.selection.criteria import check_penalty, reference_variance
from lmpy.selection.refits import SELECTION_NOTE, costly_variables, on_same_rows, repeated_search
from lmpy.selection.scope import Labelled, Scope, check_typed_scope, labelled
from lmpy.selection.step_scoring import ByPenalty, ByValidation, Move
from lmpy.selection.workspace import Workspace
from lmpy.support.argument_types import ColumnLike
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_choice, check_count
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.validation.folds import assign_folds

M = TypeVar("M", bound=LeastSquares)

_NO_GAIN = 1e-7
_LEAST_DF = 2
_SATURATION = (
    "The scope has enough columns to fit these rows exactly, so the search stopped where the "
    "small-sample criterion, AICc, did."
)


@needs(LeastSquares)
def step(
    model: M,
    /,
    scope: Any = None,
    *,
    direction: Literal["both", "backward", "forward"] | None = None,
    criterion: Literal["aic", "bic", "cp", "cv"] = "aic",
    k: float | None = None,
    scale: float = 0.0,
    steps: int = 1000,
    trace: bool = False,
    folds: Any = None,
    groups: ColumnLike | None = None,
    seed: SeedLike = None,
) -> M:
    """Choose a model by adding or dropping one term at a time.

    Every model is fitted to the same rows; a warning names any variable whose missing values
    would change them. Without its rows, a model can be searched within its own terms.

    Parameters
    ----------
    model : LmResult
        Where the search starts.
    scope : str, model or dict, optional
        The largest model, or ``{"lower": ..., "upper": ...}``. In a formula, a dot stands for
        the terms of `model`.
    direction : {"both", "backward", "forward"}, optional
        By default "both" if there is a scope, else "backward".
    criterion : {"aic", "bic", "cp", "cv"}
        Cp takes its variance from `scale`, or else from the largest model.
    k : float, optional
        The penalty for each coefficient: 2 unless given, or ``log(n)`` for "bic".
    scale : float
        A known error variance, which makes the criterion Cp.
    steps : int
        The most moves to make.
    trace : bool
        Print each table of candidates, as R does.
    folds, groups, seed
        For ``criterion="cv"``, as in `cv`. All models share the folds.

    Returns
    -------
    LmResult
        Its ``path`` is the table of the moves, which R calls ``$anova``.

    Examples
    --------
    >>> from lmpy import datasets, lm, step
    >>> chosen = step(lm("mpg ~ .", data=datasets.load("mtcars")))
    >>> chosen.formula
    'mpg ~ wt + qsec + am'
    >>> list(chosen.path["Step"][:3])
    ['', '- cyl', '- vs']
    """
    check_choice("direction", direction, (None, "both", "backward", "forward"))
    check_count("steps", steps, 0)
    _check_criterion(criterion, k, scale, (folds, groups, seed))
    bounds = Scope.read(model, scope)
    check_typed_scope(model, scope)
    direction = direction or ("backward" if scope is None else "both")
    # The upper bound matters to a backward search only as the source of Cp's variance.
    needs_upper = direction != "backward" or (criterion == "cp" and not scale)
    largest = (needs_upper and bounds.upper) or labelled(model.spec.terms)
    space = Workspace(model, largest)
    scorer: ByPenalty | ByValidation
    if criterion == "cv":
        assignment = assign_folds(space.model.frame, folds, groups=groups, seed=seed)
        scorer = ByValidation(space.model, assignment, largest)
    else:
        scorer = _by_penalty(space, largest, criterion, k, scale)
    search = _Search(scorer, bounds, direction, space.model.counts.n_obs, trace)
    terms, path = search.run(space.model.spec.terms, steps)
    if scorer.held_back:
        space.notes.append(_SATURATION)
        warn(_SATURATION)
    again = partial(
        step,
        scope=bounds,
        direction=direction,
        criterion=criterion,
        k=k,
        scale=scale,
        steps=steps,
        seed=seed,
    )
    repeat = repeated_search(space.model, again, folds=folds, groups=groups)
    return cast(M, replace(_result(space, terms, path), search=repeat))


def _check_criterion(criterion: str, k: Any, scale: Any, for_cv: tuple[Any, ...]) -> None:
    check_choice("criterion", criterion, ("aic", "bic", "cp", "cv"))
    check_penalty(scale, 2 if k is None else k)
    if criterion != "cv" and any(value is not None for value in for_cv):
        raise LmpyError('folds, groups and seed are for criterion="cv".')
    if (criterion in ("bic", "cv") and k is not None) or (criterion == "cv" and scale):
        raise LmpyError(f'{"scale" if k is None else "k"} has no part in criterion="{criterion}".')


def _by_penalty(
    space: Workspace, largest: Labelled, criterion: str, k: float | None, scale: float
) -> ByPenalty:
    n = space.model.counts.n_obs
    space.prepare(largest)
    if criterion == "cp" and not scale:
        full = space.locate(largest).fit()
        scale = reference_variance(full.rss, n - full.rank)
    usual = math.log(n) if criterion == "bic" else 2.0
    return ByPenalty(space, scale, usual if k is None else k, space.width(largest) >= n - _LEAST_DF)


@dataclass
class _Search:
    """R's rules for choosing each move and for stopping."""

    scorer: ByPenalty | ByValidation
    bounds: Scope
    direction: str
    n: int
    trace: bool

    def run(self, terms: Terms, steps: int) -> tuple[Terms, pd.DataFrame]:
        """The last model and the path to it."""
        moves, visited = [""], [self._visit("Start", terms)]
        if visited[0].values[0] == -np.inf:
            raise LmpyError(
                "The model fits its rows exactly, so its AIC is minus infinity and no move can "
                "improve it. Start from a smaller model and search forward."
            )
        while len(moves) <= steps and (move := self._best_move(terms)):
            terms = expand_formula(move.made_from(terms))
            moves.append(str(move))
            visited.append(self._visit("\nStep", terms))
            # A move that recodes the other terms can turn out worse than its table said.
            if visited[-1].values[0] >= visited[-2].values[0] + _NO_GAIN:
                break
        ranks, rss, values = np.array(visited)[:, :, 0].T
        path = {
            "Step": moves,
            "Df": np.append(np.nan, ranks[:-1] - ranks[1:]),
            "Deviance": np.append(np.nan, np.abs(np.diff(rss))),
            "Resid. Df": (self.n - ranks).astype(int),
            "Resid. Dev": rss,
            self.scorer.name: values,
        }
        return terms, pd.DataFrame(path, index=pd.RangeIndex(1, len(moves) + 1))

    def _visit(self, title: str, terms: Terms) -> StepScores:
        scores = self.scorer.visit(terms)
        if self.trace:
            value = float(scores.values[0])
            by_cv = self.scorer.name == "CV"
            text = (
                f"CV={format_number(value, 5)}"
                if by_cv
                else f"AIC={format_number(round(value, 2))}"
            )
            print(f"{title}:  {text}\n{wrap(terms.formula)}\n")
        return scores

    def _best_move(self, terms: Terms) -> Move | None:
        current = labelled(terms)
        moves: list[Move | None] = [None]
        tables: list[StepScores] = []
        if self.direction != "forward" and (drops := self.bounds.droppable(current)):
            tables.append(self.scorer.without(drops))
            moves += [Move("-", *one) for one in drops.items()]
            ranks = tables[0].ranks
            if (idle := np.flatnonzero(ranks == ranks[0])[-1]) > 0:
                return moves[idle]  # an aliased term goes first, and the last of them
        if self.direction != "backward" and (adds := self.bounds.addable(current)):
            tables.append(self.scorer.with_added(adds))
            moves += [Move("+", *one) for one in adds.items()]
        return self._choose(moves, tables) if tables else None

    def _choose(self, moves: list[Move | None], tables: list[StepScores]) -> Move | None:
        def joined(columns: list[Array], first: float) -> Array:
            return np.concatenate([[first], *(column[1:] for column in columns)])

        df = joined([np.abs(t.ranks - t.ranks[0]) for t in tables], np.nan)
        values = joined([t.values for t in tables], tables[0].values[0])
        order = [i for i in _ranked(values, self.scorer.tie(tables[0].values[0])) if df[i] != 0]
        if self.trace:
            columns = {
                "Df": df[order],
                "Sum of Sq": joined([np.abs(t.rss - t.rss[0]) for t in tables], np.nan)[order],
                "RSS": joined([t.rss for t in tables], tables[0].rss[0])[order],
                self.scorer.name: values[order],
            }
            print(
                ResultTable.of(columns, [str(moves[i] or "<none>") for i in order], AnovaLayout())
            )
        return moves[order[0]]


def _ranked(values: Array, tie: float) -> list[int]:
    """Positions from the smallest value up. Values that differ by rounding keep their order."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    tiers = np.cumsum([False, *(ordered[1:] > ordered[:-1] + (tie if tie < np.inf else 0))])
    return list(order[np.lexsort((order, tiers))])


def _result(space: Workspace, terms: Terms, path: pd.DataFrame) -> LeastSquares:
    model = chosen = space.model
    notes = list(space.notes)
    if len(path) > 1 and model.rows is None:
        chosen = space.model_of(terms.formula)
    elif len(path) > 1:
        chosen = on_same_rows(model, terms.formula)
        costly, count = costly_variables(model, terms.formula)
        if costly:
            notes.append(
                f"{listing(costly)} left the model, but the {count:,} rows where it is missing "
                "stay out, so that all models share their rows."
            )
            warn(notes[-1])
    warn_if_degenerate(chosen)
    every = dict.fromkeys([*chosen.notes, *notes, SELECTION_NOTE])
    return replace(chosen, path=path, notes=tuple(every))
