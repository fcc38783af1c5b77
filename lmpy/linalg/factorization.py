"""What a least-squares fit leaves behind. Nothing here has the length of the data."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.memory import require_memory


@dataclass(eq=False)
class Basis:
    """The QR factorization of the weighted, shifted design, and a fit's place in its basis.

    With an intercept, numeric columns and the response are shifted to lie near zero, so that a
    large mean costs no digits: `sqrt(W) (X - shift) = Q r` and `effects = Q' sqrt(W) (y -
    y_shift)`. A shift changes only the first row of `r` and the intercept.

    `r` is rank x p and has a column for every column of the design. `r[:, kept]` is upper
    triangular; the other columns say how each aliased column is made from the kept ones.
    """

    r: Array
    kept: Array
    effects: Array
    shift: Array
    y_shift: float
    centred_coef: Array
    """The kept columns' coefficients, for `y - y_shift` on `X - shift`."""
    coef: Array
    """All p coefficients for `y` on `X`, with NaN for the aliased columns."""

    @staticmethod
    def at(coef: Array, r: Array) -> "Basis":
        """The basis of unshifted columns of full rank, whose triangle is `r`."""
        return Basis(r, np.arange(len(coef)), r @ coef, np.zeros(len(coef)), 0.0, coef, coef)

    @property
    def rank(self) -> int:
        """The number of kept columns."""
        return len(self.kept)

    @property
    def pivots(self) -> Array:
        """The diagonal of the triangle: what the earlier columns leave of each kept one, signed."""
        return np.asarray(self.r[np.arange(self.rank), self.kept])

    @property
    def aliased(self) -> Array:
        """A mask of the columns that were dropped."""
        return np.isnan(self.coef)

    @cached_property
    def centred_inverse(self) -> Array:
        """The inverse of `r[:, kept]`: the shifted, weighted, kept columns times this are Q."""
        return invert_upper(self.r if self.rank == self.r.shape[1] else self.r[:, self.kept])

    @property
    def to_orthonormal(self) -> Array:
        """The matrix that turns a whole shifted design into Q. Aliased columns get zeros."""
        return self.spread(self.centred_inverse)

    @cached_property
    def inverse(self) -> Array:
        """The inverse of R for the raw columns: `inverse @ inverse.T` is the inverse of X'WX."""
        inverse = self.centred_inverse.copy(order="K")
        if len(inverse):
            inverse[0] -= self.shift[self.kept].dot(inverse)
        return inverse

    @cached_property
    def unscaled_variances(self) -> Array:
        """The diagonal of the inverse of X'WX, for the kept columns."""
        return column_squares(self.inverse.T)

    @property
    def raw_r(self) -> Array:
        """`r` for the columns as the user knows them, without the shift."""
        r = self.r.copy()
        r[:1] += r[:1, :1] * self.shift
        return r

    @property
    def raw_effects(self) -> Array:
        """`effects` for the response without the shift."""
        effects = self.effects.copy()
        effects[:1] += self.r[:1, :1].ravel() * self.y_shift
        return effects

    def spread(self, values: Array, fill: float = 0.0) -> Array:
        """Rows that belong to the kept columns, spread out to one row for every column."""
        if self.rank == len(self.coef):
            return values
        full = np.full((len(self.coef), *values.shape[1:]), fill)
        full[self.kept] = values
        return full

    @cached_property
    def dependence(self) -> Array:
        """The shifted, kept columns times this are the shifted, aliased ones."""
        return solve_upper(self.r[:, self.kept], self.r[:, self.aliased])

    @cached_property
    def null_space(self) -> Array:
        """For each aliased column, the combination of shifted columns that is zero.

        With far more columns than rows this is nearly p x p, which `dependence` never is.
        """
        aliased = np.flatnonzero(self.aliased)
        what = f"Relating the {len(aliased):,} aliased columns to the others"
        require_memory(len(self.coef) * len(aliased), what, "Use fewer terms, ridge() or lasso().")
        basis = self.spread(-self.dependence)
        basis[aliased, np.arange(len(aliased))] = 1.0
        return basis


@dataclass(eq=False)
class Factorization(Basis):
    """The basis of a least-squares fit, and the sum of squares that lies outside it."""

    rss: float

    @classmethod
    def solve(
        cls, r: Array, kept: Array, effects: Array, rss: float, shift: Array, y_shift: float
    ) -> "Factorization":
        """Complete a factorization with its coefficients."""
        full_rank = len(kept) == r.shape[1]
        centred = solve_upper(r if full_rank else r[:, kept], effects)
        if full_rank:
            coef = centred.copy()
        else:
            coef = np.full(r.shape[1], np.nan)
            coef[kept] = centred
        if len(kept):
            coef[0] += y_shift - (shift if full_rank else shift[kept]).dot(centred)
        return cls(r, kept, effects, shift, y_shift, centred, coef, rss)


def generalized(ordinary: Factorization, r: Array) -> Factorization:
    """The fit under another covariance of the errors, given the ordinary one.

    `r` is the triangle of the ordinary fit's Q and residuals, after they have been whitened.
    """
    effects, rss = r[:-1, :-1] @ ordinary.effects + r[:-1, -1], float(r[-1, -1] ** 2)
    return Factorization.solve(
        r[:-1, :-1] @ ordinary.r, ordinary.kept, effects, rss, ordinary.shift, ordinary.y_shift
    )


def solve_upper(r: Array, right: Array, transposed: bool = False) -> Array:
    """Solve `r x = right`, or `r' x = right`, for upper triangular `r`."""
    if not right.size:
        return np.zeros(right.shape)
    # Not LAPACK's dtrtrs, which wakes every thread however small the problem.
    if right.ndim == 1:
        solution: Array = blas.dtrsv(r, right, trans=int(transposed))
    else:
        solution = blas.dtrsm(1.0, r, right, trans_a=int(transposed))
    return solution


def invert_upper(r: Array) -> Array:
    """The inverse of an upper triangular matrix."""
    inverse: Array = lapack.dtrtri(r)[0] if r.size else np.zeros(r.shape)
    return inverse
