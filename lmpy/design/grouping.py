"""The groups that `cluster=` or `groups=` puts the rows in.

Text is a formula: `a + b` is two ways of grouping, and `a:b` or `a^b` is one way, by their
combinations. Labels are compared as they are stored, so large whole numbers stay distinct.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.arrow_and_polars import foreign_kind
from lmpy.data.collation import collation_order
from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.tables import aligned, as_raw, users_table
from lmpy.data.values import Factor, Logical, Value, Wholes, cells
from lmpy.design.frame import ModelFrame
from lmpy.design.typed_names import check_no_conflict, expressions_in, names_of
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Chain, Literal, Name, Node, Unary, names_in, quoted_column
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, with_caret
from lmpy.support.groups import Groups

MAX_WAYS = 8
UNNAMED = "the labels given"
# Whole numbers that span at most this many values for each row are coded by a table, not a hash.
_TABLE_SPAN = 4


@dataclass(frozen=True, eq=False)
class Way:
    """One way of grouping: by the combinations of `parts`, each a text or a label for each row."""

    name: str
    parts: tuple[Any, ...]
    argument: str = "cluster"
    known: "tuple[Source, Grouping] | None" = None
    """A source whose groups have been read, and those groups."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"known": None}


@dataclass(eq=False)
class Grouping(Groups):
    """Each row's group as a place in `labels`, every one of which occurs. -1 is a missing label.

    The groups are in no fixed order until `in_order` or `by_appearance`.
    """

    codes: Array
    labels: pd.Index

    def __post_init__(self) -> None:
        self.count = len(self.labels)

    @classmethod
    def rows(cls, n: int) -> "Grouping":
        """A group for each of n rows."""
        return cls(np.arange(n), pd.RangeIndex(n))

    def take(self, rows: Array) -> "Grouping":
        """The groups of the rows at these positions."""
        return _occurring(self.codes[rows], self.labels)

    def in_order(self) -> "Grouping":
        """The groups, renumbered in the order of R's factor levels."""
        return self._reordered(np.argsort(_ranks(self.labels)))

    def by_appearance(self) -> "Grouping":
        """The groups, renumbered in the order in which the rows first show them."""
        order = pd.unique(self.codes)
        return self._reordered(order[order >= 0])

    def _reordered(self, order: Array) -> "Grouping":
        lookup = np.full(self.count + 1, -1)
        lookup[order] = np.arange(len(order))
        labels = self.labels[order]
        if isinstance(labels, pd.CategoricalIndex):
            labels = labels.remove_unused_categories()
        return Grouping(lookup[self.codes], labels)


def read_ways(
    given: Any, columns: Collection[str] = (), argument: str = "cluster"
) -> tuple[Way, ...]:
    """The ways of grouping that an argument lists. Text that is one of `columns` is not parsed."""
    if isinstance(given, pd.DataFrame):
        items = [column for _, column in given.items()]
    elif isinstance(given, pd.MultiIndex):
        items = [given.get_level_values(i) for i in range(given.nlevels)]
    elif foreign_kind(given) in ("polars frame", "arrow frame"):
        items = [given[name] for name in users_table(given, argument).names]
    elif isinstance(given, np.ndarray) and given.ndim == 2:
        items = list(given.T)
    elif isinstance(given, list | tuple) and _lists_ways(given):
        items = list(given)
    else:
        items = [given]
    ways: dict[Any, Way] = {}
    for i, item in enumerate(items):
        if isinstance(item, str):
            for parts in [(item,)] if item in columns else _terms(parse(item), item, argument):
                ways.setdefault(frozenset(parts), Way(":".join(parts), parts, argument))
        elif pd.api.types.is_list_like(item):
            name = getattr(item, "name", None)
            ways[i] = Way(name if isinstance(name, str) and name else UNNAMED, (item,), argument)
        else:
            raise LmpyError(
                f"{argument} must name columns in a string, or have a label for each row."
            )
    if not 1 <= len(ways) <= MAX_WAYS:
        raise LmpyError(f"{argument} must give 1 to {MAX_WAYS} ways of grouping, not {len(ways)}.")
    return tuple(ways.values())


def ways_in(source: Source, given: Any, argument: str = "cluster") -> tuple[Way, ...]:
    """`read_ways` where any of the source's columns and index levels may be named as it is."""
    return read_ways(given, names_in_source(source), argument)


def names_in_source(source: Source) -> set[str]:
    """The columns and index levels that the data has now, or had in the fit."""
    return {
        *Source.of(source).positions,
        *(name for name in source.index.names if isinstance(name, str)),
    }


