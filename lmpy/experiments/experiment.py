"""What a fit with Error() knows of its experiment, and the covariance that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.satterthwaite import MeanSquaresDf
from lmpy.covariance.stored import StoredCovariance
from lmpy.design.spec import DesignSpec
from lmpy.experiments.components import VarianceComponents, unreplicated
from lmpy.experiments.repeated import DOUBT_LEVEL, WithinTerm
from lmpy.experiments.strata import Stratum
from lmpy.experiments.units import ErrorTerm
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note, cautions_among
from lmpy.support.errors import LmpyError, listing
from lmpy.support.saveable import saveable

_REML = "from variance components by REML, with Satterthwaite's degrees of freedom"


@saveable
class PooledFit(NamedTuple):
    """The generalized fit of unbalanced repeated measures, whose F tests `epsilons` correct.

    These are Greenhouse and Geisser's for each of the model's terms, from the complete subjects.
    """

    factorization: Factorization
    components: VarianceComponents
    epsilons: dict[str, float]


@saveable
@dataclass(frozen=True, eq=False)
class Experiment:
    """The strata of the Error() call `text`, and what a printout must say of them.

    `mixing` has a row for the grand mean and then one for each stratum, which gives its variance
    as a combination of the strata's mean squares. `within` holds the repeated measures, or else
    the reason why there are none.
    """

    text: str
    strata: list[Stratum]
    mixing: Array
    within: list[WithinTerm] | str
    notes: list[Note]
    doubted: list[str] | None = None
    """The terms whose sphericity is in doubt. A file of format 2 does not have them."""
    components: VarianceComponents | None = None
    """The variance components, if the coefficients are generalized ones."""
    ordinary: Factorization | None = None
    """The least-squares fit, if the coefficients are generalized ones."""
    own: StoredCovariance | None = None
    """The covariance that gives each contrast its own error, if the errors are not pooled."""
    pooled: PooledFit | None = None
    """What `anova` tests, if sphericity is in doubt in an unbalanced design."""
    refusal: str | None = None
    """The reason why there is no covariance, if there is none."""
    units: list[ErrorTerm] | None = field(default=None, metadata={"per_row": True})
    """The terms that come before the last stratum."""

    def of_response(self, j: int) -> "Experiment":
        """The experiment with the fits of only one of the responses."""
        return replace(self, strata=[stratum.of_response(j) for stratum in self.strata])

    @property
    def within_terms(self) -> list[WithinTerm]:
        """The within-subject terms of a complete design, and none for any other."""
        return [] if isinstance(self.within, str) else self.within

    def stratum_of(self, term: WithinTerm) -> Stratum | None:
        """The stratum whose error is that of the term's own contrasts, and of no others."""
        alike = (one for one in self.strata if one.df == term.df * term.size)
        return next((s for s in alike if math.isclose(s.fits[0].rss, term.rss, rel_tol=1e-6)), None)

    @property
    def in_doubt(self) -> list[str]:
        """The labels of the within-subject terms whose contrasts may well differ in variance."""
        if self.doubted is not None:
            return self.doubted
        return [
            t.label for t in self.within_terms if self.stratum_of(t) and t.p_value < DOUBT_LEVEL
        ]


@dataclass(frozen=True, eq=False, repr=False)
class HasStrata(HasCovariance):
    """A fit whose errors have another variance in each stratum."""

    factorization: Factorization
    experiment: Experiment

    usual_covariance = "that of each error stratum, with Satterthwaite's degrees of freedom"
    meaning = "error strata"
    instead = 'Fit it with aov(), as in aov("y ~ a * b + Error(subject/b)", data).'

    @property
    def is_correlated(self) -> bool:
        return self.experiment.components is not None

    @property
    def least_squares(self) -> Self:
        """The model with the coefficients of least squares, on which sums of squares rest."""
        if (ordinary := self.experiment.ordinary) is None:
            return self
        experiment = replace(self.experiment, components=None, ordinary=None, own=None)
        return replace(self, factorization=ordinary, experiment=experiment)

    def special_covariance(self) -> Covariance:
        experiment = self.experiment
        if experiment.refusal is not None:
            raise LmpyError(experiment.refusal)
        if experiment.own is not None:
            found = experiment.own.on(self)
        elif (components := experiment.components) is not None:
            found = Covariance(
                self, components.freedom, components.variance * np.eye(self.rank), _REML
            )
        else:
            found = strata_covariance(self)
        cautions = *found.cautions, *cautions_among(experiment.notes), *_pooling_cautions(self)
        return replace(found, cautions=cautions)

    @property
    def observation_scale(self) -> tuple[float, float]:
        """The root of all the strata's variances together, with Satterthwaite's df."""
        experiment = self.experiment
        if experiment.components is not None:
            variance, df = experiment.components.total
            return math.sqrt(variance), df
        strata = experiment.strata
        sizes = np.array([self.spec.terms.intercept, *(one.size for one in strata)])
        mixing, dfs = _variance_mixing(experiment)
        parts = (sizes @ mixing) / sizes.sum()
        _require_replicated(strata, sizes @ experiment.mixing)
        return math.sqrt(parts.sum()), float(1 / ((parts / parts.sum()) ** 2 / dfs).sum())


