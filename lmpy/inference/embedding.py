"""Finding one model's columns within another's, when either does not hold its rows.

Names prove nothing: `I(x > t)` may mean two things, and `poly(x, 2)1` is `poly(x, 3)1`. So each
way of finding the columns only *proposes* where they lie in the larger model's orthonormal basis.
The proposal stands if it reproduces the smaller model's own cross-products, among its columns and
with the response. The cheap ways come first, and a pass over any real rows last.
When the real rows are gone, the designs can still be compared on made-up ones.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.data.source import Source
from lmpy.data.tables import DictTable
from lmpy.data.values import Factor, Logical, Matrix
from lmpy.design.matrix import Chunk
from lmpy.design.newdata import NewRows, new_rows
from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import Literal, Name, Node, names_in
from lmpy.linalg.factorization import Basis
from lmpy.protocol import HasCovariance, LeastSquares, Model, offers
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError, collected_warnings

# Cross-products keep about 11 digits, less what the columns' conditioning costs.
_TOLERANCE, _PER_CONDITION, _LOOSEST = 1e-9, 1e-13, 1e-4
_MAX_INVENTED_COLUMNS = 2000
_USUAL_RANGE = (1.0, 10.0)
_LANDMARKS = ("knots", "boundary", "breaks")


@dataclass
class Embedding:
    """The smaller model's orthonormal columns, and how much more offset it has, in the larger's."""

    inside: Array
    moved: Array

    @classmethod
    def of(cls, small: HasCovariance, images: Array) -> "Embedding":
        """From the coordinates of all the shifted columns, followed by those of the offset."""
        return cls(images[:, :-1] @ small.factorization.to_orthonormal, images[:, -1])


def find_embedding(small: HasCovariance, large: HasCovariance) -> Embedding | None:
    """Where `small` lies in `large`, or None if it cannot be shown to."""
    if offers(small, LeastSquares) and offers(large, LeastSquares):
        proposals = (Embedding.of(small, images) for images in _proposals(small, large))
        return next((one for one in proposals if _reproduces(one, small, large)), None)
    # Each fit of another estimator weights the rows in its own way, so no cross-products agree.
    images = _by_invention(small, large, _matched(small, large, by_value=False), strict=True)
    return None if images is None else Embedding.of(small, images)


def _proposals(small: LeastSquares, large: LeastSquares) -> Iterator[Array]:
    matched = _matched(small, large, by_value=True)
    if not np.isnan(matched[:, small.factorization.kept]).any():
        yield np.nan_to_num(matched)
    if (images := _by_invention(small, large, matched, strict=False)) is not None:
        yield images
    for holder in (large, small):
        if holder.rows is not None or holder.streams:
            other = small if holder is large else large
            work = partial(
                _on_rows, other.spec, small.factorization.shift, large.factorization.shift
            )
            with suppress(LmpyError):  # these rows cannot make the other's columns
                sums = holder.reduce_frames(
                    partial(work, holder is large), add, list(other.spec.learned.columns)
                )
                yield large.factorization.to_orthonormal.T @ sums
                return


def _reproduces(found: Embedding, small: LeastSquares, large: LeastSquares) -> bool:
    inner, outer, inside = small.factorization, large.factorization, found.inside
    slack = min(_TOLERANCE + _PER_CONDITION * max(_condition(inner), _condition(outer)), _LOOSEST)
    probe = np.random.default_rng(0).normal(size=inner.rank)
    gaps = np.append(column_squares(inside) - 1, inside.T @ (inside @ probe) - probe)
    # The larger fit's effects for the smaller's response, which has its own offset and shift.
    effects = outer.effects - found.moved
    if small.spec.terms.intercept:
        effects += inside[:, 0] * inner.r[0, 0] * (outer.y_shift - inner.y_shift)
    elif large.spec.terms.intercept:
        effects[0] += outer.r[0, 0] * outer.y_shift
    total, own = effects @ effects + outer.rss, inner.effects @ inner.effects + inner.rss
    size = np.sqrt(own) + np.sqrt(outer.effects @ outer.effects + outer.rss)
    size += 1e-6 * abs(outer.y_shift) * np.sqrt(large.counts.n_obs)
    misses = np.append(inside.T @ effects - inner.effects, np.sqrt(total) - np.sqrt(own))
    return bool((np.abs(gaps) <= 10 * slack).all() and (np.abs(misses) <= slack * size).all())


def _condition(solved: Basis) -> float:
    norms = np.sqrt(column_squares(solved.raw_r))[solved.kept]
    return float((norms @ np.abs(solved.centred_inverse)).max(initial=0))


def _matched(small: HasCovariance, large: HasCovariance, by_value: bool) -> Array:
    """The coordinates of the columns that have a twin in `large`, NaN for the others, and 0."""
    inner, outer = small.factorization, large.factorization
    twins = large.spec.names.get_indexer(small.spec.names)
    if by_value:
        ours, theirs = _signatures(inner), _signatures(outer)
        for j, twin in enumerate(twins):
            tried = [twin] if twin >= 0 and _alike(ours[j], theirs[twin]) else None
            twins[j] = (tried or [*np.flatnonzero(_alike(ours[j], theirs)), -1])[0]
    elif not same_definitions(small, large):
        twins[:] = -1
    if not large.spec.terms.intercept:
        twins[inner.shift != 0] = -1
    images, found = np.full((outer.rank, len(twins) + 1), np.nan), np.flatnonzero(twins >= 0)
    images[:, found], images[:, -1] = outer.r[:, twins[found]], 0.0
    images[:1, found] += outer.r[:1, :1] * (outer.shift[twins[found]] - inner.shift[found])
    return images


def _signatures(solved: Basis) -> Array:
    """Each column's length, and the length of the response along it."""
    r = solved.raw_r
    norms = np.sqrt(column_squares(r))
    return np.column_stack([norms, solved.raw_effects @ r / np.where(norms > 0, norms, 1)])


