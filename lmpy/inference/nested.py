"""Comparing models: that they were fitted to the same data, and whether one holds the other."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, Matrix, Value, cells, is_missing, take
from lmpy.design.matrix import Chunk
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import names_in, quote_name
from lmpy.inference.embedding import Embedding, find_embedding, offsets_of, same_definitions
from lmpy.inference.wald import Hypothesis, columns_add_nothing
from lmpy.protocol import HasCovariance, LeastSquares, Model, absorbed_terms, offers
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_AS_FACTOR = re.compile(r"^(?:factor|as\.factor|C)\(([^,()]+)\)$")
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
        labels = f"only one has the rows labelled {listing(only)}"
        return f"they use different rows ({sizes}); {labels}. {_row_advice(a, b)}"
    return None if _equal(x.every_weight, y.every_weight) else "their weights differ"


def _row_advice(a: Model, b: Model) -> str:
    """How to fit two models to the same rows."""
    culprits = list(dict.fromkeys([*_incomplete(a, b), *_incomplete(b, a)]))
    subsets = [model.call.options.get("subset") for model in (a, b)]
    if not culprits or not all(isinstance(subset, str | None) for subset in subsets):
        shared = "Fit both with the same data, subset= and drop="
        return (
            f"{shared}, leaving out the rows that miss {listing(culprits)}" if culprits else shared
        )
    chosen = [f"({subset})" for subset in dict.fromkeys(subsets) if subset]
    condition = " & ".join([*chosen, *(f"!is.na({text})" for text in culprits)])
    return f"Leave the incomplete rows out of both, with update(model, subset={condition!r})"


def _incomplete(model: Model, other: Model) -> list[str]:
    """The variables whose missing values cost `model` rows that `other` may have."""
    theirs, found = {node.text for node in other.spec.terms.variables}, []
    for v, node in enumerate(model.spec.terms.variables if model.counts.n_dropped else ()):
        value = None if model.rows is None else take(model.rows.values[v], model.rows.dropped)
        if node.text in theirs or not (value is None or is_missing(value).any()):
            continue
        wide = v in model.spec.variables and len(model.spec.variables[v].suffixes) > 1
        columns = [quote_name(n) for n in names_in(node) if n in model.spec.learned.columns]
        found += columns if wide or isinstance(value, Matrix) else [node.text]
    return found


def _relabelled(a: pd.Index, b: pd.Index) -> bool:
    """Whether either index merely counts the rows, as after reset_index()."""
    return a.equals(pd.RangeIndex(len(a))) or b.equals(pd.RangeIndex(len(b)))


def _equal(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and bool((a == b).all()))


def _summary_difference(a: LeastSquares, b: LeastSquares) -> str | None:
    """What can be told apart without the rows."""
    if a.counts.n_obs != b.counts.n_obs:
        sizes = f"{a.counts.n_obs:,} and {b.counts.n_obs:,}"
        return f"they use different rows ({sizes}). {_row_advice(a, b)}"
    if not np.isclose(a.counts.sum_log_weights, b.counts.sum_log_weights, rtol=1e-9, atol=1e-9):
        return "their weights differ"
    totals = [(m.factorization.raw_effects**2).sum() + m.factorization.rss for m in (a, b)]
    if offsets_of(a) == offsets_of(b) and not np.isclose(totals[0], totals[1], rtol=1e-9, atol=0):
        return "they were fitted to different rows or values"
    return None


def is_nested(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether every mean that `small` can fit, `large` can fit too."""
    if not (small.is_linear and large.is_linear):
        return True  # curves cannot be told apart, so only a worse fit can show otherwise
    blind = small.rows is None or large.rows is None
    if absorbed_terms(small) or absorbed_terms(large):
        agree = same_definitions if blind else _shared_variables_agree
        if _holds_by_terms(small, large) and agree(small, large):
            return True
        # With the same factors swept out of both, the designs compare as any others.
        return not blind and _absorb_alike(small, large) and _spans(small, large)
    if blind:
        return find_embedding(small, large) is not None
    return _same_terms(small, large) or _spans(*_ordinary(small, large))


