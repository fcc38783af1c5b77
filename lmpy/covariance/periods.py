"""Where the rows of a fit lie in time, for covariances of serial errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.calendar import Calendar, clock_times
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, row_values
from lmpy.design.rows import labelled_rows
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

_TIME_INDEXES = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)


@dataclass
class Periods:
    """Each counted row's period among `count`, and a phrase that says how these were found.

    `places` is None when the rows are the periods. A period may have no row, or several.
    """

    places: Array | None
    count: int
    source: str = "the order of the rows"

    def filled(self) -> Array:
        """A mask of the periods that have a row."""
        if self.places is None:
            return np.ones(self.count, dtype=bool)
        return np.bincount(self.places, minlength=self.count) > 0

    def grouping(self) -> Grouping:
        """The rows by the periods that have any."""
        every = Grouping.rows(self.count)
        return every if self.places is None else every.take(self.places)

    def shortened(self, longest: int) -> "Periods":
        """These periods, with each step from one filled period to the next cut to `longest`."""
        if self.places is None:
            return self
        filled = np.flatnonzero(self.filled())
        moved = np.cumsum(np.minimum(np.diff(filled, prepend=filled[0]), longest))
        lookup = np.zeros(self.count, dtype=np.intp)
        lookup[filled] = moved
        return Periods(lookup[self.places], int(moved[-1]) + 1, self.source)


def periods_of(model: HasScores, order_by: Any = None, follow_index: bool = True) -> Periods:
    """The periods by `order_by`, else the fit's panel, else dates in the index, else row order.

    Rows lost to missing values or to `drop=` leave gaps, unless `order_by` is False.
    """
    frame = model.frame
    if order_by is False:
        return Periods(None, frame.n_obs)
    if order_by is None and (panel := model.call.options.get("panel")):
        order_by = panel[1]
    counted = frame.of_counted(frame.positions)
    in_series = np.zeros(len(frame.source.index), dtype=bool)
    in_series[counted] = in_series[frame.dropped] = True
    if labels := model.call.options.get("drop"):
        in_series |= labelled_rows(frame.source.index, labels)
    name, times = _times(frame, order_by) if follow_index else ("", None)
    if times is None:
        count = int(np.count_nonzero(in_series))
        return Periods(None if count == frame.n_obs else np.cumsum(in_series)[counted] - 1, count)
    missing = np.asarray(pd.isna(times))
    if (unknown := missing[counted]).any():
        raise LmpyError(
            f"The time is missing from {name} in {frame.name_rows(frame.counted[unknown])}."
        )
    in_series &= ~missing
    places, source = _places(times[in_series], name)
    places = places[np.cumsum(in_series)[counted] - 1]
    places -= places.min()
    is_plain = np.array_equal(places, np.arange(len(places)))
    return Periods(None if is_plain else places, int(places.max()) + 1, source)


def _times(frame: ModelFrame, order_by: Any) -> tuple[str, Any]:
    if order_by is not None:
        is_text = isinstance(order_by, str)
        given = order_by.removeprefix("~").strip() if is_text else order_by
        if not (is_text or pd.api.types.is_list_like(given)):
            raise LmpyError("order_by must name a column, or have a value for each row.")
        name = given if is_text else "order_by"
        times = clock_times(name, row_values(frame.source, given, "order_by"))
        if times.ndim != 1:
            raise LmpyError("order_by must have one value for each row, not several.")
        return name, times
    index = frame.source.index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    dated = [i for i, level in enumerate(levels) if _holds_times(level)]
    if len(dated) > 1:
        raise LmpyError("The index has several levels of dates. Name one as order_by= of vcov().")
    if not dated:
        return "", None
    return "the index", clock_times("the index", index.get_level_values(dated[0]).array)


def _holds_times(level: pd.Index) -> bool:
    if isinstance(level, _TIME_INDEXES) or level.dtype.kind in "mM":
        return True
    return level.dtype == object and level.inferred_type in ("date", "datetime")


def _places(times: Any, name: str) -> tuple[Array, str]:
    if (calendar := Calendar.of(times)) is not None:
        unit = "" if calendar.unit == "step" else f", each {calendar.unit.removesuffix(' steps')}"
        counts = calendar.periods(times).astype(np.int64)
        if counts.max() <= 4 * len(times):
            return counts, name + unit
        # A long gap separates the rows no more than one of this length.
        filled, inverse = np.unique(counts, return_inverse=True)
        apart = np.minimum(np.diff(filled, prepend=filled[0]), len(times) + 1)
        return np.cumsum(apart)[inverse], name + unit
    if isinstance(times, pd.Index):
        return pd.factorize(times, sort=True)[0], f"the order of {name}"
    return np.argsort(np.argsort(times, kind="stable")), f"the order of {name}"
