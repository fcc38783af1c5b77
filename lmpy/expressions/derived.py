"""What a source keeps in place of the objects outside its data that a formula reads.

It keeps a derived value, such as fitted(m) or d[, 2:3], and never the model or the frame itself.
It lets go of an outside vector of which a formula uses only a summary, such as its mean. So a
refit needs none of these objects, and a pickle holds no more than was used.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.source import Source, column_names, member_of
from lmpy.data.tables import as_raw
from lmpy.data.values import Value, label_of
from lmpy.expressions.functions.user import to_python
from lmpy.expressions.functions.vectors import positions_among
from lmpy.formula.nodes import Call, Chain, Index, Member, Name, Node, names_in
from lmpy.support.errors import LmpyError

_OF_FRAMES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("nrow", "NROW"), len),
    **dict.fromkeys(("rownames", "row.names"), lambda frame: _row_names(frame)),
}
_AS_TEXT = ("subset", "weights", "offset")


class Models(Protocol):
    """What formulas need of fitted models, which lie in a higher layer."""

    @property
    def functions(self) -> Collection[str]:
        """The names of the functions that take or make a model."""

    def is_model(self, x: Any) -> bool: ...

    def call(self, function: str, arguments: list[Any], options: dict[str, Any]) -> Any: ...

    def member(self, x: Any, name: str) -> Any:
        """R's x$name, of a model or of a result such as its summary."""

    def on_rows(self, model: Any, values: Any, labels: pd.Index | None) -> Any:
        """A result with NaN in the rows that the fit left out; None if it is not per row."""


def mark(source: Source, node: Node) -> None:
    """Record that the source holds the value of an expression."""
    # A source forgets every key that begins "name$" when `env` gives that name anew.
    source.constants.update({f"{name}${node.text}$": None for name in names_in(node)})


def is_current(source: Source, node: Node) -> bool:
    """Whether none of the expression's names has been given anew since it was marked."""
    return all(f"{name}${node.text}$" in source.constants for name in names_in(node))


@dataclass
class Deriver:
    """Derives values for one source. `constant` evaluates an argument."""

    source: Source
    constant: Callable[[Node], Value]

    models: ClassVar[Models | None] = None
    """Set once, by the layer that has the estimators."""

    @classmethod
    def may_call(cls, function: str) -> bool:
        """Whether this is the name of a function of a model or a frame."""
        return function in _OF_FRAMES or (
            cls.models is not None and function in cls.models.functions
        )

    def holds(self, node: Node) -> bool:
        """Whether this is a derived value. If so, the source now has it under its text."""
        source, key = self.source, node.text
        if (key in source.vectors or key in source.constants) and is_current(source, node):
            return True
        if not self._is_derived(node):
            return False
        source.vectors.pop(key, None)
        source.constants.pop(key, None)
        self._keep(key, *self._resolve(node))
        mark(source, node)
        return True

    def advice(self, name: str) -> str:
        """What to write for a model's name, or for Python's m.residuals or d.x."""
        owner, _, member = name.partition(".")
        found = self.source.outside(owner)
        if member and (is_frame(found) or self._is_model(found)):
            return f" In a formula, write {owner}${member}."
        if self.source.table is None and any(map(_is_shortened, self.source.vectors)):
            return " A fit to shortened vectors holds only those. Shorten it too, and pass data=."
        return f" Make a vector such as fitted({name}) a column." if self._is_model(found) else ""

    def _is_derived(self, node: Node) -> bool:
        if isinstance(node, Call):
            return self.may_call(node.function) and self.source.function(node.function) is None
        if isinstance(node, Member):
            if isinstance(node.frame, Name):
                return self._is_model(self.source.outside(node.frame.name))
            return self._is_derived(node.frame)
        if not isinstance(node, Index):
            return False
        if isinstance(node.target, Name):
            whole = self.source.outside(node.target.name)
            if is_string(node.subscripts[0]):
                return (
                    len(node.subscripts) == 2 if is_frame(whole) else isinstance(whole, pd.Series)
                )
            return is_frame(whole)
        # Other subscripts work on the value; only names need its labels.
        return is_string(node.subscripts[0]) and self._is_derived(node.target)

    def _is_model(self, x: Any) -> bool:
        return self.models is not None and self.models.is_model(x)

    def _resolve(self, node: Node) -> tuple[Any, Any]:
        """The object that an expression stands for, and the model whose rows it may follow."""
        if isinstance(node, Name):
            if (found := self.source.outside(node.name)) is None:
                place = "the caller's scope" if self.source.env is None else "env"
                raise LmpyError(f"{node.text} is not a model or a frame in {place}.")
            return found, found if self._is_model(found) else None
        if isinstance(node, Call) and self._is_derived(node):
            return self._call(node)
        if isinstance(node, Member):
            whole, model = self._resolve(node.frame)
            if is_frame(whole) or isinstance(whole, Mapping) or self.models is None:
                python_name = node.name.replace(".", "_")  # R's se.fit is se_fit
                spellings = [one for one in column_names(whole) if one in (node.name, python_name)]
                found = member_of(node.frame.text, whole, next(iter(spellings), node.name))
                return found, found if self._is_model(found) else model
            return self.models.member(whole, node.name), model
        if isinstance(node, Index):
            whole, model = self._resolve(node.target)
            given = [None if s is None else self.constant(s) for s in node.subscripts]
            return _subscripted(whole, given, node.double), model
        raise LmpyError(f"{node.text} is not a model or a frame.")

    def _call(self, node: Call) -> tuple[Any, Any]:
        if node.function == "lm":
            fit = self._fit(node)
            return fit, fit
        if not node.arguments:
            raise LmpyError("An argument is missing.")
        first, model = self._resolve(node.arguments[0])
        if node.function in _OF_FRAMES:
            if len(node.arguments) > 1 or not (is_frame(first) or isinstance(first, np.ndarray)):
                raise LmpyError(f"{node.function}() takes one frame.")
            return _OF_FRAMES[node.function](first), model
        given = list(zip(node.names[1:], map(self._argument, node.arguments[1:])))
        options = {name.replace(".", "_"): value for name, value in given if name is not None}
        arguments = [value for name, value in given if name is None]
        has_own_rows = any(is_frame(value) for _, value in given)
        assert self.models is not None
        result = self.models.call(node.function, [first, *arguments], options)
        return result, None if has_own_rows else model

    def _argument(self, node: Node) -> Any:
        if isinstance(node, Name) and is_frame(found := self.source.outside(node.name)):
            return found
        return to_python(self.constant(node), per_row=False)

    def _fit(self, node: Call) -> Any:
        """A call of lm. Without data it sees the columns of the formula around it, as in R."""
        unnamed = iter(("formula", "data", "subset", "weights"))
        given = {name or next(unnamed, ""): part for name, part in zip(node.names, node.arguments)}
        formula, data = given.pop("formula", None), given.pop("data", None)
        if not isinstance(formula, Chain) or not set(given) <= set(_AS_TEXT):
            raise LmpyError("Here lm() takes a formula, data, subset, weights and offset.")
        options: dict[str, Any] = {name: part.text for name, part in given.items()}
        rows = self.source if data is None else self._resolve(data)[0]
        assert self.models is not None
        return self.models.call("lm", [formula.text, rows], options | {"env": self.source.env})

    def _keep(self, key: str, found: Any, model: Any) -> None:
        source = self.source
        if not (np.isscalar(found) or pd.api.types.is_list_like(found)):
            raise LmpyError(f"It is a {type(found).__name__}, not a number or a vector.")
        rows = None if np.isscalar(found) else found
        if rows is not None and model is not None and self.models is not None:
            rows = self.models.on_rows(model, found, source.labels)
        if rows is not None:
            source.keep(key, rows)
        else:
            source.constants[key] = read_column(key, as_raw(found if np.ndim(found) else [found]))


