"""The printouts of gls, in nlme's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.inference.summary import model_notes
from lmpy.printing.abbreviate import abbreviate
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number, format_numbers, round_decimals, zap_small
from lmpy.printing.r_tables import AnovaLayout, correlation_grid, matrix_grid
from lmpy.printing.table import ResultTable, notes_of
from lmpy.support.arrays import Array
from lmpy.support.labels import label_index

LIMITS = label_index(["lower", "est.", "upper"])
_TITLES = {
    "ar1": "AR(1)",
    "exchangeable": "Compound symmetry",
    "exponential": "Exponential spatial correlation",
    "varIdent": "Different standard deviations per stratum",
    "varPower": "Power of variance covariate",
    "varExp": "Exponential of variance covariate",
    "varConstPower": "Constant plus power of variance covariate",
}
_SHORT_NAME = 6


def _vector(values: pd.Series) -> Grid:
    return Grid.vector(list(values.index), format_numbers(values, nan="NA"))


def _head(model: Any) -> list[Part]:
    method = "REML" if model.method == "REML" else "maximum likelihood"
    lines: list[Part] = [f"Generalized least squares fit by {method}", f"  Model: {model.formula} "]
    lines.append(f"  Data: {model.call.data_name or 'NULL'} ")
    return lines + ([f"  Subset: {model.context['subset']} "] if "subset" in model.context else [])


def _structure(model: Any) -> list[Part]:
    parts: list[Part] = []
    if model.kind == "given":
        parts += ["Correlation Structure: Given covariance matrix"]
    elif model.kind is not None:
        parts += [f"Correlation Structure: {_TITLES[model.kind]}", f" Formula: {model.form} "]
        parts += [" Parameter estimate(s):", _vector(pd.Series(model.settings))]
    if (found := model.variances) is not None:
        strata = ", different strata" * bool(found.groups and found.kind != "varIdent")
        parts += ["Variance function:", f" Structure: {_TITLES[found.kind]}{strata}"]
        parts += [f" Formula: {found.form} ", " Parameter estimates:"]
        parts += [_vector(pd.Series(found.shown, found.names))]
    if (weights := model.context.get("weights")) is not None:
        divisor = weights if weights.replace(".", "_").isidentifier() else f"({weights})"
        parts += ["Variance function:", " Structure: fixed weights", f" Formula: ~I(1/{divisor}) "]
    return parts


def _last_lines(model: Any) -> list[Part]:
    return [
        f"Degrees of freedom: {model.counts.n_obs} total; {model.df_residual} residual",
        f"Residual standard error: {format_number(model.sigma())} ",
    ]


def model_parts(model: Any) -> list[Part]:
    """The printout of the fit itself."""
    name = "Log-restricted-likelihood" if model.method == "REML" else "Log-likelihood"
    return [
        *_head(model),
        f"  {name}: {format_number(model.log_lik())}",
        *("", "Coefficients:", _vector(model.coefficients), ""),
        *_structure(model),
        *_last_lines(model),
        *note_lines(model_notes(model)),
    ]


def summary_parts(summary: Any) -> list[Part]:
    """The printout of a summary."""
    model, structure = summary.model, _structure(summary.model)
    fit = {"AIC": model.aic(), "BIC": model.bic(), "logLik": model.log_lik()}
    quartiles = pd.Series(model.residual_spread[1], ["Min", "Q1", "Med", "Q3", "Max"])
    return [
        *_head(model),
        Grid([Column(name, format_numbers([value])) for name, value in fit.items()], [" "]),
        *(["", *structure] if structure else []),
        *("", "Coefficients:", _table(summary.coefficients), ""),
        *((" Correlation: ", _correlations(summary), "") if model.rank > 1 else ()),
        *("Standardized residuals:", _vector(quartiles), ""),
        *reversed(_last_lines(model)),
        # The table has a column for the degrees of freedom.
        *note_lines([n for n in summary.notes if not str(n).startswith("Degrees of freedom of t")]),
    ]


def _table(table: pd.DataFrame) -> Grid:
    shown = {name: zap_small(column.to_numpy(), 7) for name, column in table.items()}
    for name, decimals in (("p-value", 4), ("df", 1)):
        if name in table:
            shown[name] = round_decimals(table[name].to_numpy(), decimals)
    return Grid([Column(str(k), format_numbers(v)) for k, v in shown.items()], list(table.index))


def _correlations(summary: Any) -> Grid:
    table = summary.correlation
    return correlation_grid(table, 3, abbreviate(list(table.index), _SHORT_NAME))


@dataclass(frozen=True, eq=False, repr=False)
class GlsIntervals(Printed):
    """The estimates between their limits, for `coef`, `correlation`, `variance` and `sigma`."""

    level: float
    coef: pd.DataFrame
    correlation: pd.DataFrame
    variance: pd.DataFrame
    sigma: pd.Series

    def _parts(self) -> list[Part]:
        tables = {" Correlation structure:": self.correlation, " Variance function:": self.variance}
        middle = [p for k, t in tables.items() if len(t) for p in (k, matrix_grid(t), "")]
        return [
            f"Approximate {100 * self.level:g}% confidence intervals",
            *("", " Coefficients:", matrix_grid(self.coef), ""),
            *middle,
            *(" Residual standard error:", _vector(self.sigma)),
            *note_lines(notes_of(self.coef)),
        ]


@dataclass(frozen=True, kw_only=True)
class NlmeLayout(AnovaLayout):
    """An analysis of variance in nlme's layout."""

    digits: int = 7

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        columns = []
        for name, column in table.items():
            values = column.to_numpy()
            known = ~np.isnan(values)
            if name in ("L.Ratio", "p-value") and not known.any():
                continue
            if name == "L.Ratio":
                numbers = zip(table["Model"].astype(int), known)
                tests = [f"{i - 1} vs {i}" if tested else "" for i, tested in numbers]
                columns.append(Column("Test", tests))
            cells = np.full(len(values), "", dtype=object)
            cells[known] = _cells(str(name), values[known], digits)
            columns.append(Column(str(name), list(cells)))
        return [Grid(columns, [str(label) for label in table.index])]


