"""The points that a smoother is given, and what every smoother's result has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType, conform, read_column, type_of
from lmpy.data.tables import aligned, as_raw
from lmpy.data.values import Factor, Time, Value, vector
from lmpy.protocol import OwnMethods
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_series, label_index

_BY_X = label_index(["x"])


def read_vector(name: str, values: Any, like: Any = None) -> Array:
    """Numbers as floats. A Series is matched by label to `like`, if that is a Series too."""
    return _as_numbers(name, read_column(name, _stored(name, values, like)))


def _stored(name: str, values: Any, like: Any = None) -> Any:
    if not pd.api.types.is_list_like(values) or getattr(values, "ndim", 1) != 1:
        raise LmpyError(f"{name} must be a vector of numbers.")
    labelled = isinstance(values, pd.Series)
    if labelled and isinstance(like, pd.Series) and not values.index.equals(like.index):
        return aligned(name, values, like.index)
    if labelled and isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    return values if type(values) is np.ndarray else as_raw(values)


def _as_numbers(name: str, value: Value) -> Array:
    if isinstance(value, Factor):
        raise LmpyError(f"{name} must be numeric, not text or categories.")
    return vector(value)


def complete_points(columns: dict[str, Array]) -> tuple[Array, list[Array]]:
    """The places of the points that have no missing value, and "x" and any others at those."""
    if len({len(column) for column in columns.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise LmpyError(f"The vectors must have the same number of values, but {sizes}.")
    if all(np.isfinite(column).all() for column in columns.values()):
        return np.arange(len(columns["x"])), list(columns.values())
    for name, column in columns.items():
        if np.isinf(column).any():
            raise LmpyError(f"{name} has infinite values.")
    known = np.flatnonzero(~np.isnan(list(columns.values())).any(axis=0))
    return known, [column[known] for column in columns.values()]


def _coordinates(points: Any) -> tuple[Any, Any]:
    """A table's two columns, or a vector's places and values."""
    shape = np.shape(points)
    if len(shape) == 1:
        return np.arange(1.0, shape[0] + 1), points
    if len(shape) != 2 or shape[1] != 2:
        raise LmpyError("Without y, x must be a vector or a table of two columns.")
    if isinstance(points, pd.DataFrame):
        return points.iloc[:, 0], points.iloc[:, 1]
    first, second = np.asarray(points).T
    return first, second


@dataclass(frozen=True, eq=False)
class Observations:
    """A copy of the points in the order given, with their `labels` if they have any."""

    x: Array
    y: Array
    w: Array | None
    labels: pd.Index | None
    names: tuple[str, str]
    x_type: ColumnType

    @classmethod
    def read(cls, x: Any, y: Any, w: Any = None) -> "Observations":
        """Series are matched by label to the first of them."""
        if y is None:
            x, y = _coordinates(x)
        like = next((given for given in (x, y) if isinstance(given, pd.Series)), None)
        x_name, y_name = (getattr(given, "name", None) for given in (x, y))
        along = read_column("x", _stored("x", x))
        return cls(
            _as_numbers("x", along).copy(),
            read_vector("y", y, like).copy(),
            None if w is None else read_vector("w", w, like).copy(),
            None if like is None else like.index,
            (
                "x" if x_name in (None, "") else str(x_name),
                "y" if y_name in (None, "") else str(y_name),
            ),
            type_of(along),
        )

    def read_new(self, x: Any) -> Array:
        """Other values of x. Dates and durations are counted in the unit of the points' own."""
        value = read_column("x", stored := _stored("x", x))
        if isinstance(value, Time):
            value = conform("x", stored, self.x_type)
        return _as_numbers("x", value)

    def complete(self) -> tuple[Array, list[Array]]:
        """The places of the points that have no missing value, and their x, y and any w."""
        given = {"x": self.x, "y": self.y} | ({} if self.w is None else {"w": self.w})
        return complete_points(given)

    def sorted_index(self, places: Array, tied: bool = False) -> pd.Index:
        """Labels for values in order of x, which come from the points at these places.

        They are the rows' own, so that matching by label undoes the sorting. Where that cannot
        work, as when a value stands for `tied` rows, they are labels that match no data.
        """
        if self.labels is not None and not tied and self.labels.is_unique:
            return self.labels.take(places)
        n = len(places)
        return pd.MultiIndex(
            [_BY_X, pd.RangeIndex(n)],
            [np.zeros(n, dtype=np.int8), np.arange(n)],
            names=["sorted by", "place"],
            verify_integrity=False,
        )


class Smoother(OwnMethods):
    """A curve that can `predict`, and the points that it was fitted to."""

    _observations: Observations

    def predict(self, x: Any = None) -> Any:
        """The curve at `x`."""
        raise NotImplementedError

    @property
    def fitted_values(self) -> Any:
        """The fit at each of the points given, in their order."""
        values, labels = self.predict(self._observations.x), self._observations.labels
        return values if labels is None else float_series(values, labels)

    def fitted(self) -> Any:
        """The fit at each of the points given, as `fitted_values` has it."""
        return self.fitted_values

    @property
    def residuals(self) -> Any:
        """The response less the fit, at each of the points given."""
        return self._observations.y - self.fitted_values
