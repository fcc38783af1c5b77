"""The directions in which the predictors hardly vary."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from lmpy.inference.dependence import recipes
from lmpy.linalg.rank import NOISE
from lmpy.printing.document import Part, Printed
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LeastSquares, needs
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_series

_MAX_PRINTED = 10
_MAX_NAMED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Collinearity(Printed):
    """The principal components of the scaled predictors, numbered from 1 by falling variance.

    They are those of the estimable columns; each aliased one adds a last of eigenvalue 0.
    """

    _names: pd.Index
    _values: Array
    _vectors: Array
    _scales: Array
    _means: Array
    _centred: bool
    threshold: float

    @cached_property
    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(1, len(self._values) + 1)

    @cached_property
    def _indices(self) -> Array:
        ratios = np.full(len(self._values), np.inf)
        return np.sqrt(np.divide(self._values[0], self._values, out=ratios, where=self._values > 0))

    @property
    def eigenvalues(self) -> pd.Series:
        """The eigenvalues of the predictors' correlation matrix."""
        return float_series(self._values.copy(), self._numbers, "eigenvalue")

    @property
    def condition_indices(self) -> pd.Series:
        """The square root of the largest eigenvalue over each."""
        return float_series(self._indices.copy(), self._numbers, "condition index")

    @property
    def condition_number(self) -> float:
        """The largest condition index."""
        return float(self._indices[-1])

    @property
    def eigenvectors(self) -> ResultTable:
        """A row for each component: its loadings on the scaled predictors."""
        return result_table(self._vectors.copy(), self._numbers, self._names)

    @property
    def proportions(self) -> pd.DataFrame:
        """The share of each estimable coefficient's variance that comes from each component."""
        varying = self._values > 0
        parts = self.eigenvectors[varying].pow(2).div(self._values[varying], axis=0)
        return parts / parts.sum()

    @cached_property
    def _weak(self) -> Array:
        return np.flatnonzero(self._indices >= self.threshold)[::-1]

    def _weights(self, component: int) -> Array:
        """A component on the scaled predictors, with weight 1 on its main one in its own units."""
        vector = self._vectors[component]
        main = np.abs(vector).argmax()
        return np.asarray(vector * (self._scales[main] / vector[main]))

    @property
    def combinations(self) -> ResultTable:
        """The near-constant combinations in the predictors' own units, the most constant first."""
        weights = np.reshape([self._weights(k) for k in self._weak], (-1, len(self._names)))
        return result_table(weights / self._scales, self._numbers[self._weak], self._names)

    def relation(self, component: int) -> str:
        """A component in words, such as "x - 2 z is about 5 (sd 0.1)", without its minor terms."""
        weights, variance = self._weights(component - 1), self._values[component - 1]
        sizes = np.abs(weights)
        scatter = math.sqrt(variance) * np.linalg.norm(weights)
        weights[sizes <= min(scatter, 0.1 * sizes.max())] = 0.0
        named = np.argsort(-sizes, kind="stable")[: np.count_nonzero(weights)]
        addends = [_addend(weights[j] / self._scales[j], self._names[j]) for j in named]
        text = " ".join(addends[:_MAX_NAMED] + ["+ ..."] * (len(named) > _MAX_NAMED))[2:]
        levels = weights / self._scales * self._means
        noise = 1e-12 * (np.abs(levels).sum() + sizes.max())
        mean = format_number(levels.sum() if abs(levels.sum()) > noise else 0.0, 4)
        if not variance:
            return f"{text} is exactly {mean}"
        spread = math.sqrt(self._values @ np.square(self._vectors @ weights))
        return f"{text} is about {mean} (sd {format_number(spread, 2)})"

    def _parts(self) -> list[Part]:
        table = pd.concat([self.eigenvalues, self.condition_indices], axis=1)
        scaled = "correlation matrix" if self._centred else "scaled cross-products"
        parts: list[Part] = [f"Eigenvalues of the predictors' {scaled}:", matrix_grid(table, 4), ""]
        limit = f"condition index of {format_number(self.threshold)} or more"
        relations = [self.relation(k + 1) for k in self._weak[:_MAX_PRINTED]]
        if not relations:
            return [*parts, f"No combination has a {limit}."]
        more = len(self._weak) - len(relations)
        rest = [f"and {more} more, in .combinations"] if more else []
        return [*parts, f"Near-constant combinations, with a {limit}:", *relations, *rest]


def _addend(weight: float, name: str) -> str:
    size = format_number(abs(weight), 4)
    return f"{'-' if weight < 0 else '+'} {'' if size == '1' else size + ' '}{name}"


@needs(LeastSquares)
def collinearity(
    model: LeastSquares, /, threshold: float = 10.0, center: bool = True
) -> Collinearity:
    """Find the combinations of predictors that are nearly constant.

    Parameters
    ----------
    model : LmResult
    threshold : float
        The condition index from which a combination is reported.
    center : bool
        Use the predictors' correlations. Otherwise, and always without an intercept, use the
        uncentred columns scaled to one length, the intercept among them, as Belsley does.

    Returns
    -------
    Collinearity
        With `eigenvalues`, `condition_indices`, `condition_number`, `eigenvectors`,
        `proportions` and `combinations`.

    Examples
    --------
    >>> from lmpy import collinearity, datasets, lm
    >>> found = collinearity(lm("mpg ~ .", data=datasets.load("mtcars")))
    >>> round(found.condition_number, 2), len(found.combinations)
    (15.56, 2)
    """
    if not (isinstance(threshold, Real) and threshold > 1):
        raise LmpyError(f"threshold must be a number above 1, not {threshold!r}.")
    solved, intercept = model.factorization, model.spec.terms.intercept
    first = int(center and intercept)
    if model.spec.p <= int(intercept):
        raise LmpyError("collinearity() needs a model with predictors.")
    raw = solved.raw_r
    columns, kept = raw[first:, first:], solved.kept[first:] - first
    norms = np.linalg.norm(columns, axis=0)
    constant = norms <= NOISE * np.linalg.norm(raw[:, first:], axis=0)
    norms[constant] = 1.0
    values, vectors = np.zeros(len(norms)), np.zeros((len(norms), len(norms)))
    _, singular, directions = np.linalg.svd(columns[:, kept] / norms[kept])
    values[: len(kept)], vectors[: len(kept), kept] = singular**2, directions
    exact = vectors[len(kept) :]
    exact[:, kept] = -recipes(model)[first:].T * norms[kept]
    exact[:, solved.aliased[first:]] = np.diag(norms[solved.aliased[first:]])
    exact /= np.linalg.norm(exact, axis=1)[:, None]
    vectors *= np.sign(vectors[np.arange(len(norms)), np.abs(vectors).argmax(axis=1)])[:, None]
    root_weight = abs(raw[0, 0]) if intercept else math.sqrt(model.counts.n_obs)
    means = raw[0, 1:] / raw[0, 0] if first else np.zeros(len(norms))
    names, scales = model.spec.names[first:], norms / root_weight
    return Collinearity(names, values, vectors + 0.0, scales, means, bool(first), threshold)
