"""What every two-stage fit offers: its scores, its diagnostics and Anderson-Rubin intervals."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import own_covariance, resolve_vcov
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.panel.capabilities import InParts
from lmpy.estimators.panel.factors import terms_of
from lmpy.estimators.panel.first_stage import HasInstruments, first_stage
from lmpy.estimators.panel.instrument_tests import (
    InstrumentEvidence,
    InstrumentTests,
    SavedEvidence,
    Stages,
)
from lmpy.estimators.panel.roles import endogenous_terms, excluded_instruments
from lmpy.estimators.panel.two_stage import FirstStage
from lmpy.estimators.panel.weak_instruments import WeakInstruments
from lmpy.linalg.factorization import Factorization
from lmpy.printing.numbers import format_number, format_p_values
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import Model
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import listing

# A first stage is weak below the first F, or below the second times the squared correlation of
# the two stages' errors: Wald intervals fail in proportion to that correlation over the root of F.
WEAK_F, WEAK_F_AT_WORST = 23.1, 104.7
# With s surplus instruments, the bias is about that correlation times the root of s / F, in
# standard errors. This keeps it below a third.
WEAK_F_PER_SURPLUS = 10.0
ANDERSON_RUBIN = ("anderson-rubin", "ar")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Instrumented(InParts, HasInstruments):
    """A fit whose `factorization` is that of the regressors' projections on the instruments.

    A file keeps the tests under the classical and the default covariance, by their kinds.
    """

    factorization: Factorization = field(kw_only=False)
    endogenous: tuple[int, ...]
    weak_below: Array
    first: FirstStage | None = field(metadata={"per_row": True})
    saved_tests: dict[str | None, SavedEvidence] | None = None

    has_own_method = True
    first_stage = first_stage

    @property
    def stages(self) -> Stages:
        """The columns of both stages."""
        raise NotImplementedError

    @property
    def structural_residuals(self) -> Array:
        """The residuals, with a finite value at zero weight."""
        return self.residual_array

    @property
    def rss(self) -> float:
        """The weighted sum of the squared residuals, which are those of the real regressors."""
        return self.factorization.rss

    @property
    def variance(self) -> float:
        return self.rss / self.df_residual if self.df_residual else math.nan

    @property
    def error_scale(self) -> float:
        return math.sqrt(self.variance)

    @cached_property
    def score_design(self) -> DesignMatrix:
        """The regressors, with the endogenous ones replaced by their projections."""
        design, shift = self.centred_design, self.factorization.shift
        columns = {j: v + shift[j] for j, v in zip(self.endogenous, self.stages.projections)}
        mixed = [b for b in design.coded if any(j in columns for j in b.columns.flat)]
        for j in (j for block in mixed for j in block.columns.flat if j not in columns):
            columns[int(j)] = self.stages.regressor(j)
        if design.rows is not None:  # a design's columns hold every row of the data
            for j, values in columns.items():
                columns[j] = np.zeros(design.rows.max() + 1)
                columns[j][design.rows] = values
        numeric = dict(design.numeric) | {j: (values,) for j, values in columns.items()}
        coded = [block for block in design.coded if not any(block is one for one in mixed)]
        return replace(design, numeric=list(numeric.items()), coded=coded)

    # The tests of the instruments

    @cached_property
    def _latest(self) -> dict[bool, InstrumentTests]:
        """The tests under the classical covariance (True), and under the last other one."""
        return {}

    def evidence(self, covariance: Covariance | None) -> InstrumentEvidence:
        """The tests under a covariance, or under the model's default."""
        chosen = covariance or resolve_vcov(self)
        if self.saved_tests is not None:
            return self.saved_tests.get(chosen.kind, self.saved_tests[None])
        tests = self._latest.get(is_classical := chosen.middle is None)
        if tests is None or tests.covariance.middle is not chosen.middle:
            tests = InstrumentTests(chosen, self, self.stages, self.structural_residuals)
            self._latest[is_classical] = tests
        return tests

    def _is_bare(self, covariance: Covariance | None) -> bool:
        """Whether a covariance says nothing of the first stage, as the user's own matrix does."""
        if covariance is None:
            return False
        kinds = self.saved_tests
        return covariance.raw or (kinds is not None and covariance.kind not in kinds)

    def portable(self) -> Model:
        kept = super().portable()
        if self.saved_tests is not None:
            return kept
        live = replace(self, kept_covariance=None)  # a kept one has forgotten how it was made
        both = resolve_vcov(live, "const"), resolve_vcov(live)
        tests = {c.kind: SavedEvidence.of(live.evidence(c)) for c in both}
        return replace(cast(Instrumented, kept), saved_tests=tests)

    def diagnostics(self, covariance: Covariance | None) -> ResultTable:
        """R's table of the weak-instrument, Wu-Hausman and Sargan tests."""
        columns = ["df1", "df2", "statistic", "p-value"]
        if not self.endogenous:
            return result_table(np.zeros((0, 4)), None, columns)
        tests, names = self.evidence(covariance), self.coef_names[list(self.endogenous)]
        weak = [f"Weak instruments ({name})" for name in names]
        labels = [*(weak if len(weak) > 1 else ["Weak instruments"]), "Wu-Hausman", "Sargan"]
        rows = np.vstack([tests.first_stage, tests.wu_hausman, tests.sargan])
        return result_table(rows, labels, columns)

    def summary_extras(self, covariance: Covariance | None) -> Any:
        known = super().summary_extras(covariance)
        extras: dict[str, Callable[[], Any]] = {name: partial(known.get, name) for name in known}
        extras["diagnostics"] = lambda: self.diagnostics(covariance)
        if self.endogenous:
            names = self.coef_names[list(self.endogenous)]
            extras["conditional_f"] = lambda: pd.Series(self._strengths(covariance), names)
            extras["first_stage_f"] = lambda: float(self._strengths(covariance).min())
        return _Lazy(extras)

    def instrument_notes(self, covariance: Covariance | None) -> list[str]:
        """What a summary says of the instruments, beside R's table."""
        if not self.endogenous:
            return []
        notes, tests = [], self.evidence(covariance)
        if terms_of(self.spec).parts.dialect == "feols":  # whose summary does not echo the call
            terms = [
                self.spec.terms.labels[t] for t in endogenous_terms(self.spec, self.endogenous)
            ]
            by = ", ".join(excluded_instruments(self.spec))
            notes.append(f"{', '.join(terms)} {'are' if terms[1:] else 'is'} instrumented by {by}.")
        if len(self.endogenous) > 1 and tests.conditional is not None:
            names = self.coef_names[list(self.endogenous)]
            sizes = [
                f"{name} {format_number(f, 4)}" for name, f in zip(names, tests.conditional[:, 2])
            ]
            notes.append(
                "Sanderson and Windmeijer's conditional F, of each first stage given the others: "
                f"{listing(sizes)}."
            )
        if self._is_bare(covariance):
            notes.append("The diagnostic tests use the classical covariance.")
        elif not math.isnan(tests.hansen[2]):
            j, p = format_number(tests.hansen[2], 4), format_p_values([tests.hansen[3]], 3)[0]
            notes.append(
                f"Sargan's test assumes equal, independent errors. Under this covariance, Hansen's "
                f"J is {j}, p-value: {p}."
            )
        return notes

    # The choice of a method for tests and intervals

    def _strengths(self, covariance: Covariance | None) -> Array:
        """Each endogenous regressor's conditional F, or its plain one in a file of format 2."""
        tests = self.evidence(covariance)
        return (tests.first_stage if tests.conditional is None else tests.conditional)[:, 2]

    def _weak(self, covariance: Covariance | None) -> dict[int, float]:
        """The conditional F of each coefficient whose instruments are weak, by position."""
        sizes = self._strengths(covariance)
        if np.isnan(sizes).any():  # with too few clusters for a test, the classical F must judge
            sizes = np.where(np.isnan(sizes), self._strengths(own_covariance(self)), sizes)
        return {j: f for j, f, least in zip(self.endogenous, sizes, self.weak_below) if f < least}

    def interval_types(self, covariance: Covariance | None) -> tuple[str, ...]:
        if not self.endogenous or self._is_bare(covariance):
            return ("wald",)
        return (*ANDERSON_RUBIN, "wald") if self._weak(covariance) else ("wald", *ANDERSON_RUBIN)

    def inference_method(self, covariance: Covariance, type: str | None) -> WeakInstruments | None:
        if not self.endogenous or self.goodness.perfect or not self.variance > 0:
            return None
        if not (weak := self._weak(covariance)) and type not in ANDERSON_RUBIN:
            return None
        keeps_wald = type == "wald" or self._is_bare(covariance)
        return WeakInstruments(
            covariance, self.endogenous, weak, self.evidence(covariance), keeps_wald
        )


def instrumented_fields(first: FirstStage) -> dict[str, Any]:
    """The fields of an `Instrumented` fit that come from its first stage."""
    worst = max(WEAK_F_AT_WORST, WEAK_F_PER_SURPLUS * len(first.surplus))
    limits = np.maximum(WEAK_F, worst * np.square(first.correlations))
    return {"endogenous": tuple(first.endogenous.tolist()), "weak_below": limits, "first": first}


class _Lazy(Mapping[str, Any]):
    """Values that are computed when they are first read."""

    def __init__(self, makers: dict[str, Callable[[], Any]]) -> None:
        self._makers, self._made = makers, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            self._made[name] = self._makers[name]()
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)