def check_typed_ways(source: Source, given: Any) -> None:
    """Refuse a newly typed `cluster=` that names a value of the fit which has since changed."""
    typed = expressions_in(given, source.positions)
    check_no_conflict(source, typed, names_of(typed))


def one_way(source: Source, given: Any, argument: str = "groups") -> Way:
    """The way of grouping that an argument gives, or an error if it gives several."""
    ways = ways_in(source, given, argument)
    if len(ways) > 1:
        names = [way.name for way in ways if way.name != UNNAMED]
        example = ":".join(names) if len(names) == len(ways) else "a:b"
        raise LmpyError(
            f"{argument} takes one way of grouping here, not several. "
            f'For the combinations of their labels, write "{example}".'
        )
    return ways[0]


def _lists_ways(items: Sequence[Any]) -> bool:
    """Whether a list holds columns, or their names, and not one label for each row."""
    if len(items) > MAX_WAYS:
        return False
    names = [item for item in items if isinstance(item, str)]
    columns = sum(pd.api.types.is_list_like(item) for item in items)
    return len(set(names)) + columns == len(items)


def _terms(node: Node, text: str, argument: str) -> list[tuple[str, ...]]:
    """Each way that a formula lists, as the texts of the variables that it combines."""
    operators = set(node.operators) if isinstance(node, Chain) else set()
    if isinstance(node, Unary) and node.operator in "~(+":
        return _terms(node.operand, text, argument)
    if operators == {"+"}:
        return [term for child in node.children for term in _terms(child, text, argument)]
    if operators in ({":"}, {"^"}, {"%in%"}):
        crossed = product(*(_terms(child, text, argument) for child in node.children))
        return [tuple(dict.fromkeys(sum(terms, ()))) for terms in crossed]
    negated = isinstance(node, Unary) and node.operator == "-"
    if negated or isinstance(node, Literal) or operators & {"-", "*", "/", "~"}:
        message = (
            f"{argument} is a formula, in which a + b is two ways of grouping and a:b is their "
            "combination. Put arithmetic inside I()."
        )
        raise FormulaError(with_caret(message, text, *node.span))
    return [(quoted_column(node) or node.text,)]


def read_grouping(frame: ModelFrame, way: Way, weightless: bool = False) -> Grouping:
    """The groups of the fit's rows of positive weight, or with `weightless` of all its rows.

    Labels may be given for every row of the data, or only for the rows of the fit.
    """
    if covers_fit_only(frame, way):
        found, rows = grouping_of(way, as_raw(way.parts[0])), None
    else:
        found, rows = source_grouping(frame.source, way), frame.rows
    chosen = None if weightless or frame.n_obs == len(frame.y) else frame.counted
    if chosen is not None:
        rows = chosen if rows is None else rows[chosen]
    found = found if rows is None else found.take(rows)
    if found.codes.min(initial=0) < 0:
        gaps = np.flatnonzero(found.codes < 0)
        where = frame.name_rows(gaps if chosen is None else chosen[gaps])
        noun = "group" if way.argument == "groups" else way.argument.removesuffix("s")
        raise LmpyError(f"The {noun} is missing from {way.name} in {where}.")
    return found


def covers_fit_only(frame: ModelFrame, way: Way) -> bool:
    """Whether the labels were given just for the rows of the fit, which left some rows out."""
    given = way.parts[0]
    if isinstance(given, str) or frame.rows is None or len(given) != len(frame.rows):
        return False
    return not isinstance(given, pd.Series) or given.index.equals(frame.index)


def source_grouping(source: Source, way: Way) -> Grouping:
    """The groups of every row of the data, with the code -1 where a label is missing."""
    if way.known is not None and way.known[0] is source:
        return way.known[1]
    return crossed([grouping_of(way, row_values(source, part, way.argument)) for part in way.parts])


def read_once(source: Source, way: Way) -> Way:
    """The way with its groups, for a fit. Its source keeps any vector that the way names."""
    for part in way.parts:
        if isinstance(part, str) and _stored(source, part) is None:
            for name in names_in(parse(part)):
                if _stored(source, name) is None and name not in source.constants:
                    source.fetch(name)
    return replace(way, known=(source, source_grouping(source, way)))


