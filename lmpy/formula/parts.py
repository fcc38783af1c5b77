"""Formulas in several parts, divided by bars. R gives the bar three meanings.

    feols      y ~ x | id + year | endogenous ~ instruments
    ivreg      y ~ x + w | z + w,  or  y ~ exogenous | endogenous | instruments
    lm_list    y ~ x | group

The parts become one `PartTerms`. Its terms are the regressors, and its variables also hold those
of the other parts, so that one frame drops a row which is incomplete in any of them.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

from lmpy.formula.algebra import between_bars, refuse_stepwise
from lmpy.formula.lags import Panel, spread_lags, with_panel
from lmpy.formula.nodes import (
    Call,
    Chain,
    Index,
    Name,
    Node,
    ShorthandCall,
    Unary,
    error_at,
    names_in,
    with_children,
)
from lmpy.formula.nodes import Literal as Constant
from lmpy.formula.parser import parse
from lmpy.formula.terms import (
    Terms,
    check_is_text,
    expand_formula,
    is_dot,
    refuse_dots_in_variables,
    substitute_dot,
    update_formula,
)
from lmpy.support.caching import cached_property

Dialect: TypeAlias = Literal["feols", "ivreg", "lm_list"]

_SHAPES = {
    "feols": "y ~ x | id + year, with | endogenous ~ instruments at the end if there are any",
    "ivreg": "y ~ x + w | z + w, with all the instruments after the bar",
    "lm_list": "y ~ x | group",
}
_AS_FACTOR = ("factor", "as.factor", "C")


@dataclass(frozen=True)
class Parts:
    """A formula's parts. With no `endogenous` part, `instruments` lists the exogenous terms too."""

    dialect: Dialect
    response: Node
    regressors: Node
    factors: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None

    @property
    def text(self) -> str:
        """The formula in R's spelling."""
        later = [n.text for n in (self.factors, self.endogenous, self.instruments) if n is not None]
        if self.dialect == "feols" and self.endogenous is not None:
            later[-2:] = [" ~ ".join(later[-2:])]
        return " | ".join([f"{self.response.text} ~ {self.regressors.text}", *later])


@dataclass(frozen=True, eq=False)
class PartTerms(Terms):
    """The regressors' terms, with the other parts as positions in the same `variables`.

    Each of `factors` is the variables whose combinations are absorbed, or are the groups, and
    `slopes` has the variable that it multiplies, if any. After those that were typed come an empty
    factor for the constant, if only slopes were typed, and the cells of any sunab() term.
    """

    parts: Parts
    panel: Panel | None
    factors: tuple[tuple[int, ...], ...]
    slopes: tuple[int | None, ...]
    instruments: tuple[tuple[int, ...], ...] | None
    instruments_intercept: bool

    @property
    def absorbs(self) -> bool:
        """Whether factors stand in for the intercept."""
        return self.parts.dialect == "feols" and bool(self.factors)

    @cached_property
    def factor_labels(self) -> tuple[str, ...]:
        """The labels of the factors that were typed, such as "state^year" and "state[[year]]"."""
        nodes = self.variables
        return tuple(
            _Absorbed(tuple(nodes[v] for v in factor), None if v is None else nodes[v]).label
            for factor, v in zip(self.factors, self.slopes)
            if factor and not is_sunab(nodes[factor[0]])
        )

    @property
    def used(self) -> set[int]:
        slopes = tuple(v for v in self.slopes if v is not None)
        later = (*self.factors, slopes, *(self.instruments or ()))
        return super().used | {v for term in later for v in term}

    @property
    def of_instruments(self) -> "PartTerms":
        """The terms of the first stage, which has the instruments on its right side."""
        return replace(self, terms=self.instruments or (), intercept=self.instruments_intercept)

    @property
    def without_parts(self) -> Terms:
        """The regressors' formula alone."""
        return expand_formula(f"{self.parts.response.text} ~ {self.parts.regressors.text}")

    def dummy_coded(self, factors: Collection[int]) -> set[tuple[int, int]]:
        return Terms.dummy_coded(replace(self, intercept=self.intercept or self.absorbs), factors)

    def with_terms(self, written: Iterable[str]) -> str:
        endogenous = () if (part := self.parts.endogenous) is None else _alone(part).written
        plain = replace(self, intercept=self.intercept or self.absorbs)
        first = Terms.with_terms(plain, [term for term in written if term not in endogenous])
        return replace(self.parts, regressors=parse(first).children[1]).text


