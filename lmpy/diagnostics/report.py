"""One screen on whether a model's assumptions hold."""

import math
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.diagnostics.diagnosis.correlated_residuals import correlated_residuals
from lmpy.diagnostics.diagnosis.curvature import curvature
from lmpy.diagnostics.diagnosis.distribution import non_normality, unequal_variance
from lmpy.diagnostics.diagnosis.evidence import DOUBT, Evidence, Finding
from lmpy.diagnostics.diagnosis.fragility import collinear_predictors, influential_rows
from lmpy.diagnostics.hypothesis_test import caller_name, check_residuals
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.grid import LINE_WIDTH, Column, Grid
from lmpy.printing.numbers import format_p_values
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LocallyLinear, needs
from lmpy.support.arrays import Array

_ROWS = "Influential rows"
_TRY = "  Try: "


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Printed):
    """The findings of `diagnose`. `rows` labels the influential, outlying and lone rows."""

    formula: str
    nobs: int
    rows: pd.Index
    _name: str
    _findings: dict[str, Finding]
    _notes: tuple[str, ...] = ()

    @property
    def flagged(self) -> list[str]:
        """The checks that found something."""
        return [check for check, finding in self._findings.items() if finding.flagged]

    @property
    def table(self) -> ResultTable:
        """A row for each check: whether it is flagged, its size, its p-value and the advice."""
        rows = [
            (bool(f.flagged), f.size, f.p_value, f.effect, self._detail(check), self._calls(f))
            for check, f in self._findings.items()
        ]
        columns = ["flagged", "size", "p_value", "effect", "detail", "remedies"]
        return result_table(rows, list(self._findings), columns)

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
            Column("", [f.verdict for f in found], True, alerts=[bool(f.flagged) for f in found]),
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
                parts += _advice_lines(calls, width)
        return [*parts, *note_lines(self._notes)]

    def __repr__(self) -> str:
        return as_text(self._parts(LINE_WIDTH))


def _advice_lines(calls: list[str], width: int | None) -> list[Part]:
    """The calls in a row, broken only between them."""
    lines = [_TRY + calls[0]]
    for call in calls[1:]:
        if width is None or len(lines[-1]) + len(call) + 2 <= width:
            lines[-1] += f"; {call}"
        else:
            lines.append(" " * len(_TRY) + call)
    return [*lines]


@needs(LocallyLinear)
def diagnose(model: LocallyLinear, /) -> Diagnosis:
    """Check a model for the six usual problems, with the size of each and what to try.

    They are curvature, unequal variance, non-normality, correlated residuals, collinearity and
    influential rows. A problem is flagged when it is both significant at 1% on this design and
    large enough to matter, unless the model's own `vcov=` or `cluster=` allows for it.

    Parameters
    ----------
    model : LmResult or NlsResult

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
    evidence = Evidence.of(model)
    findings, rows = _findings(model, evidence)
    n, used = model.counts.n_obs, evidence.fit.counts.n_obs
    notes = [f"The first four checks use {used:,} of the rows, in evenly spaced runs."] * (used < n)
    if any(finding.allowed for finding in findings.values()):
        notes.append("The model's own covariance takes account of what is marked as allowed.")
    labels = model.frame.index[rows]
    return Diagnosis(model.formula, n, labels, caller_name(model), findings, tuple(notes))


def _findings(model: LocallyLinear, evidence: Evidence) -> tuple[dict[str, Finding], Array]:
    """Each check is made with what the others found taken out, so that a flag names a cause."""
    curve, residuals = curvature(evidence, evidence.clusters, uneven=False)
    variance, pattern = unequal_variance(evidence, residuals)
    correlation = correlated_residuals(evidence, residuals, pattern is not None)
    serial = (correlation.flagged or correlation.allowed) and evidence.clusters is None
    drifts = serial and correlation.size > 0
    doubtful = curve.p_value < DOUBT and (drifts or variance.p_value < DOUBT)
    if doubtful:
        groups = _stretches(len(residuals.values)) if drifts else evidence.clusters
        curve, residuals = curvature(evidence, groups, uneven=True)
    if doubtful or serial:
        residuals = residuals.innovations() if serial else residuals
        variance, pattern = unequal_variance(evidence, residuals)
    spread = np.ones(len(residuals.values)) if pattern is None else pattern.on_rows(evidence.fit)
    influence, rows = influential_rows(model, 1.0 if pattern is None else pattern.on_rows(model))
    return {
        "Curvature": curve,
        "Unequal variance": variance,
        "Non-normality": non_normality(evidence, residuals, spread),
        "Correlated residuals": correlation,
        "Collinearity": collinear_predictors(model),
        _ROWS: influence,
    }, rows


def _stretches(n: int) -> Array:
    """Runs of rows that are long enough to be nearly independent of each other."""
    return np.arange(n) * math.isqrt(n) // n
