"""A summary as R prints that of lm, in pieces that other estimators' printouts share."""

import numpy as np
import pandas as pd

from lmpy.inference.summary import Summary
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import (
    format_g,
    format_number,
    format_numbers,
    format_p_values,
    zap_small,
)
from lmpy.printing.r_tables import coefficient_parts
from lmpy.protocol import HasCovariance, require
from lmpy.support.distributions import f_p_value
from lmpy.support.labels import float_frame, header_index

FEW_DF = 5


def lm_layout(summary: Summary, digits: int, stars: bool) -> list[Part]:
    """The call, residuals, coefficients and measures of fit."""
    model = require(summary.model, HasCovariance, "This layout")
    return [
        *("", "Call:", model.call.text, ""),
        *residual_parts(model, digits),
        *titled_coefficients(summary, "Coefficients:", digits, stars),
        "",
        *residual_error_lines(summary.sigma, model.df_residual, model.counts.n_dropped, digits),
        *_fit_lines(summary, digits),
        *note_lines(summary.notes),
        "",
    ]


def residual_parts(model: HasCovariance, digits: int) -> list[Part]:
    if (spread := model.residual_spread) is None:
        return []
    varied, five = spread
    title = "Weighted Residuals:" if varied else "Residuals:"
    if model.df_residual == 0:
        return [
            title,
            f"ALL {model.counts.n_obs} residuals are 0: no residual degrees of freedom!",
            "",
        ]
    if model.rows is None or model.df_residual > FEW_DF:
        names, values = ["Min", "1Q", "Median", "3Q", "Max"], zap_small(five, digits + 1)
    else:
        names, values = [str(label) for label in model.frame.index], model.weighted_residuals
    return [title, Grid.vector(names, format_numbers(values, digits)), ""]


def titled_coefficients(summary: Summary, title: str, digits: int, stars: bool) -> list[Part]:
    """The coefficient table under a title, with a row of NA for each aliased coefficient."""
    model, aliased = summary.model, np.isnan(summary.model.coef_array)
    if not len(aliased):
        return ["No Coefficients"]
    if aliased.any():
        title += f" ({aliased.sum()} not defined because of singularities)"
    values = np.array(list(summary.columns.values())).T
    shown: pd.DataFrame = float_frame(values, model.coef_names, header_index(model.headers))
    return [title, *coefficient_parts(shown, aliased, digits, stars)]


def fit_texts(summary: Summary, digits: int) -> tuple[str, str, str]:
    """R-squared, its adjusted form and the test of all the terms, as a summary writes them."""
    assert summary.fstatistic is not None
    f, numdf, dendf = summary.fstatistic
    values = summary.r_squared, summary.adj_r_squared, f
    plain, adjusted, statistic = (format_g(value, digits).rjust(digits + 1) for value in values)
    p_value = format_p_values([f_p_value(f, numdf, dendf)], digits)[0]
    denominator = int(dendf) if dendf % 1 == 0 else format_g(dendf, digits).strip()
    return plain, adjusted, f"{statistic} on {numdf} and {denominator} DF,  p-value: {p_value}"


def _fit_lines(summary: Summary, digits: int) -> list[str]:
    if summary.fstatistic is None:
        return []
    plain, adjusted, test = fit_texts(summary, digits)
    return [
        f"Multiple R-squared:  {plain},\tAdjusted R-squared:  {adjusted} ",
        f"F-statistic: {test}",
    ]


def residual_error_lines(sigma: float, df: int, dropped: int, digits: int) -> list[str]:
    """The residual standard error, and the count of incomplete rows if there were any."""
    shown = format_number(float(f"{sigma:.{digits}g}"))
    return [f"Residual standard error: {shown} on {df} degrees of freedom", *dropped_lines(dropped)]


def dropped_lines(dropped: int) -> list[str]:
    """R's line on incomplete rows, if there were any."""
    noun = "observation" if dropped == 1 else "observations"
    return [f"  ({dropped} {noun} deleted due to missingness)"] if dropped else []
