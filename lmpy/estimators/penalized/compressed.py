"""The data as a few rows with the same cross-products, which is all that these estimators need.

A *block* is a matrix whose columns are a constant, the predictors and the response, all weighted
and shifted alike. Blocks of different rows are merged by stacking them, so one pass over the data
serves every fold of a cross-validation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.least_squares import choose_shift, least_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.design.spec import DesignSpec
from lmpy.linalg.householder import triangle
from lmpy.linalg.rank import NOISE, RankRule
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError
from lmpy.support.threads import progress, row_slices
from lmpy.support.tuning import CACHED_CELLS
from lmpy.validation.folds import assign_folds, mean_and_error

MAX_WRITTEN_CELLS = 200_000
# With fewer rows than this in a fold, glmnet takes the standard error over rows, not folds.
_MIN_FOLD_ROWS = 3
# A least-squares fit loses half as many digits as the sum of its variance inflations has.
_MAX_INFLATION = 1e12


class Spectrum(NamedTuple):
    """The singular values of the scaled predictors, and the response along each component.

    Each row of `directions` turns the unscaled predictors into one component.
    """

    values: Array
    directions: Array
    effects: Array
    rss: float

    def shrunk(self, penalties: Array) -> Array:
        """The ridge slopes for each penalty. With none, the shortest least-squares slopes."""
        along = self.values * self.effects / (self.values**2 + penalties[:, None])
        return np.asarray(along @ self.directions)


@dataclass(eq=False)
class Moments:
    """Predictors `x` and response `y` in a few weighted rows, centred if there is an intercept.

    `centre` holds the means that were taken out, `spread` the standard deviations (exactly 0 for
    a constant), and `size` the root mean squares of `x` and `y`. In each the response comes last.
    """

    x: Array
    y: Array
    centre: Array
    spread: Array
    size: Array
    total: float
    n: int

    def spectrum(self, scales: Array) -> Spectrum:
        """Decompose the predictors over their scales; one with scale 0 is left out."""
        factors = reciprocal(scales)
        # LAPACK is quicker on a tall matrix, and this one may have far more columns than rows.
        right, values, left = np.linalg.svd((self.x * factors).T, full_matrices=False)
        rank = np.count_nonzero(values > NOISE * values.max(initial=0))
        effects = left[:rank] @ self.y
        rest = self.y - effects @ left[:rank]
        return Spectrum(values[:rank], right.T[:rank] * factors, effects, float(rest @ rest))

    def with_intercepts(self, slopes: Array) -> Array:
        """Each row of slopes, after the constant that goes with it."""
        constants = self.centre[-1] - slopes @ self.centre[:-1]
        return np.concatenate([constants[:, None], slopes], axis=1)

    def explained(self, rss: Array) -> Array:
        """The share of the response's sum of squares that fits with these RSS explain."""
        return np.asarray(np.maximum(1 - rss / (self.size[-1] ** 2 * self.total or np.nan), 0))


def reciprocal(scales: Array) -> Array:
    """One over each scale, and 0 for a scale of 0."""
    return np.asarray(1 / np.where(scales > 0, scales, np.inf))


class Compressed:
    """A frame's rows as blocks, with `shift` taken from their columns, and their `moments`."""

    def __init__(self, spec: DesignSpec, frame: ModelFrame, design: DesignMatrix) -> None:
        self.spec, self.frame, self.y = spec, frame, frame.target
        self.intercept = spec.terms.intercept
        self.design = design if self.intercept else design.append([np.ones(design.n)])
        whole, self.shift = self._factor(self.design, self.y, frame.weights)
        self.moments = self.moments_of(whole, frame.n_obs)
        if not self.moments.size[:-1].any():
            raise LmpyError(
                f"{spec.terms.formula} has no predictor that varies, so none to shrink."
            )

    def _factor(self, design: DesignMatrix, y: Array, weights: Array | None) -> tuple[Array, Array]:
        block, shift = _by_fit(design, y, weights, self.intercept) or _by_reflections(
            design.append([y]), weights, self.intercept
        )
        return self._constant_first(block), shift

    def _constant_first(self, block: Array) -> Array:
        if not self.intercept:
            block[:, :-1] = np.roll(block[:, :-1], 1, axis=1)
        return block

    def moments_of(self, block: Array, n: int) -> Moments:
        """The moments of the n rows that a block stands for."""
        # A wide block cannot be made shorter, so it is only turned to put the constant in one row.
        wide = len(block) < block.shape[1]
        r = _constant_in_first_row(block) if wide else triangle(np.array(block, order="F"))
        total, means, centred = r[0, 0] ** 2, r[0, 1:] / r[0, 0], r[1:, 1:]
        spread = np.sqrt(column_squares(centred) / total)
        spread[spread <= NOISE * (np.abs(means) + np.abs(self.shift[1:]))] = 0.0
        if self.intercept:
            return Moments(centred[:, :-1], centred[:, -1], means, spread, spread, total, n)
        return Moments(r[:, 1:-1], r[:, -1], 0 * means, spread, np.hypot(means, spread), total, n)

    def written_out(self, rows: Array) -> Array:
        """The block of some rows, with one row for each of them."""
        block = self.design.append([self.y]).shifted(self.shift).take(rows).dense()
        return self._constant_first(self.frame.rooted(block, rows))

    def factored(self, rows: Array) -> Array:
        """The block of some rows, with about as many rows as columns."""
        weights = self.frame.weights_at(rows)
        block, shift = self._factor(self.design.take(rows), self.y[rows], weights)
        return np.asarray(block + np.outer(block[:, 0], shift - self.shift))


