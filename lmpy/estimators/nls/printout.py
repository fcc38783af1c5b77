"""The printouts of nls, in R's layout."""

from typing import Any

from lmpy.inference.summary import model_notes
from lmpy.inference.summary_layout import residual_error_lines, titled_coefficients
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.table import ResultTable, notes_of


def _convergence(model: Any, digits: int) -> list[Part]:
    return [
        "",
        f"Number of iterations to convergence: {model.iterations} ",
        f"Achieved convergence tolerance: {format_number(model.tolerance, digits)}",
    ]


def model_parts(model: Any) -> list[Part]:
    """The printout of the fit itself."""
    estimates, weighted = model.coefficients, "weighted " if model.counts.weighted else ""
    return [
        "Nonlinear regression model",
        f"  model: {model.formula}",
        f"   data: {model.call.data_name or 'parent.frame()'}",
        Grid.vector(list(estimates.index), format_numbers(estimates, 4)),
        f" {weighted}residual sum-of-squares: {format_number(model.rss, 4)}",
        *_convergence(model, 4),
        *note_lines(model_notes(model)),
    ]


def summary_parts(summary: Any, digits: int, stars: bool) -> list[Part]:
    """The printout of a summary."""
    model = summary.model
    error, *dropped = residual_error_lines(
        summary.sigma, model.df_residual, model.counts.n_dropped, digits
    )
    return [
        *("", f"Formula: {model.formula}", ""),
        *titled_coefficients(summary, "Parameters:", digits, stars),
        *("", error, *_convergence(model, digits), *dropped),
        *note_lines(summary.notes),
        "",
    ]


def models_table(table: ResultTable) -> ResultTable:
    """The comparison of sums of squares, under R's headers for nls."""
    headers = {"RSS": "Res.Sum Sq", "Sum of Sq": "Sum Sq", "F": "F value"}
    columns = {headers.get(name, name): column.to_numpy() for name, column in table.items()}
    return ResultTable.of(columns, table.index, table._layout, notes_of(table))
