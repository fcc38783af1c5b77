"""Which covariance a fit with Error() gets: that of its strata, of REML, or each contrast's own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from lmpy.covariance.stored import StoredCovariance
from lmpy.experiments.components import VarianceComponents, fit_components, unreplicated
from lmpy.experiments.experiment import Experiment, PooledFit, is_orthogonal
from lmpy.experiments.innermost import InnermostFit, afresh_cautions
from lmpy.experiments.own_errors import clustered_covariance, multivariate_covariance
from lmpy.experiments.projection import ErrorTerm
from lmpy.experiments.repeated import RepeatedMeasures
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import LeastSquares
from lmpy.support.errors import LmpyError, listing


def complete_experiment(
    ordinary: LeastSquares, experiment: Experiment, units: Sequence[ErrorTerm], pool: bool | None
) -> tuple[Factorization, Experiment]:
    """One response's coefficients, and its experiment with all that their covariance needs."""
    measures, random = RepeatedMeasures.of(ordinary, units), _random_terms(ordinary, units)
    innermost = InnermostFit.of(ordinary, experiment.units or [], experiment.strata[-1])
    afresh = afresh_cautions(innermost, measures)
    experiment = replace(
        experiment, within=measures.terms(ordinary), notes=[*experiment.notes, *afresh]
    )
    subject, terms = measures.subject, experiment.within_terms
    is_crossed = not all(one.refines(subject) or subject.refines(one) for one in random)
    if pool is None and not (afresh or is_crossed or innermost.is_perfect):
        terms = terms if measures.is_complete else measures.terms_of_complete_subjects(ordinary)
        experiment = replace(experiment, doubted=measures.doubted(terms))
    is_even = all(one.sizes.min() == one.sizes.max() for one in random)
    is_balanced = is_even and is_orthogonal(ordinary.spec, ordinary.rank, experiment.strata)
    unpooled = _why_unpooled(experiment, subject, random, pool, is_balanced)
    try:
        if not is_balanced and experiment.doubted and terms and measures.has_own_strata:
            epsilons = {label: one.greenhouse_geisser for one in terms for label in one.terms}
            with suppress(LmpyError):  # then anova() has each contrast's own error too
                pooled = PooledFit(*_components(ordinary, experiment, random), epsilons)
                experiment = replace(experiment, pooled=pooled)
        if unpooled is not None:
            return _unpooled(ordinary, experiment, measures, is_balanced, *unpooled)
        if is_balanced:
            return ordinary.factorization, experiment
        return _mixed(ordinary, experiment, random)
    except LmpyError as error:  # the summary needs no covariance, so the refusal waits
        return ordinary.factorization, replace(experiment, refusal=str(error))


def _why_unpooled(
    experiment: Experiment,
    subject: ErrorTerm,
    random: Sequence[ErrorTerm],
    pool: bool | None,
    is_balanced: bool,
) -> tuple[ErrorTerm, str] | None:
    """The independent units and the reason, if each contrast is to have its own error."""
    whole = (one for one in random if one.values is None and all(u.refines(one) for u in random))
    if (outermost := next(whole, None)) is None:
        if pool is False:
            raise LmpyError(
                "pool=False needs subjects or blocks within which all the other terms of Error() "
                "lie, as in Error(subject/time)."
            )
    elif experiment.doubted and outermost is subject:
        return outermost, f"since the sphericity of {listing(experiment.doubted)} is in doubt"
    elif pool is False:
        return outermost, "as pool=False asks"
    elif pool is None and not is_balanced and any(one.values is not None for one in random):
        return outermost, "since the units' slopes are unbalanced"
    return None


def _random_terms(ordinary: LeastSquares, units: Sequence[ErrorTerm]) -> list[ErrorTerm]:
    """The terms of Error() that are not treatments too, single rows, or another term's units."""
    found: list[ErrorTerm] = []
    for one in units:
        is_known = any(one.spans(other) and other.spans(one) for other in found)
        if not (one.is_each_row or is_known or one.variables in ordinary.spec.terms.term_sets):
            found.append(one)
    return found


def _components(
    ordinary: LeastSquares, experiment: Experiment, random: Sequence[ErrorTerm]
) -> tuple[Factorization, VarianceComponents]:
    """The generalized fit with these random terms, unless it is known already."""
    pooled = experiment.pooled
    if pooled is not None and pooled.components.ratios.keys() == {one.label for one in random}:
        return pooled.factorization, pooled.components
    if slopes := [one.label for one in random if one.values is not None]:
        raise LmpyError(
            f"The design is unbalanced, and variance components are fitted only for intercepts, "
            f"not for the slopes {listing(slopes)}. Leave out pool=, or take the slopes out of "
            "Error()."
        )
    if not (last := experiment.strata[-1]).df:
        raise unreplicated([last.name])
    return fit_components(ordinary, random)


def _mixed(
    ordinary: LeastSquares, experiment: Experiment, random: Sequence[ErrorTerm]
) -> tuple[Factorization, Experiment]:
    solved, components = _components(ordinary, experiment, random)
    return solved, replace(experiment, components=components, ordinary=ordinary.factorization)


def _unpooled(
    ordinary: LeastSquares,
    experiment: Experiment,
    measures: RepeatedMeasures,
    is_balanced: bool,
    subject: ErrorTerm,
    reason: str,
) -> tuple[Factorization, Experiment]:
    kind = f"so that each contrast has its own error, {reason}"
    own: StoredCovariance | None = None
    if is_balanced and subject is measures.subject and measures.is_complete:
        own = multivariate_covariance(ordinary, measures, f"unpooled, {kind}")
    if own is not None:
        return ordinary.factorization, replace(experiment, own=own)
    solved, experiment = _mixed(ordinary, experiment, [subject])
    ratio = experiment.components.ratios.get(subject.label, 0.0) if experiment.components else 0.0
    own = clustered_covariance(replace(ordinary, factorization=solved), subject, ratio, kind)
    return solved, replace(experiment, own=own)
