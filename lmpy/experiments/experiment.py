"""What a fit with Error() knows of its experiment, and the covariance that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.design.spec import DesignSpec
from lmpy.experiments.projection import ErrorTerm
from lmpy.experiments.repeated import WithinTerm
from lmpy.experiments.strata import Stratum
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note, cautions_among
from lmpy.support.errors import LmpyError, listing
from lmpy.support.saveable import saveable

# Mauchly's test has little power, so sphericity is doubted well before it is rejected.
_SPHERICAL = 0.2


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

    def of_response(self, j: int) -> "Experiment":
        """The same for one of the responses."""
        return replace(self, strata=[stratum.of_response(j) for stratum in self.strata])


@dataclass(frozen=True, eq=False, repr=False)
class HasStrata(HasCovariance):
    """A least-squares fit whose errors have another variance in each stratum."""

    experiment: Experiment

    usual_covariance = "that of each error stratum, with Satterthwaite's degrees of freedom"
    meaning = "error strata"
    instead = 'Fit it with aov(), as in aov("y ~ a * b + Error(subject/b)", data).'

    def special_covariance(self) -> Covariance:
        return strata_covariance(self)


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


def balance_cautions(
    spec: DesignSpec, rank: int, strata: list[Stratum], units: Sequence[ErrorTerm]
) -> list[Note]:
    """Which terms fall in several strata, or else which units differ in size."""
    if several := split_terms(spec, strata):
        why = "" if is_orthogonal(spec, rank, strata) else "The design is unbalanced. "
        return [
            f"{why}These terms fall in several strata, and each of their tests uses only part of "
            f"the data on them: {listing(several, 20)}."
        ]
    if uneven := [one.label for one in units if one.sizes.min() != one.sizes.max()]:
        text = f"The levels of {listing(uneven)} differ in size, so the tests are approximate."
        return [Caution("unequal units", text)]
    return []


def has_own_stratum(term: WithinTerm, experiment: Experiment) -> bool:
    """Whether some stratum's error is that of the term's own contrasts, and of no others."""
    return any(
        one.df == term.df * term.size and math.isclose(one.fits[0].rss, term.rss, rel_tol=1e-6)
        for one in experiment.strata
    )


def doubtful_terms(model: HasStrata) -> list[WithinTerm]:
    """The repeated measures whose contrasts may well differ in variance.

    Where only some terms have a stratum of their own, the others are a split plot's subplots.
    """
    experiment = model.experiment
    terms = [] if isinstance(experiment.within, str) else experiment.within
    terms = [one for one in terms if has_own_stratum(one, experiment)] or terms
    return [one for one in terms if not one.mauchly_p_value >= _SPHERICAL]


def sphericity_cautions(model: HasStrata) -> list[Caution]:
    """A caution for each doubtful term, about the coefficients that its pooled error tests."""
    labels = np.array(["", *model.spec.terms.labels])[model.spec.assign]
    return [
        Caution(
            "sphericity",
            f"The sphericity of {one.label} is in doubt, and its pooled error may be wrong for a "
            "single contrast. sphericity() gives the corrected tests.",
            tuple(model.spec.names[np.isin(labels, one.terms)]),
        )
        for one in doubtful_terms(model)
    ]


def require_orthogonal(model: HasStrata) -> None:
    """Refuse a design in which estimates would mix the strata."""
    strata = model.experiment.strata
    if not is_orthogonal(model.spec, model.rank, strata):
        raise LmpyError(
            "Means, standard errors and tests of types 2 and 3 need each effect in one stratum, "
            f"but the design is unbalanced: {listing(split_terms(model.spec, strata))}. They "
            "would mislead. Drop the incomplete units, or use lm() with cluster=, or with the "
            "units as a factor."
        )


def stratum_bases(model: HasStrata) -> list[Array]:
    """For the grand mean and each stratum, orthonormal rows that span its share of the effects."""
    require_orthogonal(model)
    basis = model.factorization.to_orthonormal
    mean = np.eye(int(model.spec.terms.intercept), model.rank)
    return [mean, *(stratum.fits[0].r @ basis for stratum in model.experiment.strata)]


@dataclass(frozen=True, eq=False)
class Satterthwaite(DegreesOfFreedom):
    """The degrees of freedom of a sum of `parts`, each a multiple of an independent mean square."""

    parts: Array
    dfs: Array

    varies: ClassVar[bool] = True

    def of(self, rows: Array) -> Array:
        return self._pooled(np.einsum("sij,ij->si", rows @ self.parts, rows))

    def joint(self, rows: Array) -> tuple[float, float]:
        among = rows @ self.parts @ rows.T
        shares = np.einsum("ij,sji->s", np.linalg.pinv(among.sum(axis=0)), among)
        return 1.0, float(self._pooled(shares[:, None])[0])

    def _pooled(self, shares: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            df = shares.sum(axis=0) ** 2 / ((1 / self.dfs) @ shares**2)
        # Equal degrees of freedom should be the same number, and a single stratum's a whole one.
        return np.asarray(np.round(df, 9))


def strata_covariance(model: HasStrata) -> Covariance:
    """Each effect has the variance of its stratum."""
    strata, mixing = model.experiment.strata, model.experiment.mixing.copy()
    bases = stratum_bases(model)
    df = np.array([stratum.df for stratum in strata], dtype=float)
    squares = np.array([stratum.fits[0].rss for stratum in strata]) / np.maximum(df, 1)
    # Crossed units can leave the grand mean less than the rows' own variance, or none.
    if mixing[0].min(initial=0) < 0 and mixing[0] @ squares < squares[-1]:
        mixing[0] = mixing[-1]
    used = np.asarray(mixing[[len(basis) > 0 for basis in bases]].any(axis=0))
    if bare := [
        s.name for s, needed in zip(strata, used) if not s.df and (needed or not used.any())
    ]:
        raise LmpyError(
            f"The stratum {listing(bare)} has no residual degrees of freedom, so there are no "
            "standard errors. Its units are not replicated."
        )
    projectors = np.array([basis.T @ basis for basis in bases])
    parts = np.tensordot((mixing * squares)[:, used].T, projectors, 1)
    freedom = Satterthwaite(model.df_residual, parts, df[used])
    cautions = (*cautions_among(model.experiment.notes), *sphericity_cautions(model))
    return Covariance(model, freedom, parts.sum(axis=0), model.usual_covariance, cautions=cautions)