def _is_shortened(text: str) -> bool:
    return text.endswith("]") or text.startswith("diff(")


def is_frame(x: Any) -> bool:
    """Whether this is a table of named columns, of any library."""
    return hasattr(type(x), "columns") and hasattr(type(x), "__len__")


def is_string(node: Node | None) -> bool:
    """Whether a subscript is a name in quotes."""
    return isinstance(getattr(node, "value", None), str)


def _row_names(frame: Any) -> Any:
    if not isinstance(frame, pd.DataFrame):
        raise LmpyError("Only a pandas DataFrame has row names.")
    return pd.Series(list(map(label_of, frame.index)), index=frame.index, dtype=object)


def _subscripted(whole: Any, subscripts: list[Value], double: bool) -> Any:
    """Entries of a Series, columns of a frame, or both rows and columns of a DataFrame."""
    if isinstance(whole, pd.Series) and len(subscripts) == 1:
        return whole.to_numpy()[positions_among(subscripts[0], whole.index)]
    if not is_frame(whole) or len(subscripts) > (1 if double else 2):
        raise LmpyError("A vector takes one subscript, and a frame one or two.")
    names = column_names(whole)
    chosen = [names[j] for j in positions_among(subscripts[-1], names)]
    if not isinstance(whole, pd.DataFrame):
        if len(chosen) == 1 and (len(subscripts) == 1 or subscripts[0] is None):
            return whole[chosen[0]]
        whole = pd.DataFrame({name: np.asarray(whole[name]) for name in chosen})
    part = whole[chosen[0] if len(chosen) == 1 else chosen]
    if len(subscripts) == 2 and subscripts[0] is not None:
        return part.iloc[positions_among(subscripts[0], whole.index)]
    return part


@dataclass
class Summarised:
    """A summary, and the keys of the outside vectors that it read."""

    node: Node
    value: Value
    vectors: set[str]
    reads_data: bool


@dataclass
class OutsideUses:
    """The keys of the outside values that were read `whole`, and the summaries of others."""

    whole: list[str] = field(default_factory=list)
    summaries: list[Summarised] = field(default_factory=list)
    fetched: set[str] = field(default_factory=set)

    def only_summarised(self) -> set[str]:
        """The vectors that no expression read but through a summary."""
        return {key for one in self.summaries for key in one.vectors}.difference(self.whole)

    def release(self, source: Source) -> None:
        """Keep their summaries in their place, unless a refit on other rows needs them again."""
        needed = {key for one in self.summaries if one.reads_data for key in one.vectors}
        released = (self.only_summarised() & self.fetched) - needed
        for one in self.summaries:
            if one.vectors & released:
                source.constants[_key(one.node)] = one.value
                mark(source, one.node)
        for key in released:
            source.vectors.pop(key, None)
            source.constants.pop(key, None)


def kept_summary(source: Source, node: Node) -> Value:
    """The value of a summary whose vectors were released, or None."""
    kept = source.constants.get(_key(node))
    return kept if kept is not None and is_current(source, node) else None


def _key(node: Node) -> str:
    return f"$summary {node.text}"
