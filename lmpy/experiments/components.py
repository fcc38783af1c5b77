"""The variance components of an unbalanced design, by restricted maximum likelihood.

Each term of Error() adds a random intercept, so the errors' covariance is sigma^2 (I + sum of
ratio Z Z'), where Z holds a term's dummies. Two passes reduce the columns to sums by unit. The
term with most levels is then taken out in closed form, and the others leave a sparse system.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lmpy.covariance.profile import Profile, derivatives
from lmpy.covariance.satterthwaite import Satterthwaite
from lmpy.experiments.units import ErrorTerm, dummy_products, sums_by_unit
from lmpy.linalg.factorization import Factorization, generalized
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing
from lmpy.support.saveable import saveable
from lmpy.support.threads import row_slices
from lmpy.support.tuning import CACHED_CELLS

# The logarithm of the largest ratio of two strata's variances that the search tries.
_WIDEST = 25.0
_REACH = 5.0
_SMALL_SYSTEM = 100


@saveable
@dataclass(frozen=True, eq=False)
class VarianceComponents:
    """Each term's variance as a ratio to the rows' own, and what follows for the coefficients.

    `total` is the variance of one observation, with its degrees of freedom.
    """

    ratios: dict[str, float]
    variance: float
    freedom: Satterthwaite
    total: tuple[float, float]


def unreplicated(names: Sequence[str]) -> LmpyError:
    """The refusal of strata whose variance the data cannot show."""
    return LmpyError(
        f"The stratum {listing(names)} has no residual degrees of freedom, so there are no "
        "standard errors. Its units are not replicated."
    )


class RandomIntercepts(Profile):
    """The restricted likelihood of a random intercept for each of some terms.

    For each term, a point holds the logarithm of its expected mean square over what that would be
    without its own variance, were the design balanced. The loss is nearly quadratic in that, even
    where the units within a term vary far more than the rows.
    """

    def __init__(self, ordinary: LeastSquares, terms: Sequence[ErrorTerm]) -> None:
        super().__init__(ordinary, reml=True)
        self.terms, width = sorted(terms, key=lambda one: -one.count), ordinary.rank + 1
        self._finer = [
            [k for k, other in enumerate(self.terms[:j]) if other.refines(one)]
            for j, one in enumerate(self.terms)
        ]
        parts = row_slices(ordinary.design.n, max(4 * width, CACHED_CELLS // width))
        self.sums = list(
            sums_by_unit(self.terms, lambda part: self.columns(part).T, parts).values()
        )
        base, *rest = self.terms
        means, self.within = self.sums[0] / base.sizes, np.zeros((width, width))

        def within_base(part: slice) -> Array:
            """The columns less the base's means. The same pass sums their cross-products."""
            chunk = self.columns(part).T - base.spread(means, part)
            self.within += chunk @ chunk.T
            return np.asarray(chunk)

        beyond = list(sums_by_unit(rest, within_base, parts).values())
        if rest:
            self.beyond = np.hstack(beyond).T
            self._relate(base, rest)

    def _relate(self, base: ErrorTerm, rest: list[ErrorTerm]) -> None:
        """The products of the other terms' dummies with the base's, and within its units."""
        across, own = dummy_products(base, rest)
        if across.shape[0] * across.shape[1] <= CACHED_CELLS / 10:
            across, own = across.toarray(), own.toarray()
        self.across = across
        self.among = own - across.T @ (across * (1 / base.sizes)[:, None])

    def spanned(self) -> list[ErrorTerm]:
        """The terms whose units the model's own columns can fit."""
        leverages = [(s[:-1] ** 2 / one.sizes).sum() for one, s in zip(self.terms, self.sums)]
        return [one for one, h in zip(self.terms, leverages) if h > one.count - 1e-6]

    def ratios(self, point: Array) -> Array:
        """Each term's variance over the rows' own."""
        shares = np.zeros(len(point))
        for j, finer in enumerate(self._finer):
            shares[j] = np.expm1(point[j]) * (1 + shares[finer].sum())
        return np.asarray(shares * [one.count / len(one.codes) for one in self.terms])

    def whiten(self, point: Array) -> tuple[Array, float]:
        products, log_det = self._products(self.ratios(point))
        return np.linalg.cholesky(products).T, log_det

    def _products(self, ratios: Array) -> tuple[Array, float]:
        """The cross-products of the whitened columns, and log |V|, by Woodbury's identity."""
        sizes, sums = self.terms[0].sizes, self.sums[0]
        weights = 1 / (sizes * (1 + ratios[0] * sizes))
        weighted = (sums * weights).T
        products, log_det = self.within + sums @ weighted, np.log1p(ratios[0] * sizes).sum()
        if len(ratios) == 1:
            return products, float(log_det)
        each = np.repeat(ratios[1:], [one.count for one in self.terms[1:]])[:, None]
        system = (self.among + self.across.T @ (self.across * weights[:, None])) * each
        right = self.beyond + self.across.T @ weighted
        solution, further = _solve_with_identity(system, right * each)
        return products - right.T @ solution, float(log_det + further)

    def peak(self) -> tuple[Array, Array]:
        """The likeliest point and its covariance, which is NaN for a variance of zero."""
        from scipy import optimize

        # In these units the curvature is about 1, so that the first step is nearly Newton's.
        units = np.sqrt([one.count / 2 for one in self.terms])
        point = highest = np.ones(len(units))
        # Far beyond the peak the loss is rounding noise, so the bounds widen only as they are met.
        while ((point > highest - 1e-6) & (highest < _WIDEST)).any():
            highest = np.minimum(np.maximum(highest, point + _REACH), _WIDEST)
            found = optimize.minimize(
                lambda x: self.loss(x / units),
                point * units,
                method="L-BFGS-B",
                bounds=[(0.0, limit) for limit in highest * units],
                options={"ftol": 1e-13, "gtol": 1e-3, "eps": 1e-5},
            )
            point = found.x / units
        return self._newton_step(self._newton_step(point)[0])

    def _newton_step(self, point: Array) -> tuple[Array, Array]:
        """A point that is nearer the peak, and the covariance that the curvature here gives."""
        free = point > 1e-7
        spread = self.spread(point, free)
        if (lost := (free & np.isnan(spread.diagonal())) | (point > _WIDEST - 1)).any():
            names = [one.label for one, is_lost in zip(self.terms, lost) if is_lost]
            raise LmpyError(
                f"The variance of {listing(names)} cannot be told from that of the rows, so there "
                "are no standard errors. The response must vary within the units."
            )
        slopes, nearer = derivatives(self.loss, point, free), point.copy()
        nearer[free] = np.maximum(point[free] - spread[np.ix_(free, free)] @ slopes, 0.0)
        # Staying put spares the derivatives at a new point, which are known here already.
        is_there = np.abs(nearer - point).max() < 1e-6
        return point if is_there else min(nearer, point, key=self.loss), spread


