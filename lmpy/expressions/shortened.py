"""Formulas whose variables are all shorter than the data, as in e[-1] ~ e[-n] or diff(y) ~ diff(x).

R fits these to as many rows as the variables have. Here each shortened vector becomes a column of
a source of that length, under its own text, so that its rows can be dropped, weighted and resampled
as any others are.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.values import Value, cells, length
from lmpy.expressions.derived import mark
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.vectors import subscript
from lmpy.formula.nodes import Call, Index, Node, names_in
from lmpy.formula.parser import parse
from lmpy.support.errors import collected_warnings


def on_own_rows(
    source: Source, variables: Sequence[Node], text: str, extra: Iterable[Any]
) -> Source:
    """The source that has a row for each value of the variables, the first being the response.

    That is `source` itself unless they are all shorter than it is. `extra` holds the per-row
    arguments of the fit.
    """
    if not variables or not any(map(_may_shorten, variables[0].walk())):
        return source
    nodes = [*variables, *(parse(given) for given in extra if isinstance(given, str))]
    probe = Evaluator(Source.of(source))
    names = {name for node in nodes for name in names_in(node)}
    is_new_data = source.table is not None and not source.vectors
    if is_new_data and names.isdisjoint([*source.positions, *source.index.names]):
        # Beside the data, residuals(m) would be padded to its rows, which moves the subscripts.
        probe = Evaluator(replace(probe.source, table=None, labels=None))
    with collected_warnings():  # the fit itself gives them
        sizes = {length(probe.constant(node, text)) for node in variables}
    labels = probe.source.labels
    if labels is None or len(sizes) > 1 or not 1 < (n := sizes.pop()) < len(labels):
        return source
    parts = [part for node in nodes for part in _short_parts(probe, node, n)]
    if not parts:
        return source
    kept = _labels(probe, parts[0][0], labels, n)
    short = replace(probe.source, table=None, labels=kept, vectors={}, replaced={})
    for node, value in parts:
        short.vectors[node.text] = value
        mark(short, node)
    return short


def _may_shorten(node: Node) -> bool:
    return isinstance(node, Index) or (isinstance(node, Call) and node.function == "diff")


def _short_parts(probe: Evaluator, node: Node, n: int) -> Iterator[tuple[Node, Value]]:
    """The outermost subscripts and differences that have n values, with those values."""
    if _may_shorten(node):
        if length(value := probe.constant(node, node.text)) == n:
            yield node, value
    else:
        for child in node.children:
            yield from _short_parts(probe, child, n)


def _labels(probe: Evaluator, node: Node, labels: pd.Index, n: int) -> pd.Index:
    """As in R, the rows keep the labels that they have in the response."""
    if not isinstance(node, Index):
        return labels[-n:]
    if node.subscripts[0] is None or _may_shorten(node.target):
        return pd.RangeIndex(n)
    chosen = probe.constant(node.subscripts[0], node.text)
    return labels[cells(subscript(np.arange(len(labels)), [chosen]))]
