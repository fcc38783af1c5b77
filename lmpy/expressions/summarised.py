"""Letting go of an outside vector of which a formula uses only a summary, such as its mean."""

from dataclasses import dataclass, field

from lmpy.data.source import Source
from lmpy.data.values import Value
from lmpy.expressions.derived import is_current, mark
from lmpy.formula.nodes import Node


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
