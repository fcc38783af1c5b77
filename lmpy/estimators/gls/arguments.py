"""From gls's arguments to a correlation structure, refusing what cannot be one."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import Calendar, clock_times
from lmpy.data.values import numbers
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import (
    covers_fit_only,
    one_way,
    read_grouping,
    row_values,
    source_grouping,
)
from lmpy.estimators.gls.dense import (
    Exponential,
    Given,
    NotPositiveDefinite,
    cholesky,
    stack_groups,
)
from lmpy.estimators.gls.structure import (
    NUGGET_SEARCH,
    Exchangeable,
    Search,
    Serial,
    Structure,
    phi_search,
    range_search,
    rho_search,
)
from lmpy.expressions.arguments import read_rows
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.terms import expand_formula
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing
from lmpy.support.groups import Groups
from lmpy.support.threads import row_slices

MAX_GROUP_ROWS = 10_000
_ASYMMETRY = 1e-8


def complete_values(frame: ModelFrame, name: str, values: Array) -> Array:
    """A per-row argument on the counted rows, where it must be finite."""
    rows = frame.counted
    chosen = values[frame.positions[rows]]
    if len(bad := np.flatnonzero(~np.isfinite(chosen).reshape(len(rows), -1).all(axis=1))):
        raise LmpyError(f"{name} is missing or infinite in {frame.name_rows(rows[bad])}.")
    return chosen


def group_codes(frame: ModelFrame, groups: Any) -> Array:
    """Each source row's group, counted from 0; -1 where that is missing in an unused row."""
    if groups is None:
        return np.zeros(len(frame.source.index), dtype=np.intp)
    way = one_way(frame.source, groups)
    counted = read_grouping(frame, way).codes  # which refuses a missing label
    if not covers_fit_only(frame, way):
        return source_grouping(frame.source, way).codes
    codes = np.full(len(frame.source.index), -1)
    codes[frame.positions[frame.counted]] = counted
    return codes


def _read_times(frame: ModelFrame, codes: Array, time: Any) -> tuple[Array, str | None]:
    """Each source row's time, and its unit if it is a date. A regular date index is the default."""
    index = frame.source.index
    if time is not None:
        name = time if isinstance(time, str) else "time"
        return _counted(clock_times(name, row_values(frame.source, time, "time")), codes)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.hasnans:
        dates = clock_times("time", index.array)
        is_series = pd.MultiIndex.from_arrays([codes, dates]).is_unique
        if is_series and (calendar := Calendar.of(dates, codes)):
            return calendar.periods(dates), calendar.unit
    return _row_numbers(frame, codes), None


def _counted(times: Any, groups: Array) -> tuple[Array, str | None]:
    """`clock_times` as numbers, NaN where missing, and their unit if they are dates or durations.

    Those that keep to no grid are counted in days, or else in seconds.
    """
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.asarray(times, dtype=float), None
    known = ~times.isna()
    if calendar := Calendar.of(times[known], groups[known]):
        return calendar.periods(times), calendar.unit
    seconds = np.asarray((times - times.min()).total_seconds())
    return (seconds, "second") if (seconds[known] % 86_400).any() else (seconds / 86_400, "day")


def _row_numbers(frame: ModelFrame, codes: Array) -> Array:
    """Each source row's place in its group. An incomplete row keeps its place in the series."""
    series = np.union1d(frame.positions, frame.dropped) if len(frame.dropped) else frame.positions
    places = np.zeros(len(codes))
    places[series[Groups(codes[series] + 1).order()]] = np.arange(len(series))
    return places


def _in_series(frame: ModelFrame, groups: Array, times: Array, name: str) -> tuple[Array, Array]:
    """The counted rows in order of group and time, and the gap before each."""
    order = np.lexsort((times, groups))
    gaps = np.append(np.inf, np.where(np.diff(groups[order]), np.inf, np.diff(times[order])))
    rows = frame.counted[order]
    if len(ties := np.flatnonzero(gaps == 0)):
        raise _coincident(frame, rows[ties[0] - 1 : ties[0] + 1], name)
    if np.isinf(gaps).all():
        raise _no_pairs()
    return rows, gaps


def _coincident(frame: ModelFrame, rows: Array, name: str) -> LmpyError:
    remedy = "groups=" if name == "time" else "nugget=True, or groups="
    return LmpyError(
        f"There is no difference in {name} between {frame.name_rows(rows)}, so their errors "
        f"would be equal and the covariance not positive definite. Use {remedy}."
    )


def _no_pairs() -> LmpyError:
    return LmpyError("No group has two rows that lie apart, so there is no correlation to fit.")


def autoregressive(frame: ModelFrame, groups: Any, time: Any) -> Structure:
    """AR(1) within groups, over dates, whole-numbered times or else the order of the rows."""
    codes = group_codes(frame, groups)
    times, unit = _read_times(frame, codes, time)
    times = complete_values(frame, "time", times)
    rows, gaps = _in_series(frame, complete_values(frame, "groups", codes), times, "time")
    if (gaps != np.floor(gaps)).any():
        raise LmpyError(
            'time must move in whole steps. For any times, use correlation="exponential" with '
            "coordinates=."
        )
    return Serial(rows, gaps, {"Phi": phi_search(gaps)}, unit)


def exchangeable(frame: ModelFrame, groups: Any) -> Structure:
    """One correlation between any two rows of a group."""
    if groups is None:
        raise LmpyError('correlation="exchangeable" needs groups=, such as groups="subject".')
    found = read_grouping(frame, one_way(frame.source, groups))
    if found.count == 1:
        raise LmpyError("All the rows are in one group, so their correlation cannot be estimated.")
    if (largest := int(found.sizes.max())) == 1:
        raise _no_pairs()
    return Exchangeable(frame.counted, Groups(found.codes), {"Rho": rho_search(largest)})


