"""A formula expanded into R's terms, R's rule for coding their factors, and its dot notation."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from lmpy.formula.algebra import Expansion, is_offset, is_term_operation, refuse_bars
from lmpy.formula.nodes import (
    Call,
    Chain,
    Index,
    Literal,
    Name,
    Node,
    Unary,
    error_at,
    names_in,
    with_children,
)
from lmpy.formula.parser import parse, parse_any_length
from lmpy.formula.tokens import check_length, expanded
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, warn


@dataclass(frozen=True, eq=False)
class Terms:
    """The structure of a model, with no data.

    `variables` are the distinct expressions of the formula, the response first; `terms` and
    `offsets` hold positions in it. `source` is the text as typed, to which the nodes' spans
    refer, and `formula` is R's spelling of it with any dot written out.
    """

    source: str
    formula: str
    response: Node | None
    variables: tuple[Node, ...]
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]
    intercept: bool
    cautions: tuple[str, ...]

    @cached_property
    def typed(self) -> str:
        """The formula in R's spelling, with any dot left as it is."""
        return parse_any_length(self.source).text

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """R's term labels, such as "Sex:Bwt"."""
        return tuple(":".join(self.variables[v].text for v in term) for term in self.terms)

    @cached_property
    def written(self) -> tuple[str, ...]:
        """The terms as a formula must write them, which R's labels are not: "(hp > 100):wt"."""
        return tuple(map(written, self.term_sets, self.labels))

    @cached_property
    def term_sets(self) -> tuple[frozenset[str], ...]:
        """Each term as the set of its variables' texts, comparable between formulas."""
        return tuple(frozenset(self.variables[v].text for v in term) for term in self.terms)

    @cached_property
    def predictors(self) -> tuple[int, ...]:
        """The variables that some term uses."""
        return tuple(sorted({v for term in self.terms for v in term}))

    @property
    def response_column(self) -> int | None:
        """Which of several responses this is, from zero, if it is written (cbind(a, b))[, 2]."""
        match self.response:
            case Index(Unary("(", _), (None, Literal(float(position)))):
                return int(position) - 1
        return None

    @property
    def used(self) -> set[int]:
        """The variables that enter the fit, as opposed to those that were only removed."""
        return {*self.predictors, *self.offsets, *([] if self.response is None else [0])}

    def with_terms(self, written: Iterable[str]) -> str:
        """The formula with the same response, offsets and intercept, and these terms."""
        pieces = [*written, *(self.variables[v].text for v in self.offsets)]
        right = " + ".join(pieces or ["1"]) + ("" if self.intercept else " - 1")
        return _joined(self.response, right)

    def dummy_coded(self, factors: Collection[int]) -> set[tuple[int, int]]:
        """The (term, variable) pairs in which a factor gets all its dummies, not contrasts.

        A factor gets contrasts when the term without it is empty or lies within an earlier
        term. With no intercept, the first factor of the model gets all its dummies.
        """
        full: set[tuple[int, int]] = set()
        earlier: set[frozenset[int]] = {frozenset()}
        needs_constant = not self.intercept
        for t, term in enumerate(self.terms):
            members = frozenset(term)
            for v in term:
                if v in factors:
                    margin = members - {v}
                    spanned = margin in earlier or any(margin <= other for other in earlier)
                    if needs_constant or not spanned:
                        full.add((t, v))
                    needs_constant = False
            earlier.add(members)
        return full


def as_operand(variable: str) -> str:
    """A variable's text, in parentheses if it would otherwise swallow its neighbours."""
    bare = variable.isidentifier() or not isinstance(parse_any_length(variable), Chain | Unary)
    return variable if bare else f"({variable})"


def written(variables: Collection[str], label: str) -> str:
    """The term of these variables, and of that label, as a formula must write it."""
    if all(as_operand(variable) == variable for variable in variables):
        return label
    return ":".join(map(as_operand, sorted(variables, key=label.index)))


def check_is_text(source: str) -> None:
    """Refuse a formula, as a user gave it, that is not a string or is too long."""
    _check_is_string(source)
    check_length(source)


def _check_is_string(source: object) -> None:
    """Refuse a formula that is not a string, as when it has changed places with the data."""
    if not isinstance(source, str):
        raise LmpyError(
            f'The formula must be a string such as "y ~ x", not {type(source).__name__}.'
        )


def split_formula(source: str) -> tuple[Node | None, Node]:
    """The two sides of a formula. The left is None in a one-sided formula."""
    _check_is_string(source)
    tree = parse_any_length(source)
    if isinstance(tree, Unary) and tree.operator == "~":
        return None, tree.operand
    if isinstance(tree, Chain) and tree.operators == ("~",):
        return tree.operands[0], tree.operands[1]
    refuse_bars(source, tree)
    raise error_at("A formula has one ~, with the response on its left: y ~ x.", source, tree)


def is_dot(node: Node) -> bool:
    """Whether the node is the dot, which stands for other columns or for an older formula."""
    return isinstance(node, Name) and node.name == "."


@lru_cache(maxsize=512)
def _has_dot(source: str) -> bool:
    return any(_dots(split_formula(source)[1]))


