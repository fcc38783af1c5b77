"""Fitting a model again: another formula on exactly its rows, or its whole search on other rows."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import is_missing, take
from lmpy.design.frame import ModelFrame
from lmpy.formula.terms import expand_formula, written
from lmpy.inference.update import refit_with, with_dropped
from lmpy.protocol import LeastSquares
from lmpy.selection.scope import Labelled
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.validation.folds import assign_folds
from lmpy.validation.held_out import Search

SELECTION_NOTE = Caution(
    "selection",
    "A search chose these terms on the same rows, so the p-values are too small and the "
    "intervals too narrow. select_then_infer() gives valid ones.",
)


def without_rows(model: LeastSquares, incomplete: Array) -> LeastSquares:
    """The model fitted again with these rows of its source counted as incomplete."""
    frame = model.frame
    mask = frame.mask(~np.isin(frame.positions, incomplete))
    return with_dropped(refit_with(model, subset=mask), np.union1d(frame.dropped, incomplete))


def on_same_rows(model: LeastSquares, formula: str) -> LeastSquares:
    """The fit of a formula whose variables are complete on the model's rows."""
    if (frame := model.rows) is None or not len(frame.dropped):
        return refit_with(model, formula)
    needs_mask = bool(costly_variables(model, formula)[0])
    options = {"subset": frame.mask()} if needs_mask else {}
    return with_dropped(refit_with(model, formula, **options), frame.dropped)


def with_terms(model: LeastSquares, further: Labelled) -> LeastSquares:
    """The fit on the same rows that also has these terms; the model itself if it has them."""
    terms = model.spec.terms
    new = [written(term, label) for term, label in further.items() if term not in terms.term_sets]
    return on_same_rows(model, terms.with_terms([*terms.written, *new])) if new else model


def costly_variables(model: LeastSquares, formula: str) -> tuple[list[str], int]:
    """The model's variables that the formula lacks, and the rows that only they keep out."""
    frame, staying = model.frame, {node.text for node in expand_formula(formula).variables}
    gaps = {
        node.text: is_missing(take(value, frame.dropped))
        for node, value in zip(model.spec.terms.variables, frame.values)
    }

    def any_of(names: Iterable[str]) -> Array:
        return np.asarray(np.any([gaps[name] for name in names], axis=0))

    complete = ~any_of(name for name in gaps if name in staying)
    costly = [name for name, gap in gaps.items() if (gap & complete).any()]
    return costly, int((any_of(costly) & complete).sum()) if costly else 0


def repeated_search(
    start: LeastSquares, choose: Callable[..., LeastSquares], **per_row: Any
) -> Search | None:
    """`choose` of the model `start`, as a function of some rows; None if the model holds none.

    With it, cross-validation counts what choosing costs. The `per_row` options may hold a value
    for each row.
    """
    if start.rows is None:
        return None
    coded = {name: _by_source_row(start.rows, given) for name, given in per_row.items()}
    return Search(start, choose, coded)


def _by_source_row(frame: ModelFrame, given: Any) -> Any:
    """Labels as a code for each row of the source. Text and numbers stay as they are."""
    if not pd.api.types.is_list_like(given):
        return given
    return frame.in_source(assign_folds(frame, given).codes[0], 0)