def _by_fit(
    design: DesignMatrix, y: Array, weights: Array | None, intercept: bool
) -> tuple[Array, Array] | None:
    """A block and its shift from least squares, or None if that is too ill-conditioned to trust."""
    with np.errstate(all="ignore"):
        try:  # collinear columns are welcome here, so only rounding noise is dropped
            (fit,), _ = least_squares(design, y, weights, RankRule(0.0, intercept, {}))
        except LmpyError:
            return None
        if not column_squares(fit.r)[fit.kept] @ fit.unscaled_variances < _MAX_INFLATION:
            return None
    block = np.zeros((fit.rank + 1, design.p + 1), order="F")
    block[:-1, :-1], block[:-1, -1], block[-1, -1] = fit.r, fit.effects, np.sqrt(fit.rss)
    return block, np.append(fit.shift, fit.y_shift)


def _by_reflections(
    whole: DesignMatrix, weights: Array | None, intercept: bool
) -> tuple[Array, Array]:
    """A block and its shift by QR alone, which is slower but sound for any columns."""
    shift, block = choose_shift(whole, weights, intercept), np.zeros((0, whole.p))
    for part in row_slices(whole.n, max(4 * whole.p, CACHED_CELLS // whole.p)):
        rows = whole.dense(part) - shift
        rows *= 1.0 if weights is None else np.sqrt(weights[part, None])
        block = triangle(np.vstack([block, rows]))
    if not np.isfinite(column_squares(block)).all():
        raise LmpyError("The squares of the design's columns overflow; rescale the variables.")
    return block, shift


def _constant_in_first_row(block: Array) -> Array:
    """The rows after one Householder reflection."""
    normal = block[:, 0].copy()
    normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
    change = np.outer(normal, 2 / (normal @ normal) * (normal @ block))
    return np.asarray(np.subtract(block, change, out=change))


def all_but_each(blocks: Sequence[Array], outside: Sequence[Array] = ()) -> Iterator[Array]:
    """For each block in turn, the others merged. Halving keeps the work near linear."""
    if len(blocks) == 1:
        yield np.concatenate(outside)
        return
    if len(outside) > 1 and sum(map(len, outside)) > blocks[0].shape[1]:
        outside = [triangle(np.asfortranarray(np.concatenate(outside)))]
    half = len(blocks) // 2
    yield from all_but_each(blocks[:half], [*outside, *blocks[half:]])
    yield from all_but_each(blocks[half:], [*outside, *blocks[:half]])


def held_out_rows(frame: ModelFrame, folds: Any, seed: Any) -> list[Array]:
    """The rows of positive weight in each fold."""
    weights, every = frame.every_weight, assign_folds(frame, folds, seed=seed).held_out()
    held = [counted for rows in every if len(counted := rows[weights[rows] > 0])]
    if len(held) < 2:
        raise LmpyError("Only one fold has rows of positive weight, which leaves none to train on.")
    return held


def cross_validate(
    data: Compressed, held: list[Array], slopes_of: Callable[[Moments], Array]
) -> dict[str, Array]:
    """The mean squared error at each step of a path, "CV", and its standard error, "SE".

    `slopes_of` fits the path to the training rows, which are centred and scaled by themselves.
    """
    n, width = data.moments.n, len(data.shift)
    by_row = n < _MIN_FOLD_ROWS * len(held)
    if by_row or n * width <= MAX_WRITTEN_CELLS or n <= len(held) * width:
        ends = np.cumsum([len(rows) for rows in held])
        blocks = np.split(data.written_out(np.concatenate(held)), ends[:-1])
    else:
        blocks = [data.factored(rows) for rows in held]
    squares, totals = [], []
    trials = progress(zip(held, blocks, all_but_each(blocks)), len(held), "cross-validation")
    for rows, block, others in trials:
        training = data.moments_of(others, n - len(rows))
        coef = training.with_intercepts(slopes_of(training))
        errors, weights = (block[:, -1:] - block[:, :-1] @ coef.T) ** 2, block[:, 0] ** 2
        squares.append(errors if by_row else errors.sum(axis=0, keepdims=True))
        totals.append(weights if by_row else weights.sum(keepdims=True))
    return dict(zip(("CV", "SE"), mean_and_error(np.concatenate(totals), np.concatenate(squares))))


def choose(scores: dict[str, Array], rule: str) -> int:
    """The step of least error, or the first within one standard error of that."""
    errors = scores["CV"]
    best = int(errors.argmin())
    return best if rule == "min" else int(np.argmax(errors <= errors[best] + scores["SE"][best]))