def terms_table(table: ResultTable) -> ResultTable:
    """Wald tests of the terms, whose last row holds the residual degrees of freedom."""
    terms = table.iloc[:-1]
    names = {"Df": "numDF", "Den Df": "denDF", "F value": "F-value", "Pr(>F)": "p-value"}
    columns = {new: terms[old] for old, new in names.items() if old in terms}
    left = float(table["Df"].iloc[-1])
    heading = [] if "denDF" in columns else [f"Denom. DF: {left:.0f} "]
    layout = NlmeLayout(heading=heading, denominator=left, tidy_names={"denDF": "den_df"})
    return ResultTable.of(columns, list(terms.index), layout, notes_of(table))


def models_table(table: ResultTable, models: Sequence[Any]) -> ResultTable:
    """Likelihood ratios, with each model's criteria. Models of one size have no test."""
    tested = table["Df"] != 0
    columns = {
        "Model": table.index,
        "df": table["#Df"],
        "AIC": [model.aic() for model in models],
        "BIC": [model.bic() for model in models],
        "logLik": table["LogLik"],
        "L.Ratio": table["Chisq"].where(tested),
        "p-value": table["Pr(>Chisq)"].where(tested),
    }
    return ResultTable.of(columns, list(table.index), NlmeLayout(), notes_of(table))


def _cells(name: str, values: Array, digits: int) -> list[str]:
    if name == "denDF":
        return [f"{value:.1f}" for value in values]
    if name != "p-value":
        return format_numbers(zap_small(values, digits), digits)
    rounded = round_decimals(values, 4)
    return [text if p else "<.0001" for p, text in zip(rounded, format_numbers(rounded))]
