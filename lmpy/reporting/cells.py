"""The cells of a table of models: estimates with their stars, and what goes below them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.inference.summary import Summary
from lmpy.printing.numbers import format_number
from lmpy.reporting.estimates import limits_of

STATISTICS = {
    "std_error": "Standard errors in parentheses.",
    "statistic": "t statistics in parentheses.",
    "p_value": "P-values in parentheses.",
    "conf_int": "{level}% confidence intervals in brackets.",
}
MEASURES = {
    "nobs": "Observations",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "sigma": "Residual std. error",
    "statistic": "F statistic",
    "p_value": "P-value of F",
    "df": "Model df",
    "df_residual": "Residual df",
    "log_lik": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "deviance": "Deviance",
}
_HUGE = 1e10


@dataclass(frozen=True)
class Style:
    """How numbers are shown. A p-value earns a star for each of the `bounds` that it is below."""

    statistic: str | None
    level: float
    bounds: list[float]
    digits: int

    @property
    def lines(self) -> int:
        """The lines that each coefficient takes."""
        return 1 if self.statistic is None else 2

    def number(self, value: float) -> str:
        """Fixed decimals, unless they would hide the value or run to a great length."""
        if not math.isfinite(value):
            return "NA" if math.isnan(value) else format_number(value)
        fixed = f"{value + 0.0:.{self.digits}f}"
        if value and not (float(fixed) and abs(value) < _HUGE):
            return f"{value:.{max(self.digits - 1, 1)}e}"
        return fixed

    def p_value(self, p: float) -> str:
        """A p-value, or a bound if it is too small for the decimals."""
        least = 10.0 ** -(digits := max(self.digits, 2))
        return "NA" if math.isnan(p) else f"{'<' if p < least else ''}{max(p, least):.{digits}f}"

    def measure(self, name: str, value: Any) -> str:
        """A measure of fit, blank if the model has none."""
        if value is None or isinstance(value, int | str | np.integer):
            return "" if value is None else str(value)
        return self.p_value(value) if name == "p_value" else self.number(value)

    def coefficient_cells(
        self, fit: Summary, positions: list[int | None]
    ) -> tuple[list[str], list[str]]:
        """The cells and their marks for some coefficients, blank where the position is None."""
        columns = fit.table.columns
        p = columns["p_value"]
        estimates, below = columns["estimate"].tolist(), self._below(fit, p.tolist())
        counts = (p[:, None] < np.array(self.bounds)).sum(axis=1).tolist()
        cells: list[str] = []
        marks: list[str] = []
        for i in positions:
            known = i is not None and not math.isnan(estimates[i])
            lines = ("", "") if i is None else (self.number(estimates[i]), below[i] * known)
            cells += lines[: self.lines]
            marks += ("" if i is None else "*" * counts[i], "")[: self.lines]
        return cells, marks

    def _below(self, fit: Summary, p: list[float]) -> list[str]:
        if self.statistic == "conf_int":
            limits = zip(*limits_of(fit, self.level))
            return [f"[{self.number(low)}, {self.number(high)}]" for low, high in limits]
        if self.statistic in ("std_error", "statistic"):
            return [
                f"({self.number(value)})" for value in fit.table.columns[self.statistic].tolist()
            ]
        return [f"({self.p_value(value)})" for value in p]

    def legend(self) -> list[str]:
        """The lines that explain the brackets and the stars."""
        lines = []
        if self.statistic is not None:
            lines.append(STATISTICS[self.statistic].format(level=format_number(100 * self.level)))
        if self.bounds:
            lines.append(", ".join(f"{'*' * k} p < {b:g}" for k, b in enumerate(self.bounds, 1)))
        return lines
