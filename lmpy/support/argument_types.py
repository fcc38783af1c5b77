"""Names for the kinds of argument that many public functions take."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ArrowStream(Protocol):
    """A frame of another library, such as polars or pyarrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ConvertsToArray(Protocol):
    """An array, or a column of pandas, polars or pyarrow."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


DataLike: TypeAlias = pd.DataFrame | ArrowStream | Mapping[Any, Any]
"""A frame, or a dict of columns."""
ColumnLike: TypeAlias = str | Sequence[Any] | ConvertsToArray
"""An R expression in the data's columns, or a value for each row."""
ClusterLike: TypeAlias = ColumnLike | Iterable[ColumnLike]
"""A formula of columns, a label for each row, or a list or table of these."""
OrderLike: TypeAlias = ColumnLike | Literal[False]
"""A column of times, a time for each row, or False for the rows as they come."""
Names: TypeAlias = str | Sequence[str]
"""One name, or a list of names."""
RowLabels: TypeAlias = Hashable | Iterable[Hashable]
"""One label of the data's index, or several."""
SeveralAxes: TypeAlias = "Sequence[Axes] | np.ndarray[Any, Any]"
"""Axes for each panel of a plot, as `plt.subplots` returns them."""
