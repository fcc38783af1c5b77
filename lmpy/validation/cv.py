"""cv(): a model's error on rows that it was not fitted to."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.formula.tokens import wrap
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number
from lmpy.printing.table import result_table
from lmpy.protocol import Model, OneResponse, is_ordinary_fit, needs
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.validation.downdate import FoldPredictions
from lmpy.validation.folds import Folds, FoldsLike, assign_folds, mean_and_error
from lmpy.validation.held_out import absent_levels, hold_out, learned_from_rows, search_of


@dataclass(frozen=True, eq=False, repr=False)
class CvResult(Printed):
    """The outcome of cross-validation.

    Attributes
    ----------
    mse, rmse : float
        The mean squared error of the held-out predictions, each square times its row's weight.
    se : float
        The standard error of `mse`, from its spread over the folds.
    predictions, residuals, folds : Series
        For each row; a DataFrame with a column for each repeat, if there are several.
    table : DataFrame
        The number of rows scored and their mean squared error, for each fold.
    n_unpredicted : int
        The predictions that could not be made. They are NaN, and left out of `mse`.

    Examples
    --------
    >>> from lmpy import cv, datasets, lm
    >>> result = cv(lm("Hwt ~ Bwt", data=datasets.load("cats")), folds=4, seed=1)
    >>> list(result.table["n"])
    [36, 36, 36, 36]
    """

    model: Model
    assignment: Folds
    repeats: list[FoldPredictions]

    @cached_property
    def held_out(self) -> Array:
        """The predictions by repeat and kept row, without labels. Never write to it."""
        return np.array([repeat.predictions() for repeat in self.repeats])

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        """The rows scored and the sum of their squared errors, by repeat and fold."""
        weights, count = _prior_weights(self.model), self.assignment.count
        sizes, sums = [], []
        for r, codes in enumerate(self.assignment.codes):
            if (known := self.repeats[r].squares) is not None:
                sizes.append(
                    np.bincount(codes if weights is None else codes[weights > 0], None, count)
                )
                sums.append(known)
                continue
            squares = np.square(self.model.frame.y - self.held_out[r])
            if weights is not None:
                squares = np.where(weights > 0, squares * weights, np.nan)
            scored = ~np.isnan(squares)
            sizes.append(np.bincount(codes[scored], minlength=count))
            sums.append(np.bincount(codes[scored], squares[scored], count))
        return np.array(sizes), np.array(sums)

    @property
    def mse(self) -> float:
        sizes, sums = self._totals
        return float(sums.sum() / sizes.sum()) if sizes.any() else math.nan

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def se(self) -> float:
        # Repeats use the same rows again, so they are averaged and never counted as more folds.
        errors = [mean_and_error(*repeat)[1] for repeat in zip(*self._totals)]
        return float(np.sqrt(np.mean(np.square(errors))))

    @property
    def table(self) -> pd.DataFrame:
        sizes, sums = self._totals
        index = pd.Index(self.assignment.labels, name="fold")
        if len(sizes) > 1:
            repeats = pd.RangeIndex(1, len(sizes) + 1, name="repeat")
            index = pd.MultiIndex.from_product([repeats, index])
        means = sums / np.where(sizes > 0, sizes, np.nan)
        return result_table({"n": sizes.ravel(), "mse": means.ravel()}, index=index)

    @property
    def predictions(self) -> Any:
        return self._labelled(self.held_out.copy())

    @property
    def residuals(self) -> Any:
        return self._labelled(self.model.frame.y - self.held_out)

    @property
    def folds(self) -> Any:
        places = self._labelled(self.assignment.codes.astype(float))
        labels = pd.Series(self.assignment.labels, dtype=object).to_dict()
        return places.map(labels.get)

    def _labelled(self, values: Array) -> Any:
        if len(values) == 1:
            return self.model.frame.labelled(values[0])
        return self.model.frame.labelled(values.T, pd.RangeIndex(1, len(values) + 1, name="repeat"))

    @property
    def unpredicted(self) -> Array:
        """A mask, by repeat and kept row, of the rows that have weight but no prediction."""
        if not self.n_unpredicted:
            return np.zeros(self.assignment.codes.shape, dtype=bool)
        return np.asarray(np.isnan(self.held_out) & self._tested)

    @property
    def n_unpredicted(self) -> int:
        return int(np.count_nonzero(self._tested) - self._totals[0].sum())

    @property
    def _tested(self) -> Array:
        """A mask, by repeat and kept row, of the rows that have weight and were held out."""
        weights, held = _prior_weights(self.model), self.assignment.codes >= 0
        return held if weights is None else held & (weights > 0)

    def without(self, rows: Array) -> "CvResult":
        """A copy of the result that leaves out the predictions under a mask."""
        if not rows.any():
            return self
        return replace(
            self, repeats=[*map(FoldPredictions.of, np.where(rows, np.nan, self.held_out))]
        )

    def report(self) -> None:
        """Warn of rows that could not be predicted, or refuse if none could."""
        if self.n_unpredicted:
            if not self._totals[0].any():
                raise LmpyError(f"No held-out row can be predicted: {self._cause()}.")
            warn(self._gap_note())

    def _cause(self) -> str:
        levels = absent_levels(self.model, self.assignment)
        return listing(levels, 4) or "the training rows hold no such combination of predictors"

    def _gap_note(self) -> str:
        where = self.model.frame.name_rows(np.flatnonzero(self.unpredicted.any(axis=0)))
        return f"The score leaves out {where}, which cannot be predicted: {self._cause()}."

    def _parts(self) -> list[Part]:
        folds, model = self.assignment, self.model
        title = "Leave-one-out" if folds.leave_one_out else f"{folds.count}-fold"
        repeats = f", repeated {len(folds.codes)} times" if len(folds.codes) > 1 else ""
        values = [format_number(value, 5) for value in (self.mse, self.se, self.rmse)]
        notes = [self._gap_note()] if self.n_unpredicted else []
        return [
            f"{title} cross-validation{repeats}",
            "",
            "Model:",
            wrap(model.formula),
            "",
            Grid.vector(["MSE", "Std. Error", "RMSE"], values, gap=2),
            *note_lines([*notes, *_leak_notes(model, folds)]),
        ]


def _prior_weights(model: Model) -> Array | None:
    """The weights that the user gave, as opposed to any that the estimator worked out."""
    return model.frame.weights if "weights" in model.call.options else None


def _leak_notes(model: Model, folds: Folds) -> list[str]:
    """What was, or was not, learned afresh without the held-out rows."""
    if search_of(model) is not None:
        return ["The search that chose the terms was repeated in each fold."]
    if folds.leave_one_out and is_ordinary_fit(model) and (kept := learned_from_rows(model)):
        return [
            f"The closed form keeps {listing(kept)} as learned from all rows. "
            f"folds={model.frame.n_obs} learns it afresh without each."
        ]
    return []


def cross_validate(model: Model, folds: Folds) -> CvResult:
    """Cross-validation on folds that are already assigned, without reporting."""
    return CvResult(model, folds, hold_out(model, folds))


@needs(OneResponse)
def cv(
    model: Model,
    /,
    folds: FoldsLike = None,
    *,
    repeats: int = 1,
    groups: str | ArrayLike | None = None,
    seed: SeedLike = None,
) -> CvResult:
    """Cross-validate a model.

    Each fold is predicted as by a fit to the other rows alone, with knots and other learned
    values taken from those rows. A row that cannot be predicted is named in a warning.

    Parameters
    ----------
    model : fitted model
        From `lm` or another estimator.
    folds : int, "loo", str, array or splitter, optional
        A number of random folds, by default 10; or each row's fold, as an array or an R
        expression. "loo" leaves out each row, in closed form for `lm`: that keeps the
        columns of the full fit. A scikit-learn splitter, or its pairs of training and test rows,
        splits the rows of the fit. A row that it never tests has no prediction.
    repeats : int
        How many times to draw the random folds.
    groups : str or array, optional
        Rows of one group stay in one fold. With "loo", each group is a fold.
    seed : int, optional

    Returns
    -------
    CvResult
        With ``mse``, ``se``, ``predictions`` and a ``table`` of the folds.

    Examples
    --------
    >>> from lmpy import cv, datasets, lm
    >>> m = lm("Hwt ~ Bwt", data=datasets.load("cats"))
    >>> round(cv(m, folds="loo").mse, 4)
    2.1562
    """
    assignment = assign_folds(
        model.frame, folds, groups=groups, repeats=repeats, seed=seed, any_splits=True
    )
    result = cross_validate(model, assignment)
    result.report()
    return result
