"""What a fit with Error() knows of its experiment, and the covariance that follows from it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import Freedom
from lmpy.design.spec import DesignSpec
from lmpy.experiments.projection import Units
from lmpy.experiments.repeated import WithinTerm
from lmpy.experiments.strata import Stratum
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing
from lmpy.support.saveable import saveable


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
    notes: list[str]

    def of_response(self, j: int) -> "Experiment":
        """The same for one of the responses."""
        return replace(self, strata=[stratum.of_response(j) for stratum in self.strata])


@dataclass(frozen=True, eq=False, repr=False)
class HasStrata(HasCovariance):
    """A least-squares fit whose errors have another variance in each stratum."""

    experiment: Experiment

    meaning = "error strata"
    instead = 'Fit it with aov(), as in aov("y ~ a * b + Error(subject/b)", data).'


def mixing_of(strata: dict[Units, Stratum], spec: DesignSpec) -> Array:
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
class Satterthwaite(Freedom):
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
    kind = "that of each error stratum, with Satterthwaite's degrees of freedom"
    return Covariance(
        model, Satterthwaite(model.df_residual, parts, df[used]), parts.sum(axis=0), kind
    )
