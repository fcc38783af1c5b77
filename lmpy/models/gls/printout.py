"""The printouts of gls, in nlme's layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.errors import listing
from lmpy.printing.abbreviate import abbreviate
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number, format_numbers, round_decimals, zap_small
from lmpy.printing.tables import AnovaTable, matrix_grid
from lmpy.quick import label_index

COLUMNS = label_index(["Value", "Std.Error", "t-value", "p-value"])
LIMITS = label_index(["lower", "est.", "upper"])
_TITLES = {"ar1": "AR(1)", "exponential": "Exponential spatial correlation"}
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
        parts += [" Parameter estimate(s):", _vector(model.parameters)]
    if (weights := model.context.get("weights")) is not None:
        divisor = weights if weights.replace(".", "_").isidentifier() else f"({weights})"
        parts += ["Variance function:", " Structure: fixed weights", f" Formula: ~I(1/{divisor}) "]
    return parts


def _last_lines(model: Any) -> list[Part]:
    return [
        f"Degrees of freedom: {model.counts.n_obs} total; {model.df_residual} residual",
        f"Residual standard error: {format_number(model.sigma())} ",
    ]


def _notes(model: Any) -> list[Part]:
    notes = [*model.spec.notes, *model.notes]
    if model.rank < model.spec.p:
        names = listing(model.spec.names[model.factorization.aliased])
        notes.append(f"Aliased, being combinations of the columns before them: {names}.")
    return note_lines(notes)


def model_parts(model: Any) -> list[Part]:
    """The printout of the fit itself."""
    name = "Log-restricted-likelihood" if model.method == "REML" else "Log-likelihood"
    return [
        *_head(model),
        f"  {name}: {format_number(model.log_lik())}",
        *("", "Coefficients:", _vector(model.coefficients), ""),
        *_structure(model),
        *_last_lines(model),
        *_notes(model),
    ]


@dataclass(frozen=True, eq=False, repr=False)
class GlsSummary(Printed):
    """What `summary` returns for a fit from `gls`: `coefficients` is nlme's tTable."""

    model: Any
    coefficients: pd.DataFrame
    sigma: float

    def _parts(self) -> list[Part]:
        model, structure = self.model, _structure(self.model)
        fit = {"AIC": model.aic(), "BIC": model.bic(), "logLik": model.log_lik()}
        quartiles = pd.Series(model.residual_spread[1], ["Min", "Q1", "Med", "Q3", "Max"])
        return [
            *_head(model),
            Grid([Column(name, [format_number(value)]) for name, value in fit.items()], [" "]),
            *(["", *structure] if structure else []),
            *("", "Coefficients:", self._table(), ""),
            *((" Correlation: ", self._correlations(), "") if model.rank > 1 else ()),
            *("Standardized residuals:", _vector(quartiles), ""),
            *reversed(_last_lines(model)),
            *_notes(model),
        ]

    def _table(self) -> Grid:
        table = self.coefficients[COLUMNS]
        *plain, p = table.to_numpy().T
        shown = [*(zap_small(column, 7) for column in plain), round_decimals(p, 4)]
        columns = [Column(name, format_numbers(values)) for name, values in zip(COLUMNS, shown)]
        return Grid(columns, list(table.index))

    def _correlations(self) -> Grid:
        solved = self.model.factorization
        unit = solved.inverse / np.sqrt(solved.unscaled_variances)[:, None]
        names, below = list(self.model.spec.names[solved.kept]), np.tril_indices(solved.rank, -1)
        texts = format_numbers(round_decimals((unit @ unit.T)[below], 3))
        width = max(map(len, texts))
        cells = np.full((solved.rank, solved.rank), "", dtype=object)
        cells[below] = [text.rjust(width) for text in texts]
        headers = abbreviate(names, _SHORT_NAME)[:-1]
        return Grid(
            [Column(h, list(cells[1:, j]), left=True) for j, h in enumerate(headers)], names[1:]
        )


@dataclass(frozen=True, eq=False, repr=False)
class GlsIntervals(Printed):
    """Lower limits, estimates and upper limits: of `coef`, the `correlation` and `sigma`."""

    level: float
    coef: pd.DataFrame
    correlation: pd.DataFrame
    sigma: pd.Series

    def _parts(self) -> list[Part]:
        middle: list[Part] = [" Correlation structure:", matrix_grid(self.correlation), ""]
        return [
            f"Approximate {100 * self.level:g}% confidence intervals",
            *("", " Coefficients:", matrix_grid(self.coef), ""),
            *(middle if len(self.correlation) else []),
            *(" Residual standard error:", _vector(self.sigma)),
        ]


class LikelihoodTable(AnovaTable):
    """An analysis of variance in nlme's layout."""

    def _parts(self, digits: int = 7, stars: bool = False) -> list[Part]:
        columns = []
        for name, column in self.select_dtypes("number").items():
            values = column.to_numpy()
            known = ~np.isnan(values)
            if name in ("L.Ratio", "p-value") and not known.any():
                continue
            if name == "L.Ratio":
                tests = [f"{i} vs {i + 1}" if tested else "" for i, tested in enumerate(known)]
                columns.append(Column("Test", tests))
            cells = np.full(len(values), "", dtype=object)
            cells[known] = _cells(str(name), values[known], digits)
            columns.append(Column(str(name), list(cells)))
        return [*self.heading, Grid(columns, [str(label) for label in self.index])]


def _cells(name: str, values: Array, digits: int) -> list[str]:
    if name != "p-value":
        return format_numbers(zap_small(values, digits), digits)
    rounded = round_decimals(values, 4)
    return [text if p else "<.0001" for p, text in zip(rounded, format_numbers(rounded))]
