"""The functions of a model, for all the groups of an `LmList` at once."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.tables import take_raw
from lmpy.design.layout import make_unique
from lmpy.design.matrix import Chunk, DesignMatrix, design_of
from lmpy.design.newdata import new_rows, new_source, per_row
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.panel.capabilities import warn_of_unseen
from lmpy.estimators.panel.factors import new_factors, places_among
from lmpy.estimators.panel.group_fits import members
from lmpy.estimators.panel.group_result import LmList
from lmpy.inference.coefficient_table import COLUMNS, CoefficientTable
from lmpy.inference.intervals import coefficient_positions, confint, limit_labels
from lmpy.inference.predict import predict
from lmpy.printing.annotated import result_table
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.reporting.glance import glance
from lmpy.reporting.tidy import tidy
from lmpy.support.arrays import Array
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, collected_warnings, listing, warn
from lmpy.support.labels import labelled
from lmpy.support.threads import progress


def _is_classical(fits: LmList, function: Callable[..., Any], options: dict[str, Any]) -> bool:
    """Whether the groups' tables can be computed together. An unknown option is a TypeError."""
    signature(function).bind(fits, **options)
    return not fits.has_own_covariance and all(v is None or v is False for v in options.values())


def _each(
    fits: LmList, work: Callable[[int, LmResult], Any], groups: Any = None
) -> dict[int, pd.DataFrame]:
    """The results of the groups that give one. A group that fails is named, and stops nothing."""
    groups = np.flatnonzero(fits.fits.n_obs) if groups is None else groups
    results, failed = {}, {}
    with collected_warnings() as messages:
        for group in progress(groups.tolist(), len(groups), "lm_list"):
            try:
                results[group] = work(group, fits.fit_of(group))
            except LmpyError as error:
                failed[group] = error
    if failed and not results:
        raise next(iter(failed.values()))
    if failed:
        names = listing(fits.labels[list(failed)], quote=True)
        warn(f"The result is NaN for {fits.group_name} {names}. {next(iter(failed.values()))}")
    for message in list(dict.fromkeys(messages))[:3]:
        warn(f"In a group: {message}")
    return results


def _stacked(fits: LmList, tables: dict[int, pd.DataFrame]) -> dict[str, Array]:
    """The columns of the groups' tables one below the other, NaN for a group with none."""
    first = next(iter(tables.values()))
    values = np.full((len(fits), *first.shape), np.nan)
    for group, table in tables.items():
        values[group] = table.to_numpy(dtype=float)
    return dict(zip(first.columns, values.reshape(-1, first.shape[1]).T))


def _table(fits: LmList) -> CoefficientTable:
    """The classical table of every group's coefficients, one group after another."""
    found, p = fits.fits, fits.spec.p
    errors = found.errors.T.ravel()
    df = np.repeat(np.where(found.df > 0, found.df, np.nan), p)
    return CoefficientTable(fits.spec.names, found.solved.coef.T.ravel(), errors, df)


def _limits(table: CoefficientTable, level: float) -> Array:
    """Groups share few degrees of freedom, so each quantile is computed once."""
    assert table.errors is not None
    distinct, places = np.unique(table.df, return_inverse=True)
    unit = CoefficientTable(table.names, 0 * distinct, np.ones(len(distinct)), distinct)
    return np.asarray(table.estimates + unit.limits(level)[:, places] * table.errors)


def _group_column(fits: LmList, repeats: int) -> Any:
    return fits.labels.to_flat_index().repeat(repeats).array


def tidy_groups(
    fits: LmList, /, conf_int: bool = False, conf_level: float = 0.95, **options: Any
) -> pd.DataFrame:
    """A row for each group and term."""
    check_level(conf_level)
    p = fits.spec.p
    if _is_classical(fits, tidy, options):
        table = _table(fits)
        values = table.values()
        values[2:, np.repeat(fits.fits.constant, p)] = np.nan
        columns = dict(zip(COLUMNS, values))
        if conf_int:
            columns["conf_low"], columns["conf_high"] = _limits(table, conf_level)
    else:
        tables = _each(fits, lambda _, fit: tidy(fit, conf_int, conf_level, **options).iloc[:, 1:])
        columns = _stacked(fits, tables)
    terms = pd.Index(fits.spec.names.tolist()).array.take(np.tile(np.arange(p), len(fits)))
    columns = {"group": _group_column(fits, p), "term": terms, **columns}
    return result_table(columns, notes=fits.notes, by_row=True)


def glance_groups(fits: LmList, /, **options: Any) -> pd.DataFrame:
    """A row for each group."""
    if _is_classical(fits, glance, options):
        columns = fits.fits.measures()
    else:
        columns = _stacked(fits, _each(fits, lambda _, fit: glance(fit, **options)))
    columns = {"group": _group_column(fits, 1), **columns}
    return result_table(columns, notes=fits.notes, by_row=True)