def row_values(source: Source, given: Any, argument: str) -> Any:
    """A column, index level or array as it is stored, or else the value of an expression."""
    if not isinstance(given, str):
        return aligned(argument, given, source.index)
    source = Source.of(source)  # which also sees the columns that the data has gained
    if (raw := _stored(source, given)) is not None:
        return raw
    node = parse(given)
    if isinstance(node, Name) and (raw := _stored(source, node.name)) is not None:
        return raw
    return Evaluator(source).evaluate(node, given)


def _stored(source: Source, name: str) -> Any:
    raw = source.column(name)
    if raw is None and name in source.index.names:
        return as_raw(source.index.get_level_values(name))
    return raw


def crossed(groupings: Sequence[Grouping]) -> Grouping:
    """The combinations of the groups that occur, labelled by a MultiIndex."""
    if len(groupings) == 1:
        return groupings[0]
    codes = groupings[0].codes
    for other in groupings[1:]:
        pairs = np.multiply(codes, other.count, dtype=np.int64) + other.codes
        pairs[(codes < 0) | (other.codes < 0)] = -1
        cell = _whole_numbers(pairs)
        codes = cell.codes
        if pairs.min(initial=0) < 0:
            codes = _occurring(np.where(pairs < 0, -1, codes), cell.labels).codes
    example = np.empty(codes.max(initial=-1) + 2, dtype=np.intp)
    example[codes] = np.arange(len(codes))
    levels = [grouping.labels.to_flat_index() for grouping in groupings]
    places = [grouping.codes[example[:-1]] for grouping in groupings]
    return Grouping(codes, pd.MultiIndex(levels, places, verify_integrity=False))


def grouping_of(way: Way, raw: Any) -> Grouping:
    """The groups of a column as it is stored, or of a value."""
    if isinstance(raw, pd.Categorical):
        declared = pd.Categorical.from_codes(np.arange(len(raw.categories)), dtype=raw.dtype)
        return _occurring(raw.codes, pd.CategoricalIndex(declared))
    if isinstance(raw, np.ndarray | pd.api.extensions.ExtensionArray):
        if raw.ndim == 1 and _is_exact(raw):
            is_plain = isinstance(raw, np.ndarray) and raw.dtype.kind in "iu"
            return _whole_numbers(raw) if is_plain else _hashed(raw)
        raw = read_column(way.name, raw)
    return _of_value(way, raw)


def _is_exact(raw: Any) -> bool:
    """Whether these are whole numbers or times, which a float could not tell apart."""
    if raw.dtype == object:
        return pd.api.types.infer_dtype(raw, skipna=True) in ("integer", "decimal")
    return raw.dtype.kind in "iumM" or str(raw.dtype).startswith("decimal")


def _of_value(way: Way, value: Value) -> Grouping:
    if cells(value).ndim != 1:
        raise LmpyError(f"{way.argument} needs one label for each row, but {way.name} has several.")
    if isinstance(value, Factor):
        labels = pd.Index(value.levels, dtype=object)
        return _occurring(
            value.codes, labels if value.text else pd.CategoricalIndex(labels, labels)
        )
    if isinstance(value, Wholes) and value.exact is not None:
        exact = value.exact.astype(object)
        exact[np.isnan(value)] = None
        return _hashed(exact)
    found = _hashed(cells(value))
    return Grouping(found.codes, found.labels.astype(bool)) if isinstance(value, Logical) else found


def _hashed(values: Any) -> Grouping:
    codes, distinct = pd.factorize(values)
    return Grouping(codes, pd.Index(distinct, dtype=distinct.dtype))


def _whole_numbers(values: Array) -> Grouping:
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if high - low > _TABLE_SPAN * len(values) or high >= 2**63 - 1:
        return _hashed(values)
    codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
    return _occurring(codes, pd.RangeIndex(low, high + 1))


def _occurring(codes: Array, labels: pd.Index) -> Grouping:
    """The grouping without the labels that no row has."""
    codes = codes.astype(np.intp, copy=False)
    seen = np.zeros(len(labels) + 1, dtype=bool)
    seen[codes] = True
    if seen[:-1].all():
        return Grouping(codes, labels)
    return Grouping(codes, labels)._reordered(np.flatnonzero(seen[:-1]))


def _ranks(labels: pd.Index) -> Array:
    """Each label's place in R's order. In a combination the last part varies fastest."""
    if isinstance(labels, pd.MultiIndex):
        keys = [_ranks(level)[codes] for level, codes in zip(labels.levels, labels.codes)]
        order = np.lexsort(keys[::-1])
    elif labels.inferred_type == "string":
        order = labels.get_indexer(collation_order(labels.tolist()))
    else:
        order = labels.argsort()
    return np.argsort(order)
