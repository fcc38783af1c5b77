"""nlme's variance functions: how the spread of an error depends on its group or on a covariate."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import one_way, read_grouping
from lmpy.estimators.gls.arguments import complete_values
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Call, Chain, Node, Unary, names_in
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable

FITTED = "fitted(.)"
PARAMETERS = {
    "varIdent": ("ratio",),
    "varPower": ("power",),
    "varExp": ("expon",),
    "varConstPower": ("const", "power"),
}
# The logarithm of the largest ratio of two rows' spreads that a search tries.
_WIDEST = 18.0
_LOG_OF_ZERO = -300.0


@saveable
class VarianceEstimates(NamedTuple):
    """A fitted variance function, apart from the rows.

    `values` has a row for each of the kind's `PARAMETERS`, and a column for each of the `groups`.
    Those that must be positive are held as logarithms. `free` marks the estimated ones.
    """

    kind: str
    form: str
    groups: tuple[str, ...]
    values: Array
    free: Array

    @property
    def names(self) -> list[str]:
        """The name of each value, as nlme gives it."""
        own = PARAMETERS[self.kind]
        if not self.groups or len(own) == 1:
            return list(self.groups or own)
        return [f"{name}.{group}" for name in own for group in self.groups]

    @property
    def free_names(self) -> list[str]:
        """The names of the estimated values."""
        return list(compress(self.names, self.free.ravel()))

    def can_become(self, other: "VarianceEstimates | None") -> bool:
        """Whether its free values can give all that another function can, or else equal spreads."""
        if other is None:
            return not self.values[-1][~self.free[-1]].any()
        (covariate, _, groups), (its_covariate, _, its_groups) = (
            one.form.partition(" | ") for one in (self, other)
        )
        widens = (self.kind, other.kind) == ("varConstPower", "varPower")
        if covariate != its_covariate or not (widens or self.kind == other.kind):
            return False
        if self.free.size - self.free.sum() == (self.kind == "varIdent"):  # nothing is held
            return set(re.split(r"\s*[*/:]\s*", its_groups)) - {""} <= set(
                re.split(r"\s*[*/:]\s*", groups)
            )
        if widens or groups != its_groups or self.groups != other.groups:
            return False
        return bool((self.free | (~other.free & (self.values == other.values))).all())

    @property
    def is_logged(self) -> Array:
        """A mask of the values that are held as logarithms."""
        logged = np.isin(PARAMETERS[self.kind], ("ratio", "const"))
        return np.repeat(logged, self.values.shape[1])

    @property
    def shown(self) -> Array:
        """The values as the user knows them, in the order of `names`."""
        values = self.values.flatten()
        return np.exp(values, out=values, where=self.is_logged)


@dataclass(eq=False)
class VarianceFunction:
    """A variance function on the rows of a fit. An error's standard deviation is sigma times g.

    With v the covariate, g is a ratio, |v|^power, exp(expon v) or const + |v|^power. `along` holds
    v for varExp and log |v| for the powers. A search moves a point, whose entries are all of one
    natural size; `basis` turns it into the free values.
    """

    estimates: VarianceEstimates
    groups: Groups
    along: Array
    follows_fit: bool

    def with_covariate(self, values: Array, frame: ModelFrame) -> "VarianceFunction":
        """The function of these values of its covariate."""
        kind = self.estimates.kind
        if kind == "varExp":
            return replace(self, along=values)
        if kind == "varPower" and len(zeros := np.flatnonzero(values == 0)):
            raise LmpyError(
                f"The covariate of varPower is 0 in {frame.name_rows(zeros)}, which would have no "
                "variance. Use varConstPower or varExp."
            )
        with np.errstate(divide="ignore"):
            return replace(self, along=np.maximum(np.log(np.abs(values)), _LOG_OF_ZERO))

    def at(self, point: Array) -> "VarianceFunction":
        """The function with its free values at a point of the search."""
        return replace(self, estimates=self.estimates._replace(values=self.values_at(point)))

    def values_at(self, point: Array) -> Array:
        """All the values, held or free, at a point of the search."""
        values = self.estimates.values.copy()
        values[self.estimates.free] = self.basis @ point
        return values

    def log_spreads(self, values: Array | None = None) -> Array:
        """Each row's log g, by default at the function's own values."""
        own = (self.estimates.values if values is None else values)[:, self.groups.codes]
        slope = own[-1] * self.along
        return np.asarray(slope if len(own) == 1 else np.logaddexp(own[0], slope))

    def gradient(self, point: Array, pulls: Array) -> Array:
        """The gradient at a point of anything whose derivative in each row's log g is `pulls`."""
        values, parts = self.values_at(point), [pulls * self.along]
        if len(values) == 2:
            const, power = values[:, self.groups.codes]
            share = special.expit(const - power * self.along)
            parts = [pulls * share, parts[0] * (1 - share)]
        sums = np.array([self.groups.sums(part) for part in parts])
        return np.asarray(sums[self.estimates.free] @ self.basis)

    @cached_property
    def _extent(self) -> tuple[float, float]:
        """The middle of `along`, and the most by which a slope of 1 sets two rows' log g apart."""
        seen = self.along
        if self.estimates.kind == "varConstPower":
            seen = seen[seen > _LOG_OF_ZERO]
        if not len(seen):
            return 0.0, 1.0
        is_level = self.estimates.kind == "varIdent" or not np.ptp(seen)
        return float(seen.mean()), 1.0 if is_level else float(np.ptp(seen))

    @cached_property
    def basis(self) -> Array:
        """The matrix that turns a point of the search into the free values."""
        (middle, width), free = self._extent, self.estimates.free
        block = np.array([[1 / width]])
        if len(free) == 2:  # the constant is measured against the power of a middling covariate
            block = np.array([[1.0, middle / width], [0.0, 1 / width]])
        chosen = free.ravel()
        return np.kron(block, np.eye(free.shape[1]))[np.ix_(chosen, chosen)]

    @property
    def limits(self) -> list[tuple[float, float]]:
        """The range of each entry of a point."""
        return [(-_WIDEST, _WIDEST)] * int(self.estimates.free.sum())

    def starts(self) -> list[Array]:
        """The points from which to search. With a constant there may be several peaks."""
        free = self.estimates.free
        pairs = [(0.0, 2.0), (-3.0, 1.0), (2.0, 8.0), (0.0, -2.0)] if len(free) == 2 else [(0.0,)]
        return [np.broadcast_to(np.array(pair)[:, None], free.shape)[free] for pair in pairs]