class _Absorbed(NamedTuple):
    """One effect for each combination of some variables: a constant, or else a `slope`."""

    variables: tuple[Node, ...]
    slope: Node | None = None

    @property
    def label(self) -> str:
        """The text that fixest gives it."""
        factor = "^".join(node.text for node in self.variables)
        return factor if self.slope is None else f"{factor}[[{self.slope.text}]]"

    @property
    def key(self) -> tuple[frozenset[str], str | None]:
        """What a^b and b^a share."""
        slope = None if self.slope is None else self.slope.text
        return frozenset(node.text for node in self.variables), slope


def is_sunab(node: Node) -> bool:
    """Whether a variable is a sunab() term that feols() has accepted."""
    return isinstance(node, ShorthandCall) and node.function == "sunab"


def split_parts(source: str, dialect: Dialect) -> Parts:
    """The parts of a formula, or an error that shows the shape it should have."""
    check_is_text(source)
    tree = parse(source)
    refuse_stepwise(source, tree)
    sides = tree.operands if isinstance(tree, Chain) and tree.operators[0] == "~" else ()
    if len(sides) == 2 or (len(sides) == 3 and dialect == "feols"):
        first, *later = between_bars(sides[1])
        whole = partial(Parts, dialect, sides[0], first)
        if len(sides) == 3:
            if len(later) in (1, 2) and len(between_bars(sides[2])) == 1:
                return whole(later[0] if len(later) == 2 else None, later[-1], sides[2])
        elif dialect == "ivreg":
            if len(later) in (1, 2):
                return whole(None, later[0] if len(later) == 2 else None, later[-1])
        elif len(later) == 1 or (not later and dialect == "feols"):
            return whole(*later)
    raise error_at(f"A formula for {dialect}() has the shape {_SHAPES[dialect]}.", source, tree)


def _alone(part: Node) -> Terms:
    return expand_formula(f"~{spread_lags(part).text}")


def expander(
    dialect: Dialect, panel: Panel | None = None
) -> Callable[[str, Iterable[str]], PartTerms]:
    """What stands in for `expand_formula` when an estimator reads bars."""

    def expand(source: str, columns: Iterable[str]) -> PartTerms:
        check_is_text(source)
        has_dot = "." in source and any(map(is_dot, parse(source).walk()))
        return _expand(source, tuple(columns) if has_dot else (), dialect, panel)

    return expand


def grammar_of(terms: Terms) -> dict[str, Any] | None:
    """What a file must keep, beside the text, to read a formula again."""
    if not isinstance(terms, PartTerms):
        return None
    return {"dialect": terms.parts.dialect, "panel": terms.panel and list(terms.panel)}


def expand_saved(source: str, grammar: dict[str, Any] | None) -> Terms:
    """The terms of a saved formula."""
    if grammar is None:
        return expand_formula(source)
    panel = grammar["panel"]
    return _expand(source, (), grammar["dialect"], panel and Panel(*panel))


