"""The rows that a pickled model keeps: the columns that its call names, and no label that it
left out.

The rows outside the fit stay, since transforms such as `scale` learn from them. Where such a row
has a level that no row of the fit has, the level gets a name that says nothing, unless the model
needs that label to give its own rows their values, as `as.numeric(factor(g))` does.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.edits import same_values
from lmpy.data.source import Source
from lmpy.data.tables import DictTable
from lmpy.data.values import Factor, Value, take
from lmpy.design.call import Invocation
from lmpy.design.frame import ModelFrame
from lmpy.design.spec import DesignSpec
from lmpy.design.typed_names import expressions_in, names_of, texts_in
from lmpy.expressions.arguments import read_subset
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Node
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, collected_warnings


def pickled_rows(call: Invocation, spec: DesignSpec, frame: ModelFrame) -> dict[str, Any]:
    """The `rows` and the `call` to pickle in place of a model's own."""
    mentioned = _Mentioned(" ".join([call.formula, *texts_in(call.options)]), spec)
    withhold, whole = _Withholder(frame.rows, mentioned), frame.source.only(mentioned)
    source = _withheld(whole, withhold)
    if withhold.names:
        options = [call.options.get("weights"), call.options.get("offset")]
        nodes = [*spec.terms.variables, *expressions_in(options, source.positions)]
        if needed := names_of(n for n in nodes if _differs(n, whole, source, frame.positions)):
            source = _withheld(whole, withhold, needed)
        if isinstance(call.options.get("subset"), str):
            call = _with_same_subset(call, frame.source, source)
    rows = replace(frame, source=source, values=[*map(withhold, frame.values)])
    return {"call": call, "rows": rows}


def _withheld(source: Source, withhold: "_Withholder", spared: Collection[str] = ()) -> Source:
    """The source with labels withheld in all but the `spared` columns."""

    def column(name: str, raw: Any) -> Any:
        return raw if name in spared else withhold(raw)

    if isinstance(table := source.table, DictTable):
        index = table.index
        index = index.remove_unused_levels() if isinstance(index, pd.MultiIndex) else index
        index = (
            index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index
        )
        table = DictTable(table.names, [*map(column, table.names, table.columns)], index)
    vectors = {name: column(name, raw) for name, raw in source.vectors.items()}
    return replace(source, table=table, vectors=vectors)


def _differs(node: Node, before: Source, after: Source, rows: Array) -> bool:
    """Whether a refit would give the expression other values on these rows, or none."""
    then, now = (_value_on(node, source, rows) for source in (before, after))
    return then is not None and (now is None or not same_values(then, now))


def _value_on(node: Node, source: Source, rows: Array) -> Value | None:
    with suppress(LmpyError), collected_warnings():
        value = take(Evaluator(Source.of(source)).evaluate(node, node.text), rows)
        return value.recoded(value.used_levels()) if isinstance(value, Factor) else value
    return None


class _Mentioned:
    """The names that the fit read, and whatever else the text of its call spells out."""

    def __init__(self, text: str, spec: DesignSpec) -> None:
        self.text = text
        self.words = {*re.findall(r"[\w.]+", text), *spec.learned.columns, *spec.learned.functions}

    def __contains__(self, name: Any) -> bool:
        return name in self.words or (not re.fullmatch(r"[\w.]*", name) and name in self.text)


class _Withholder:
    """Renames the levels that none of `rows` has, the same label always in the same way."""

    def __init__(self, rows: Array | None, mentioned: _Mentioned) -> None:
        self.rows, self.mentioned = rows, mentioned
        self.names: dict[str, str] = {}

    def __call__(self, raw: Any) -> Any:
        may_be_text = hasattr(raw, "dtype") and raw.dtype.kind not in "fiubmM"
        try:
            value = read_column("", raw) if may_be_text else raw
        except LmpyError:  # a column that the call names only by chance
            return raw
        if not isinstance(value, Factor):
            return raw
        used = set(value.used_levels(self.rows))
        levels = [s if s in used or s in self.mentioned else self._name(s) for s in value.levels]
        return replace(value, levels=tuple(levels))

    def _name(self, label: str) -> str:
        return self.names.setdefault(label, f"(withheld {len(self.names) + 1})")


def _with_same_subset(call: Invocation, before: Source, after: Source) -> Invocation:
    """A subset such as `startsWith(who, "p")` may depend on a label that is now withheld."""
    text = call.options["subset"]
    chosen = _chosen(before, text)
    with suppress(LmpyError):
        if np.array_equal(chosen, _chosen(after, text)):
            return call
    return replace(call, options=call.options | {"subset": chosen}, saved_text=call.text)


def _chosen(source: Source, subset: str) -> Array:
    return np.asarray(read_subset(Evaluator(Source.of(source)), subset) == 1)
