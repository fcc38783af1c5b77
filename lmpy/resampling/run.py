"""Running a scheme for a target, and the further passes that some intervals need."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from lmpy.protocol import LeastSquares, offers
from lmpy.resampling import batched
from lmpy.resampling.draws import Batch, Seed, batches
from lmpy.resampling.noise import NoiseScheme
from lmpy.resampling.refit import BadStatistic, unidentified
from lmpy.resampling.rows import Jackknife, RowScheme
from lmpy.resampling.targets import LinearTarget, Statistic
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import blas_for, ordered_map, progress

Scheme: TypeAlias = RowScheme | NoiseScheme

FINE, DEFICIENT, FAILED = 0, 1, 2
_INNER, _JACKKNIFE, _SPARE = 1, 2, 3


@dataclass(eq=False)
class Replicates:
    """A row of `values` for each replicate, its `status`, and the `extra` that was asked for."""

    values: Array
    status: Array
    extra: Array

    @classmethod
    def blank(cls, size: int, width: int, extra: bool) -> "Replicates":
        """Room for results."""
        values, more = np.full((size, width), np.nan), np.full((size, width * extra), np.nan)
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

    @property
    def closed_form(self) -> bool:
        """Whether the replicates, and their standard errors, follow from the factorization."""
        return offers(self.scheme.model, LeastSquares) and isinstance(self.target, LinearTarget)

    @property
    def spare_seed(self) -> Seed:
        """A stream that no replicate draws from."""
        return self.seed.child(0, _SPARE)

    def replicates(self) -> Replicates:
        """The target in each replicate."""
        if self.closed_form:
            return self._collect(ordered_map(self._at_once, self.batches(), "bootstrap"), False)
        return self._one_by_one(None)

    def studentized(self, inner: int) -> tuple[Array, Array]:
        """Each replicate's t statistic, and the fit's standard errors by the same rule.

        Those have a formula for least squares, and come from an inner bootstrap otherwise.
        """
        if self.closed_form:
            work = partial(self._at_once, errors=True)
            found = self._collect(ordered_map(work, self.batches(), "bootstrap"), True)
            errors = self._own_errors(self.scheme, 0)
        else:
            found = self._one_by_one(lambda *at: spread(self._inner(inner, *at)))
            errors = spread(self.replicates().values)
        with np.errstate(divide="ignore", invalid="ignore"):
            return (found.values - self.target.estimate) / found.extra, errors

    def calibration(self, inner: int) -> Array:
        """For each replicate, the share of its own replicates that lie below the estimate."""
        estimate = self.target.estimate
        return self._one_by_one(lambda *at: share_below(self._inner(inner, *at), estimate)).extra

    def acceleration(self) -> Array:
        """BCa's acceleration: a sixth of the skewness of the jackknife's influence values."""
        scheme = self.scheme
        symmetric = isinstance(scheme, NoiseScheme) and scheme.method != "residuals"
        if self.closed_form and symmetric:
            return np.zeros(len(self.target.estimate))
        if scheme.model.is_correlated:
            raise LmpyError("BCa leaves out rows as if they were independent; use another type.")
        jackknife = Jackknife(scheme.model, scheme.units, self.seed.child(0, _JACKKNIFE))
        values = replace(self, scheme=jackknife, b=jackknife.size).replicates().values
        influence = np.nan_to_num(self.target.estimate - values)
        size = np.linalg.norm(influence, axis=0)
        return np.asarray(((influence / np.where(size > 0, size, 1)) ** 3).sum(axis=0) / 6)

    def evaluate(self, drawn: Array) -> tuple[Scheme, Array, int]:
        """Refit to one draw: the scheme around that fit, the target's values and the status."""
        around = self.scheme.replicate(drawn)
        undetermined = unidentified(around.model, self.scheme.model)
        values = self.target.value(around.model, undetermined, isinstance(around, NoiseScheme))
        return around, values, DEFICIENT if undetermined.any() else FINE

    def batches(self) -> list[Batch]:
        """The batches in which the draws are made."""
        model = self.scheme.model
        return batches(self.b, len(model.frame.y), len(model.coef_array), self.seed)

    def _collect(self, parts: Iterator[Replicates], extra: bool) -> Replicates:
        whole, start = Replicates.blank(self.b, len(self.target.estimate), extra), 0
        for part in parts:
            place = slice(start, start := start + len(part.status))
            whole.values[place], whole.status[place] = part.values, part.status
            whole.extra[place] = part.extra
        return whole

    def _one_by_one(self, extra: Extra | None) -> Replicates:
        """Serially, since the user's function need not be safe in threads."""
        found = Replicates.blank(self.b, len(self.target.estimate), extra is not None)
        draws = (drawn for batch in self.batches() for drawn in self.scheme.draw(batch))
        for i, drawn in enumerate(progress(draws, self.b, "bootstrap")):
            self._refit(found, i, drawn, extra)
        return found

    def _refit(self, found: Replicates, i: int, drawn: Array, extra: Extra | None) -> None:
        try:
            around, found.values[i], found.status[i] = self.evaluate(drawn)
            if extra is not None:
                found.extra[i] = np.where(np.isnan(found.values[i]), np.nan, extra(around, i))
        except BadStatistic:
            raise
        except LmpyError:
            found.values[i], found.status[i] = np.nan, FAILED

    def _inner(self, size: int, around: Scheme, i: int) -> Array:
        return Run(around, self.target, size, self.seed.child(i, _INNER)).replicates().values

    def _at_once(self, batch: Batch, errors: bool = False) -> Replicates:
        scheme, model, target = self.scheme, self.scheme.model, self.target
        assert isinstance(target, LinearTarget)
        drawn = scheme.draw(batch)
        found = Replicates.blank(batch.size, len(target.estimate), errors)
        left = np.arange(batch.size)
        if (moves := self._moves(drawn)) is not None:
            solved = model.factorization
            changes = moves.steps @ solved.spread(solved.inverse).T
            found.values = target.from_changes(changes + (solved.coef - target.coefficients))
            if errors:
                found.extra = self._batch_errors(drawn, moves, target.loadings(model))
            left = left[moves.doubtful]
        for i in left.tolist():
            self._refit(found, i, drawn[i], self._own_errors if errors else None)
        return found

    def _moves(self, drawn: Array) -> batched.Moves | None:
        scheme, model = self.scheme, self.scheme.model
        with blas_for(len(drawn) * len(model.frame.y) * model.rank):
            if isinstance(scheme, NoiseScheme):
                return batched.move_by_errors(model, drawn)
            if model.rank > batched.MAX_RANK or len(drawn) < batched.MIN_BATCH:
                return None
            return batched.move_by_counts(model, scheme.units.to_rows(drawn))

    def _batch_errors(self, drawn: Array, moves: batched.Moves, loadings: Array) -> Array:
        scheme, model = self.scheme, self.scheme.model
        explained = batched.along_rows(model, moves.steps)
        if isinstance(scheme, NoiseScheme):
            return _errors(scheme, drawn - explained, loadings)
        residuals = model.weighted_residuals - explained
        return batched.sandwich_errors(
            model, residuals, loadings, scheme.units, drawn, moves.inverses
        )

    def _own_errors(self, scheme: Scheme, _: int) -> Array:
        assert isinstance(self.target, LinearTarget)
        residuals = scheme.model.weighted_residuals[None]
        return np.asarray(_errors(scheme, residuals, self.target.loadings(scheme.model))[0])


def _errors(scheme: Scheme, residuals: Array, loadings: Array) -> Array:
    """Standard errors on the model's own design, assuming no more than the scheme does."""
    if isinstance(scheme, NoiseScheme) and scheme.method != "wild":
        return batched.classical_errors(scheme.model, residuals, loadings)
    return batched.sandwich_errors(scheme.model, residuals, loadings, scheme.units)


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
