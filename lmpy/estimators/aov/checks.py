"""The residual checks of a fit with Error(), which are made in its last stratum."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lmpy.diagnostics.diagnosis.distribution import non_normality, unequal_variance
from lmpy.diagnostics.diagnosis.evidence import Evidence, predictors_of
from lmpy.diagnostics.diagnosis.fragility import influential_rows
from lmpy.diagnostics.hypothesis_test import caller_name, check_residuals
from lmpy.diagnostics.report import Diagnosis
from lmpy.experiments.experiment import HasStrata
from lmpy.experiments.innermost import InnermostFit

R = TypeVar("R")
_PANELS = {"Unequal variance": 3, "Non-normality": 2}


def innermost_fit(model: HasStrata) -> InnermostFit:
    """The fit in a model's last stratum, where the effects of the units are taken out."""
    return InnermostFit.of(model, model.experiment.units or [], model.experiment.strata[-1])


def in_last_stratum(check: Callable[..., R]) -> Callable[..., R]:
    """A residual check, as a method that makes it in the last stratum of a fit with Error()."""

    def method(model: HasStrata, /, *arguments: Any, **options: Any) -> Any:
        return check(innermost_fit(model), *arguments, **options)

    method.__name__, method.__doc__ = check.__name__, check.__doc__
    return method


def diagnose_strata(model: HasStrata, /) -> Diagnosis:
    """Check the residuals within the smallest units for unequal variance, non-normality and
    influential rows. `sphericity` checks their correlation."""
    fit = innermost_fit(model)
    check_residuals(fit, "diagnose", 3)
    evidence = Evidence(fit, predictors_of(fit), None, False, False, False)
    variance, pattern = unequal_variance(evidence, evidence.residuals)
    spread = np.ones(model.counts.n_obs) if pattern is None else pattern.on_rows(fit)
    influence, rows = influential_rows(fit, spread)
    found = zip(_PANELS.items(), (variance, non_normality(evidence, evidence.residuals, spread)))
    # The remedies for a fit by lm, such as a sandwich or the bootstrap, do not go with Error().
    findings = {
        check: replace(finding, remedies=(f"plot({{m}}, which={panel})",))
        for (check, panel), finding in found
    }
    calls = tuple(call for call in influence.remedies if "influence_measures" not in call)
    findings["Influential rows"] = replace(influence, remedies=calls)
    note = f"These are the residuals of the last stratum, {fit.stratum.name}."
    labels, name = model.frame.index[rows], caller_name(model)
    return Diagnosis(model.formula, model.counts.n_obs, labels, name, findings, (note,))
