"""Comparing models: that they were fitted to the same data, and whether one holds the other."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Value, cells
from lmpy.design.matrix import Chunk
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.inference.wald import Hypothesis, columns_add_nothing
from lmpy.protocol import HasCovariance, LeastSquares, Model, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_PROBES = 2
_NESTING_TOLERANCE = 1e-6


def check_same_data(models: Sequence[Model], given_weights: bool = False) -> None:
    """Refuse models whose responses, rows or weights differ, saying how.

    With `given_weights`, those that an estimator worked out for itself do not count.
    """
    if given_weights:
        models = [_with_given_weights(model) for model in models]
    first = models[0]
    for number, other in enumerate(models[1:], 2):
        if problem := _difference(first, other):
            raise LmpyError(f"Models 1 and {number} cannot be compared: {problem}.")


def _with_given_weights(model: Model) -> Model:
    if model.rows is None or not model.learns_weights:
        return model
    given = read_numbers(Evaluator(model.rows.source), "weights", model.call.options.get("weights"))
    weights = None if given is None else given[model.rows.positions]
    return replace(model, rows=replace(model.rows, weights=weights))


def _difference(a: Model, b: Model) -> str | None:
    responses = [m.spec.terms.variables[0].text for m in (a, b)]
    if a.rows is None or b.rows is None:
        if responses[0] != responses[1]:
            return f"their responses are {responses[0]} and {responses[1]}"
        return (
            _summary_difference(a, b)
            if offers(a, LeastSquares) and offers(b, LeastSquares)
            else None
        )
    x, y = a.rows, b.rows
    same_values = _equal(x.y, y.y)
    if not same_values and responses[0] != responses[1]:
        return f"their responses are {responses[0]} and {responses[1]}"
    if not same_values or not (x.index.equals(y.index) or _relabelled(x.index, y.index)):
        counts = x.index.value_counts().sub(y.index.value_counts(), fill_value=0)
        if not len(only := counts.index[counts != 0]):
            return f"the values of {responses[0]} differ, or their order does"
        sizes = f"{len(x.y):,} and {len(y.y):,}"
        return f"they use different rows ({sizes}); only one has the rows labelled {listing(only)}"
    return None if _equal(x.every_weight, y.every_weight) else "their weights differ"


def _relabelled(a: pd.Index, b: pd.Index) -> bool:
    """The same responses under a fresh index, as after reset_index(), are the same rows."""
    return a.equals(pd.RangeIndex(len(a))) or b.equals(pd.RangeIndex(len(b)))


def _equal(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and bool((a == b).all()))


def _summary_difference(a: LeastSquares, b: LeastSquares) -> str | None:
    """What can be told apart without the rows."""
    if a.counts.n_obs != b.counts.n_obs:
        return f"they use different rows ({a.counts.n_obs:,} and {b.counts.n_obs:,})"
    if not np.isclose(a.counts.sum_log_weights, b.counts.sum_log_weights, rtol=1e-9, atol=1e-9):
        return "their weights differ"
    totals = [(m.factorization.raw_effects**2).sum() + m.factorization.rss for m in (a, b)]
    if _offsets(a) == _offsets(b) and not np.isclose(totals[0], totals[1], rtol=1e-9, atol=0):
        return "they were fitted to different rows or values"
    return None


def _offsets(model: Model) -> set[str | bool | None]:
    terms = model.spec.terms
    return {model.spec.offset, *(terms.variables[v].text for v in terms.offsets)}


def is_nested(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether every mean that `small` can fit, `large` can fit too."""
    if not (small.is_linear and large.is_linear):
        return True  # curves cannot be told apart, so only a worse fit can show otherwise
    by_terms = _has_all_terms(small, large)
    if small.rows is None or large.rows is None:
        return by_terms
    return (by_terms and _same_variables(small, large)) or _spans(*_ordinary(small, large))


def _has_all_terms(small: HasCovariance, large: HasCovariance) -> bool:
    a, b = small.spec.terms, large.spec.terms
    within = set(a.term_sets) <= set(b.term_sets) and a.intercept <= b.intercept
    return within and _offsets(small) == _offsets(large)


def _same_variables(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether the columns of one name are the same numbers, as they are for the same data."""
    if small.spec.offset is not None or not _same_columns(small, large):
        return False
    theirs = {n.text: v for n, v in zip(large.spec.terms.variables, large.frame.values)}
    terms = small.spec.terms
    same_rows = small.frame.rows is large.frame.rows or _equal(
        small.frame.positions, large.frame.positions
    )
    return same_rows and all(
        _same_value(small.frame.values[v], theirs[terms.variables[v].text])
        for v in (*terms.predictors, *terms.offsets)
    )


def _same_value(a: Value, b: Value) -> bool:
    if isinstance(a, Factor) and not (isinstance(b, Factor) and a.levels == b.levels):
        return False
    return _equal(cells(a), cells(b))


def _ordinary(small: HasCovariance, large: HasCovariance) -> tuple[LeastSquares, LeastSquares]:
    """Which means a design can fit does not depend on the estimator."""
    return LeastSquares.on_design_of(small), LeastSquares.on_design_of(large)


def _spans(small: HasCovariance, large: HasCovariance) -> bool:
    """Project random means of the small model onto the large one, and see what is left."""
    inner, outer = small.factorization, large.factorization
    directions = np.random.default_rng(0).normal(size=(inner.rank, _PROBES))
    probes = small.centred_design.dot(inner.spread(inner.centred_inverse @ directions))
    probes = np.column_stack([probes, _offset_gap(small, large)])
    weights = large.frame.every_weight
    basis = outer.to_orthonormal
    along = basis.T @ large.centred_design.cross(probes * weights[:, None])
    left = probes - large.centred_design.dot(basis @ along)
    return bool((weights @ left**2 <= _NESTING_TOLERANCE**2 * (weights @ probes**2)).all())


def restriction(small: HasCovariance, large: HasCovariance) -> Hypothesis:
    """The hypothesis on the coefficients of `large` that makes it `small`, which it holds."""
    by_terms, blind = _has_all_terms(small, large), small.rows is None or large.rows is None
    if by_terms and (_same_columns(small, large) if blind else _same_variables(small, large)):
        extra = np.flatnonzero(~large.spec.names.isin(small.spec.names))
        return columns_add_nothing(large, extra, extra[:0])
    small, large = _ordinary(small, large)
    inner, outer, design = small.factorization, large.factorization, large.centred_design
    weights = large.frame.every_weight
    times = small.centred_design.multiplier(inner.to_orthonormal)

    def products(chunk: Chunk) -> Array:
        return Chunk(design, chunk.part).cross(times(chunk) * weights[chunk.part, None])

    basis = outer.to_orthonormal
    inside = basis.T @ reduce(np.add, small.centred_design.map_chunks(products, design.p))
    beyond = np.linalg.qr(inside, mode="complete")[0][:, inner.rank :].T
    moved = basis.T @ design.cross(weights * _offset_gap(small, large))
    return Hypothesis(beyond @ outer.raw_r, beyond @ moved, len(beyond))


def _offset_gap(small: HasCovariance, large: HasCovariance) -> Array:
    a, b = (0.0 if m.frame.offset is None else m.frame.offset for m in (small, large))
    return np.broadcast_to(a - b, len(large.frame.y))


def _same_columns(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether each of the small model's columns has a namesake in the large one."""
    return set(small.spec.names.tolist()) <= set(large.spec.names.tolist())
