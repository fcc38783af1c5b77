"""The printouts of nls, in R's layout, and the table that compares fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.distributions import f_p_value
from lmpy.errors import warn
from lmpy.inference.nested import check_same_data
from lmpy.inference.summary import residual_error_lines
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.tables import AnovaTable, coefficient_parts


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
        *note_lines([*model.spec.notes, *model.notes]),
    ]


@dataclass(frozen=True, eq=False, repr=False)
class NlsSummary(Printed):
    """What `summary` returns for a fit from `nls`: the table of `coefficients`, and `sigma`."""

    model: Any
    coefficients: pd.DataFrame
    sigma: float

    def format(self, digits: int = 4, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))

    def _parts(self, digits: int = 4, stars: bool = True) -> list[Part]:
        model = self.model
        error, *dropped = residual_error_lines(
            self.sigma, model.df_residual, model.counts.n_dropped, digits
        )
        return [
            *("", f"Formula: {model.formula}", "", "Parameters:"),
            *coefficient_parts(self.coefficients, None, digits, stars),
            *("", error, *_convergence(model, digits), *dropped),
            *note_lines([*model.spec.notes, *model.notes]),
            "",
        ]


def compare(models: Sequence[Any]) -> AnovaTable:
    """Each model against the one before, using the variance of the larger of the two."""
    check_same_data(models)
    res_df = np.array([model.df_residual for model in models], dtype=float)
    rss = np.array([model.rss for model in models])
    df, gain = -np.diff(res_df, prepend=np.nan), -np.diff(rss, prepend=np.nan)
    larger = np.arange(len(models)) - (df < 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.where(df != 0, gain / df / (rss / res_df)[larger], np.nan)
    if (worse := f < -1e-6).any():
        warn("A model with more parameters fits worse, so the models are not nested: F is NaN.")
    f = np.where(worse, np.nan, np.abs(f))
    columns = {"Res.Df": res_df, "Res.Sum Sq": rss, "Df": df, "Sum Sq": gain, "F value": f}
    columns["Pr(>F)"] = f_p_value(f, np.abs(df), res_df[larger])
    lines = [f"Model {number}: {model.formula}" for number, model in enumerate(models, 1)]
    return AnovaTable.build(
        columns, range(1, len(models) + 1), ["Analysis of Variance Table", "", *lines]
    )