def mixing_of(strata: dict[ErrorTerm, Stratum], spec: DesignSpec) -> Array:
    """Each term of Error() adds its own variance to every stratum that it spans.

    A term that the model also has as a treatment is not random, so it adds none.
    """
    terms = list(strata)
    adds = [[1.0] * len(terms)]
    adds += [
        [t.is_each_row or t.covariates >= s.covariates and t.refines(s) for t in terms]
        for s in terms
    ]
    fixed = set(spec.terms.term_sets)
    random = np.array([bool(strata[t].df) or t.variables not in fixed for t in terms], dtype=bool)
    expected = np.array(adds, dtype=float).reshape(len(terms) + 1, -1)[:, random]
    mixing = np.zeros((len(terms) + 1, len(terms)))
    mixing[:, random] = np.rint(expected @ np.linalg.pinv(expected[1:][random]))
    return mixing


def split_terms(spec: DesignSpec, strata: list[Stratum]) -> list[str]:
    """A phrase for each term that falls in several strata."""
    places: dict[int, list[str]] = {}
    for stratum in strata:
        for number in np.unique(spec.assign[stratum.fits[0].kept]).tolist():
            places.setdefault(number, []).append(stratum.name)
    return [
        f"{spec.terms.labels[number - 1]} (in {' and '.join(names)})"
        for number, names in sorted(places.items())
        if len(names) > 1
    ]


def is_orthogonal(spec: DesignSpec, rank: int, strata: list[Stratum]) -> bool:
    """Whether each effect is estimated in just one stratum, so that least squares is right."""
    return sum(stratum.fits[0].rank for stratum in strata) + spec.terms.intercept == rank


def balance_notes(
    spec: DesignSpec, rank: int, strata: list[Stratum], units: Sequence[ErrorTerm]
) -> list[Note]:
    """What R's summary leaves unsaid: which terms fall in several strata, or which units differ."""
    uneven = [one.label for one in units if np.ptp(one.sizes)]
    is_balanced = not uneven and is_orthogonal(spec, rank, strata)
    better = "" if is_balanced else " anova() has the tests to report."
    if several := split_terms(spec, strata):
        return [
            f"{'' if is_balanced else 'The design is unbalanced. '}These terms fall in several "
            f"strata, and each of their tests uses only part of the data on them: "
            f"{listing(several, 20)}.{better}"
        ]
    if uneven:
        return [
            f"The levels of {listing(uneven)} differ in size, so the tests are approximate.{better}"
        ]
    return []


def _pooling_cautions(model: HasStrata) -> list[Caution]:
    """A caution if sphericity is in doubt, though the contrasts could not get their own errors."""
    experiment, terms = model.experiment, model.spec.terms
    if experiment.own is not None or not (doubted := experiment.in_doubt):
        return []
    factors = {name for label in doubted for name in label.split(":")}
    tested = [t + 1 for t, variables in enumerate(terms.term_sets) if variables & factors]
    text = (
        f"The sphericity of {listing(doubted)} is in doubt, so its pooled error may be wrong for a "
        "single contrast. aov() with pool=False gives each its own, from the outermost units."
    )
    return [
        Caution("sphericity", text, tuple(model.spec.names[np.isin(model.spec.assign, tested)]))
    ]


def require_orthogonal(model: HasStrata, asker: str) -> None:
    """Refuse a design in which least squares would mix the strata."""
    strata = model.experiment.strata
    if not is_orthogonal(model.spec, model.rank, strata):
        raise LmpyError(
            f"{asker} needs each effect in one stratum, but the design is unbalanced: "
            f"{listing(split_terms(model.spec, strata))}. Use emmeans() and anova() of a fit to "
            "the data by aov()."
        )


def stratum_bases(model: HasStrata) -> list[Array]:
    """For the grand mean and each stratum, orthonormal rows that span its share of the effects."""
    require_orthogonal(model, "Without its variance components, a saved fit")
    basis = model.factorization.to_orthonormal
    mean = np.eye(int(model.spec.terms.intercept), model.rank)
    return [mean, *(stratum.fits[0].r @ basis for stratum in model.experiment.strata)]


def _variance_mixing(experiment: Experiment) -> tuple[Array, Array]:
    """`mixing` times the mean squares, and their degrees of freedom, of which none is below 1."""
    mixing = experiment.mixing.copy()
    df = np.maximum([stratum.df for stratum in experiment.strata], 1.0)
    squares = np.array([stratum.fits[0].rss for stratum in experiment.strata]) / df
    # Crossed units can leave the grand mean less than the rows' own variance, or none.
    if mixing[0].min(initial=0) < 0 and mixing[0] @ squares < squares[-1]:
        mixing[0] = mixing[-1]
    return mixing * squares, df


def strata_covariance(model: HasStrata) -> Covariance:
    """The covariance of a balanced design, in which each effect has the variance of its stratum."""
    experiment, bases = model.experiment, stratum_bases(model)
    used = np.asarray(experiment.mixing[[len(basis) > 0 for basis in bases]].any(axis=0))
    _require_replicated(experiment.strata, used if used.any() else ~used)
    mixing, df = _variance_mixing(experiment)
    parts = np.tensordot(mixing[:, used].T, np.array([basis.T @ basis for basis in bases]), 1)
    freedom = MeanSquaresDf.of_parts(parts, df[used], model.df_residual)
    return Covariance(model, freedom, freedom.middle, model.usual_covariance)


def _require_replicated(strata: list[Stratum], needed: Array) -> None:
    if bare := [one.name for one, is_needed in zip(strata, needed) if is_needed and not one.df]:
        raise unreplicated(bare)