def exponential(frame: ModelFrame, groups: Any, coordinates: Any, nugget: bool) -> Structure:
    """Exponential decay with Euclidean distance, within groups."""
    codes = complete_values(frame, "groups", group_codes(frame, groups))
    points = complete_values(frame, "coordinates", _read_coordinates(frame, coordinates))
    if points.shape[1] == 1 and not nugget:
        rows, gaps = _in_series(frame, codes, points[:, 0], "coordinates")
        return Serial(rows, gaps, {"range": range_search(gaps.min(), np.ptp(points))})
    if (largest := np.bincount(codes).max()) > MAX_GROUP_ROWS:
        raise LmpyError(
            f"Exponential correlation needs a matrix for each group, and one has {largest:,} "
            f"rows; the limit is {MAX_GROUP_ROWS:,}. Divide the rows with groups=."
        )
    rows = frame.counted
    located = np.zeros((len(frame.y), points.shape[1]))
    located[rows] = points
    structure = Exponential(stack_groups(rows, codes), {}, located)
    for stack, apart in zip(structure.stacks, structure.distances):
        if not nugget and apart.size - np.count_nonzero(apart) > stack.size:
            group, *pair = np.argwhere(np.triu(apart == 0, 1))[0]
            raise _coincident(frame, stack[group, pair], "coordinates")
    if not (farthest := max(apart.max() for apart in structure.distances)):
        raise _no_pairs()
    nearest = min(apart.min(where=apart > 0, initial=np.inf) for apart in structure.distances)
    structure.searches = {"range": range_search(nearest, farthest)}
    structure.searches |= {"nugget": NUGGET_SEARCH} if nugget else {}
    return structure


def coordinate_texts(coordinates: Any) -> list[str]:
    """The expressions that coordinates= lists, or none if it holds values."""
    if isinstance(coordinates, str):
        if coordinates.lstrip().startswith("~"):
            return list(expand_formula(coordinates).labels)
        return [coordinates]
    named = isinstance(coordinates, list | tuple) and all(isinstance(c, str) for c in coordinates)
    return list(coordinates) if named else []


def _read_coordinates(frame: ModelFrame, coordinates: Any) -> Array:
    if not (coordinate_texts(coordinates) or isinstance(coordinates, np.ndarray)):
        raise LmpyError('correlation="exponential" needs coordinates=, such as ["east", "north"].')
    evaluator = Evaluator(frame.source)
    given = coordinate_texts(coordinates) or list(np.atleast_2d(coordinates.T))
    return np.column_stack([numbers(read_rows(evaluator, "coordinates", one)) for one in given])


def read_covariance(given: Any, index: pd.Index) -> Array:
    """A private copy of a covariance matrix, in the order of the data."""
    if isinstance(given, pd.DataFrame) and not (
        given.index.equals(index) and given.columns.equals(index)
    ):
        axes = (given.index, given.columns)
        if not (index.is_unique and all(a.is_unique and index.isin(a).all() for a in axes)):
            raise LmpyError(
                "covariance cannot be matched to the data by label: its index and its columns "
                "must each hold every row's label once. To match by position, pass .to_numpy()."
            )
        given = given.loc[index, index]
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise LmpyError("covariance must be a matrix of numbers.") from None
    if matrix.shape != (len(index), len(index)):
        raise LmpyError(
            f"covariance needs a row and a column for each of the data's {len(index):,} rows, "
            f"but its shape is {matrix.shape}."
        )
    return matrix


def given_covariance(frame: ModelFrame, whole: Array) -> Given:
    """The structure of a matrix that covers every row of the source."""
    rows = frame.counted
    positions = frame.positions[rows]
    matrix = whole.copy() if len(rows) == len(whole) else whole[np.ix_(positions, positions)]
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise LmpyError(f"covariance is missing or infinite in {frame.name_rows(rows[bad])}.")
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    for part in row_slices(len(rows), 128):
        uneven = np.abs(matrix[part] - matrix[:, part].T) > _ASYMMETRY * np.outer(
            sizes[part], sizes
        )
        if uneven.any():
            pair = np.argwhere(uneven)[0] + [part.start, 0]
            raise LmpyError(f"covariance is not symmetric between {frame.name_rows(rows[pair])}.")
    try:
        return Given([rows[None]], {}, cholesky(matrix))
    except NotPositiveDefinite as failure:
        raise LmpyError(
            f"covariance is not positive definite: {frame.name_rows(rows[[failure.place]])} has "
            "no variance left, given the rows before it."
        ) from None


def read_value(value: Any, searches: dict[str, Search]) -> Array:
    """The values at which to hold the parameters."""
    values, names = np.atleast_1d(value), list(searches)
    if values.dtype.kind not in "iuf" or values.shape != (len(names),):
        raise LmpyError(f"value must give a number for {listing(names)}, not {value!r}.")
    floor = searches[names[0]].floor
    rules = {
        "Rho": (floor < values[0] < 1, f"between {floor:.4g} and 1"),
        "Phi": (abs(values[0]) < 1, "between -1 and 1"),
        "range": (0 < values[0] < np.inf, "positive"),
        "nugget": (0 <= values[-1] < 1, "from 0 to below 1"),
    }
    for name, number in zip(names, values):
        if not rules[name][0]:
            raise LmpyError(
                f"{name} must be {rules[name][1]} for a positive definite covariance, not {number}."
            )
    return values.astype(float)
