"""The lower triangle of a correlation matrix, as R prints it under a summary."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmpy.printing.grid import Column, Grid


def correlation_grid(
    table: pd.DataFrame, decimals: int, headers: Sequence[str] | None = None
) -> Grid:
    """`headers` may shorten the names above the columns."""
    names, below = list(table.index), np.tril_indices(len(table), -1)
    texts = [f"{x + 0.0:.{decimals}f}" for x in table.to_numpy()[below].round(decimals)]
    texts = [text.replace("nan", "NaN") for text in texts]
    width = max(map(len, texts))
    cells = np.full(table.shape, "", dtype=object)
    cells[below] = [text.rjust(width) for text in texts]
    shown = (names if headers is None else headers)[:-1]
    return Grid([Column(h, list(cells[1:, j]), left=True) for j, h in enumerate(shown)], names[1:])
