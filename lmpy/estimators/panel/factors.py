"""The factors after a formula's bar as groupings of the rows, and the levels of i() and sunab()."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.values import Factor, Matrix, Value, is_missing, length, match_key, take, vector
from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import Grouping, Way, crossed, grouping_of, source_grouping
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import describe_variable
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.calling import Learn
from lmpy.expressions.functions.cohorts import CohortIndicators, why_unidentified
from lmpy.expressions.functions.indicators import Indicators
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import Call, Name, Node
from lmpy.formula.parts import PartTerms, is_sunab
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, collected_warnings


def terms_of(spec: DesignSpec) -> PartTerms:
    """The terms of a formula that was read with its bars."""
    assert isinstance(spec.terms, PartTerms)
    return spec.terms


def is_factor(terms: PartTerms, factor: Sequence[int], way: Way) -> bool:
    """Whether a way of clustering names the very columns of a factor."""
    names = [node.name if isinstance(node := terms.variables[v], Name) else None for v in factor]
    return all(isinstance(part, str) for part in way.parts) and names == list(way.parts)


def source_factors(terms: PartTerms, frame: ModelFrame, ways: Sequence[Way] = ()) -> list[Grouping]:
    """Each factor on every row of the frame's data. One that is among `ways` is not read again."""

    def read(factor: Sequence[int]) -> Grouping:
        if same := [way for way in ways if is_factor(terms, factor, way)]:
            return source_grouping(frame.source, same[0])
        parts = [_grouping(frame.source, terms.variables[v], frame.values[v]) for v in factor]
        return _combined(parts, frame.source)

    found = {factor: read(factor) for factor in dict.fromkeys(terms.factors)}
    return [found[factor] for factor in terms.factors]


def new_factors(spec: DesignSpec, source: Source) -> list[Grouping]:
    """Each factor on new rows, with any expression frozen as it was in the fit."""
    terms, evaluator = terms_of(spec), Evaluator(source, spec.learned)

    def grouping(node: Node) -> Grouping:
        if isinstance(node, Name) and source.column(node.name) is not None:
            return _grouping(source, node, None)
        # A sunab() term is in the design too, which has given its warnings.
        with collected_warnings() if is_sunab(node) else nullcontext():
            return _grouping(source, node, evaluator.evaluate(node, terms.source))

    return [_combined([grouping(terms.variables[v]) for v in one], source) for one in terms.factors]


def slope_values(
    terms: PartTerms, value_of: Callable[[int], Value], rows: Array | None
) -> list[Array | None]:
    """For each factor, some rows of the variable that its effects multiply, if there is one."""

    def read(v: int) -> Array:
        if isinstance(value := value_of(v), Factor | Matrix):
            raise LmpyError(
                f"A varying slope needs one numeric column, which {terms.variables[v].text} is "
                "not. Absorb two factors' combinations as a^b, and several slopes as id[x, z]."
            )
        return vector(value) if rows is None else vector(value)[rows]

    return [None if v is None else read(v) for v in terms.slopes]


def _combined(parts: Sequence[Grouping], source: Source) -> Grouping:
    """The combinations of some factors. Those of none are one group, for the constant."""
    if parts:
        return crossed(parts)
    return Grouping(np.zeros(len(source.index), dtype=np.intp), pd.RangeIndex(1))


def _grouping(source: Source, node: Node, value: Value) -> Grouping:
    """A column is read as it is stored, which keeps its labels' type, unless it is coded text."""
    if isinstance(value, CohortIndicators):
        return Grouping(value.cells, pd.RangeIndex(len(value.columns)))
    is_text = isinstance(value, Factor) and value.text
    raw = source.column(node.name) if isinstance(node, Name) and not is_text else None
    way = Way(node.text, (node.text,), "A factor after the bar")
    return grouping_of(way, value if raw is None else raw)


def places_among(known: pd.Index, grouping: Grouping) -> Array:
    """Each row's place among the labels of a fit, or -1. The number 7 matches the text "7"."""
    places = known.get_indexer(grouping.labels)
    if (places < 0).any() and _kinds(known) != _kinds(grouping.labels):
        place = {key: i for i, key in enumerate(_keys(known))}
        places = np.array([place.get(key, -1) for key in _keys(grouping.labels)], dtype=np.intp)
    return np.asarray(np.append(places, -1)[grouping.codes])


def _levels(labels: pd.Index) -> Sequence[pd.Index]:
    return [labels.get_level_values(i) for i in range(labels.nlevels)]


def _kinds(labels: pd.Index) -> list[str]:
    return [pd.api.types.infer_dtype(np.asarray(level)) for level in _levels(labels)]


def _keys(labels: pd.Index) -> list[tuple[str, ...]]:
    return list(zip(*(map(_key, level.tolist()) for level in _levels(labels))))


def _key(label: Any) -> str:
    return match_key(label).removesuffix(" 00:00:00")


def label_texts(labels: pd.Index) -> list[str]:
    """The labels for a message, with a combination's parts joined as in fixest."""
    return ["_".join(key) for key in _keys(labels)]


def in_level_order(labels: pd.Index) -> tuple[Array, pd.Index]:
    """The positions that put labels in the order of R's levels, and the plain labels in it."""
    ordered = Grouping(np.arange(len(labels)), labels).in_order()
    plain = [pd.Index(np.asarray(level)) for level in _levels(ordered.labels)]
    index = plain[0] if len(plain) == 1 else pd.MultiIndex.from_arrays(plain)
    return np.argsort(ordered.codes), index


def on_kept_levels(spec: DesignSpec, frame: ModelFrame) -> tuple[DesignSpec, ModelFrame]:
    """The design without the indicators of levels that only dropped rows have."""
    terms, states, rows = spec.terms, spec.learned.states, frame.rows
    calls = {
        v: node
        for v, (node, value) in enumerate(zip(terms.variables, frame.values))
        if isinstance(value, Indicators) and isinstance(node, Call) and node.text in states
    }
    if rows is None or not calls:
        return spec, frame
    values, variables, n = [*frame.values], dict(spec.variables), len(frame.source.index)
    for v, node in calls.items():
        function, learn = find_function(node.function), Learn(states, node.text)
        # With its own state forgotten, it learns again. Its arguments still see all the rows.
        before = states.pop(node.text)
        with collected_warnings():
            whole = [Evaluator(frame.source).constant(one, terms.source) for one in node.arguments]
            function.call(node, [take(x, rows) if length(x) == n else x for x in whole], learn)
            if states[node.text] != before:
                values[v] = function.call(node, whole, learn)
        if is_sunab(node) and is_missing(values[v])[rows].any():
            raise why_unidentified(node.text, states[node.text])
        if v in variables:
            variables[v] = describe_variable(node.text, values[v], rows, None)
    return DesignSpec(terms, spec.learned, variables, spec.offset), replace(frame, values=values)


def check_cohorts(model: HasCovariance) -> None:
    """Refuse a sunab() term with an aliased mean, since its other means would be arbitrary."""
    spec = model.spec
    for t, term in enumerate(spec.terms.terms):
        node = spec.terms.variables[term[0]]
        if is_sunab(node) and model.factorization.aliased[spec.columns_of(t)].any():
            raise why_unidentified(node.text, spec.learned.states[node.text])
