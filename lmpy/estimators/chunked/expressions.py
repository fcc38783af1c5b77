"""What expressions need from a source, and learning it in passes before the fit.

Levels, centres, polynomials and knots can be learned; whatever chunks cannot give is refused. Each
call is tried on the first rows, until it asks for a statistic of all the rows. One pass then
answers every call that is waiting, and they are tried again. A call inside another goes first.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.tables import DictTable
from lmpy.data.values import length
from lmpy.estimators.chunked.scan import Scan
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.expressions.functions import user
from lmpy.expressions.functions.calling import Kind
from lmpy.expressions.functions.pooling import Share, Unanswered, answering, joined
from lmpy.expressions.functions.table import find_function
from lmpy.formula.nodes import (
    Call,
    Chain,
    Index,
    Literal,
    Member,
    Name,
    Node,
    quote_name,
    quoted_column,
)
from lmpy.formula.parser import parse
from lmpy.support.errors import FormulaError, LmpyError, with_caret

# The functions that learn from more than one argument. Any other takes the rest as settings.
_SIDE_BY_SIDE = {"poly", "polym", "interaction", "te", "weighted.mean"}
_OF_SEVERAL = {*_SIDE_BY_SIDE, "min", "max", "range", "sum", "i"}
_ACROSS_ROWS = (
    "depends on the other rows or on their order, so it cannot be computed a chunk at a time. "
    "Make it a column of the source, or write its value."
)


@dataclass(eq=False)
class Step:
    """A call within the expression `text`, the calls inside it, and which arguments are data."""

    node: Call
    text: str
    inner: set[str]
    per_row: list[bool]


class Needs:
    """The columns, outside values and learning steps of some expressions.

    `outside` gains whatever is taken from `env` or the caller's scope.
    """

    def __init__(
        self, expressions: list[tuple[Node, str]], names: list[str], outside: Source
    ) -> None:
        empty = DictTable(names, [np.zeros(0)] * len(names), pd.RangeIndex(0))
        self._evaluator = Evaluator(replace(outside, table=empty))
        self.steps: dict[str, Step] = {}
        self.own_calls: list[Step] = []
        self._lookups: set[str] = set()
        for node, text in expressions:
            if not self._visit(node, text):
                reason = "does not come from the source's columns. Make it a column of the source."
                raise _refusal(node, text, reason)
        self.columns = list(self._evaluator.learned.columns)

    def blank_record(self) -> Learned:
        """The outside values and functions, with nothing yet learned from the rows."""
        found = self._evaluator.learned
        return Learned(constants=found.constants, functions=found.functions)

    def _visit(self, node: Node, text: str) -> bool:
        """Note what the expression needs, and say whether it has a value for each row."""
        if self._names_a_value(node):
            self._evaluator.constant(node, text)
            name = node.name if isinstance(node, Name) else quoted_column(node)
            return name in self._evaluator.learned.columns
        if isinstance(node, Call):
            return self._visit_call(node, text)
        per_row = [self._visit(child, text) for child in node.children]
        picks_rows = isinstance(node, Index) and per_row[0] and node.subscripts[0] is not None
        looks_up = isinstance(node, Chain) and any(
            rows and operator in ("%in%", "%*%")
            for operator, rows in zip(node.operators, per_row[1:])
        )
        if picks_rows or looks_up:
            raise _refusal(node, text)
        if isinstance(node, Index) and any(per_row[1:]):
            self._lookups.add(node.text)
        return any(per_row)

    def _names_a_value(self, node: Node) -> bool:
        if isinstance(node, Index) and isinstance(node.target, Name):
            last = node.subscripts[-1]
            by_name = isinstance(last, Literal) and isinstance(last.value, str)
            return by_name and node.target.name not in self._evaluator.source.positions
        return isinstance(node, Name | Member) or quoted_column(node) is not None

    def _visit_call(self, node: Call, text: str) -> bool:
        per_row = [
            self._evaluator.named_contrast(node, i) is None and self._visit(argument, text)
            for i, argument in enumerate(node.arguments)
        ]
        inner = {part.text for part in node.walk() if part is not node}
        step = Step(node, text, inner, per_row)
        own = self._evaluator.source.function(node.function) if node.package is None else None
        if own is not None:
            self._evaluator.learned.functions[node.function] = own
            self.own_calls += [step] if any(per_row) else []
            return any(per_row)
        try:
            kind = find_function(node.function, node.package).kind
        except LmpyError as error:
            raise FormulaError(with_caret(f"In {node.text}: {error}", text, *node.span)) from None
        # v[x] may have any length, which a summary would hide.
        hides_lookup = kind is Kind.SUMMARY and not inner.isdisjoint(self._lookups)
        if hides_lookup or (kind is Kind.POSITIONAL and any(per_row)):
            raise _refusal(node, text)
        if kind is not Kind.ROW_BY_ROW:
            _check_arguments(step)
        if kind in (Kind.LEARNS, Kind.SUMMARY):
            self.steps[node.text] = step
        return any(per_row) and kind is not Kind.SUMMARY


def _check_arguments(step: Step) -> None:
    node = step.node
    unnamed = [rows for rows, name in zip(step.per_row, node.names) if name is None]
    if sum(step.per_row) > 1 and node.function not in _OF_SEVERAL:
        raise _refusal(
            node, step.text, "takes a setting from a column. Write its values, as c(...)."
        )
    if node.function == "sum" and any(unnamed) and not all(unnamed):
        raise _refusal(node, step.text, "mixes columns and constants. Write sum(x) + k.")


def check_no_vectors(step: Step, evaluator: Evaluator) -> None:
    """Refuse an outside vector that would be set beside the rows of each chunk by position."""
    if step.node.function in _SIDE_BY_SIDE:
        for argument, rows in zip(step.node.arguments, step.per_row):
            if not rows and length(evaluator.constant(argument, step.text)) > 1:
                raise _refusal(step.node, step.text)


def check_row_by_row(step: Step, learned: Learned, other: Source, chunk: Source) -> None:
    """Refuse a user's function whose results for a chunk change beside a row of another."""
    node, function = step.node, learned.functions[step.node.function]
    here, there = Evaluator(chunk, learned), Evaluator(other, learned)
    arguments = [
        joined(here.constant(a, step.text), there.constant(a, step.text))
        if rows
        else here.constant(a, step.text)
        for a, rows in zip(node.arguments, step.per_row)
    ]
    whole = user.call(function, node, arguments, step.per_row)
    for_each_row = length(whole) == len(other.index) + len(chunk.index)
    if not (for_each_row and user.is_row_by_row(function, node, arguments, step.per_row, whole)):
        raise _refusal(node, step.text)