def _alike(one: Array, others: Array) -> Any:
    return np.isclose(others, one, rtol=1e-9, atol=0).all(axis=-1)


def same_definitions(small: HasCovariance, large: HasCovariance) -> bool:
    """Whether the values, knots and contrasts that both formulas use are the same."""

    def used(model: HasCovariance) -> dict[str, Any]:
        spec, learned = model.spec, model.spec.learned
        codings = {f"~{spec.terms.variables[v].text}": x for v, x in spec.variables.items()}
        return learned.constants | learned.summaries | learned.states | learned.functions | codings

    ours, theirs = used(small), used(large)
    with np.printoptions(floatmode="unique", threshold=2**31):
        return all(repr(ours[key]) == repr(theirs[key]) for key in ours.keys() & theirs)


def _by_invention(
    small: HasCovariance, large: HasCovariance, matched: Array, strict: bool
) -> Array | None:
    """Complete `matched` with relations that hold on made-up rows. If `strict`, they must hold
    exactly, on rows that vary all the columns."""
    inner, outer = small.factorization, large.factorization
    unknown = np.array(np.isnan(matched).any(axis=0))
    unknown[-1] = offsets_of(small) != offsets_of(large)
    if not unknown.any():
        return matched
    if large.spec.p > _MAX_INVENTED_COLUMNS:
        return None
    specs = small.spec, large.spec
    rows = invented_rows(specs, _ranges(small) | _ranges(large), 8 * large.spec.p + 200)
    try:
        with collected_warnings():
            ours, theirs = (_written_out(new_rows(spec, rows)) for spec in specs)
    except LmpyError:
        return None
    ours[:, -1] -= theirs[:, -1]
    usable = np.isfinite(ours).all(axis=1) & np.isfinite(theirs).all(axis=1)
    want = (ours - np.append(inner.shift, 0))[np.ix_(usable, unknown)]
    have = theirs[usable, :-1] - outer.shift
    norms = np.sqrt(column_squares(have))
    norms[norms == 0] = 1.0
    mix, _, rank, _ = np.linalg.lstsq(have / norms, want, rcond=1e-12)
    exact = column_squares(have / norms @ mix - want) <= _TOLERANCE**2 * column_squares(want)
    varied = rank >= outer.rank and np.linalg.matrix_rank(ours[usable, :-1]) >= inner.rank
    if strict and not (varied and exact.all()):
        return None
    images = matched.copy()
    images[:, unknown] = outer.r / norms @ mix
    return images


def offsets_of(model: Model) -> set[str | bool | None]:
    """The texts of a model's offsets."""
    terms = model.spec.terms
    return {model.spec.offset, *(terms.variables[v].text for v in terms.offsets)}


def _written_out(rows: NewRows) -> Array:
    """The design followed by the offset, with NaN in incomplete rows."""
    offset = np.zeros(rows.design.n) if rows.offset is None else rows.offset
    table = rows.labelled(np.column_stack([rows.design.dense(), offset]), range(rows.design.p + 1))
    return np.array(table)


