"""Predictors that depend on each other: collinearity(), vif() and alias()."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import names_in
from lmpy.formula.tokens import wrap
from lmpy.inference.dependence import recipes
from lmpy.linalg.rank import NOISE
from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import cell_matrix, format_number
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LeastSquares, needs
from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.labels import float_series, label_index

_MAX_PRINTED = 10
_MAX_NAMED = 8
_MAX_DENOMINATOR = 2000
_SAME_FRACTION = 1e-9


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


@needs(LeastSquares)
def vif(model: LeastSquares, /, type: Literal["terms", "predictor"] = "terms") -> ResultTable:
    """How much correlation among the predictors inflates the variance of each term.

    Parameters
    ----------
    model : LmResult
    type : {"terms", "predictor"}
        "predictor" takes each variable together with its powers, its interactions and the
        variables in those, so that correlation which the formula itself makes does not count.

    Returns
    -------
    DataFrame
        ``GVIF``, which is the usual VIF when ``Df`` is 1, and ``GVIF^(1/(2*Df))``, the factor by
        which standard errors grow. Only estimable columns count.

    Examples
    --------
    >>> from lmpy import datasets, lm, vif
    >>> vif(lm("mpg ~ wt + factor(cyl)", data=datasets.load("mtcars")))
                     GVIF  Df  GVIF^(1/(2*Df))
    wt           2.580096   1         1.606268
    factor(cyl)  2.580096   2         1.267386
    """
    check_choice("type", type, ("terms", "predictor"))
    spec = model.spec
    if not spec.terms.terms:
        raise LmpyError("vif() needs a model with predictors.")
    if not spec.terms.intercept:
        warn("The model has no intercept, so these factors also count the predictors' means.")
    if model.rank < spec.p:
        names = listing(spec.names[model.factorization.aliased])
        warn(f"These factors leave out {names}, which could not be estimated; see alias().")
    if type == "terms":
        values = inflation(model, [[t] for t in range(len(spec.terms.terms))])
        return _inflation_table(values, spec.terms.labels, {})
    groups = predictor_groups(spec)
    partners = [[other for other in groups if other in near] for _, near in groups.values()]
    others = [[other for other in groups if other not in near] for _, near in groups.values()]
    for name, near in zip(groups, partners):
        near.remove(name)
    lists = {"Interacts With": partners, "Other Predictors": others}
    texts = {title: [", ".join(names) or "--" for names in lists[title]] for title in lists}
    return _inflation_table(
        inflation(model, [terms for terms, _ in groups.values()]), list(groups), texts
    )


def _inflation_table(
    values: Array, labels: Sequence[str], texts: dict[str, list[str]]
) -> ResultTable:
    gvif, df, adjusted = values.T
    columns = {"GVIF": gvif, "Df": df.astype(int), "GVIF^(1/(2*Df))": adjusted}
    return result_table(columns | texts, label_index(labels))


def predictor_groups(spec: DesignSpec) -> dict[str, tuple[list[int], set[str]]]:
    """For each column of the data: the terms made of it and its partners, and all those names."""
    terms, constants = spec.terms, spec.learned.constants
    names = {
        v: [name for name in names_in(node) if name not in constants] or [node.text]
        for v, node in enumerate(terms.variables)
    }
    used = [dict.fromkeys(name for v in term for name in names[v]) for term in terms.terms]
    holding: dict[str, list[int]] = {}
    for t, members in enumerate(used):
        for name in members:
            holding.setdefault(name, []).append(t)
    groups = {}
    for name, own in holding.items():
        partners = {other for t in own for other in used[t]}
        near = {t for other in partners for t in holding[other]}
        groups[name] = (sorted(t for t in near if partners.issuperset(used[t])), partners)
    return groups


def inflation(model: LeastSquares, groups: list[list[int]]) -> Array:
    """For each group of terms: the GVIF, its df, and the factor on the scale of standard errors.

    The GVIF (Fox and Monette, 1992) is the determinant of the group's block of the centred
    cross-products, times that of its block of their inverse.
    """
    solved, first = model.factorization, int(model.spec.terms.intercept)
    kept = slice(first, None) if model.rank == model.spec.p else solved.kept[first:]
    factor, inverse = solved.r[first:, kept], solved.centred_inverse[first:, first:]
    single = np.log(column_squares(factor) * column_squares(inverse.T))
    bounds = solved.kept[first:].searchsorted(model.spec.starts).tolist()
    logs, df = np.full(len(groups), np.nan), np.zeros(len(groups))
    for g, terms in enumerate(groups):
        columns = [j for t in terms for j in range(bounds[t], bounds[t + 1])]
        df[g] = len(columns)
        if len(columns) == len(single) > 0:
            logs[g] = 0.0
        elif len(columns) == 1:
            logs[g] = single[columns[0]]
        elif columns:
            # A group and the rest have one GVIF, so the fewer columns are factored.
            if 2 * len(columns) > len(single):
                columns = np.setdiff1d(np.arange(len(single)), columns).tolist()
            logs[g] = _log_gram_determinant(factor[: max(columns) + 1, columns])
            logs[g] += _log_gram_determinant(inverse[columns, min(columns) :].T)
    with np.errstate(over="ignore"):
        return np.array([np.exp(logs), df, np.exp(logs / (2 * df))]).T


def _log_gram_determinant(columns: Array) -> float:
    return float(2 * np.log(np.abs(lapack.dgeqrf(columns)[0].diagonal())).sum())


@dataclass(frozen=True, eq=False, repr=False)
class Aliases(Printed):
    """`complete` has a row for each aliased column, giving it as a sum of the estimable ones."""

    formula: str
    complete: pd.DataFrame

    def _parts(self) -> list[Part]:
        parts: list[Part] = ["Model :", wrap(self.formula), ""]
        if not len(self.complete):
            return parts
        table = self.complete.T
        cells = cell_matrix([_fraction(value) for value in table.to_numpy().flat], table.shape)
        columns = [Column(name, list(own), left=True) for name, own in zip(table.index, cells)]
        return [*parts, "Complete :", Grid(columns, list(self.complete.index)), ""]


def _fraction(value: float) -> str:
    near = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
    return str(near) if math.isclose(near, value, rel_tol=_SAME_FRACTION) else format_number(value)


@needs(LeastSquares)
def alias(model: LeastSquares, /) -> Aliases:
    """Show each column that could not be estimated as a combination of the others.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Aliases
        Its `complete` is a DataFrame with a row for each aliased column; it is empty at full rank.

    Examples
    --------
    >>> from lmpy import alias, datasets, lm
    >>> m = lm("mpg ~ wt + hp + I(wt/3 - 2*hp)", data=datasets.load("mtcars"))
    >>> alias(m).complete.round(3).to_numpy().tolist()
    [[0.0, 0.333, -2.0]]
    """
    solved, names = model.factorization, model.spec.names
    aliased, kept = names[solved.aliased], names[solved.kept]
    return Aliases(model.formula, result_table(recipes(model).T, aliased, kept))
