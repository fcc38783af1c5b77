"""Fitting another formula to exactly the rows of a model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lmpy.data.values import is_missing, take
from lmpy.design.frame import ModelFrame
from lmpy.formula.terms import expand_formula
from lmpy.inference.update import refit_with
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array


def row_mask(frame: ModelFrame, positions: Array) -> Array:
    """True at these positions among the rows of the frame's source."""
    mask = np.zeros(len(frame.source.index), dtype=bool)
    mask[positions] = True
    return mask


def without_rows(model: LeastSquares, incomplete: Array) -> LeastSquares:
    """The model fitted again with these rows of its source counted as incomplete."""
    frame = model.frame
    mask = row_mask(frame, frame.positions) & ~row_mask(frame, incomplete)
    return _with_dropped(refit_with(model, subset=mask), np.union1d(frame.dropped, incomplete))


def on_same_rows(model: LeastSquares, formula: str) -> LeastSquares:
    """The fit of a formula whose variables are complete on the model's rows."""
    frame = model.frame
    if not len(frame.dropped):
        fit: LeastSquares = refit_with(model, formula)
        return fit
    needs_mask = bool(costly_variables(model, formula)[0])
    options = {"subset": row_mask(frame, frame.positions)} if needs_mask else {}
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
