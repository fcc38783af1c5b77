"""Confidence limits for the share of the variance that a term explains in the population.

A term's F has a noncentral F distribution, whose noncentrality is the variance that the term
explains, summed over the rows, in units of its error variance. Inverting that distribution gives
exact limits for a term beside its own error (Steiger, Psychological Methods 9, 2004).

A share may also count other errors and terms, whose variance is estimated too. The term's sum of
squares is then compared with an estimate of its expectation that mixes several mean squares, and
the denominator of F gets Satterthwaite's degrees of freedom for that mixture.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from lmpy.experiments.table_effects import Effects
from lmpy.support.arrays import Array

# Beside a chi-square as large as this, only that of the errors varies enough to matter.
_CERTAIN = 1e9


@dataclass
class ShareBase:
    """The variation that each term of `effects` is compared with.

    `errors` and `terms` have a row for each term. They are masks of the strata whose errors count,
    and of the other terms that count.
    """

    effects: Effects
    errors: Array
    terms: Array

    @classmethod
    def with_own_error(cls, effects: Effects, and_subjects: bool = False) -> Self:
        """Each term beside its own error, and if asked that of the outermost units."""
        homes, _, df = effects.by_stratum
        errors = homes[:, None] == np.arange(len(df))
        if and_subjects and effects.strata is not None:
            errors[:, np.flatnonzero(df)[:1]] = True
        return cls(effects, errors, np.zeros((len(homes), len(homes)), dtype=bool))

    @classmethod
    def with_all_errors(cls, effects: Effects, terms: Array | bool) -> Self:
        """Each term beside every error, and the other terms in a mask."""
        homes, _, df = effects.by_stratum
        others = terms & ~np.eye(len(homes), dtype=bool)
        return cls(effects, np.ones((len(homes), len(df)), dtype=bool), others)

    def limits(self, below: float) -> Array:
        """The shares at which each F would be below its value with this probability."""
        return np.array([self._limit(i, below) for i in range(len(self.terms))])

    def _limit(self, i: int, below: float) -> float:
        effects, counted = self.effects, self.terms[i]
        homes, rss, error_df = effects.by_stratum
        home, df = homes[i], effects.df[i]
        if not (error_df[home] > 0 and rss[home] > 0 and effects.squares[i] >= 0):
            return 1.0 if error_df[home] > 0 and effects.squares[i] > 0 else np.nan
        # From here on, variances are in units of the term's own error variance.
        unit = rss[home] / error_df[home]
        variances, squares = rss / unit / np.maximum(error_df, 1), effects.squares / unit
        # A counted term's sum of squares already holds the error on its degrees of freedom.
        sizes = effects.stratum_sizes - np.bincount(homes, effects.df * counted, len(rss))
        parts, noise = sizes * variances * self.errors[i], variances[homes]
        rest = parts.sum() + squares[counted].sum()
        # Half the variance of each independent piece of `rest`, but for the term's own error.
        spreads = np.append(
            np.delete(parts**2 / np.maximum(error_df, 1), home),
            (noise * np.maximum(2 * squares - effects.df * noise, effects.df * noise))[counted],
        )

        def denominator_df(shift: float) -> float:
            odds = shift / rest
            own = (df + odds * parts[home]) ** 2 / error_df[home]
            return float((df + shift) ** 2 / (own + odds**2 * spreads.sum()))

        shift = _noncentrality(squares[i] / df, df, denominator_df, below)
        return float(shift / (shift + rest))


def _noncentrality(f: float, df: float, left: Callable[[float], float], below: float) -> float:
    """The noncentrality at which F is below `f` with this probability.

    `left` gives the denominator's degrees of freedom at any noncentrality.
    """
    from scipy.optimize import brentq

    if f * df > _CERTAIN:
        return float(f * df * special.chdtri(left(f * df), below) / left(f * df))

    def gap(shift: float) -> float:
        # The far tail may underflow to NaN.
        return float(np.nan_to_num(special.ncfdtr(df, left(shift), shift, f))) - below

    if gap(0.0) <= 0:
        return 0.0
    high = f * df + 1
    while gap(high) > 0:
        high *= 2
    return float(brentq(gap, 0, high, rtol=1e-10))