def _solve_with_identity(system: Any, right: Array) -> tuple[Array, float]:
    """Solve with the identity plus a dense or sparse matrix, and give the log determinant."""
    from scipy import linalg, sparse
    from scipy.sparse.linalg import splu

    size = system.shape[0]
    if sparse.issparse(system) and size > _SMALL_SYSTEM and system.nnz < size * size / 20:
        whole = sparse.csc_array(system + sparse.identity(size))
        # The matrix is similar to a positive definite one, so it needs no pivoting.
        factors = splu(whole, permc_spec="COLAMD", diag_pivot_thresh=0.0)
        return factors.solve(right), float(np.log(np.abs(factors.U.diagonal())).sum())
    whole = (system.toarray() if sparse.issparse(system) else system) + np.eye(size)
    factors = linalg.lu_factor(whole, check_finite=False)
    solution = linalg.lu_solve(factors, right, check_finite=False)
    return solution, float(np.log(np.abs(factors[0].diagonal())).sum())


def fit_components(
    ordinary: LeastSquares, terms: Sequence[ErrorTerm]
) -> tuple[Factorization, VarianceComponents]:
    """The generalized fit, with a random intercept for each of these terms."""
    df, solved = ordinary.df_residual, ordinary.factorization
    if not terms or ordinary.goodness.perfect or ordinary.goodness.constant:
        rank, variance = ordinary.rank, ordinary.variance
        freedom = Satterthwaite(df, np.eye(rank), np.zeros((0, rank, rank)), df)
        return solved, VarianceComponents({}, variance, freedom, (variance, df))
    profile = RandomIntercepts(ordinary, terms)
    if spanned := profile.spanned():
        raise unreplicated([one.label for one in spanned])
    point, spread = profile.peak()

    def total_at(x: Array) -> Array:
        return np.asarray(profile.reduced(x)[0][-1:, -1:] ** 2 / df * (1 + profile.ratios(x).sum()))

    solved = generalized(solved, profile.reduced(point)[0])
    effects_at = partial(profile.effects_covariance, point)
    freedom = profile.satterthwaite(effects_at, point, spread, Satterthwaite)
    total = profile.satterthwaite(total_at, point, spread, Satterthwaite)
    ratios = dict(zip((one.label for one in profile.terms), profile.ratios(point).tolist()))
    whole = float(total.middle[0, 0]), float(total.of(np.ones((1, 1)))[0])
    return solved, VarianceComponents(ratios, solved.rss / df, freedom, whole)
