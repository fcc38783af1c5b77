"""The rows with the most influence on a fit, found without holding a value for every row."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.diagnostics.deletion import cook_distances, standardized_residuals
from lmpy.printing.table import result_table
from lmpy.protocol import LeastSquares, needs
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.labels import label_index

_MEASURES = ("cooks_distance", "hat", "rstandard", "residual")
_COLUMNS = label_index(list(_MEASURES))


@needs(LeastSquares)
def most_influential(
    model: LeastSquares, /, n: int = 10, *, by: str = "cooks_distance"
) -> pd.DataFrame:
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
    check_count("n", n, 1)
    return model.reduce_frames(partial(_of_chunk, n, by, model.streams), partial(_merge, n, by))


def _of_frame(n: int, by: str, model: LeastSquares) -> pd.DataFrame:
    frame, residuals = model.frame, model.residual_array
    columns = cook_distances(model), model.leverage, standardized_residuals(model), residuals
    sizes = _sizes(by, dict(zip(_MEASURES, columns)))
    sizes[frame.every_weight == 0] = -np.inf
    top = _largest(min(n, frame.n_obs), sizes)
    values = np.array([column[top] for column in columns]).T
    return result_table(values, frame.index.take(top), _COLUMNS.view())


def _of_chunk(n: int, by: str, streamed: bool, model: LeastSquares) -> pd.DataFrame:
    table = _of_frame(n, by, model)
    return table.assign(chunk=model.frame.source.name) if streamed else table


def _merge(n: int, by: str, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat([first, second])
    return both.take(_largest(min(n, len(both)), _sizes(by, both)))


def _sizes(by: str, measures: Any) -> Array:
    """What the rows are ranked by. One whose measure is undefined comes last."""
    sizes: Array = np.fmax(np.abs(np.asarray(measures[by])), -1.0)
    if by == "cooks_distance":
        sizes[np.asarray(measures["hat"]) == 1] = np.inf
    return sizes


def _largest(n: int, sizes: Array) -> Array:
    """The positions of the n largest, in order. Of equals, the earlier comes first."""
    candidates = np.flatnonzero(sizes >= np.partition(sizes, -n)[-n])
    return candidates[np.argsort(-sizes[candidates], kind="stable")[:n]]
