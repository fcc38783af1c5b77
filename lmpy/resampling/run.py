"""Running a scheme for a target, and the further passes that some intervals need."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from lmpy.inference.summary import has_errors
from lmpy.protocol import LeastSquares, offers
from lmpy.resampling.batched import Formula, moves_of, quadratic_forms
from lmpy.resampling.draws import DrawBatch, Seed, batches
from lmpy.resampling.schemes import Jackknife, NoiseScheme, Scheme, assumes_equal_errors
from lmpy.resampling.targets import BadStatistic, LinearTarget, Statistic, unidentified
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import blas_for, ordered_map, progress

FINE, DEFICIENT, FAILED = 0, 1, 2
_INNER, _JACKKNIFE, _SPARE = 1, 2, 3


@dataclass(eq=False)
class Replicates:
    """A row of `values` for each replicate, its `status`, and the `extra` that was asked for."""

    values: Array
    status: Array
    extra: Array

    @classmethod
    def blank(cls, size: int, width: int, extra: int) -> "Replicates":
        """Room for results."""
        values, more = np.full((size, width), np.nan), np.full((size, extra), np.nan)
        return cls(values, np.full(size, FINE, dtype=np.int8), more)


Extra: TypeAlias = Callable[[Scheme, int], Array]
"""More from a replicate, given the scheme around it and its number."""


@dataclass(eq=False)
class Run:
    """b replicates of a target. The same run always makes the same draws."""

    scheme: Scheme
    target: LinearTarget | Statistic
    b: int
    seed: Seed
    covariances: tuple[Array, Array] | None = None
    """What `effect_covariances` gave, where many targets share it."""

    @property
    def closed_form(self) -> bool:
        """Whether the replicates, and their standard errors, follow from the factorization."""
        return offers(self.scheme.model, LeastSquares) and isinstance(self.target, LinearTarget)

    @property
    def has_formula(self) -> bool:
        """Whether a replicate's standard errors need no inner bootstrap."""
        assumed = has_errors(self.scheme.model) and assumes_equal_errors(self.scheme)
        return self.closed_form or (assumed and isinstance(self.target, LinearTarget))

    @property
    def spare_seed(self) -> Seed:
        """A stream that no replicate draws from."""
        return self.seed.child(0, _SPARE)

    def replicates(self, formula: Formula | None = None) -> Replicates:
        """The target in each replicate, with its variances by any `formula` as the extra."""
        count = len(self.target.estimate)
        found = Replicates.blank(self.b, count, formula.width(count) if formula else 0)
        extra = partial(self._of_fit, formula) if formula else None
        if not self.closed_form:
            return self._one_by_one(found, extra)
        fill = partial(self._at_once, found, formula, extra)
        list(ordered_map(fill, self.batches(), "bootstrap"))
        return found

    def standard_errors(self, corrected: bool, inner: int) -> tuple[Array, Array]:
        """The standard errors of each replicate, and the fit's own by the same rule.

        They come from a `Formula` where there is one, and from an inner bootstrap otherwise.
        """
        if not (self.has_formula and isinstance(self.target, LinearTarget)):
            found = self._with_inner(inner, spread)
            return found.extra, spread(self.replicates().values)
        if self.covariances is None:
            each, own = self._variances(Formula(corrected))
        else:
            loadings = self.target.loadings(self.scheme.model)
            each, (own,) = (quadratic_forms(stack, loadings) for stack in self.covariances)
        return np.sqrt(np.maximum(each, 0)), np.sqrt(np.maximum(own, 0))

    def effect_covariances(self, corrected: bool) -> tuple[Array, Array]:
        """The covariance in the fit's basis Q: a stack for the replicates, and one for the fit."""
        solved = self.scheme.model.factorization
        effects = LinearTarget(solved.coef, np.zeros(solved.rank), solved.raw_r)
        each, own = replace(self, target=effects)._variances(Formula(corrected, joint=True))
        return each.reshape(self.b, solved.rank, -1), own.reshape(1, solved.rank, -1)

    def _variances(self, formula: Formula) -> tuple[Array, Array]:
        return self.replicates(formula).extra, self._of_fit(formula, self.scheme, 0)

    def _of_fit(self, formula: Formula, scheme: Scheme, _: int) -> Array:
        assert isinstance(self.target, LinearTarget)
        return formula.of_fit(scheme, self.target.loadings(scheme.model))

    def calibration(self, inner: int) -> Array:
        """For each replicate, the share of its own replicates that lie below the estimate."""
        found = self._with_inner(inner, partial(share_below, points=self.target.estimate))
        return np.where(np.isnan(found.values), np.nan, found.extra)

    def influence(self) -> Array:
        """How far each value moves without each unit, or without each of some groups of them."""
        scheme = self.scheme
        if scheme.model.is_correlated:
            raise LmpyError("BCa leaves out rows as if they were independent; use another type.")
        jackknife = Jackknife(scheme.model, scheme.units, self.seed.child(0, _JACKKNIFE))
        values = replace(self, scheme=jackknife, b=jackknife.size).replicates().values
        return np.nan_to_num(self.target.estimate - values)

    @property
    def is_symmetric(self) -> bool:
        """Whether the replicates are symmetric about the estimate, whatever the data."""
        scheme = self.scheme
        return self.closed_form and isinstance(scheme, NoiseScheme) and scheme.method != "residuals"

    def evaluate(self, drawn: Array) -> tuple[Scheme, Array, int]:
        """Refit to one draw: the scheme around that fit, the target's values and the status."""
        around = self.scheme.replicate(drawn)
        undetermined = unidentified(around.model, self.scheme.model)
        values = self.target.value(around.model, undetermined, isinstance(around, NoiseScheme))
        return around, values, DEFICIENT if undetermined.any() else FINE

    def batches(self) -> list[DrawBatch]:
        """The batches in which the draws are made."""
        model = self.scheme.model
        return batches(self.b, len(model.frame.y), len(model.coef_array), self.seed)

    def _one_by_one(self, found: Replicates, extra: Extra | None) -> Replicates:
        """Serially, since the user's function need not be safe in threads."""
        draws = (drawn for batch in self.batches() for drawn in self.scheme.draw(batch))
        for i, drawn in enumerate(progress(draws, self.b, "bootstrap")):
            self._refit(found, i, drawn, extra)
        return found

    def _refit(self, found: Replicates, i: int, drawn: Array, extra: Extra | None) -> None:
        try:
            around, found.values[i], found.status[i] = self.evaluate(drawn)
            if extra is not None:
                found.extra[i] = extra(around, i)
        except BadStatistic:
            raise
        except LmpyError:
            found.values[i], found.status[i] = np.nan, FAILED

    def _with_inner(self, size: int, summarize: Callable[[Array], Array]) -> Replicates:
        """The replicates, with a summary of each one's own bootstrap as the extra."""

        def extra(around: Scheme, i: int) -> Array:
            inner = Run(around, self.target, size, self.seed.child(i, _INNER))
            return summarize(inner.replicates().values)

        count = len(self.target.estimate)
        return self._one_by_one(Replicates.blank(self.b, count, count), extra)

    def _at_once(
        self, found: Replicates, formula: Formula | None, extra: Extra | None, batch: DrawBatch
    ) -> None:
        """Fill in one batch from the factorization, and refit the replicates that it misses."""
        scheme, model, target = self.scheme, self.scheme.model, self.target
        assert isinstance(target, LinearTarget)
        drawn, left = scheme.draw(batch), np.arange(batch.size)
        with blas_for(len(drawn) * len(model.frame.y) * model.rank):
            moves = moves_of(scheme, drawn)
        if moves is not None:
            solved, place = model.factorization, slice(batch.start, batch.stop)
            changes = moves.steps @ solved.spread(solved.inverse).T
            found.values[place] = target.from_changes(changes + (solved.coef - target.coefficients))
            if formula:
                found.extra[place] = formula.of_batch(scheme, drawn, moves, target.loadings(model))
            left = left[moves.doubtful]
        for i in left.tolist():
            self._refit(found, batch.start + i, drawn[i], extra)


def centre(values: Array) -> Array:
    """The mean of each column's finite values; NaN if it has none."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, values, 0.0).sum(axis=0) / known.sum(axis=0))


def spread(values: Array) -> Array:
    """The standard deviation of each column's finite values; NaN if it has under two."""
    count = np.isfinite(values).sum(axis=0)
    correction = count / np.where(count > 1, count - 1, np.nan)
    return np.sqrt(centre((values - centre(values)) ** 2) * correction)


def share_below(values: Array, points: Array) -> Array:
    """Where each point falls among its column's values: strictly between 0 and 1."""
    count = np.isfinite(values).sum(axis=0)
    below = (values < points).sum(axis=0) + ((values == points).sum(axis=0) + 1) / 2
    return np.where(count > 0, below / (count + 1), np.nan)
