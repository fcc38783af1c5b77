"""The predictions of one fit for each group: every row by the fit of its own group."""

from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.data.tables import take_raw
from lmpy.design.matrix import Chunk, DesignMatrix, design_of
from lmpy.design.newdata import new_rows, new_source, per_row
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.panel.capabilities import warn_of_unseen
from lmpy.estimators.panel.factors import new_factors, places_among
from lmpy.inference.predict import predict
from lmpy.printing.table import notes_of, result_table
from lmpy.reporting.tidy import said_once
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.cautions import at_most
from lmpy.support.groups import Groups
from lmpy.support.labels import labelled

if TYPE_CHECKING:
    from lmpy.estimators.by_group.lm_list import LmList

_MOST_NOTES = 12


def _means(fits: "LmList", design: DesignMatrix, groups: Array) -> Array:
    """Each row's linear predictor by its own group's fit. The group -1 gives NaN."""
    solved = fits.fits.solved
    levels = np.append(np.where(fits.fits.n_obs > 0, solved.shift[-1], np.nan), np.nan)

    def means(chunk: Chunk) -> Array:
        own = groups[chunk.part]
        centred = design.dense(chunk.part).T - solved.shift[:-1, own]
        return np.asarray(np.einsum("ji,ji->i", centred, solved.centred_coef[:, own]) + levels[own])

    return np.concatenate(list(design.map_chunks(means, 3 * design.p)))


def fitted_groups(fits: "LmList", /) -> pd.Series:
    """Each row's fitted value from its own group."""
    rows = fits.grouped_rows
    frame = rows.frame
    means = _means(fits, design_of(fits.spec, frame), rows.kept.codes)
    return frame.labelled(means if frame.offset is None else means + frame.offset)


@one_call
def predict_groups(fits: "LmList", /, newdata: Any = None, **options: Any) -> Any:
    """Each row's prediction by its own group's fit, NaN for a group that was not fitted."""
    signature(predict).bind(fits, **options)
    options = {name: value for name, value in options.items() if value is not None}
    if newdata is None:
        return _own_rows(fits, options) if options else fitted_groups(fits)
    source = new_source(newdata)
    (grouping,) = new_factors(fits.spec, source)
    groups = places_among(fits.labels, grouping)
    warn_of_unseen(fits.group_name, grouping, groups)
    # A singular group must judge which rows it can predict.
    apart = np.append(fits.fits.n_obs > 0, False)
    if options.keys() <= {"offset"}:
        apart[:-1] &= fits.fits.rank < fits.spec.p
        rows = new_rows(fits.spec, source, options.get("offset"))
        means = _means(fits, rows.design, groups if rows.rows is None else groups[rows.rows])
        whole = rows.labelled(means if rows.offset is None else means + rows.offset)
    else:
        whole = None
    wanted = np.unique(groups[apart[groups]])
    count = len(fits.labels)
    by_group = Groups(np.where(groups < 0, count, groups), count + 1)
    arrays = {k: per_row(source, k, options[k]) for k in options.keys() & {"weights", "offset"}}

    def one(group: int, fit: LmResult) -> Any:
        own = by_group.rows_of(group)
        taken: dict[str, Any] = {name: take_raw(values, own) for name, values in arrays.items()}
        return own, predict(fit, source.take(own), **options | taken)

    parts = fits.each(one, wanted)
    if whole is None and not parts:  # only the columns' names are to be found
        empty: dict[str, Any] = {name: values[:0] for name, values in arrays.items()}
        first, none = int(fits.fits.rank.argmax()), groups[:0]
        parts = {first: (none, predict(fits.fit_of(first), source.take(none), **options | empty))}
    return _with_notes(fits, _gathered(parts, source.index, whole), parts)


def _own_rows(fits: "LmList", options: dict[str, Any]) -> Any:
    rows = fits.grouped_rows

    def one(group: int, fit: LmResult) -> Any:
        table = predict(fit, **options)
        kept = fit.frame.rows if fit.frame.exclude else None
        return rows.kept.rows_of(group), table if kept is None else table.iloc[kept]

    table = _gathered(parts := fits.each(one), rows.frame.index, None)
    table = rows.frame.labelled(table.to_numpy(), table.columns if table.ndim == 2 else None)
    return _with_notes(fits, table, parts)


def _with_notes(fits: "LmList", table: Any, parts: dict[int, Any]) -> Any:
    """A table with the notes of each group's part of it. A Series holds none."""
    if table.ndim == 1:
        return table
    notes = said_once([(fits.labels[group], notes_of(part)) for group, (_, part) in parts.items()])
    return result_table(table, notes=at_most(notes, _MOST_NOTES), by_row=True)


def _gathered(parts: dict[int, Any], index: pd.Index, whole: pd.Series | None) -> Any:
    """Some rows' results at their positions, over those in `whole` or over NaN."""
    like = next(iter(parts.values()))[1] if whole is None else whole
    values = np.full((len(index), *like.shape[1:]), np.nan) if whole is None else np.array(whole)
    for positions, part in parts.values():
        values[positions] = part.to_numpy()
    return labelled(values, index, like.columns if like.ndim == 2 else None)
