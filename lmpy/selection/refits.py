"""Fitting a model again: another formula on exactly its rows, or its whole search on other rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import is_missing, take
from lmpy.design.frame import ModelFrame
from lmpy.formula.terms import expand_formula
from lmpy.inference.update import refit_on_rows, refit_with
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.support.errors import collected_warnings
from lmpy.validation.folds import assign_folds

SELECTION_NOTE = Caution(
    "selection",
    "A search chose these terms on the same rows, so the p-values are too small and the "
    "intervals too narrow. select_then_infer() gives valid ones.",
)


def without_rows(model: LeastSquares, incomplete: Array) -> LeastSquares:
    """The model fitted again with these rows of its source counted as incomplete."""
    frame = model.frame
    mask = frame.mask(~np.isin(frame.positions, incomplete))
    return _with_dropped(refit_with(model, subset=mask), np.union1d(frame.dropped, incomplete))


def on_same_rows(model: LeastSquares, formula: str) -> LeastSquares:
    """The fit of a formula whose variables are complete on the model's rows."""
    frame = model.frame
    if not len(frame.dropped):
        fit: LeastSquares = refit_with(model, formula)
        return fit
    needs_mask = bool(costly_variables(model, formula)[0])
    options = {"subset": frame.mask()} if needs_mask else {}
    return _with_dropped(refit_with(model, formula, **options), frame.dropped)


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


def _with_dropped(model: LeastSquares, dropped: Array) -> LeastSquares:
    """Rows left out by a mask still count as missing, in the summary and in padded results."""
    counts = replace(model.counts, n_dropped=len(dropped))
    return replace(model, rows=replace(model.frame, dropped=dropped), counts=counts)


@dataclass(frozen=True, eq=False)
class RepeatedSearch:
    """`choose` of the model `start`, whose `per_row` options may hold a value for each row."""

    start: LeastSquares
    choose: Callable[..., LeastSquares]
    per_row: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, start: LeastSquares, choose: Callable[..., LeastSquares], **per_row: Any
    ) -> "RepeatedSearch | None":
        """A search that can be repeated on resamples, or None if the model holds no rows."""
        if start.rows is None:
            return None
        return cls(
            start,
            choose,
            {name: _by_source_row(start.rows, given) for name, given in per_row.items()},
        )

    def __call__(self, positions: Array) -> LeastSquares:
        options = {
            name: given[positions] if isinstance(given, np.ndarray) else given
            for name, given in self.per_row.items()
        }
        with collected_warnings():  # the search on all the rows gave them
            return self.choose(refit_on_rows(self.start, positions), **options)


def _by_source_row(frame: ModelFrame, given: Any) -> Any:
    """Labels as a code for each row of the source. Text and numbers stay as they are."""
    if not pd.api.types.is_list_like(given):
        return given
    return frame.in_source(assign_folds(frame, given).codes[0], 0)
