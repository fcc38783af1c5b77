"""The interpreter for the expressions inside a formula.

While a model is fitted, everything that depends on more than one row is recorded in `Learned`:
means, levels, knots, and the values of outside variables, at any depth of nesting. New data is
evaluated against that record, so a row's prediction never depends on the rows beside it. What
cannot be recorded, such as a rank, is refused there.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType, conform, read_column, type_of
from lmpy.data.contrasts import SCHEMES, Contrast
from lmpy.data.source import Source
from lmpy.data.values import Logical, Matrix, Value, length, text_vector
from lmpy.expressions import operators
from lmpy.expressions.derived import (
    Deriver,
    OutsideUses,
    Summarised,
    is_current,
    is_string,
    kept_summary,
)
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Kind, Learn
from lmpy.expressions.functions.codings import from_numbers
from lmpy.expressions.functions.table import find_function
from lmpy.expressions.functions.vectors import subscript
from lmpy.formula.nodes import (
    Call,
    Chain,
    Index,
    Literal,
    Member,
    Name,
    Node,
    Qualified,
    Unary,
    error_at,
    names_in,
    quoted_column,
)
from lmpy.support.errors import FormulaError, LmpyError, NewLevelError, suggestion

_CONSTANTS: dict[str, float | bool | None] = {
    **dict.fromkeys(("pi", "np.pi"), math.pi),
    **dict.fromkeys(("T", "True"), True),
    **dict.fromkeys(("F", "False"), False),
    "None": None,
    "np.e": math.e,
    "np.inf": math.inf,
    "np.nan": math.nan,
}
_LOOKUPS = ("%in%", "%*%")


@dataclass
class Learned:
    """All that evaluation took from the training rows and their surroundings.

    `summaries` and `states` are keyed by the text of the call: a summary is the call's value,
    and a state is a dict of plain lists and numbers from which the call is computed row by row.
    `positional` lists the calls whose value depends on the other rows.
    """

    columns: dict[str, ColumnType] = field(default_factory=dict)
    constants: dict[str, Value] = field(default_factory=dict)
    summaries: dict[str, Value] = field(default_factory=dict)
    states: dict[str, dict[str, Any]] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    positional: set[str] = field(default_factory=set)

    @property
    def expressions(self) -> set[str]:
        """The texts of the calls that other rows would give other values."""
        states = {key.partition("#")[0] if key[-1].isdigit() else key for key in self.states}
        return {*self.summaries, *self.positional, *states}


class Evaluator:
    """Evaluates expressions on one source, learning from it unless `learned` is given."""

    def __init__(self, source: Source, learned: Learned | None = None) -> None:
        self.source = source
        self.frozen = learned is not None
        self.learned = Learned() if learned is None else learned
        self.columns: dict[str, Value] = {}
        self._text = ""
        # Rises each time a column is read, which tells per-row values from constants.
        self._reads = 0
        self._uses = OutsideUses()
        # For each column of new data that was read, the variable that it stands for.
        self._claimed: dict[str, str] = {}

    def evaluate(self, node: Node, text: str, advice: str = "") -> Value:
        """The value of an expression, parsed from `text`, that must have one for every row.

        `advice` ends the error about any other length.
        """
        value = self.any_length(node, text)
        if self.source.labels is None and length(value) > 1:  # no data, and values typed out
            self.source.labels = pd.RangeIndex(length(value))
        n = len(self.source.index)
        if length(value) != n or isinstance(value, Contrast):
            message = f"{node.text} has {length(value):,} values, but the data has {n:,} rows."
            raise error_at(message + advice, text, node)
        return value

    def any_length(self, node: Node, text: str) -> Value:
        """The value of an expression that stands for the rows, whatever its length."""
        self._text, before = text, self._reads
        value = self._value(node) if type(node) is Name else self.constant(node, text)
        if self._reads == before:
            self._mark_positional(node)
        return value

    def release_summarised(self) -> None:
        """Once all is evaluated, let go of the outside vectors that only summaries read."""
        if not self._uses.summaries:
            return
        unused = self._uses.only_summarised()
        for summary in self._uses.summaries:
            if summary.vectors & unused:
                self.learned.summaries[summary.node.text] = summary.value
        for key in unused:
            self.learned.constants.pop(key, None)
            self.learned.columns.pop(key, None)
        self._uses.release(self.source)

    def constant(self, node: Node, text: str) -> Value:
        """The value of an expression of any length."""
        self._text = text
        with np.errstate(all="ignore"):
            return self._value(node)

    def _value(self, node: Node) -> Value:
        try:
            return self._variable(node.name) if type(node) is Name else self._dispatch(node)
        except (FormulaError, NewLevelError):
            raise
        except LmpyError as error:
            message = str(error) if isinstance(node, Name | Member) else f"In {node.text}: {error}"
            raise error_at(message, self._text, node) from error.__cause__

    def _dispatch(self, node: Node) -> Value:
        if isinstance(node, Literal):
            return _literal(node.value)
        if self.frozen and node.text in self.learned.summaries:
            return self.learned.summaries[node.text]
        if not self.frozen and (kept := kept_summary(self.source, node)) is not None:
            self.learned.summaries[node.text] = kept
            return kept
        if self._is_stored(node):
            return self._variable(node.text)
        if node.text in self.learned.positional:
            self._mark_positional(node)
        if isinstance(node, Call):
            return self._call(node)
        if isinstance(node, Chain):
            return self._chain(node)
        if isinstance(node, Unary):
            operand = self._value(node.operand)
            return operand if node.operator == "(" else operators.unary(node.operator, operand)
        if isinstance(node, Index):
            return self._index(node)
        if isinstance(node, Member) and self._is_derived(node):
            return self._variable(node.text)
        if isinstance(node, Member) and isinstance(node.frame, Name):
            return self._variable(node.frame.name, node.name)
        if isinstance(node, Qualified) and node.name in SCHEMES:
            return Contrast(SCHEMES[node.name])
        raise LmpyError("This is not a column or a value.")

    def _is_stored(self, node: Node) -> bool:
        """Whether this is a shortened vector, such as x[-1], that is a column under its text."""
        if self.frozen:
            return isinstance(node, Index | Call) and node.text in self.learned.columns
        return node.text in self.source.vectors and is_current(self.source, node)

    def _is_derived(self, node: Node) -> bool:
        """Whether this comes from an outside model or frame. It is then a variable of its own."""
        key, source = node.text, self.source
        if key in self.learned.columns or key in self.learned.constants:
            # Under its own key, a plain frame$column keeps the right to its bare name.
            return not (isinstance(node, Member) and isinstance(node.frame, Name))
        if self.frozen:
            return False
        is_new = key not in source.vectors and key not in source.constants
        derived = Deriver(source, self._value).holds(node)
        if derived and is_new:
            self._uses.fetched.add(key)
        return derived

    def _variable(self, name: str, member: str | None = None) -> Value:
        key = name if member is None else f"{name}${member}"
        if key not in self.source.positions:
            self._uses.whole.append(key)
        if key not in self.columns:
            found = self._recall(key, member) if self.frozen else self._find(key, name, member)
            if key not in self.learned.columns:
                return found
            self.columns[key] = found
        self._reads += 1
        return self.columns[key]

    def _find(self, key: str, name: str, member: str | None) -> Value:
        source = self.source
        raw = source.column(key)
        if raw is None and key not in source.constants:
            source.fetch(name, member)
            self._uses.fetched.add(key)
            raw = source.column(key)
        if raw is not None:
            value = read_column(key, raw)
            self.learned.columns[key] = type_of(value, raw)
            return value
        if key in source.constants:
            value = source.constants[key]
        elif key in _CONSTANTS:
            value = _literal(_CONSTANTS[key])
        else:
            raise LmpyError(source.not_found(name) + Deriver(source, self._value).advice(name))
        self.learned.constants[key] = value
        return value

    def _recall(self, key: str, member: str | None) -> Value:
        if key in self.learned.constants:
            return self.learned.constants[key]
        name, raw = key, self.source.column(key)
        if raw is None and member is not None:
            name, raw = member, self.source.column(member)
        if raw is None:
            hint = suggestion(name, self.source.positions)
            raise LmpyError(f"The new data has no column {name}.{hint}")
        if (other := self._claimed.setdefault(name, key)) != key:
            raise LmpyError(
                f"{other} and {key} are two variables, so one column {name} cannot stand for "
                f'both. Name the new columns "{other}" and "{key}".'
            )
        return conform(key, raw, self.learned.columns[key])

    def _mark_positional(self, node: Node) -> None:
        if self.frozen:
            message = (
                f"{node.text} depends on the other rows or on their order, so it cannot be "
                "computed for new data. Make it a column of the data before fitting."
            )
            raise error_at(message, self._text, node)
        self.learned.positional.add(node.text)

    def _tracked(self, parts: tuple[Node, ...]) -> tuple[list[Value], list[bool]]:
        """The parts' values, and for each whether it comes from the rows."""
        values, per_row = [], []
        for part in parts:
            before = self._reads
            values.append(self._value(part))
            per_row.append(self._reads > before)
        return values, per_row

    def _row_by_row(self, node: Node, parts: tuple[Node, ...]) -> list[Value]:
        """The values of parts to be combined row by row. A constant vector goes by position."""
        values, per_row = self._tracked(parts)
        if any(per_row) and any(length(v) > 1 for v, rows in zip(values, per_row) if not rows):
            self._mark_positional(node)
        return values

    def _summary(self, node: Node, compute: Callable[[], Value]) -> Value:
        """A value that stands for all the training rows, and stays as it is for new ones."""
        if self.frozen and node.text in self.learned.summaries:
            return self.learned.summaries[node.text]
        before, first = self._reads, len(self._uses.whole)
        value = compute()
        if self._reads > before:
            self.learned.summaries[node.text] = value
        self._reads = before
        self._note_summary(node, value, first)
        return value

    def _note_summary(self, node: Node, value: Value, first: int) -> None:
        """Put down to a summary the longer outside vectors read since `first`."""
        whole = self._uses.whole
        if self.frozen or len(whole) == first:
            return
        known = self.learned.constants | self.columns
        longer = {key for key in whole[first:] if length(known[key]) > length(value)}
        whole[first:] = [key for key in whole[first:] if key not in longer]
        data = (*self.source.positions, *getattr(self.source.labels, "names", ()))
        reads_data = not set(names_in(node)).isdisjoint(data)
        self._uses.summaries.append(Summarised(node, value, longer, reads_data))

    def _chain(self, node: Chain) -> Value:
        by_row = [operand for operator, operand in node.steps() if operator not in _LOOKUPS]
        result, *rest = self._row_by_row(node, (node.operands[0], *by_row))
        for operator, operand in node.steps():
            right = self._table(operand) if operator in _LOOKUPS else rest.pop(0)
            result = operators.binary(operator, result, right)
        return result

    def _table(self, node: Node) -> Value:
        """The right side of %in% or %*%, which every row takes whole."""
        whole = Call("c", (node,), (None,), span=node.span)
        return self._summary(whole, partial(self._value, node))

    def _index(self, node: Index) -> Value:
        if is_string(node.subscripts[0]) and self._is_derived(node):
            return self._variable(node.text)
        before, first = self._reads, len(self._uses.whole)
        target, rest = self._target(node)
        per_row = self._reads > before
        subscripts = [None if s is None else self._value(s) for s in rest]
        value = subscript(target, subscripts)
        if subscripts[0] is not None and length(value) == 1 and (per_row or self._reads == before):
            if per_row:
                self.learned.summaries[node.text], self._reads = value, before
            self._note_summary(node, value, first)
        elif per_row and subscripts[0] is not None:
            self._mark_positional(node)
        return value

    def _target(self, node: Index) -> tuple[Value, tuple[Node | None, ...]]:
        """What is subscripted, and by what. An outside frame gives only the chosen columns."""
        target, (*rows, columns) = node.target, node.subscripts
        if isinstance(target, Name) and target.name not in self.source.positions and len(rows) < 2:
            chosen = replace(node, subscripts=(None, columns) if rows else (columns,))
            if isinstance(columns, Literal) and isinstance(columns.value, str):
                value = self._variable(target.name, columns.value)
            elif self._is_derived(chosen):
                value = self._variable(chosen.text)
            else:
                return self._value(target), node.subscripts
            picked = rows[0] if rows else None
            return value, (picked, None) if isinstance(value, Matrix) else (picked,)
        return self._value(target), node.subscripts

    def _call(self, node: Call) -> Value:
        if (column := quoted_column(node)) is not None:
            return self._variable(column)
        own = (self.learned.functions.get if self.frozen else self.source.function)(node.function)
        if own is not None and node.package is None:
            return self._call_own(node, own)
        if Deriver.may_call(node.function) and self._is_derived(node):
            return self._variable(node.text)
        function = find_function(node.function, node.package)
        if function.kind is Kind.ROW_BY_ROW:
            return function.call(node, self._row_by_row(node, node.arguments))
        if function.kind is Kind.SUMMARY:
            return self._summary(node, lambda: function.call(node, self._arguments(node)))
        before = self._reads
        arguments = self._arguments(node)
        if function.kind is Kind.POSITIONAL and self._reads > before:
            self._mark_positional(node)
        return function.call(node, arguments, Learn(self.learned.states, node.text))

    def _arguments(self, node: Call) -> list[Value]:
        return [
            self.named_contrast(node, i) or self._value(argument)
            for i, argument in enumerate(node.arguments)
        ]

    def named_contrast(self, node: Call, position: int) -> Contrast | None:
        """The argument of C() that is a bare scheme such as `sum`, or names labelled numbers."""
        argument, keyword = node.arguments[position], node.names[position]
        if node.function != "C" or not position or not isinstance(argument, Name):
            return None
        if argument.name in SCHEMES:
            return Contrast(SCHEMES[argument.name])
        key, source = f"{argument.name}$(contrast)", self.source
        is_contrast = position == 1 if keyword is None else keyword.startswith("c")
        if is_contrast and not self.frozen:
            if key not in source.constants:
                given = source.outside(argument.name)
                if isinstance(given, pd.Series | pd.DataFrame | Mapping):
                    source.constants[key] = from_numbers(node.arguments[0].text, given)[0]
            if key in source.constants:
                self.learned.constants[key] = source.constants[key]
        found = self.learned.constants.get(key) if is_contrast else None
        return found if isinstance(found, Contrast) else None

    def _call_own(self, node: Call, function: Callable[..., Any]) -> Value:
        start = self._reads
        arguments, per_row = self._tracked(node.arguments)
        value = user.call(function, node, arguments, per_row)
        if not self.frozen:
            self.learned.functions[node.function] = function
            if any(per_row) and length(value) != len(self.source.index):
                self.learned.summaries[node.text], self._reads = value, start
            elif any(per_row) and not user.is_row_by_row(function, node, arguments, per_row, value):
                self._mark_positional(node)
        return value


def _literal(value: float | str | bool | None) -> Value:
    if value is None or isinstance(value, str):
        return None if value is None else text_vector([value])
    # A bare NA is logical in R, so that it takes the type of whatever stands beside it.
    is_logical = isinstance(value, bool) or math.isnan(value)
    return Logical(np.array([float(value)])) if is_logical else np.array([value])
