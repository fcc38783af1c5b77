"""A model fitted again to resampled rows or to a simulated response, with the same columns."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from lmpy.data.tables import take_raw
from lmpy.data.values import length, take
from lmpy.design.call import PER_ROW_OPTIONS
from lmpy.design.frame import ModelFrame
from lmpy.protocol import HasCovariance, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_NEGLIGIBLE = 1e-7


def on_rows(model: Any, rows: Array) -> Any:
    """The fit to these of the model's rows, which may repeat."""
    frame: ModelFrame = model.frame
    weights, offset = (v if v is None else v[rows] for v in (frame.weights, frame.offset))
    y = frame.y[rows]
    positions = rows if frame.rows is None else frame.rows[rows]
    taken = replace(
        frame, rows=positions, dropped=frame.dropped[:0], y=y, weights=weights, offset=offset
    )
    return model.refit(taken)


def on_response(model: Any, y: Array) -> Any:
    """The fit to another response."""
    frame: ModelFrame = model.frame
    column = y
    if frame.rows is not None:
        column = np.full(len(frame.source.index), np.nan)
        column[frame.rows] = y
    return model.refit(replace(frame, y=y, values=[column, *frame.values[1:]]))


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
        if name not in ("subset", "drop")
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
    if not (lost.any() and offers(replicate, HasCovariance)):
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
    """A replicate with other values for the coefficients that its resample does not determine."""
    solved = replicate.factorization
    steps = np.sqrt(np.arange(len(undetermined)) + np.pi) * undetermined
    coef = solved.coef + steps * (1 + np.abs(solved.coef))
    return replace(replicate, factorization=replace(solved, coef=coef))
