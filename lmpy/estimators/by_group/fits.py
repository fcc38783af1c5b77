"""One least-squares fit for each group of a frame's rows, and their measures side by side."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.grouping import Grouping
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.panel.factors import in_level_order
from lmpy.inference.estimates import Estimates
from lmpy.linalg.grouped import GroupedFactorization, factor_groups
from lmpy.linalg.rank import RankRule
from lmpy.protocol import Likelihood
from lmpy.protocol.capabilities import gaussian_maximum
from lmpy.protocol.goodness import r_squared
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.caching import cached_property
from lmpy.support.distributions import f_p_value
from lmpy.support.groups import Groups
from lmpy.support.memory import require_memory
from lmpy.support.saveable import saveable
from lmpy.support.threads import progress

# Beyond these rows x columns^2 in the average group, a call of the usual solver costs less.
_MAX_BATCHED_WORK = 150_000


@dataclass(eq=False)
class GroupedRows:
    """A frame, with the groups of its `kept` rows, and in `lost` those of its `dropped` ones."""

    frame: ModelFrame
    kept: Groups
    dropped: Array
    lost: Groups

    @classmethod
    def of(cls, frame: ModelFrame, grouping: Grouping) -> tuple[Self, pd.Index]:
        """The groups and their labels in R's order, even those whose rows are all incomplete."""
        dropped = frame.dropped[grouping.codes[frame.dropped] >= 0]
        if frame.rows is not None:
            grouping = grouping.take(np.concatenate([frame.rows, dropped]))
        order, labels = in_level_order(grouping.labels)
        is_sorted = (np.diff(order) > 0).all()
        codes = grouping.codes if is_sorted else np.argsort(order)[grouping.codes]
        kept, lost = (Groups(part, len(labels)) for part in np.split(codes, [len(frame.y)]))
        return cls(frame, kept, dropped, lost), labels

    def of_group(self, group: int) -> tuple[ModelFrame, Array]:
        """One group's frame, whose data is those rows alone, and their positions in the whole."""
        kept, lost = self.kept.rows_of(group), self.lost.rows_of(group)
        frame = self.frame
        used, lost = kept if frame.rows is None else frame.rows[kept], self.dropped[lost]
        rows = np.union1d(used, lost) if len(lost) else used
        own = replace(frame.take(kept), rows=rows).gathered()
        places = rows.searchsorted(used) if len(lost) else None
        return replace(own, rows=places, dropped=rows.searchsorted(lost)), rows