class VarianceCall(NamedTuple):
    """A call's kind, the two sides of the bar in its form, and its argument `fixed`."""

    kind: str
    covariate: Node
    groups: Node | None
    fixed: Node | None


def read_variance_call(weights: Any) -> VarianceCall | None:
    """The variance function that `weights` names, or None if it holds or computes numbers."""
    call = parse(weights) if isinstance(weights, str) else None
    if not isinstance(call, Call) or not re.match("var[A-Z]", kind := call.function):
        return None
    if kind not in PARAMETERS:
        raise LmpyError(
            f"weights= takes {listing(list(PARAMETERS))}, not {kind}.{suggestion(kind, PARAMETERS)}"
            ' For variances in proportion to x, give weights="1 / x".'
        )
    given = _by_name(call)
    form = given.get("form") or parse("~1" if kind == "varIdent" else f"~{FITTED}")
    covariate, *groups = _operands(form.children[0], "|") if _is_form(form) else [None]
    if covariate is None or len(groups) > 1:
        raise LmpyError(f"form of {kind}() must be like ~ x, ~ x | g or ~ 1 | g, not {form.text}.")
    if kind == "varIdent" and not groups:
        raise LmpyError('varIdent needs groups after a bar, as in "varIdent(form = ~ 1 | g)".')
    return VarianceCall(kind, covariate, groups[0] if groups else None, given.get("fixed"))


def _by_name(call: Call) -> dict[str, Node]:
    """The arguments of a variance function. A formula without a name is its form."""
    kind, pairs = call.function, list(zip(call.names, call.arguments))
    # nlme's starting values are accepted, but the search needs none.
    names = [*(PARAMETERS[kind] if kind == "varConstPower" else ["value"]), "form", "fixed"]
    given = {name: node for name, node in pairs if name}
    if unknown := [name for name in given if name not in names]:
        raise LmpyError(f"{kind}() takes {listing(names)}, not {listing(unknown)}.")
    for node in (node for name, node in pairs if name is None):
        if not (left := [n for n in (["form"] if _is_form(node) else names) if n not in given]):
            raise LmpyError(f"{kind}() has an argument too many: {node.text}.")
        given[left[0]] = node
    for name in filter(given.__contains__, names[:-2]):
        _named_numbers(given[name], f"{name} of {kind}()")
    return given