@lru_cache(maxsize=128)
def _expand(
    source: str, columns: tuple[str, ...], dialect: Dialect, panel: Panel | None
) -> PartTerms:
    parts = _without_dots(source, split_parts(source, dialect), columns)

    def side(*nodes: Node | None) -> Terms:
        right = " + ".join(spread_lags(node).text for node in nodes if node is not None)
        return expand_formula(f"{parts.response.text} ~ {right}")

    main = side(parts.endogenous, parts.regressors)
    factors = _factors(source, parts)
    found = {node.text: node for node in main.variables}

    def place(node: Node) -> int:
        found.setdefault(node.text, node)
        return list(found).index(node.text)

    absorbs, instruments, has_constant = dialect == "feols" and bool(factors), None, False
    if parts.instruments is not None:
        _check_roles(source, parts)
        other = side(parts.endogenous and parts.regressors, parts.instruments)
        has_constant = other.intercept
        instruments = tuple(
            tuple(sorted(place(other.variables[v]) for v in term)) for term in other.terms
        )
    places = [tuple(map(place, factor.variables)) for factor in factors]
    slopes = [None if factor.slope is None else place(factor.slope) for factor in factors]
    if factors and None not in slopes:
        if not main.intercept:
            raise error_at(
                "Slopes alone after the bar need the intercept.", source, parts.regressors
            )
        places.append(())
    cohorts = _cohort_terms(main, side(parts.regressors)) if absorbs else []
    places += [(v,) for v in cohorts]
    typed = {node.text: node for node in parse(source).walk()}
    nodes = [
        typed.get(text) or _spanning(one, parts.regressors.span) for text, one in found.items()
    ]
    variables = tuple(
        _accepted(node, panel) if v in cohorts else with_panel(node, panel)
        for v, node in enumerate(nodes)
    )
    shared = {one.name: getattr(main, one.name) for one in fields(Terms)}
    shared |= {"source": source, "formula": parts.text, "variables": variables}
    shared |= {"response": variables[0], "intercept": main.intercept and not absorbs}
    return PartTerms(
        **shared,
        parts=parts,
        panel=panel,
        factors=tuple(places),
        slopes=(*slopes, *[None] * (len(places) - len(slopes))),
        instruments=instruments,
        instruments_intercept=has_constant and not absorbs,
    )


def _cohort_terms(main: Terms, exogenous: Terms) -> list[int]:
    """The calls of sunab() that are exogenous terms of their own, and in no other term."""
    return [
        v
        for v, node in enumerate(main.variables)
        if isinstance(node, Call) and node.function == "sunab" and node.text in exogenous.labels
        if [term for term in main.terms if v in term] == [(v,)]
    ]


def _accepted(node: Node, panel: Panel | None) -> Node:
    """A call of sunab() with the mark that it needs. As an NA, that also spares a second warning
    about the rows that it leaves out."""
    call = with_panel(node, panel)
    assert isinstance(call, Call)
    arguments, names = (*call.arguments, parse("NA")), (*call.names, "in_feols")
    return ShorthandCall(call.function, arguments, names, call.package, call.text, span=call.span)


def _spanning(node: Node, span: tuple[int, int]) -> Node:
    """A node that was not typed as such, with its errors pointing at `span`."""
    return replace(with_children(node, (_spanning(one, span) for one in node.children)), span=span)


def _has_dot(node: Node) -> bool:
    return any(map(is_dot, node.walk()))


def _without_dots(source: str, parts: Parts, columns: tuple[str, ...]) -> Parts:
    """A dot among the regressors is the columns of no other part; among ivreg's instruments it
    is the regressors."""
    if _has_dot(parts.regressors):
        refuse_dots_in_variables(source, parts.regressors)
        others = [parts.factors, parts.endogenous, parts.endogenous and parts.instruments]
        taken = {name for node in others if node is not None for name in names_in(node)}
        first = f"{parts.response.text} ~ {parts.regressors.text}"
        filled = expand_formula(first, [name for name in columns if name not in taken]).formula
        parts = replace(parts, regressors=_spanning(parse(filled).children[1], (0, 0)))
    if parts.instruments is not None and _has_dot(parts.instruments):
        refuse_dots_in_variables(source, parts.instruments)
        parts = replace(parts, instruments=substitute_dot(parts.instruments, parts.regressors))
    return parts


def _check_roles(source: str, parts: Parts) -> None:
    assert parts.instruments is not None
    if _alone(parts.instruments).offsets and parts.endogenous is not None:
        raise error_at("An offset cannot be an instrument.", source, parts.instruments)
    if parts.response.text in _alone(parts.instruments).labels:
        raise error_at("The response cannot be an instrument.", source, parts.instruments)
    if parts.endogenous is None:
        return
    endogenous = _alone(parts.endogenous)
    if not endogenous.terms:
        raise error_at("This part must name the endogenous regressors.", source, parts.endogenous)
    for role, part in (("exogenous", parts.regressors), ("an instrument", parts.instruments)):
        for label, term in zip(endogenous.labels, endogenous.term_sets):
            if term in _alone(part).term_sets:
                raise error_at(f"{label} cannot be both endogenous and {role}.", source, part)


def _factors(source: str, parts: Parts) -> list[_Absorbed]:
    """The factors after the bar, with id[x] as id and id[[x]]."""
    if parts.factors is None:
        return []
    found = list({one.key: one for one in _summands(source, parts.factors)}.values())
    if parts.dialect == "lm_list" and (len(found) != 1 or found[0].slope is not None):
        message = "lm_list() takes one grouping. For the combinations of several, write a^b."
        raise error_at(message, source, parts.factors)
    return found


