"""The pieces of text that R's robust fits share."""

import pandas as pd

from lmpy.printing.document import Part
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_numbers, round_decimals
from lmpy.protocol import HasCovariance


def coefficient_lines(model: HasCovariance) -> list[Part]:
    """The coefficients to seven digits, and the degrees of freedom."""
    cells = format_numbers(model.coef_array, nan="NA")
    total = f"Degrees of freedom: {model.counts.n_obs} total; {model.df_residual} residual"
    return ["", "Coefficients:", Grid.vector(list(model.spec.names), cells), "", total]


def rounded_grid(table: pd.DataFrame, decimals: int, digits: int) -> Grid:
    """A table rounded to some decimals, all cells in one layout, under left-aligned headers."""
    cells = format_numbers(round_decimals(table.to_numpy().T.ravel(), decimals), digits)
    width, n = max(map(len, cells), default=0), len(table)
    columns = [
        Column(name, [cell.rjust(width) for cell in cells[j * n : (j + 1) * n]], left=True)
        for j, name in enumerate(table.columns)
    ]
    return Grid(columns, list(table.index))
