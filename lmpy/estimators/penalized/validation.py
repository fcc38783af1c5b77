"""Cross-validation of a whole path at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.estimators.penalized.compressed import Compressed, Moments, all_but_each
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.threads import progress
from lmpy.validation.folds import assign_folds, mean_and_error

MAX_WRITTEN_CELLS = 200_000
# With fewer rows than this in a fold, glmnet takes the standard error over rows, not folds.
_MIN_FOLD_ROWS = 3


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