def _is_form(node: Node) -> bool:
    return isinstance(node, Unary) and node.operator == "~"


def _operands(node: Node, *operators: str) -> tuple[Node, ...]:
    """What any of these operators joins at the top of an expression."""
    return node.operands if isinstance(node, Chain) and node.operators[0] in operators else (node,)


def _named_numbers(node: Node, what: str) -> dict[tuple[str, ...], float]:
    """The numbers in 0.5 or list(power = c(a = 1)), by the names that lead to each."""
    if isinstance(node, Call) and node.function in ("c", "list"):
        return {
            path if name is None else (name, *path): number
            for name, inner in zip(node.names, node.arguments)
            for path, number in _named_numbers(inner, what).items()
        }
    with suppress(ValueError):
        if np.isfinite(number := float(node.text)):
            return {(): number}
    raise LmpyError(f"{what} must hold plain numbers, as in 0.5 or c(a = 2), not {node.text}.")


def variance_function(call: VarianceCall, frame: ModelFrame, series: Any) -> VarianceFunction:
    """The function on the rows of a fit. `series` are the groups of the correlation, if any."""
    groups, labels = _read_groups(call, frame, series)
    values, free = _held_values(call, labels)
    if call.kind == "varIdent" and free.any():
        free[0, free[0].argmax()] = False  # the first group that is not held has the ratio 1
    text = call.covariate.text
    form = f"~{text} | {call.groups.text}" if call.groups else f"~{text}"
    estimates = VarianceEstimates(call.kind, form, labels, values, free)
    follows_fit = text == FITTED and call.kind != "varIdent"
    function = VarianceFunction(estimates, groups, np.ones(len(frame.y)), follows_fit)
    if follows_fit or call.kind == "varIdent":
        return function
    name = f"The covariate of {call.kind}"
    if "." in names_in(call.covariate):
        raise LmpyError(f"{name} must be {FITTED} alone, or else be made from the data.")
    covariate = read_numbers(Evaluator(frame.source), name, text)
    everywhere = np.broadcast_to(np.asarray(covariate), len(frame.source.index))
    return function.with_covariate(complete_values(frame, name, everywhere), frame)


def _read_groups(
    call: VarianceCall, frame: ModelFrame, series: Any
) -> tuple[Groups, tuple[str, ...]]:
    """The groups in nlme's order: as they first appear, once the rows are sorted by series."""
    if call.groups is None:
        return Groups(np.zeros(len(frame.y), dtype=np.intp)), ()
    text = ":".join(part.text for part in _operands(call.groups, "*", "/"))
    found = read_grouping(frame, one_way(frame.source, text))
    order = np.arange(len(frame.y))
    if series is not None:
        order = read_grouping(frame, one_way(frame.source, series)).in_order().order()
    first = np.unique(found.codes[order], return_index=True)[1].argsort()
    parts = [one if isinstance(one, tuple) else (one,) for one in found.labels[first]]
    labels = tuple("*".join(map(_as_text, one)) for one in parts)
    return Groups(first.argsort()[found.codes], found.count), labels


def _as_text(label: Any) -> str:
    if isinstance(label, bool | np.bool_):
        return str(label).upper()
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def _held_values(call: VarianceCall, labels: tuple[str, ...]) -> tuple[Array, Array]:
    """The values that `fixed` holds, with zeros for the others, and a mask of those others."""
    names = PARAMETERS[call.kind]
    values = np.zeros((len(names), max(len(labels), 1)))
    free, what = np.ones(values.shape, dtype=bool), f"fixed of {call.kind}()"
    for path, number in ({} if call.fixed is None else _named_numbers(call.fixed, what)).items():
        rows = [i for i, name in enumerate(names) if name in path[:1]]
        path = path[len(rows) :]
        if not rows and len(names) > 1:
            raise LmpyError(f"{what} must name const or power, as in list(power = 1).")
        if len(path) > 1 or (path and path[0] not in labels) or (labels and not path):
            choices = f"name groups among {listing(labels)}" if labels else "be one number"
            raise LmpyError(f"{what} must {choices}.")
        place = (rows[0] if rows else 0, labels.index(path[0]) if path else 0)
        is_logged = names[place[0]] in ("ratio", "const")
        if is_logged and number <= 0:
            raise LmpyError(f"{what} must give a positive {names[place[0]]}, not {number:g}.")
        values[place], free[place] = np.log(number) if is_logged else number, False
    return values, free