@saveable
@dataclass(eq=False)
class GroupFits:
    """Each group's factorization, and its counts of rows."""

    solved: GroupedFactorization
    intercept: bool
    n_obs: Array
    n_dropped: Array
    sum_log_weights: Array | None

    @classmethod
    def of(cls, design: DesignMatrix, rows: GroupedRows, rule: RankRule) -> "GroupFits":
        """Fit the groups of the kept rows."""
        frame, n_dropped = rows.frame, rows.lost.sizes
        counted = Groups(frame.of_counted(rows.kept.codes), rows.kept.count)
        n_obs, weights = counted.sizes, frame.counted_weights
        whole = frame.of_counted(design.append([frame.target]))
        logs = None if weights is None else counted.sums(np.log(weights))
        return cls(_solve(whole, counted, weights, rule), rule.intercept, n_obs, n_dropped, logs)

    def counts(self, group: int) -> Counts:
        """The counts of one group's rows."""
        logs = self.sum_log_weights
        n, lost = int(self.n_obs[group]), int(self.n_dropped[group])
        return Counts(n, lost, logs is not None, 0.0 if logs is None else float(logs[group]))

    @cached_property
    def rank(self) -> Array:
        """The number of coefficients that each group can estimate."""
        return np.asarray(self.solved.kept.sum(axis=0))

    @property
    def df(self) -> Array:
        """The residual degrees of freedom."""
        return np.asarray(self.n_obs - self.rank)

    @cached_property
    def rss(self) -> Array:
        """The residual sums of squares, exactly 0 where the fit must be exact."""
        return np.where(self.df > 0, self.solved.rss, 0.0)

    @cached_property
    def variance(self) -> Array:
        """Each group's own estimate of the errors' variance."""
        return np.asarray(self.rss / np.where(self.df > 0, self.df, np.nan))

    @property
    def errors(self) -> Array:
        """The classical standard errors, with a column for each group."""
        return np.asarray(np.sqrt(self.solved.unscaled_variances * self.variance))

    @cached_property
    def _explained(self) -> Array:
        return np.asarray(np.square(self.solved.r[int(self.intercept) :, -1]).sum(axis=0))

    @cached_property
    def _noise(self) -> Array:
        """The sum of squares that rounding the response could leave."""
        r = self.solved.r
        level = r[0, -1] + r[0, 0] * self.solved.shift[-1] if self.intercept else 0.0
        return np.asarray((2 * EPSILON) ** 2 * (level**2 + self._explained + self.rss))

    @cached_property
    def constant(self) -> Array:
        """A mask of the groups whose response varies by no more than its rounding."""
        return np.asarray(self._explained + self.rss <= self._noise)

    @property
    def perfect(self) -> Array:
        """A mask of the groups that have rows to spare, but only rounding error as residuals."""
        return np.asarray((self.df > 0) & (self.rss <= 4 * self._noise))

    def measures(self) -> dict[str, Any]:
        """The columns of `glance`."""
        n, numdf = np.where(self.n_obs > 0, self.n_obs, np.nan), self.rank - self.intercept
        explained = np.where(self.constant, np.nan, self._explained)
        tested = np.where(numdf > 0, numdf, np.nan)
        logs = 0.0 if self.sum_log_weights is None else self.sum_log_weights
        with np.errstate(divide="ignore", invalid="ignore"):
            f = explained / tested / self.variance
            parts: Any = gaussian_maximum(self.rss, n, logs), self.rank + 1, n, "ML"
            likelihood: Any = Likelihood(*parts)
            plain, adjusted = r_squared(explained, self.rss, self.variance, n - self.intercept)
        return {
            "r_squared": np.where(numdf > 0, plain, 0 * n),
            "adj_r_squared": np.where(numdf > 0, adjusted, 0 * n),
            "sigma": np.sqrt(self.variance),
            "statistic": f,
            "p_value": f_p_value(f, tested, self.df),
            "df": tested,
            "log_lik": likelihood.value,
            "aic": likelihood.criterion(2),
            "bic": likelihood.criterion(np.log(n)),
            "deviance": self.rss + 0 * n,
            "df_residual": self.df,
            "nobs": self.n_obs,
        }


@dataclass(frozen=True, eq=False)
class GroupCoefficients(Estimates):
    """Every group's coefficients, one group after another, with their classical errors."""

    fits: GroupFits

    @property
    def values(self) -> Array:
        return self.fits.solved.coef.T.ravel()

    @cached_property
    def errors(self) -> Array:
        return self.fits.errors.T.ravel()

    @cached_property
    def df(self) -> Array:
        return self._for_each_coefficient(np.where(self.fits.df > 0, self.fits.df, np.nan))

    @property
    def is_testable(self) -> Array:
        return self._for_each_coefficient(~self.fits.constant)

    def _for_each_coefficient(self, by_group: Array) -> Array:
        return np.repeat(by_group, len(self.fits.solved.coef))


def _solve(
    whole: DesignMatrix, groups: Groups, weights: Array | None, rule: RankRule
) -> GroupedFactorization:
    """Fit the last column of `whole` on the others."""
    p = whole.p - 1
    require_memory(3 * groups.count * p * p, f"Fitting {p:,} columns in {groups.count:,} groups")
    if whole.n * whole.p**2 <= _MAX_BATCHED_WORK * groups.count:
        require_memory(whole.n * whole.p, "The design of all the groups")
        numeric = np.array([*(j for j, product in whole.numeric if product), p])
        shifted = numeric if rule.intercept else numeric[:0]
        solved, left = factor_groups(whole.dense().T, groups, weights, shifted, rule)
    else:
        solved, left = GroupedFactorization.empty(p, groups.count), np.flatnonzero(groups.sizes)
    if len(left):
        design = DesignMatrix(whole.n, p, whole.numeric, whole.coded, whole.rows)
        for group in progress(left.tolist(), len(left), "lm_list"):
            rows = groups.rows_of(group)
            own = None if weights is None else weights[rows]
            fits = least_squares(design.take(rows), whole.appended[0][rows], own, rule)[0]
            solved.store(group, fits[0])
    return solved
