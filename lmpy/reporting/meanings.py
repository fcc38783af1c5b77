"""What each estimate measures, which its name alone does not say.

R calls a coefficient gc whether it compares level c with a, with b or with nothing, and under sum
contrasts its g1 is not about a level called 1. A table needs to know, to give each its own row.
"""

from collections.abc import Hashable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lmpy.design.layout import NUMERIC, Piece
from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import Call, Node, bare, names_in, quote_name
from lmpy.protocol import Model
from lmpy.support.errors import listing

_LEARNED_BASES = {"poly", "bs", "ns", "cr", "cc", "te"}


class Term(NamedTuple):
    """The term that a coefficient belongs to, with R's label for it."""

    variables: tuple[Node, ...]
    label: str
    plain_label: str
    """The label with each factor under its column's name."""

    @classmethod
    def of(cls, variables: tuple[Node, ...]) -> "Term":
        """The term that crosses these variables."""
        plain = ":".join([bare(variable).text for variable in variables])
        return cls(variables, ":".join([v.text for v in variables]), plain)


class Comparison(NamedTuple):
    """What the columns of a variable are measured against. Equal codings have an equal `key`."""

    key: Hashable = None
    remark: str = ""
    """The words that tell it from another coding of the variable, such as "ref. a"."""
    levels: tuple[str, ...] = ()
    references: tuple[str, ...] = ()

    @property
    def is_of_dummies(self) -> bool:
        """Whether each column marks one level, and so is compared with the references."""
        return isinstance(self.key, tuple)


class Component(NamedTuple):
    """One variable's share in a coefficient, which R names by `stem` and `suffix`."""

    variable: Node
    owner: str
    """The variable under a name that all its codings share."""
    stem: str
    suffix: str
    level: str
    """What the suffix stands for, in the words of a title."""
    comparison: Comparison


class Meaning(NamedTuple):
    """What an estimate measures. Estimates share a row only if they have a key in common."""

    name: str
    keys: tuple[Hashable, ...]
    family: Hashable
    """The rows of one family, such as the levels of a factor, stand together."""
    term: Term | None = None
    components: tuple[Component, ...] = ()
    phrase: tuple[tuple[str, str], ...] = ()
    """For what is no coefficient: expressions that may have titles, each followed by fixed text."""


_UNCODED = Comparison()


def coefficient_meanings(model: Model) -> list[Meaning]:
    """The meaning of each of a model's coefficients."""
    spec, known = model.spec, dict[str, Meaning]()
    names = spec.names.tolist()
    shown = names if model.coef_names is spec.names else model.coef_names.tolist()
    for t, pieces in enumerate(spec.pieces if model.is_linear else ()):
        own = names[spec.starts[t] : spec.starts[t + 1]]
        known.update(zip(own, _term_meanings(spec, pieces, own)))
    return [known.get(name) or named_meaning(name) for name in shown]


def named_meaning(name: str, is_expression: bool = False) -> Meaning:
    """The meaning of an estimate of which only the name is known."""
    phrase = ((name, ""),) if is_expression else ()
    return Meaning(name, (frozenset([(name, "", None)]),), frozenset([name]), phrase=phrase)


def effect_meaning(term: str | None, contrast: str, groups: list[tuple[str, str]]) -> Meaning:
    """The meaning of an average effect, or with no term of an average prediction, in some groups.

    A slope shares the row of its variable's coefficient. A difference of two levels shares the row
    of the coefficient that compares the same two.
    """
    phrase, keys = [("", "Average prediction")], list[Hashable]()
    if term is not None:
        term = quote_name(term)
        phrase = [(term, "" if contrast == "dY/dX" else f": {contrast}")]
        level, _, reference = contrast.partition(" - ")
        keys += [frozenset([(term, level, (reference,))])] if reference else []
        keys += [frozenset([(term, "", None)])] if contrast in ("dY/dX", "1 - 0") else []
    for name, value in groups:
        phrase += [("", ", "), (quote_name(name), f" = {value}")]
    name = "".join(expression + text for expression, text in phrase)
    keys = keys if keys and not groups else [name]
    whole = None if term is None else Term((), term, term)
    return Meaning(name, tuple(keys), frozenset([term]), whole, phrase=tuple(phrase))


def reference_meanings(meaning: Meaning) -> Iterator[Meaning]:
    """A row for each level that a coefficient of one variable is compared with."""
    if len(meaning.components) != 1:
        return
    (component,) = meaning.components
    for level in component.comparison.references:
        indicator = component.suffix.replace(f"::{component.level}", f"::{level}", 1)
        suffix = level if component.stem else indicator
        own = component._replace(suffix=suffix, level=level, comparison=_UNCODED)
        key = (meaning.family, level)
        yield Meaning(component.stem + suffix, (key,), meaning.family, meaning.term, (own,))


