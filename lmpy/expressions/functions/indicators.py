"""fixest's i(): a column for each level of a factor, times a variable or crossed with a factor."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.data.collation import collation_order
from lmpy.data.values import Factor, Logical, Matrix, Value, length, match_key, number, vector
from lmpy.expressions.functions.calling import Function, Kind, Learn, State
from lmpy.expressions.functions.labels import as_labels, merged, strings_of
from lmpy.expressions.functions.pooling import all_distinct
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.formula.nodes import Call, ShorthandCall
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.memory import require_memory


@dataclass(slots=True)
class Indicators(Matrix):
    """Columns whose `names` are whole, where a matrix's follow the text of its term."""


@dataclass(slots=True)
class Bins(Factor):
    """What list() gives: one value, which holds the labels that go under each new name."""

    members: tuple[tuple[str, list[str]], ...] = ()


def list_of_bins(*values: Value, tags: tuple[str, ...]) -> Bins:
    """The argument of ``bin=``, as in ``list(early = 1:4, late = 9:12)``."""
    members = tuple(zip(tags, (strings_of(value, match_key) for value in values)))
    return Bins(np.zeros(1, dtype=np.intp), ("list",), members=members)


def indicators(
    learn: Learn,
    factor_var: Value,
    var: Value = None,
    ref: Value = None,
    keep: Value = None,
    ref2: Value = None,
    keep2: Value = None,
    *,
    bin: Value = None,
    bin2: Value = None,
) -> Indicators:
    """A column for each level but `ref`: its dummy, times `var` or crossed with its levels."""
    if var is not None and ref is None and length(var) == 1 < length(factor_var):
        var, ref = None, var

    def compute() -> State:
        texts = argument_texts(learn.text, indicators)
        first, other = texts["factor_var"], texts.get("var", "")
        state = _chosen(first, factor_var, ref, keep, bin, drops_first=var is None)
        stems = [f"{first}::{level}" for level in state["shown"]]
        if isinstance(var, Factor):
            second = state["second"] = _chosen(other, var, ref2, keep2, bin2, drops_first=False)
            ends = [f":{other}::{level}" for level in second["shown"]]
        else:
            ends = [""] if var is None else [f":{other}"]
        remedy = "Absorb the factor after the bar instead."
        check_width(len(stems) * len(ends), length(factor_var), remedy)
        return state | {"factor": first, "names": [a + b for a in stems for b in ends]}

    state = learn(compute)
    column, unknown = _columns(learn.text, factor_var, state)
    values: Any = 1.0
    if "second" in state:
        inner, unknown_inner = _columns(learn.text, var, state["second"])
        crossed = column * len(state["second"]["shown"]) + inner
        column, unknown = np.where((column < 0) | (inner < 0), -1, crossed), unknown | unknown_inner
    elif var is not None:
        values = vector(var)
        unknown |= np.isnan(values)
    # The last row takes the levels that have no column.
    table = np.zeros((len(state["names"]) + 1, len(column)))
    table[column, np.arange(len(column))] = values
    table[:, unknown] = np.nan
    return Indicators(table[:-1].T, tuple(state["names"]))


def check_width(width: int, rows: int, remedy: str) -> None:
    """Refuse more columns than a design or the memory can hold."""
    if width > MAX_COLUMNS:
        raise LmpyError(f"It needs {width:,} columns; the limit is {MAX_COLUMNS:,}. {remedy}")
    require_memory(width * rows, f"A matrix of {width:,} columns", remedy)


def argument_texts(text: str, code: Callable[..., Value]) -> dict[str, str]:
    """The texts that a call of `code` gives for its parameters. That of i.x is x."""
    call = parse(text)
    assert isinstance(call, Call)
    texts = [(a.arguments[0] if isinstance(a, ShorthandCall) else a).text for a in call.arguments]
    return Function(code, Kind.LEARNS).match(call, texts)[0]


