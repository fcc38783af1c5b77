"""What is computed from each replicate: combinations of the coefficients, or a user's function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from lmpy.design.layout import make_unique
from lmpy.inference.dependence import recipes
from lmpy.protocol import HasCovariance, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index
from lmpy.validation.held_out import search_of


def with_own_data(replicate: Any, simulated: bool) -> Any:
    """A replicate fit for the user's hands: `update` must never go back to the original data."""
    call, frame = replicate.call, replicate.frame
    if search := search_of(replicate):
        replicate = replace(replicate, search=replace(search, choose=_refuse_search))
    if simulated:
        return replace(replicate, call=replace(call, function=_refuse_update))
    options = call.options_on(frame.positions, without=("subset", "drop"))
    ways = () if "cluster" in options else call.ways  # those of cluster= were read on other rows
    return replace(replicate, call=replace(call, options=options, ways=ways), rows=frame.gathered())


def _refuse_update(*_: Any, **__: Any) -> NoReturn:
    raise BadStatistic(
        "A fit to a simulated response cannot be updated, since the data does not hold that "
        'response. Use method="cases" or "cluster" for a statistic that fits again.'
    )


def _refuse_search(*_: Any, **__: Any) -> NoReturn:
    raise BadStatistic(
        "The search that chose this model holds the original rows, not the resample. Bootstrap "
        "the model that it started from, and search within the statistic."
    )


class BadStatistic(LmpyError):
    """A fault in the statistic itself, as opposed to a failure in one resample."""


def unidentified(replicate: Any, model: Any) -> Array:
    """A mask of the model's coefficients that a resample cannot estimate.

    That is more than the columns that it drops. Without the rows of a factor's reference level,
    say, the intercept and every other level's coefficient would quietly change their meaning.
    """
    lost = np.isnan(replicate.coef_array) & ~np.isnan(model.coef_array)
    if lost.any() and offers(replicate, HasCovariance):
        solved = replicate.factorization
        lost[solved.kept] = recipes(replicate)[:, lost[solved.aliased]].any(axis=1)
    return np.asarray(lost)


def other_solution(replicate: Any, undetermined: Array) -> Any:
    """A replicate with other values for the coefficients that its resample does not determine."""
    solved = replicate.factorization
    steps = np.sqrt(np.arange(len(undetermined)) + np.pi) * undetermined
    coef = solved.coef + steps * (1 + np.abs(solved.coef))
    return replace(replicate, factorization=replace(solved, coef=coef))


@dataclass(eq=False)
class LinearTarget:
    """The coefficients, or the rows of `matrix` times them, where `estimate` is that of the fit.

    Replicates are computed as differences from `estimate`, which keeps its digits and offsets.
    """

    coefficients: Array
    estimate: Array
    matrix: Array | None = None

    def only(self, chosen: Array) -> "LinearTarget":
        """Some of the coefficients."""
        rows = chosen[:, None] == np.arange(len(self.coefficients))
        return LinearTarget(self.coefficients, self.coefficients[chosen], rows.astype(float))

    def from_changes(self, changes: Array) -> Array:
        """The values when the coefficients change by each row, in which NaN is unknown."""
        if self.matrix is None:
            return np.asarray(self.estimate + changes)
        values = self.estimate + np.nan_to_num(changes) @ self.matrix.T
        unknown = np.isnan(changes) & ~np.isnan(self.coefficients)
        if unknown.any():
            values[unknown.astype(float) @ np.abs(self.matrix.T) > 0] = np.nan
        return np.asarray(values)

    def value(self, replicate: Any, undetermined: Array, simulated: bool) -> Array:
        """The values in one replicate."""
        changes = np.where(undetermined, np.nan, replicate.coef_array - self.coefficients)
        return np.asarray(self.from_changes(changes[None])[0])

    def loadings(self, fit: Any) -> Array:
        """A row for each value, which gives it in the orthonormal basis of a least-squares fit."""
        inverse = fit.factorization.spread(fit.factorization.inverse)
        return np.asarray(inverse if self.matrix is None else self.matrix @ inverse)


@dataclass(eq=False)
class Statistic:
    """A function of a fit, and what it gave for the original."""

    function: Callable[[Any], Any]
    estimate: Array
    names: pd.Index
    labelled: bool

    @classmethod
    def of(cls, function: Any, model: Any) -> "Statistic":
        """Try the function on the original fit, to learn what it gives."""
        if not callable(function):
            raise LmpyError(f"statistic must be a function of a fitted model, not {function!r}.")
        values, names = _flatten(function(model))
        if not len(values):
            raise LmpyError("statistic returned no numbers.")
        shown = [f"t{j + 1}" for j in range(len(values))] if names is None else names
        return cls(function, values, label_index(make_unique(shown)), names is not None)

    def value(self, replicate: Any, undetermined: Array, simulated: bool) -> Array:
        """The values in one replicate. Those that hang on an undetermined coefficient are NaN."""
        own = with_own_data(replicate, simulated)
        values = self._call(own)
        if (undetermined & ~np.isnan(replicate.coef_array)).any():
            values = np.where(
                values == self._call(other_solution(own, undetermined)), values, np.nan
            )
        return values

    def _call(self, fit: Any) -> Array:
        values, names = _flatten(self.function(fit))
        if self.labelled and names is not None:
            by_name = dict(zip(make_unique(names), values))
            return np.array([by_name.get(name, np.nan) for name in self.names])
        if len(values) != len(self.estimate):
            raise BadStatistic(
                f"statistic returned {len(self.estimate)} numbers for the fit, but {len(values)} "
                "for a resample."
            )
        return values


def _flatten(result: Any) -> tuple[Array, list[str] | None]:
    """A result's numbers, and their names if it has any."""
    names = None
    if isinstance(result, Mapping):
        names, result = list(map(str, result)), list(result.values())
    elif isinstance(result, pd.Series):
        names, result = list(map(str, result.index.tolist())), result.to_numpy()
    elif isinstance(result, pd.DataFrame):
        names = [f"{row}, {column}" for row in result.index for column in result.columns]
    try:
        values = np.array(result, dtype=float).ravel()
    except (TypeError, ValueError):
        values = None
    if values is None or result is None or (names is not None and len(names) != len(values)):
        raise BadStatistic(
            f"statistic must return a number, or an array, Series or dict of numbers, not this "
            f"{type(result).__name__}."
        )
    return values, names
