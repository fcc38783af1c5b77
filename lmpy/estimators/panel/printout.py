"""The summaries of feols() and ivreg(), as fixest and ivreg lay them out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmpy.estimators.panel.capabilities import Absorbing
from lmpy.inference.summary import Summary
from lmpy.inference.summary_layout import (
    fit_texts,
    residual_error_lines,
    residual_parts,
    titled_coefficients,
)
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import (
    format_number,
    format_numbers,
    format_p_values,
    round_decimals,
    significance_stars,
)
from lmpy.printing.r_tables import LEGEND
from lmpy.protocol import HasCovariance, require
from lmpy.support.arrays import EPSILON, Array

_SMALL = 1e-5


def feols_layout(
    model: Absorbing,
    summary: Summary,
    digits: int,
    stars: bool,
    tests: Sequence[Part] = (),
    notes: Sequence[str] = (),
) -> list[Part]:
    """The factors, the slopes and the measures of fit, with two more digits than `lm` shows."""
    counts, digits = model.counts, digits + 2
    rmse = format_number((model.rss / counts.n_obs) ** 0.5, digits)
    lost = [f"{counts.n_dropped:,} incomplete rows were dropped."] if counts.n_dropped else []
    return [
        f"{'TSLS' if tests else 'OLS'} estimation, Dep. Var.: {model.spec.terms.variables[0].text}",
        f"Observations: {counts.n_obs:,}",
        *([f"Weights: {model.weights_text}"] if counts.weighted else []),
        *_absorbed_lines(model),
        f"Standard-errors: {'IID' if summary.vcov_kind is None else summary.vcov_kind} ",
        *_slope_parts(summary, digits, stars),
        f"RMSE: {rmse}     Adj. R2: {_shown(summary.adj_r_squared, digits)}",
        f"{' ' * (len(rmse) + 9)}Within R2: {_shown(model.within_r_squared, digits)}",
        *tests,
        *note_lines([*lost, *_summary_notes(summary), *notes]),
    ]


def _absorbed_lines(model: Absorbing) -> list[str]:
    """The numbers of levels of the factors, and then of their varying slopes."""
    lines: dict[str, list[str]] = {"Fixed-effects": [], "Varying slopes": []}
    for label, size in zip(model.absorbed_terms, model.absorbed.levels):
        factor, _, slope = label.partition("[[")
        name = f"{slope[:-2]} ({factor})" if slope else factor
        lines["Varying slopes" if slope else "Fixed-effects"].append(f"{name}: {size:,}")
    return [f"{title}: {',  '.join(sizes)}" for title, sizes in lines.items() if sizes]


def _summary_notes(summary: Summary) -> list[str]:
    """A summary's notes but that on the covariance, which this layout states in its head."""
    kind = summary.vcov_kind
    return [note for note in summary.notes if kind is None or kind not in note]


def _rounded(values: Array, digits: int) -> Array:
    """A number below 1 keeps `digits` decimals, unless they would leave nothing of it."""
    sizes, shown = np.abs(values), round_decimals(values, digits)
    plain = (sizes >= 1) | (sizes < _SMALL * 10.0 ** (6 - digits))
    return shown if not plain.any() else np.where(plain, values, shown)


def _shown(value: float, digits: int) -> str:
    return format_numbers(_rounded(np.array([value]), digits), digits)[0]


def _slope_parts(summary: Summary, digits: int, stars: bool) -> list[Part]:
    table = summary.coefficients.iloc[:, :4]
    if not len(table):
        return []
    *numbers, p = table.to_numpy().T
    cells = [format_numbers(_rounded(values, digits), digits) for values in numbers]
    shown = zip(format_p_values(p, digits - 1, nan="NaN"), p)
    cells.append(["< 2.2e-16" if value < EPSILON else cell for cell, value in shown])
    columns = [Column(name, column) for name, column in zip(table.columns, cells)]
    if stars:
        columns.append(Column("", [significance_stars(one).ljust(3) for one in p], left=True))
    return [Grid(columns, list(table.index)), *(["---", LEGEND] if stars else [])]


def diagnostic_parts(table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
    """The tests of the instruments."""
    if not len(table):
        return []
    df1, df2, statistic, p = table.to_numpy().T
    places = max(1, min(5, digits - 1))
    cells = [
        format_numbers(df1, digits),
        format_numbers(df2, digits, nan="NA"),
        format_numbers(round_decimals(statistic, places), digits, nan="NA"),
        format_p_values(p, places),
    ]
    columns = [Column(name, column) for name, column in zip(table.columns, cells)]
    if stars and (p < 0.1).any():
        columns.append(Column("", [significance_stars(one) for one in p], left=True))
    return ["", "Diagnostic tests:", Grid(columns, list(table.index))]


def ivreg_layout(summary: Summary, digits: int, stars: bool, notes: Sequence[str]) -> list[Part]:
    """The summary of `lm`, with the diagnostic tests above the legend and a Wald test for F."""
    model = require(summary.model, HasCovariance, "This layout")
    table = titled_coefficients(summary, "Coefficients:", digits, stars)
    p_values = np.append(summary.columns["p_value"], summary.diagnostics["p-value"])
    return [
        *("", "Call:", model.call.text, ""),
        *residual_parts(model, digits),
        *(part for part in table if part not in ("---", LEGEND)),
        *diagnostic_parts(summary.diagnostics, digits, stars),
        *(["---", LEGEND] if stars and (p_values < 0.1).any() else []),
        "",
        *residual_error_lines(summary.sigma, model.df_residual, model.counts.n_dropped, digits),
        *_fit_lines(summary, digits),
        *note_lines([*summary.notes, *notes]),
        "",
    ]


def _fit_lines(summary: Summary, digits: int) -> list[str]:
    if summary.fstatistic is None:
        return []
    plain, adjusted, test = fit_texts(summary, digits)
    is_wald = summary.overall_test is None or summary.overall_test.is_wald
    return [
        f"Multiple R-Squared: {plain},\tAdjusted R-squared: {adjusted} ",
        f"{'Wald' if is_wald else 'Anderson-Rubin'} test: {test} ",
    ]
