"""A model fitted again to resampled rows or to a simulated response, with the same columns."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.tables import take_raw
from lmpy.design.values import length, take
from lmpy.errors import LmpyError
from lmpy.fit import Counts, Fit, least_squares
from lmpy.model import PER_ROW_OPTIONS

_NEGLIGIBLE = 1e-7


def is_correlated(model: Any) -> bool:
    """Whether the model's errors are dependent. It then has `correlate` and `decorrelate`."""
    return getattr(model, "structure", None) is not None


def on_rows(model: Any, rows: Array) -> Any:
    """The fit to these of the model's rows, which may repeat."""
    frame: ModelFrame = model.frame
    weights, offset = (v if v is None else v[rows] for v in (frame.weights, frame.offset))
    y = frame.y[rows]
    positions = rows if frame.rows is None else frame.rows[rows]
    taken = replace(
        frame, rows=positions, dropped=frame.dropped[:0], y=y, weights=weights, offset=offset
    )
    return _refit(model, taken, rows)


def on_response(model: Any, y: Array) -> Any:
    """The fit to another response."""
    frame: ModelFrame = model.frame
    column = y
    if frame.rows is not None:
        column = np.full(len(frame.source.index), np.nan)
        column[frame.rows] = y
    return _refit(model, replace(frame, y=y, values=[column, *frame.values[1:]]), None)


def _refit(model: Any, frame: ModelFrame, rows: Array | None) -> Any:
    if not isinstance(model, Fit):
        return model.refit(frame)
    design = model.design if rows is None else model.design.take(rows)
    solved = least_squares(design, frame.target, frame.weights, model.spec.rank_rule(model.tol))[0]
    result = replace(model, rows=frame, factorization=solved[0], counts=Counts.of(frame))
    result.__dict__["design"] = design  # fills the cache
    return result


def with_own_data(replicate: Any, simulated: bool) -> Any:
    """A replicate fit for the user's hands: `update` must never go back to the original data."""
    call, frame = replicate.call, replicate.frame
    if simulated:
        return replace(replicate, call=replace(call, function=_refuse_update))
    rows = frame.positions
    options = {
        name: take_raw(value, rows)
        if name in PER_ROW_OPTIONS and not isinstance(value, str)
        else value
        for name, value in call.options.items()
        if name != "subset"
    }
    values = [value if length(value) == 1 else take(value, rows) for value in frame.values]
    own = replace(frame, source=frame.source.take(rows), values=values, rows=None)
    return replace(replicate, call=replace(call, options=options), rows=own)


def _refuse_update(*_: Any, **__: Any) -> NoReturn:
    raise BadStatistic(
        "A fit to a simulated response cannot be updated, since the data does not hold that "
        'response. Use method="cases" or "cluster" for a statistic that fits again.'
    )


class BadStatistic(LmpyError):
    """A fault in the statistic itself, as opposed to a failure in one resample."""


def unidentified(replicate: Any, model: Any) -> Array:
    """A mask of the model's coefficients that a resample cannot estimate.

    That is more than the columns that it drops. Without the rows of a factor's reference level,
    say, the intercept and every other level's coefficient would quietly change their meaning.
    """
    lost = np.isnan(replicate.coef_array) & ~np.isnan(model.coef_array)
    if not (lost.any() and hasattr(replicate, "factorization")):
        return lost
    solved = replicate.factorization
    null = solved.null_space[:, lost[solved.aliased]]
    sizes = np.abs(null) * np.linalg.norm(model.factorization.r, axis=0)[:, None]
    involved = sizes > _NEGLIGIBLE * sizes.max(axis=0)
    if model.spec.terms.intercept:
        # The null space is that of the shifted columns, which differs only in the intercept.
        parts = np.vstack([null[0] * involved[0], -solved.shift[:, None] * null * involved])
        involved[0] = np.abs(parts.sum(axis=0)) > _NEGLIGIBLE * np.abs(parts).sum(axis=0)
    return np.asarray(lost | involved.any(axis=1))


def other_solution(replicate: Any, undetermined: Array) -> Any:
    """The same fit with other values for the coefficients that the resample does not determine."""
    solved = replicate.factorization
    steps = np.sqrt(np.arange(len(undetermined)) + np.pi) * undetermined
    coef = solved.coef + steps * (1 + np.abs(solved.coef))
    return replace(replicate, factorization=replace(solved, coef=coef))