def _holds_by_terms(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether each term and absorbed factor of `small` is one of `large`, or a margin of one."""
    absorbed = [_factor_sets(model) for model in (small, large)]
    coded = {
        large.spec.terms.variables[v].text for v, x in large.spec.variables.items() if x.levels
    }
    dummies = [_bare(term) for term in large.spec.terms.term_sets if term <= coded]
    factors = {
        small.spec.terms.variables[v].text for v, x in small.spec.variables.items() if x.levels
    }
    own = set(small.spec.terms.term_sets) - set(large.spec.terms.term_sets)
    wanted = [*absorbed[0], *map(_bare, own)]
    return (
        all(term <= factors for term in own)
        and all(any(term <= held for held in (*absorbed[1], *dummies)) for term in wanted)
        and offsets_of(small) == offsets_of(large)
    )


def _factor_sets(model: Model) -> list[frozenset[str]]:
    return [_bare(label.split("^")) for label in absorbed_terms(model)]


def _absorb_alike(small: Model, large: Model) -> bool:
    return set(_factor_sets(small)) == set(_factor_sets(large))


def _bare(term: Iterable[str]) -> frozenset[str]:
    """The columns of some factors: factor(id) has the levels that absorbing id has."""
    return frozenset(_AS_FACTOR.sub(r"\1", text.strip()) for text in term)


def _same_terms(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether `large` has all the terms of `small`, made of the same numbers."""
    return (
        _has_all_terms(small, large)
        and small.spec.offset is None
        and _same_columns(small, large)
        and _has_all_contrasts(small)
        and _shared_variables_agree(small, large)
    )


def _has_all_contrasts(model: HasCovariance) -> bool:
    """With only some of a factor's contrasts, its name does not tell what its columns span."""
    codings = (piece.coding for term in model.spec.pieces for piece in term if piece.coding)
    return all(coding.width >= coding.size - 1 for coding in codings)


def _has_all_terms(small: HasCovariance, large: HasCovariance) -> bool:
    a, b = small.spec.terms, large.spec.terms
    within = set(a.term_sets) <= set(b.term_sets) and a.intercept <= b.intercept
    return within and offsets_of(small) == offsets_of(large)


def _shared_variables_agree(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether the variables of one name are the same numbers, as they are for the same data."""
    theirs = {n.text: v for n, v in zip(large.spec.terms.variables, large.frame.values)}
    terms = small.spec.terms
    return all(
        _same_value(_kept(small, small.frame.values[v]), _kept(large, theirs[text]))
        for v in (*terms.predictors, *terms.offsets)
        if (text := terms.variables[v].text) in theirs
    )


def _kept(model: Model, value: Value) -> Value:
    return value if model.frame.rows is None else take(value, model.frame.rows)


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
    if not _absorb_alike(small, large):
        raise LmpyError(
            "Absorbed effects have no Wald test, so both models must absorb the same factors. "
            'For the F test of their sums of squares, pass vcov="const".'
        )
    blind = small.rows is None or large.rows is None
    absorbs = bool(absorbed_terms(large))
    if (absorbs and _same_columns(small, large)) if blind else _same_terms(small, large):
        extra = np.flatnonzero(~large.spec.names.isin(small.spec.names))
        return columns_add_nothing(large, extra, extra[:0])
    if not (blind or absorbs):
        small, large = _ordinary(small, large)
    if (found := (find_embedding if blind else _embedding_on_rows)(small, large)) is None:
        raise LmpyError("A Wald test between these models needs the rows of the data.")
    beyond = np.linalg.qr(found.inside, mode="complete")[0][:, small.rank :].T
    return Hypothesis(beyond @ large.factorization.raw_r, beyond @ found.moved, len(beyond))


def _embedding_on_rows(small: HasCovariance, large: HasCovariance) -> Embedding:
    inner, outer, design = small.factorization, large.factorization, large.centred_design
    weights = large.frame.every_weight
    times = small.centred_design.multiplier(inner.to_orthonormal)

    def products(chunk: Chunk) -> Array:
        return Chunk(design, chunk.part).cross(times(chunk) * weights[chunk.part, None])

    basis = outer.to_orthonormal
    inside = basis.T @ reduce(np.add, small.centred_design.map_chunks(products, design.p))
    return Embedding(inside, basis.T @ design.cross(weights * _offset_gap(small, large)))


def _offset_gap(small: HasCovariance, large: HasCovariance) -> Array:
    a, b = (0.0 if m.frame.offset is None else m.frame.offset for m in (small, large))
    return np.broadcast_to(a - b, len(large.frame.y))


def _same_columns(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether each of the small model's columns has a namesake in the large one."""
    return set(small.spec.names.tolist()) <= set(large.spec.names.tolist())