def _dots(node: Node) -> Iterator[Node]:
    """The dots of an expression, but for those of a formula inside it."""
    if is_dot(node):
        yield node
    elif not _is_formula(node):
        for child in node.children:
            yield from _dots(child)


def _is_formula(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] == "~"


def refuse_dots_in_variables(source: str, node: Node) -> None:
    """Refuse a dot that is not a term, where writing it out would add the columns up."""
    if is_term_operation(node):
        for child in node.children:
            refuse_dots_in_variables(source, child)
    elif not is_dot(node) and (dot := next(_dots(node), None)):
        message = (
            f"A dot (.) stands for terms, so it cannot be used inside {node.text}. "
            "Write that for each column, or change the columns before fitting."
        )
        raise error_at(message, source, dot)


def expand_formula(source: str, columns: Iterable[str] = ()) -> Terms:
    """The terms of a formula. A dot stands for those `columns` that the response does not use."""
    _check_is_string(source)
    return _expand(source, tuple(columns) if _has_dot(source) else None)


@lru_cache(maxsize=512)
def _expand(source: str, columns: tuple[str, ...] | None) -> Terms:
    refuse_bars(source, parse_any_length(source))
    response, right = split_formula(source)
    if columns is not None:
        right = _fill_dot(source, response, right, columns)
    expansion = Expansion(source, response)
    masks = sorted(expansion.expand(right), key=int.bit_count)
    variables, cautions = tuple(expansion.variables), expansion.cautions
    terms = [_positions(mask) for mask in masks]
    if response is not None and (0,) in terms:
        terms.remove((0,))
        cautions.append(f"The response {response.text} is also on the right; it was dropped there.")
    offsets = {v for v, node in enumerate(variables) if is_offset(node)}
    for term in terms:
        # Crossing a whole formula, as in (. + z)^2, leaves its offset as it was.
        if inside := {v for v in offsets.intersection(term) if (v,) not in terms}:
            raise error_at(
                "An offset cannot be part of an interaction.", source, variables[min(inside)]
            )
    return Terms(
        source=expanded(source),
        formula=_joined(response, right.text),
        response=response,
        variables=variables,
        terms=tuple(term for term in terms if offsets.isdisjoint(term)),
        offsets=tuple(sorted(offsets)),
        intercept=expansion.intercept,
        cautions=tuple(cautions),
    )


def _joined(response: Node | None, right: str) -> str:
    return expanded(f"~{right}" if response is None else f"{response.text} ~ {right}")


def _positions(mask: int) -> tuple[int, ...]:
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return tuple(found)


def _fill_dot(source: str, response: Node | None, right: Node, columns: Sequence[str]) -> Node:
    refuse_dots_in_variables(source, right)
    span = (dot := next(_dots(right))).span
    if not columns:
        message = "A dot stands for the other columns of data, but no data was given."
        raise error_at(message, source, dot)
    used = set(names_in(response)) if response is not None else set()
    names = tuple(Name(name, span=span) for name in columns if name not in used)
    if len(names) > 1:
        return substitute_dot(right, Chain(names, ("+",) * (len(names) - 1), span=span))
    return substitute_dot(right, names[0] if names else parse("1"))


def substitute_dot(node: Node, value: Node, bare: bool = True) -> Node:
    """`node` with each dot replaced by `value`, in parentheses where it binds too loosely."""
    if is_dot(node):
        return value if bare or not isinstance(value, Chain | Unary) else Unary("(", value)
    if _is_formula(node):
        return node
    only_adds = isinstance(node, Chain) and set(node.operators) == {"+"}
    is_enclosed = isinstance(node, Call) or (isinstance(node, Unary) and node.operator == "(")
    inner = (substitute_dot(child, value, only_adds or is_enclosed) for child in node.children)
    return with_children(node, inner)


def update_formula(old: str, change: str) -> str:
    """The simplified formula in which each dot of `change` is that side of `old`."""
    check_is_text(change)
    old_left, old_right = split_formula(old)
    left, right = split_formula(change)
    if is_term_operation(old_right):  # with one variable, as in R, ~ log(.) transforms it
        refuse_dots_in_variables(change, right)
    if left is None:
        left = old_left
    elif old_left is not None:
        left = substitute_dot(left, old_left)
    right, removed = _without_subtracted_offsets(right)
    whole = Unary("(", old_right) if isinstance(old_right, Chain | Unary) else old_right
    right = substitute_dot(right, whole)
    terms = expand_formula(f"{'' if left is None else left.text} ~ {right.text}")
    for caution in terms.cautions:
        warn(caution)
    kept = tuple(v for v in terms.offsets if terms.variables[v].text not in removed)
    return replace(terms, offsets=kept).with_terms(terms.written)


def _without_subtracted_offsets(right: Node) -> tuple[Node, set[str]]:
    """In an update, "- offset(z)" can only mean that the offset should go."""
    if not isinstance(right, Chain):
        return right, set()
    removed = {node.text for sign, node in right.steps() if sign == "-" and is_offset(node)}
    rest = [f" {sign} {node.text}" for sign, node in right.steps() if node.text not in removed]
    return (parse_any_length(right.operands[0].text + "".join(rest)) if removed else right), removed