def _refusal(node: Node, text: str, reason: str = _ACROSS_ROWS) -> FormulaError:
    return FormulaError(with_caret(f"{node.text} {reason}", text, *node.span))


def learn(needs: Needs, scan: Scan) -> Learned:
    """All that the expressions take from the rows, as if these were one frame."""
    learned = replace(needs.blank_record(), columns={c: scan.types[c] for c in needs.columns})
    pending: dict[str, list[Any]] = {text: [] for text in needs.steps}
    while True:
        waiting = []
        for text, step in needs.steps.items():
            if text in pending and step.inner.isdisjoint(pending):
                if _complete(step, pending[text], learned, scan.head):
                    del pending[text]
                else:
                    waiting.append((step, pending[text]))
        if not waiting:
            return learned
        merge = partial(_merge_shares, [step for step, _ in waiting])
        shares = scan.run(partial(_shares, waiting, learned), merge, "lm_chunked: learning")
        for (_, answers), share in zip(waiting, shares):
            answers.append(share.value)


def _complete(step: Step, answers: list[Any], learned: Learned, head: Source) -> bool:
    """Add the call to what is learned, unless it needs another answer."""
    if not any(step.per_row):
        # Stored, so that a call around it does not pool this constant over the chunks.
        learned.summaries[step.node.text] = Evaluator(head, learned).constant(step.node, step.text)
        return True
    check_no_vectors(step, Evaluator(head, learned))
    # What a call stores between two questions must not stay, or it would not ask the first again.
    trial = _copy(learned) if answers else learned
    if _ask(step, answers, Evaluator(head, trial)) is not None:
        return False
    learned.states, learned.summaries = trial.states, trial.summaries
    return True


def _ask(step: Step, answers: list[Any], evaluator: Evaluator) -> Share | None:
    try:
        with answering(answers):
            evaluator.constant(step.node, step.text)
    except Unanswered as question:
        return question.share
    return None


def _copy(learned: Learned) -> Learned:
    return replace(learned, states=dict(learned.states), summaries=dict(learned.summaries))


def _shares(waiting: list[tuple[Step, list[Any]]], learned: Learned, chunk: Source) -> list[Any]:
    evaluator = Evaluator(chunk, _copy(learned))
    return [_ask(step, answers, evaluator) for step, answers in waiting]


def _merge_shares(steps: list[Step], first: list[Share], second: list[Share]) -> list[Share]:
    both = []
    for step, a, b in zip(steps, first, second):
        try:
            both.append(Share(a.merge(a.value, b.value), a.merge))
        except LmpyError as error:
            message = f"In {step.node.text}: {error}"
            raise FormulaError(with_caret(message, step.text, *step.node.span)) from None
    return both


def read_extras(columns: Iterable[Any], names: list[str]) -> dict[str, tuple[Node, str]]:
    """Names or expressions that a pass evaluates beside the model's, each under its own text."""
    extras = {}
    for given in columns:
        if not isinstance(given, str):
            raise LmpyError(
                "For a model fitted in chunks, name a column of the source, not an array."
            )
        text = quote_name(given) if given in names else given
        extras[given] = parse(text), text
    return extras
