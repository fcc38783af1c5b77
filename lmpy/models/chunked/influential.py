"""The rows with the most influence on a fit, found without holding a value for every row."""

from functools import partial

import numpy as np
import pandas as pd

from lmpy.diagnostics.deletion import cook_distances, standardized_residuals
from lmpy.errors import LmpyError, check_choice
from lmpy.fit import Fit, generic
from lmpy.models.chunked.result import ChunkedResult

_MEASURES = ("cooks_distance", "hat", "rstandard", "residual")


@generic
def most_influential(model: Fit, /, n: int = 10, *, by: str = "cooks_distance") -> pd.DataFrame:
    """The n rows that matter most to a fit. A model fitted in chunks reads its source once more.

    Parameters
    ----------
    model : LmResult
    n : int
    by : {"cooks_distance", "hat", "rstandard", "residual"}
        The measure whose absolute value ranks the rows. A row of leverage 1 has no Cook's
        distance, yet alone decides a coefficient, so by that measure it comes first.

    Returns
    -------
    DataFrame
        The four measures, largest first, labelled as the rows are. For a model fitted in
        chunks, the column ``chunk`` names each row's file, chunk or partition.

    Examples
    --------
    >>> from lmpy import datasets, lm_chunked, most_influential
    >>> cats = datasets.load("cats")
    >>> m = lm_chunked("Hwt ~ Bwt", lambda: [cats[:100], cats[100:]])
    >>> most_influential(m, 2).round(3)
         cooks_distance    hat  rstandard  residual    chunk
    143           0.330  0.048      3.616     5.124  chunk 2
    139           0.114  0.035     -2.502    -3.569  chunk 2
    """
    check_choice("by", by, _MEASURES)
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise LmpyError(f"n must be a whole number, 1 or more, not {n!r}.")
    if not isinstance(model, ChunkedResult):
        return _of_frame(n, by, model).drop(columns="chunk")
    return model.reduce_frames(partial(_of_frame, n, by), partial(_merge, n, by))


def _of_frame(n: int, by: str, model: Fit) -> pd.DataFrame:
    frame = model.frame
    columns = cook_distances(model), model.leverage, standardized_residuals(model)
    table = pd.DataFrame(dict(zip(_MEASURES, (*columns, model.residual_array))), frame.index)
    counted = table if frame.n_obs == len(table) else table[frame.weights != 0]
    return _largest(n, by, counted).assign(chunk=frame.source.name)


def _merge(n: int, by: str, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return _largest(n, by, pd.concat([first, second]))


def _largest(n: int, by: str, table: pd.DataFrame) -> pd.DataFrame:
    sizes = np.fmax(np.abs(table[by].to_numpy()), -1.0)
    if by == "cooks_distance":
        sizes[table["hat"].to_numpy() == 1] = np.inf
    return table.iloc[pd.Series(sizes).nlargest(n).index]