def _term_meanings(spec: DesignSpec, pieces: list[Piece], names: list[str]) -> list[Meaning]:
    variables = tuple([spec.terms.variables[piece.variable] for piece in pieces])
    if len(pieces) == 1 and spec.variables[pieces[0].variable] is NUMERIC:
        return [_slope_meaning(variables[0], names[0])]
    term = Term.of(variables)
    shares = [_components(spec, piece, variable) for piece, variable in zip(pieces, variables)]
    family = frozenset([components[0].owner for components in shares])
    keys = [[(c.owner, c.level, c.comparison.key) for c in s] for s in shares]
    # The first variable's columns vary fastest.
    columns = zip(names, product(*reversed(keys)), product(*reversed(shares)))
    return [Meaning(name, (frozenset(key),), family, term, own[::-1]) for name, key, own in columns]


def _slope_meaning(variable: Node, name: str) -> Meaning:
    """The meaning of a term that is one numeric column, as most are."""
    text = variable.text
    term, own = (
        Term((variable,), text, text),
        Component(variable, text, text, "", "", _UNCODED),
    )
    return Meaning(name, (frozenset([(text, "", None)]),), frozenset([text]), term, (own,))


def _components(spec: DesignSpec, piece: Piece, variable: Node) -> list[Component]:
    """The variable's share in each of its columns."""
    owner, stem, levels = bare(variable).text, variable.text, list(piece.suffixes)
    comparison = _UNCODED
    if piece.coding is not None:
        levels, comparison = _factor_coding(spec, piece)
    elif not spec.variables[piece.variable].stem:
        stem, (levels, comparison) = "", _indicator_coding(spec, piece, variable)
        # i(year, ref = 1), i(year, ref = 2) and factor(year) are three codings of one variable.
        owner = piece.suffixes[0].replace(f"::{levels[0]}", "", 1)
        if levels[0] == piece.suffixes[0]:
            owner = f"i({', '.join(names_in(variable))})"
    elif isinstance(variable, Call) and variable.function in _LEARNED_BASES:
        states = spec.learned.states.items()
        comparison = Comparison(repr([state for text, state in states if text.startswith(stem)]))
    columns = zip(piece.suffixes, levels)
    return [
        Component(variable, owner, stem, suffix, level, comparison) for suffix, level in columns
    ]


def _against(levels: tuple[str, ...], shown: list[str]) -> Comparison:
    """The coding by dummies for the levels `shown`, which leaves the others as the reference."""
    marked = set(shown)
    references = tuple(level for level in levels if level not in marked)
    remark = f"ref. {listing(references, 3)}" if references else "no ref."
    return Comparison(references, remark, levels, references)


def _factor_coding(spec: DesignSpec, piece: Piece) -> tuple[list[str], Comparison]:
    """What each column of a factor stands for, and what they are measured against."""
    factor, coding = spec.variables[piece.variable], piece.coding
    assert coding is not None and factor.contrast is not None
    levels, scheme = factor.levels, factor.contrast.scheme.lower()
    if coding.marked is not None:
        shown = [levels[i] for i in coding.marked.tolist()]
        return shown, _against(levels, shown)
    matrix = coding.dense()
    if scheme == "sum":
        shown = [f"{levels[i]} vs. mean" for i in np.argmax(matrix, axis=0).tolist()]
        return shown, Comparison(frozenset(levels), f"mean of {listing(levels, 4)}", levels)
    if scheme == "sdif":
        return [f"{b}-{a}" for a, b in zip(levels, levels[1:])], Comparison(scheme)
    kind = "Helmert contrast" if scheme == "helmert" else "contrast"
    is_named = bool(factor.contrast.names)
    shown = [f"{kind} {s}" if s.isdigit() and not is_named else s for s in piece.suffixes]
    key = hash((levels, matrix.round(10).tobytes()))
    return shown, Comparison(key, f"over {listing(levels, 4)}", levels)


def _indicator_coding(
    spec: DesignSpec, piece: Piece, variable: Node
) -> tuple[list[str], Comparison]:
    """The level in each column of i(), and the levels that have no column."""
    state = spec.learned.states.get(variable.text, {})
    if "shown" not in state:
        return list(piece.suffixes), _UNCODED
    comparison = _of_indicators(state)
    if "second" not in state and len(state["shown"]) == len(piece.suffixes):
        return list(state["shown"]), comparison
    if "second" not in state:
        return list(piece.suffixes), comparison._replace(references=())
    other = _of_indicators(state["second"])
    remark = f"{comparison.remark}; {other.remark}"
    return list(piece.suffixes), Comparison((comparison.key, other.key), remark)


def _of_indicators(state: dict[str, Any]) -> Comparison:
    """One factor's coding in i(). A bin may bear the name of a level, and yet hold several."""
    comparison = _against(tuple(state["levels"]), state["shown"])
    if "renamed" not in state:
        return comparison
    key = comparison.key, frozenset(state["renamed"].items())
    return comparison._replace(key=key, remark=f"binned, {comparison.remark}")
