"""avg_slopes(), avg_comparisons() and avg_predictions(): a model's effects, averaged over rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.data.values import numbers, with_cells
from lmpy.design.layout import make_unique
from lmpy.inference.inference import Inference
from lmpy.inference.provenance import Provenance
from lmpy.marginal.average_slope import average_slope
from lmpy.marginal.axes import Axis, lags_in
from lmpy.marginal.contrasts import pairs_of
from lmpy.marginal.counterfactual import Population
from lmpy.printing.layout import TableLayout
from lmpy.printing.table import ResultTable, notes_of
from lmpy.protocol import HasCovariance, WholeMean, needs, warn_if_degenerate
from lmpy.support.argument_types import ClusterLike, DataLike
from lmpy.support.arrays import Array
from lmpy.support.checks import as_list, check_choice, check_level
from lmpy.support.errors import LmpyError, listing
from lmpy.support.threads import progress

_PAIRS = {"reference": "trt.vs.ctrl", "sequential": "consec", "pairwise": "revpairwise"}
_SPANS = ("sd", "2sd", "iqr", "minmax")
MAX_SETTINGS = 10_000

Effects: TypeAlias = list[tuple[str, Array]]
"""Labelled differences of averages, each with a row for each group."""


@needs(HasCovariance)
def avg_slopes(
    model: HasCovariance,
    /,
    variables: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: DataLike | None = None,
    wts: str | ArrayLike | bool | None = None,
    level: float = 0.95,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """The slope of the fit in each predictor, averaged over the rows, as in marginaleffects.

    With polynomials or interactions no coefficient is "the effect of x", but this is. A factor,
    a logical or a column of 0 and 1 gets its levels' differences from the first instead.

    Parameters
    ----------
    model : fitted model
    variables : str or list of str, optional
        Columns of the data. By default, all that the predictors use.
    by : str or list of str, optional
        Columns or expressions. Each of their groups is averaged by itself.
    newdata : DataFrame or dict, optional
        The rows to average over. By default they are those of the fit.
    wts : str, array or True, optional
        Each row's weight in the average: a column, an expression, an array, or True for the
        weights of the fit. By default each row counts once.
    level : float
        The confidence level.
    vcov, cluster : optional
        The covariance, as in `summary`.

    Returns
    -------
    DataFrame
        term, contrast, any `by` columns, and the columns of `tidy`.

    Examples
    --------
    >>> from lmpy import avg_slopes, datasets, lm
    >>> m = lm("mpg ~ poly(wt, 2) * hp", data=datasets.load("mtcars"))
    >>> avg_slopes(m, "wt")[["estimate", "std_error"]].round(2).to_numpy().tolist()
    [[-4.09, 0.63]]
    """
    check_level(level)
    rows = Population(model, newdata, by, wts, "avg_slopes()")
    effects = {}
    for x in map(rows.predictor, sorted(rows.names(variables))):
        if x.values is None:
            effects[x.name] = [("dY/dX", average_slope(rows, x))]
        else:
            effects[x.name] = _between_levels(rows, x, None)
    return _effects_table(rows, effects, resolve_vcov(model, vcov, cluster), level)


@needs(HasCovariance)
def avg_comparisons(
    model: HasCovariance,
    /,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: DataLike | None = None,
    wts: str | ArrayLike | bool | None = None,
    level: float = 0.95,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """The change in the fit when a predictor changes in every row, averaged over the rows.

    Parameters
    ----------
    model : fitted model
    variables : str, list of str or dict, optional
        Columns of the data. A number rises by 1, and levels are compared with the first. A dict
        gives each its own change: a pair of values; for a number also a step, "sd", "2sd", "iqr"
        or "minmax"; for levels also "reference", "sequential" or "pairwise".
    by, newdata, wts, level, vcov, cluster
        As in `avg_slopes`.

    Returns
    -------
    DataFrame
        term, contrast, any `by` columns, and the columns of `tidy`.

    Examples
    --------
    >>> from lmpy import avg_comparisons, datasets, lm
    >>> m = lm("Hwt ~ Sex * Bwt", data=datasets.load("cats"))
    >>> avg_comparisons(m, {"Bwt": [2, 3]})["estimate"].round(2).tolist()
    [3.77]
    """
    check_level(level)
    rows, effects = Population(model, newdata, by, wts, "avg_comparisons()"), {}
    for name, change in sorted(_settings(rows, variables).items()):
        x = rows.predictor(name)
        if pd.api.types.is_list_like(change):
            effects[name] = _between_values(rows, x, change)
        else:
            effects[name] = (_by_step if x.values is None else _between_levels)(rows, x, change)
    return _effects_table(rows, effects, resolve_vcov(model, vcov, cluster), level)


@needs(HasCovariance, WholeMean)
def avg_predictions(
    model: HasCovariance,
    /,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: DataLike | None = None,
    wts: str | ArrayLike | bool | None = None,
    level: float = 0.95,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """The average prediction over the rows, as they are or with some predictors set for all.

    Parameters
    ----------
    model : fitted model
    variables : str, list of str or dict, optional
        Columns to set: to each level, to Tukey's five numbers, or to the values in a dict.
    by, newdata, wts, level, vcov, cluster
        As in `avg_slopes`.

    Returns
    -------
    DataFrame
        The values that were set, any `by` columns, and the columns of `tidy`.

    Examples
    --------
    >>> from lmpy import avg_predictions, datasets, lm
    >>> m = lm("Hwt ~ Sex * Bwt", data=datasets.load("cats"))
    >>> avg_predictions(m, "Sex")["estimate"].round(2).tolist()
    [10.16, 10.56]
    """
    check_level(level)
    asked = [] if variables is None else as_list(variables)
    rows = Population(
        model, newdata, [b for b in as_list(by) if b not in asked], wts, "avg_predictions()"
    )
    if newdata is not None and model.spec.offset is True:
        raise LmpyError(
            "The model's offset was an array, so new rows have none. Use offset() in the formula."
        )
    settings = {} if variables is None else _settings(rows, variables)
    axes = [_at_values(rows, rows.predictor(name), given) for name, given in settings.items()]
    if (count := math.prod(axis.size for axis in axes)) > MAX_SETTINGS:
        raise LmpyError(
            f"{listing(list(settings))} have {count:,} combinations; the limit is {MAX_SETTINGS:,}."
        )
    cells = list(np.ndindex(*(axis.size for axis in axes)))
    averages = [
        rows.average({axis.name: axis.held_at(i) for axis, i in zip(axes, cell)})
        for cell in progress(cells, count, "avg_predictions")
    ]
    labels = {axis.name: axis.column(codes) for axis, codes in zip(axes, np.array(cells).T)}
    return _table(rows, labels, averages, resolve_vcov(model, vcov, cluster), level)


def _settings(rows: Population, variables: Any) -> dict[str, Any]:
    names = rows.names(variables)
    is_given = isinstance(variables, Mapping)
    return dict(zip(names, variables.values())) if is_given else dict.fromkeys(names)


def _at_values(rows: Population, x: Axis, given: Any) -> Axis:
    """A predictor at the values that were given; else at its levels, or its five numbers."""
    if given is not None:
        return x.at(given, rows.model.spec.learned.columns[x.name])
    if x.values is not None:
        return x
    ordered = np.sort(numbers(rows.as_fitted(x.name, x.observed)))
    lower, upper = ordered[: (len(ordered) + 1) // 2], ordered[len(ordered) // 2 :]
    five = [ordered[0], np.median(lower), np.median(ordered), np.median(upper), ordered[-1]]
    return replace(x, values=with_cells(x.observed, np.unique(five)))


def _by_step(rows: Population, x: Axis, change: Any) -> Effects:
    every, change = numbers(x.observed), 1 if change is None else change
    if isinstance(change, Real) and math.isfinite(change):
        label, ends = f"{float(change):+g}", [every, every + float(change)]
    else:
        check_choice(f"The change in {x.name}, if it is no number or pair,", change, _SPANS)
        values = numbers(rows.as_fitted(x.name, x.observed))
        half = np.nanstd(values, ddof=1) / (2 if change == "sd" else 1)
        label, limits = {
            "sd": ("(x + sd/2) - (x - sd/2)", np.nanmean(values) + np.array([-half, half])),
            "2sd": ("(x + sd) - (x - sd)", np.nanmean(values) + np.array([-half, half])),
            "iqr": ("Q3 - Q1", np.nanquantile(values, [0.25, 0.75])),
            "minmax": ("Max - Min", np.nanquantile(values, [0, 1])),
        }[change]
        ends = [np.full(len(every), limit) for limit in limits]
    low, high = (rows.average({x.name: with_cells(x.observed, end)}) for end in ends)
    return [(label, high - low)]


def _between_values(rows: Population, x: Axis, pair: Any) -> Effects:
    if (held := _at_values(rows, x, pair)).size != 2:
        raise LmpyError(f"A comparison in {x.name} needs two different values, not {pair!r}.")
    return _between_levels(rows, held, None)


def _between_levels(rows: Population, x: Axis, scheme: Any) -> Effects:
    check_choice(f"The comparison in {x.name}, if it is no pair,", scheme or "reference", _PAIRS)
    labels = x.labels
    levels = progress(range(len(labels)), len(labels), x.name)
    averages = [rows.average({x.name: x.held_at(i)}) for i in levels]
    pairs = zip(*pairs_of(_PAIRS[scheme or "reference"], len(labels)))
    return [(f"{labels[i]} - {labels[j]}", averages[i] - averages[j]) for i, j in pairs]


def _effects_table(
    rows: Population, effects: dict[str, Effects], covariance: Covariance, level: float
) -> ResultTable:
    found = [(name, *effect) for name, some in effects.items() for effect in some]
    if not found:
        raise LmpyError("The model has no predictor that varies, so it has no effects.")
    terms, contrasts, averages = zip(*found)
    labels = {"term": np.array(terms, dtype=object), "contrast": np.array(contrasts, dtype=object)}
    table = _table(rows, labels, averages, covariance, level)
    lags = [lag for node in rows.nodes.values() for lag in lags_in(node)]
    if lagged := [name for name in effects if any(name in rows.columns_of(lag) for lag in lags)]:
        text = f"The change in {listing(lagged)} is made in every period, so lags change too."
        table.notes = [*notes_of(table), text]
    # Within a term the groups come first, as in R.
    groups = np.tile(np.arange(len(rows.keys)), len(terms))
    order = np.lexsort((groups, pd.factorize(table.iloc[:, 0])[0]))
    return cast(ResultTable, table.take(order).reset_index(drop=True))


def _table(
    rows: Population,
    labels: dict[str, Any],
    averages: Sequence[Array],
    covariance: Covariance,
    level: float,
) -> ResultTable:
    """A row for each group within each of the labelled averages."""
    found = rows.combinations(covariance, np.vstack(averages))
    warn_if_degenerate(rows.model)
    inference = Inference(found, level)
    columns = inference.columns | dict(zip(("conf_low", "conf_high"), inference.limits))
    if covariance.freedom.varies:
        columns["df"] = np.asarray(inference.df)
    setting, group = np.divmod(np.arange(len(found)), len(rows.keys))
    keys = [values[setting] for values in labels.values()]
    keys += [column.array[group] for _, column in rows.keys.items()]
    names = make_unique([*columns, *labels, *rows.keys.columns])[len(columns) :]
    notes = inference.notes(next(iter(keys), None), next(iter(names), None), with_df=False)
    if np.isnan(inference.values).any():
        notes.append(
            "NaN marks an average that the data cannot estimate: the fit is rank-deficient."
        )
    quantity = "Avg. effects" if list(labels) == ["term", "contrast"] else "Avg. predictions"
    layout = TableLayout(origin=Provenance.of(quantity, rows.model, covariance, level))
    return ResultTable.of(dict(zip(names, keys)) | columns, None, layout, notes)