def _chosen(name: str, x: Value, ref: Value, keep: Value, bin: Value, drops_first: bool) -> State:
    """A factor's levels after any binning, those that are references, and those with a column."""
    labelled = as_labels(all_distinct(x, "That is too many levels."))
    levels, renamed = list(labelled.used_levels()), {}
    if bin is not None:
        bins = _bins(name, levels, bin)
        renamed = {old: new for new, members in bins for old in members}
        levels = _binned_levels(x, levels, bins, renamed)

    def listed(given: Value, argument: str) -> list[str]:
        if isinstance(given, Logical) and not isinstance(x, Logical):
            return levels[:1] if number(given, argument) else []
        return [] if given is None else strings_of(given, match_key)

    references = listed(ref, "ref")
    if absent := [level for level in references if level not in levels]:
        raise LmpyError(
            f"ref {listing(absent)} is not among the values of {name}: {listing(levels)}."
        )
    if ref is None and keep is None and drops_first:
        references = levels[:1]
    wanted = set(levels if keep is None else listed(keep, "keep")) - set(references)
    if not (shown := [level for level in levels if level in wanted]):
        raise LmpyError(f"No level of {name} is left to have a column.")
    state = {"levels": levels, "references": references, "shown": shown}
    return state | ({"renamed": renamed} if renamed else {})


def _bins(name: str, levels: list[str], bin: Value) -> list[tuple[str, list[str]]]:
    """Each bin's name and members. Without a name of its own, it takes its first member's."""
    given = list(bin.members) if isinstance(bin, Bins) else [("", strings_of(bin, match_key))]
    first = next((label for _, members in given for label in members), "")
    if (width := re.fullmatch(r"bin::([1-9]\d*)", first)) and all(map(_is_number, levels)):
        runs: dict[int, list[str]] = {}
        for level in levels:
            runs.setdefault(math.floor(float(level) / int(width[1])), []).append(level)
        given = [("", members) for members in runs.values()]
    bins, known = [], set(levels)
    for new, members in given:
        if not (present := [label for label in members if label in known]):
            raise LmpyError(
                f"The bin of {listing(members)} holds no value of {name}: {listing(levels)}. "
                'Write bin = list(early = 1:4), or for numbers in runs of two, bin = "bin::2".'
            )
        bins.append((new or present[0], [*present, *(one for one in members if one not in known)]))
    every = [label for _, members in bins for label in set(members)]
    if len(set(every)) < len(every):
        raise LmpyError(f"{max(every, key=every.count)} is in more than one bin.")
    return bins


def _binned_levels(
    x: Value, levels: list[str], bins: list[tuple[str, list[str]]], renamed: dict[str, str]
) -> list[str]:
    """Numbers and text are put in order again. Otherwise a bin stands at its first member."""
    heads = {members[0] for _, members in bins}
    kept = (renamed.get(old, old) for old in levels if old in heads or old not in renamed)
    new = list(dict.fromkeys(kept))
    if isinstance(x, Factor):
        return list(collation_order(new)) if x.text else new
    return sorted(new, key=float) if all(map(_is_number, new)) else new


def _is_number(label: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d*)?(e[+-]?\d+)?", label) is not None


def _columns(text: str, x: Value, state: State) -> tuple[Array, Array]:
    """Each row's column, -1 for none, and a mask of the rows whose level is missing or new."""
    labelled = as_labels(x)
    if renamed := state.get("renamed"):
        labelled = merged(
            replace(labelled, levels=tuple(renamed.get(s, s) for s in labelled.levels))
        )
    unknown = labelled.recoded(tuple(state["levels"])).codes < 0
    if len(new := np.flatnonzero(unknown & (labelled.codes >= 0))):
        levels = listing(labelled.used_levels(new), quote=True)
        warn(f"{text} is NaN at the level {levels}, which the fit never saw.")
    return labelled.recoded(tuple(state["shown"])).codes.astype(np.intp), unknown