def _by_group_and_term(fits: LmList, names: pd.Index) -> pd.MultiIndex:
    levels = [fits.labels.get_level_values(i) for i in range(fits.labels.nlevels)]
    arrays = [*(level.repeat(len(names)) for level in levels), np.tile(names, len(fits))]
    return pd.MultiIndex.from_arrays(arrays, names=make_unique([*fits.labels.names, "term"]))


def confint_groups(
    fits: LmList, /, parm: Any = None, level: float = 0.95, **options: Any
) -> pd.DataFrame:
    """The limits, indexed by group and term."""
    check_level(level)
    chosen = coefficient_positions(fits.spec.names, parm)
    if _is_classical(fits, confint, options):
        limits = _limits(_table(fits), level).reshape(2, len(fits), -1)[:, :, chosen].reshape(2, -1)
    else:
        tables = _each(fits, lambda _, fit: confint(fit, parm, level, **options))
        limits = np.array(list(_stacked(fits, tables).values()))
    index = _by_group_and_term(fits, fits.spec.names[chosen])
    return result_table(limits.T, index, limit_labels(level), notes=fits.notes, by_row=True)


@dataclass(frozen=True, eq=False, repr=False)
class GroupSummary(Printed):
    """The summary of an `LmList`.

    Attributes
    ----------
    coefficients : DataFrame
        Estimate, standard error, t and p, indexed by group and term.
    """

    fits: LmList
    coefficients: pd.DataFrame

    def _parts(self) -> list[Part]:
        fits, parts = self.fits, list[Part]()
        for j, name in enumerate(fits.spec.names):
            parts += [f"   {name} ", *fits.shown(self.coefficients.iloc[j :: fits.spec.p])]
        own = "Each group's standard errors come from its own residuals, as in lm()."
        return [*fits.head_parts(), "Coefficients:", *parts, *note_lines([own, *fits.notes])]


def summary_groups(fits: LmList, /, *, vcov: Any = None, cluster: Any = None) -> GroupSummary:
    """Each coefficient's table over the groups."""
    values = tidy_groups(fits, vcov=vcov, cluster=cluster)[list(COLUMNS)].to_numpy()
    index = _by_group_and_term(fits, fits.spec.names)
    return GroupSummary(fits, result_table(values, index, list(LmResult.headers), by_row=True))


def _means(fits: LmList, design: DesignMatrix, groups: Array) -> Array:
    """Each row's linear predictor by its own group's fit. The group -1 gives NaN."""
    solved = fits.fits.solved
    levels = np.append(np.where(fits.fits.n_obs > 0, solved.shift[-1], np.nan), np.nan)

    def means(chunk: Chunk) -> Array:
        own = groups[chunk.part]
        centred = design.dense(chunk.part).T - solved.shift[:-1, own]
        return np.asarray(np.einsum("ji,ji->i", centred, solved.centred_coef[:, own]) + levels[own])

    return np.concatenate(list(design.map_chunks(means, 3 * design.p)))


def fitted_groups(fits: LmList, /) -> pd.Series:
    """Each row's fitted value from its own group."""
    rows = fits.grouped_rows
    frame = rows.frame
    means = _means(fits, design_of(fits.spec, frame), rows.codes)
    return frame.labelled(means if frame.offset is None else means + frame.offset)


def predict_groups(fits: LmList, /, newdata: Any = None, **options: Any) -> Any:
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
    order, starts = members(np.where(groups < 0, len(fits), groups), len(fits) + 1)
    arrays = {k: per_row(source, k, options[k]) for k in options.keys() & {"weights", "offset"}}

    def one(group: int, fit: LmResult) -> Any:
        own = order[starts[group] : starts[group + 1]]
        taken: dict[str, Any] = {name: take_raw(values, own) for name, values in arrays.items()}
        return own, predict(fit, source.take(own), **options | taken)

    parts = list(_each(fits, one, wanted).values())
    if whole is None and not parts:  # only the columns' names are to be found
        empty: dict[str, Any] = {name: values[:0] for name, values in arrays.items()}
        first = fits.fit_of(int(fits.fits.rank.argmax()))
        parts = [(order[:0], predict(first, source.take(order[:0]), **options | empty))]
    return _gathered(parts, source.index, whole)


def _own_rows(fits: LmList, options: dict[str, Any]) -> Any:
    rows = fits.grouped_rows
    order, starts = members(rows.codes, len(fits))

    def one(group: int, fit: LmResult) -> Any:
        table = predict(fit, **options)
        kept = fit.frame.rows if fit.frame.exclude else None
        return order[starts[group] : starts[group + 1]], table if kept is None else table.iloc[kept]

    table = _gathered(list(_each(fits, one).values()), rows.frame.index, None)
    return rows.frame.labelled(table.to_numpy(), table.columns if table.ndim == 2 else None)


def _gathered(parts: list[Any], index: pd.Index, whole: pd.Series | None) -> Any:
    """Some rows' results at their positions, over those in `whole` or over NaN."""
    like = parts[0][1] if whole is None else whole
    values = np.full((len(index), *like.shape[1:]), np.nan) if whole is None else np.array(whole)
    for positions, part in parts:
        values[positions] = part.to_numpy()
    return labelled(values, index, like.columns if like.ndim == 2 else None)
