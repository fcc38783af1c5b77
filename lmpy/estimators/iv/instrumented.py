"""What every two-stage fit offers: its first stage, scores, diagnostics and choice of intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import own_covariance, resolve_vcov
from lmpy.design.grouping import names_in_source
from lmpy.design.layout import make_unique
from lmpy.design.matrix import DesignMatrix
from lmpy.design.variables import find_variable
from lmpy.estimators.iv.instrument_tests import (
    InstrumentEvidence,
    InstrumentTests,
    SavedEvidence,
    Stages,
)
from lmpy.estimators.iv.two_stage import FirstStage, endogenous_terms, excluded_instruments
from lmpy.estimators.iv.weak_instruments import WeakInstruments
from lmpy.estimators.lm import lm
from lmpy.estimators.panel.capabilities import InParts
from lmpy.estimators.panel.factors import terms_of
from lmpy.formula.nodes import quote_name
from lmpy.formula.terms import as_operand
from lmpy.printing.numbers import format_number, format_p_values
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import Model, needs
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing

# A first stage is weak below the first F, or below the second times the squared correlation of
# the two stages' errors: Wald intervals fail in proportion to that correlation over the root of F.
WEAK_F, WEAK_F_AT_WORST = 23.1, 104.7
# With s surplus instruments, the bias is about that correlation times the root of s / F, in
# standard errors. This keeps it below a third.
WEAK_F_PER_SURPLUS = 10.0
ANDERSON_RUBIN = ("anderson-rubin", "ar")


class HasInstruments(Model):
    """A fit by two stages. `endogenous` has the positions of the columns that are instrumented."""

    meaning = "instruments"
    instead = 'Give them to ivreg(), as in "y ~ x | z", or to feols(), as in "y ~ 1 | id | x ~ z".'

    endogenous: tuple[int, ...]


@needs(HasInstruments)
def first_stage(model: HasInstruments, /) -> Any:
    """The regression of each endogenous regressor on all the instruments.

    It has the rows, weights, fixed effects and default covariance of the two-stage fit.

    Parameters
    ----------
    model : fit by `ivreg`, or by `feols` with instruments

    Returns
    -------
    fitted model, or dict of them
        A fit by `lm` or `feols`. Several endogenous regressors give a dict of fits by their
        coefficients' names, which `model_table` takes.

    Examples
    --------
    >>> from lmpy import datasets, first_stage, ivreg
    >>> smoking = datasets.load("CigarettesSW")
    >>> m = ivreg("log(packs) ~ log(price/cpi) | I(tax/cpi)", smoking, subset="year == 1995")
    >>> first_stage(m).coefficients.round(3).tolist()
    [4.368, 0.012]
    """
    if not model.endogenous:
        raise LmpyError("No regressor is endogenous, so the fit has no first stage.")
    fits = {model.coef_names[j]: _on_instruments(model, j) for j in model.endogenous}
    return fits if len(fits) > 1 else fits.popitem()[1]


def _on_instruments(model: HasInstruments, column: int) -> Model:
    frame, terms, name = model.frame, terms_of(model.spec), model.coef_names[column]
    source, term = frame.source, model.spec.assign[column]
    if term and terms.term_sets[term - 1] == {name}:
        response = as_operand(name)
    else:  # a column of a factor, a basis or an interaction, which has no expression of its own
        values = frame.in_source(model.design.dot(np.eye(1, model.spec.p, column)[0]))
        name = make_unique([*names_in_source(source), name])[-1]
        response, source = quote_name(name), source.with_columns({name: values})
    instruments = terms.of_instruments
    formula = f"{response} ~ {' + '.join(instruments.written) or 1}"
    if not (instruments.intercept or terms.absorbs):
        formula += " - 1"
    if terms.parts.factors is not None:
        formula += f" | {terms.parts.factors.text}"
    options = {key: value for key, value in model.call.options.items() if key != "offset"}
    if isinstance(contrasts := options.get("contrasts"), Mapping):
        used = [terms.variables[v].text for v in instruments.predictors]
        own = {name: coding for name, coding in contrasts.items() if find_variable(name, used)}
        options["contrasts"] = own or None
    if len(frame.dropped):  # some may lack only a variable that the first stage does not use
        options["subset"] = frame.mask()
    function: Any = model.call.function if terms.parts.dialect == "feols" else lm
    fit: Model = function(formula, source, **options)
    return fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Instrumented(InParts, HasInstruments):
    """A fit whose `factorization` is that of the regressors' projections on the instruments.

    A file keeps the tests under the classical and the default covariance, by their kinds.
    """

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

    @property
    def _endogenous_names(self) -> pd.Index:
        return self.coef_names[list(self.endogenous)]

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
            tests = InstrumentTests(chosen, self, self.stages)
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
        tests = self.evidence(covariance)
        weak = [f"Weak instruments ({name})" for name in self._endogenous_names]
        labels = [*(weak if len(weak) > 1 else ["Weak instruments"]), "Wu-Hausman", "Sargan"]
        rows = np.vstack([tests.first_stage, tests.wu_hausman, tests.sargan])
        return result_table(rows, labels, columns)

    def summary_extras(self, covariance: Covariance | None) -> dict[str, Any]:
        makers: dict[str, Any] = {"diagnostics": self.diagnostics}
        if self.endogenous:
            makers |= {"conditional_f": self._conditional_f, "first_stage_f": self._least_f}
        tests = {name: partial(make, covariance) for name, make in makers.items()}
        return super().summary_extras(covariance) | tests

    def _conditional_f(self, covariance: Covariance | None) -> pd.Series:
        return pd.Series(self._strengths(covariance), self._endogenous_names)

    def _least_f(self, covariance: Covariance | None) -> float:
        return float(self._strengths(covariance).min())

    def instrument_notes(self, covariance: Covariance | None) -> list[str]:
        """What a summary says of the instruments, beside R's table."""
        if not self.endogenous:
            return []
        notes, tests = [], self.evidence(covariance)
        if terms_of(self.spec).parts.dialect == "feols":  # whose summary does not echo the call
            labels = self.spec.terms.labels
            terms = [labels[t] for t in endogenous_terms(self.spec, self.endogenous)]
            by = ", ".join(excluded_instruments(self.spec))
            notes.append(f"{', '.join(terms)} {'are' if terms[1:] else 'is'} instrumented by {by}.")
        if len(self.endogenous) > 1 and tests.conditional is not None:
            strengths = self._conditional_f(covariance).items()
            sizes = [f"{name} {format_number(f, 4)}" for name, f in strengths]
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
        evidence = self.evidence(covariance)
        return WeakInstruments(covariance, self.endogenous, weak, evidence, keeps_wald)


def instrumented_fields(first: FirstStage) -> dict[str, Any]:
    """The fields of an `Instrumented` fit that come from its first stage."""
    worst = max(WEAK_F_AT_WORST, WEAK_F_PER_SURPLUS * len(first.surplus))
    limits = np.maximum(WEAK_F, worst * np.square(first.correlations))
    return {"endogenous": tuple(first.endogenous.tolist()), "weak_below": limits, "first": first}