def _ranges(model: HasCovariance) -> dict[str, Array]:
    """Two standard deviations about the mean of each column that is a term as it stands."""
    spec, r, found = model.spec, model.factorization.raw_r, {}
    for term, start in zip(spec.terms.terms, spec.starts) if spec.terms.intercept else ():
        if len(term) == 1 and isinstance(node := spec.terms.variables[term[0]], Name):
            spread = np.linalg.norm(r[1:, start]) * np.array([-2, 2])
            found[node.name] = (r[0, start] + spread) / r[0, 0]
    return found


def _on_rows(
    other: DesignSpec, inner_shift: Array, outer_shift: Array, is_large: bool, holder: LeastSquares
) -> Array:
    """The larger design's products with the smaller and with the gap between their offsets."""
    frame = holder.frame
    with collected_warnings():
        rows = new_rows(other, frame.source.take(frame.positions))
    if rows.rows is not None:
        raise LmpyError("The models use different rows.")
    pair = [(rows.design, rows.offset), (holder.design, frame.offset)]
    (small, a), (large, b) = pair if is_large else pair[::-1]
    gap = np.zeros(small.n) + (0.0 if a is None else a) - (0.0 if b is None else b)
    small, large = small.shifted(inner_shift).append([gap]), large.shifted(outer_shift)

    def products(chunk: Chunk) -> Array:
        return Chunk(large, chunk.part).cross(frame.weighted(small.dense(chunk.part), chunk.part))

    return np.asarray(sum(small.map_chunks(products, small.p + large.p)))


def invented_rows(specs: Sequence[DesignSpec], ranges: Mapping[str, Array], n: int) -> Source:
    """Rows that vary every column of the designs independently, within `ranges` where known."""
    rng = np.random.default_rng(0)
    types = {name: kind for spec in specs for name, kind in spec.learned.columns.items()}
    columns = [
        _invented_column(name, kind, specs, ranges.get(name), rng, n)
        for name, kind in types.items()
    ]
    return Source(DictTable(list(types), columns, pd.RangeIndex(n)), {})


def _invented_column(
    name: str, kind: ColumnType, specs: Sequence[DesignSpec], known: Any, rng: Any, n: int
) -> Any:
    if kind.kind == "logical":
        return Logical(rng.integers(2, size=n).astype(float))
    if kind.kind == "matrix":
        return Matrix(rng.uniform(*_USUAL_RANGE, (n, len(kind.levels))), kind.levels)
    levels = _levels(name, specs)
    if kind.kind in ("factor", "text"):
        levels = levels or kind.levels or ("",)
        return Factor(rng.integers(len(levels), size=n), levels, text=True)
    if levels and not (values := pd.to_numeric(pd.Index(levels), errors="coerce")).hasnans:
        return rng.choice(values.to_numpy(), n)
    # As many values fall between each two landmarks, however close those are.
    marks = np.unique([*_landmarks(name, specs), *(() if known is None else known)])
    marks = marks[np.isfinite(marks)]
    marks = marks if len(marks) > 1 else np.array(_USUAL_RANGE)
    values = np.interp(rng.uniform(0, len(marks) - 1, n), np.arange(len(marks)), marks)
    return kind.counted(values)


def _made_of(name: str, specs: Sequence[DesignSpec]) -> Iterator[tuple[DesignSpec, int, Node]]:
    """The variables that use this column and no other."""
    for spec in specs:
        for v in spec.variables:
            node = spec.terms.variables[v]
            if spec.learned.columns.keys() & names_in(node) == {name}:
                yield spec, v, node


def _levels(name: str, specs: Sequence[DesignSpec]) -> tuple[str, ...]:
    """The column's own levels if it is a variable, or else the most that are made from it."""
    found = [
        (isinstance(node, Name), len(levels), levels)
        for spec, v, node in _made_of(name, specs)
        if (levels := spec.variables[v].levels) and levels != ("FALSE", "TRUE")
    ]
    return max(found)[2] if found else ()


def _landmarks(name: str, specs: Sequence[DesignSpec]) -> Iterator[float]:
    """Knots and breaks, and values on both sides of a threshold."""
    for spec, v, node in _made_of(name, specs):
        state = spec.learned.states.get(node.text, {})
        for key in _LANDMARKS:
            yield from np.ravel(state.get(key, ()))
        if spec.variables[v].levels:
            literals = (part.value for part in node.walk() if isinstance(part, Literal))
            yield from (x + side for x in literals if isinstance(x, float) for side in (-1, 0, 1))