def _summands(source: str, node: Node) -> list[_Absorbed]:
    operators = set(node.operators) if isinstance(node, Chain) else set()
    if isinstance(node, Constant) and node.value in (0, 1):
        return []
    if isinstance(node, Unary) and node.operator == "(":
        return _summands(source, node.operand)
    if operators == {"+"}:
        return [one for child in node.children for one in _summands(source, child)]
    if operators in ({"^"}, {":"}):
        # The brackets of a^b[x] belong to the whole combination.
        *leading, last = (_summands(source, child) for child in node.children)
        is_one = len({one.key[0] for one in last}) == 1
        if is_one and all(len(one) == 1 and one[0].slope is None for one in leading):
            nodes = {n.text: n for one in (*leading, last) for n in one[0].variables}
            return [_Absorbed(tuple(nodes.values()), one.slope) for one in last]
    if isinstance(node, Index) and (isinstance(node.target, Name) or _has_slopes(node)):
        return _with_slopes(source, node)
    if isinstance(node, Constant | Unary) or is_dot(node) or operators & set("^:-*/~"):
        raise error_at("After the bar, join factors by +, and combine two as a^b.", source, node)
    if isinstance(node, Call) and node.function in _AS_FACTOR and len(node.arguments) == 1:
        return [_Absorbed(node.arguments)]
    return [_Absorbed((node,))]


def _has_slopes(node: Index) -> bool:
    return all(one is not None and names_in(one) for one in node.subscripts)


def _with_slopes(source: str, node: Index) -> list[_Absorbed]:
    factor, slopes = _summands(source, node.target), node.children[1:]
    is_sum = any(isinstance(one, Chain) and "+" in one.operators for one in slopes)
    if is_sum or not _has_slopes(node) or len(factor) != 1 or factor[0].slope is not None:
        message = "Write varying slopes as id[x] or id[x, z], or without id's effects as id[[x]]."
        raise error_at(message, source, node)
    return [*([] if node.double else factor), *(factor[0]._replace(slope=one) for one in slopes)]


def update_parts(old: Parts, change: str) -> str:
    """The formula in which each dot of `change` is that part of `old`.

    Parts that `change` leaves out stay, and a factor part of 0 absorbs nothing.
    """
    check_is_text(change)
    whole = f". {change}" if change.lstrip().startswith("~") else change
    tree = parse(whole)
    sides = tree.operands if isinstance(tree, Chain) and tree.operators == ("~",) else ()
    is_one_part = bool(sides) and len(between_bars(sides[1])) == 1
    new = Parts(old.dialect, *sides) if is_one_part else split_parts(whole, old.dialect)
    first = update_formula(
        f"{old.response.text} ~ {spread_lags(old.regressors).text}",
        f"{new.response.text} ~ {spread_lags(new.regressors).text}",
    )
    response, regressors = parse(first).children
    return Parts(
        old.dialect,
        response,
        regressors,
        _updated_factors(old.factors, new.factors),
        _updated(old.endogenous, new.endogenous),
        _updated(old.instruments, new.instruments),
    ).text


def _updated(old: Node | None, new: Node | None) -> Node | None:
    if new is None or not _has_dot(new):
        return new or old
    before = "1" if old is None else spread_lags(old).text
    return parse(update_formula(f"~{before}", f"~{spread_lags(new).text}")).children[0]


def _updated_factors(old: Node | None, new: Node | None) -> Node | None:
    if new is None:
        return old

    def labels(node: Node | None) -> dict[Any, str]:
        return {one.key: one.label for one in _summands(node.text, node)} if node else {}

    adds = isinstance(new, Chain) and set(new.operators) <= {"+", "-"}
    steps = zip(("+", *new.operators), new.operands) if isinstance(new, Chain) and adds else None
    kept: dict[Any, str] = {}
    for sign, node in steps or [("+", new)]:
        named = labels(old if is_dot(node) else node)
        kept = kept | named if sign == "+" else {k: v for k, v in kept.items() if k not in named}
    return parse(" + ".join(kept.values())) if kept else None
