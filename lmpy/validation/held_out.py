"""Each row's prediction from a fit that did not see its fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from lmpy.data.tables import take_raw
from lmpy.data.values import Factor
from lmpy.formula.nodes import Call
from lmpy.inference.predict import predict
from lmpy.inference.update import refit_on_rows
from lmpy.protocol import LeastSquares, Model, is_ordinary_fit, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, NewLevelError, collected_warnings
from lmpy.support.threads import progress
from lmpy.validation.downdate import FoldPredictions, by_folds, leave_one_out
from lmpy.validation.folds import Folds

# What these learn only labels the levels, or only moves columns within the span of the design.
_LABELLING = frozenset({"factor", "as.factor", "ordered", "as.ordered", "relevel", "C"})
_AFFINE = frozenset({"poly", "scale", "center", "standardize"})


def learned_from_rows(model: Model) -> list[str]:
    """The expressions through which other training rows would give other predictions."""
    found = model.spec.learned.expressions
    return sorted(found - _harmless(model, found)) if found else []


def _harmless(model: Model, learned: set[str]) -> set[str]:
    spec, terms = model.spec, model.spec.terms
    present = {*terms.terms, ()} if terms.intercept else set(terms.terms)
    # Every fold keeps the fit's response, on whose scale the error is measured.
    harmless = {text for text in learned if text in terms.variables[0].text}
    for v, variable in spec.variables.items():
        node = terms.variables[v]
        if not isinstance(node, Call) or node.function in spec.learned.functions:
            continue
        margins = {tuple(u for u in term if u != v) for term in terms.terms if v in term}
        in_full = variable.contrast is not None and variable.contrast.keep is None
        if (node.function in _LABELLING and in_full) or (
            node.function in _AFFINE and margins <= present
        ):
            harmless.add(node.text)
    # Inside another expression, as in as.numeric(factor(g)), what was learned does matter.
    elsewhere = [node.text for node in terms.variables]
    elsewhere += [value for value in model.call.options.values() if isinstance(value, str)]
    return {text for text in harmless if sum(text in other for other in elsewhere) == 1}


@dataclass(eq=False)
class Search:
    """How a model was chosen from `start`. An option that is an array covers its source's rows."""

    start: LeastSquares
    choose: Callable[..., LeastSquares]
    options: dict[str, Any]

    def __call__(self, rows: Array) -> LeastSquares:
        """The model that is chosen on these rows of the source."""
        options = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in self.options.items()}
        with collected_warnings():  # the search on all the rows gave them
            return self.choose(refit_on_rows(self.start, rows), **options)


def search_of(model: Model) -> Search | None:
    """The search that chose the model's terms, if one did."""
    return cast(Search | None, model.search) if offers(model, LeastSquares) else None


def hold_out(model: Model, folds: Folds) -> list[FoldPredictions]:
    """The held-out predictions of each repeat."""
    if is_ordinary_fit(model) and search_of(model) is None and folds.training is None:
        if folds.leave_one_out:
            return [leave_one_out(model)]
        if not learned_from_rows(model):
            repeats = range(len(folds.codes))
            return [by_folds(model, folds, r) for r in progress(repeats, len(repeats), "cv")]
    return [FoldPredictions.of(predictions) for predictions in _by_refits(model, folds)]


def _by_refits(model: Model, folds: Folds) -> Array:
    frame, predictions = model.frame, np.full(folds.codes.shape, np.nan)
    tasks = (
        (repeat, fold, rows)
        for repeat in range(len(folds.codes))
        for fold, rows in enumerate(folds.held_out(repeat))
        if len(rows)
    )
    for repeat, fold, rows in progress(tasks, len(folds.codes) * folds.count, "cv"):
        held = frame.mask(rows)
        if folds.members is not None:
            held |= folds.members == fold
        if folds.training is not None and (repeat, fold) in folds.training:
            held = ~frame.mask(folds.training[repeat, fold])
        try:
            trained = (search_of(model) or partial(refit_on_rows, model))(np.flatnonzero(~held))
            try:
                predictions[repeat, rows] = _predict(model, trained, rows)
            except NewLevelError:
                rows = rows[~_with_absent_level(model, rows, ~held[frame.positions])]
                predictions[repeat, rows] = _predict(model, trained, rows)
        except LmpyError as error:
            raise LmpyError(f"With fold {folds.labels[fold]} held out: {error}") from error
    return predictions


def _predict(model: Model, trained: Any, rows: Array) -> Array:
    positions, options = model.frame.positions[rows], {}
    if model.spec.offset is True:
        options["offset"] = take_raw(model.call.options["offset"], positions)
    # A fold may choose a column that the model lacks, as its pickle then does.
    source = (search.start if (search := search_of(model)) else model).frame.source
    return np.asarray(predict(trained, source.take(positions), **options), dtype=float)


def _factors(model: Model) -> dict[str, Factor]:
    values, nodes = model.frame.values, model.spec.terms.variables
    used = ((nodes[v].text, values[v]) for v in model.spec.variables)
    return {name: value for name, value in used if isinstance(value, Factor)}


def _with_absent_level(model: Model, rows: Array, trains: Array) -> Array:
    """For each of some kept rows, whether it has a level that no row in the mask `trains` has."""
    absent = np.zeros(len(rows), dtype=bool)
    for factor in _factors(model).values():
        codes = factor.codes[model.frame.positions]
        absent |= ~np.isin(codes[rows], codes[trains])
    return absent


def absent_levels(model: Model, folds: Folds) -> list[str]:
    """The levels that lie wholly within one fold, in words."""
    frame, found = model.frame, []
    counted = frame.counted
    for name, factor in _factors(model).items():
        levels, firsts, codes = np.unique(
            factor.codes[frame.positions[counted]], return_index=True, return_inverse=True
        )
        for assigned in folds.codes[:, counted]:
            spread = np.bincount(codes, assigned != assigned[firsts][codes]) > 0
            spread |= assigned[firsts] < 0
            for level, fold in zip(levels[~spread], assigned[firsts][~spread]):
                where = "one row" if folds.leave_one_out else f"fold {folds.labels[fold]}"
                found.append(f'{name} is "{factor.levels[level]}" only in {where}')
    return list(dict.fromkeys(found))
