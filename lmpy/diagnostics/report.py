"""One screen on whether a model's assumptions hold."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.diagnostics import design_checks, residual_checks
from lmpy.diagnostics.auxiliary import check_residuals
from lmpy.diagnostics.findings import Finding
from lmpy.diagnostics.hypothesis_test import caller_name
from lmpy.printing.document import Part, Printed, as_text
from lmpy.printing.grid import LINE_WIDTH, Column, Grid
from lmpy.printing.numbers import format_p_values
from lmpy.protocol import LeastSquares, needs

_ROWS = "Influential rows"


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Printed):
    """The findings of `diagnose`. `rows` labels the influential, outlying and lone rows."""

    formula: str
    nobs: int
    rows: pd.Index
    _name: str
    _findings: dict[str, Finding]

    @property
    def flagged(self) -> list[str]:
        """The checks that found something."""
        return [check for check, finding in self._findings.items() if finding.flagged]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each check: whether it is flagged, its size, its p-value and the advice."""
        rows = [
            (bool(f.flagged), f.size, f.p_value, f.effect, self._detail(check), self._calls(f))
            for check, f in self._findings.items()
        ]
        columns = ["flagged", "size", "p_value", "effect", "detail", "remedies"]
        return pd.DataFrame(rows, list(self._findings), columns)

    def _detail(self, check: str) -> str:
        """The rows are named whether or not they are a worry."""
        finding = self._findings[check]
        return finding.detail if finding.flagged or check == _ROWS else ""

    def _calls(self, finding: Finding) -> list[str]:
        calls = finding.remedies if finding.flagged else ()
        return [call.replace("{m}", self._name, 1) for call in calls]

    def _grid(self) -> Grid:
        found = self._findings.values()
        p_values = [
            "" if np.isnan(f.p_value) else format_p_values([f.p_value], 2)[0] for f in found
        ]
        columns = [
            Column("", [f.verdict for f in found], left=True),
            Column("Size", [f.effect for f in found], left=True),
            Column("p-value", p_values),
        ]
        return Grid(columns, list(self._findings), gap=2)

    def _parts(self, width: int | None = None) -> list[Part]:
        """With a `width`, sentences are broken into lines; a browser does that by itself."""
        formula = textwrap.shorten(self.formula, 50, placeholder=" ...")
        parts: list[Part] = [f"Diagnosis of {formula}, on {self.nobs:,} rows:", self._grid(), ""]
        for check, finding in self._findings.items():
            if detail := self._detail(check):
                text = f"{check}: {detail}"
                parts += textwrap.wrap(text, width, subsequent_indent="  ") if width else [text]
            if calls := self._calls(finding):
                parts.append(f"  Try: {'; '.join(calls)}")
        return parts

    def __repr__(self) -> str:
        return as_text(self._parts(LINE_WIDTH))


@needs(LeastSquares)
def diagnose(model: LeastSquares, /) -> Diagnosis:
    """Check a model for the six usual problems, with the size of each and what to try.

    They are curvature, unequal variance, non-normality, correlated residuals, collinearity and
    influential rows. A problem is flagged when it is both significant at 1% and large enough to
    matter.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Diagnosis
        It prints as a report, and has `table`, `flagged` and `rows`.

    Examples
    --------
    >>> from lmpy import datasets, diagnose, lm
    >>> report = diagnose(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    >>> report.flagged
    ['Curvature']
    """
    check_residuals(model, "diagnose", 3)
    influence, rows = design_checks.influential(model)
    findings = {
        "Curvature": residual_checks.curvature(model),
        "Unequal variance": residual_checks.unequal_variance(model),
        "Non-normality": residual_checks.non_normality(model),
        "Correlated residuals": residual_checks.correlation(model),
        "Collinearity": design_checks.collinear(model),
        _ROWS: influence,
    }
    labels = model.frame.index[rows]
    return Diagnosis(model.formula, model.counts.n_obs, labels, caller_name(model), findings)
