"""The summary of a chunk, which adds up over chunks to all that a fit needs.

A design needs each factor's levels among the rows that are kept. They are guessed from the first
rows, and the first pass both sums with that guess and checks it. Only a wrong guess costs a pass.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Factor, Value, take
from lmpy.design.frame import Counts, ModelFrame, build_frame
from lmpy.design.gram import gram, mixed_gram
from lmpy.design.least_squares import choose_shift
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.newdata import check_levels
from lmpy.design.spec import DesignSpec, check_fit_memory
from lmpy.design.variables import build_spec
from lmpy.estimators.chunked.expressions import Step, check_row_by_row
from lmpy.estimators.chunked.scan import Scan
from lmpy.expressions.evaluate import Learned
from lmpy.expressions.functions.pooling import few_distinct, merge_distinct
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, NewLevelError, collected_warnings, listing

# A wider guess that is wrong would waste more memory than a pass for the levels costs time.
MAX_GUESSED_COLUMNS = 2000
_EXAMPLE_ROWS = 256


@dataclass
class Recipe:
    """How a chunk becomes a model frame. `options` are those of lm_chunked.

    `response` picks one of several responses.
    """

    terms: Terms
    learned: Learned
    options: Mapping[str, Any]
    response: int | None = None

    def frame(self, chunk: Source) -> ModelFrame:
        """The chunk's variables and kept rows."""
        subset, weights, offset = (self.options[name] for name in ("subset", "weights", "offset"))
        frame = build_frame(
            self.terms, chunk, subset, weights, offset, self.options["na_action"], self.learned
        )[0]
        return frame if self.response is None else replace(frame, y=frame.y[:, self.response])

    def too_many(self, variable: int) -> str:
        """Why a variable's levels cannot be gathered."""
        return f"That is too many levels for {self.terms.variables[variable].text}."


@dataclass
class Plan:
    """The design's columns, and the shift that brings them and the responses near zero."""

    spec: DesignSpec
    shift: Array

    def columns(self, frame: ModelFrame) -> DesignMatrix:
        """A frame's shifted design, followed by its responses."""
        return _with_responses(self.spec, frame).shifted(self.shift)


@dataclass
class Sums:
    """The summary of some chunks.

    `levels` holds one of each value of each factor. While there is no plan, `example` holds a few
    rows that count in the fit. `gram` is None if a chunk had a level that the plan lacks.
    """

    counts: Counts
    levels: dict[int, Value]
    example: Source | None
    gram: Any


def _with_responses(spec: DesignSpec, frame: ModelFrame) -> DesignMatrix:
    check_levels(spec, frame.values, frame.rows)
    design, y = design_of(spec, frame), frame.target
    return design.append([y] if y.ndim == 1 else list(y.T))


def _levels_in(recipe: Recipe, frame: ModelFrame) -> dict[int, Value]:
    levels = {}
    for v in recipe.terms.predictors:
        if isinstance(value := frame.values[v], Factor):
            kept = value if frame.rows is None else take(value, frame.rows)
            levels[v] = few_distinct(kept, recipe.too_many(v))
    return levels


def _summarize(
    recipe: Recipe, plan: Plan | None, own_calls: list[Step], first_row: Source, chunk: Source
) -> Sums:
    for step in own_calls:
        check_row_by_row(step, recipe.learned, first_row, chunk)
    frame = recipe.frame(chunk)
    levels = _levels_in(recipe, frame)
    if not frame.n_obs:
        return Sums(Counts.of(frame), levels, None, 0.0)
    if plan is None:
        counted = frame.of_counted(frame.positions)
        example = chunk.take(counted[:: len(counted) // _EXAMPLE_ROWS + 1])
        return Sums(Counts.of(frame), levels, example, None)
    try:
        return Sums(Counts.of(frame), levels, None, gram(plan.columns(frame), frame.weights))
    except NewLevelError:
        return Sums(Counts.of(frame), levels, None, None)


def _merge(recipe: Recipe, first: Sums, second: Sums) -> Sums:
    a, b = first.counts, second.counts
    log_weights = a.sum_log_weights + b.sum_log_weights
    counts = Counts(a.n_obs + b.n_obs, a.n_dropped + b.n_dropped, a.weighted, log_weights)
    levels = {
        v: merge_distinct(value, second.levels[v], recipe.too_many(v))
        for v, value in first.levels.items()
    }
    total = None if first.gram is None or second.gram is None else first.gram + second.gram
    return Sums(counts, levels, first.example or second.example, total)


def _spec(recipe: Recipe, levels: dict[int, Value], example: ModelFrame) -> DesignSpec:
    values = [levels.get(v, value) for v, value in enumerate(example.values)]
    frame, options = replace(example, values=values, rows=None), recipe.options
    return build_spec(recipe.terms, frame, recipe.learned, options["contrasts"], options["offset"])


def _plan(spec: DesignSpec, example: ModelFrame) -> Plan:
    columns = _with_responses(spec, example)
    check_fit_memory(spec, spec.p)
    return Plan(spec, choose_shift(columns, example.weights, spec.terms.intercept))


def _guess(recipe: Recipe, head: Source) -> tuple[Plan, ModelFrame] | tuple[None, None]:
    """The plan for the first rows. Any fault in them that is the source's too comes up again."""
    with suppress(LmpyError), collected_warnings():
        frame = recipe.frame(head)
        levels = _levels_in(recipe, frame)
        for v, value in levels.items():
            if isinstance(value, Factor) and not value.text:  # declared levels usually all occur
                levels[v] = replace(value, codes=np.arange(len(value.levels)))
        spec = _spec(recipe, levels, frame)
        if frame.n_obs and (spec.p <= MAX_GUESSED_COLUMNS or not levels):
            return _plan(spec, frame), frame
    return None, None


def sum_up(recipe: Recipe, scan: Scan, own_calls: list[Step]) -> tuple[Plan, Sums]:
    """The plan of the whole source, and the summary of its rows under that plan."""
    guess, example = _guess(recipe, scan.head)
    work = partial(_summarize, recipe, guess, own_calls, scan.head.take(np.arange(1)))
    sums = scan.run(work, partial(_merge, recipe), "lm_chunked: fitting")
    if not sums.counts.n_obs:
        raise LmpyError(_why_no_rows(recipe, sums.counts, scan.blank))
    with collected_warnings():
        example = example or recipe.frame(sums.example)
    spec = _spec(recipe, sums.levels, example)
    if guess is not None and _levels(guess.spec) == _levels(spec):
        return guess, sums
    plan = _plan(spec, example)
    return plan, replace(sums, gram=products(recipe, plan, scan))


def _levels(spec: DesignSpec) -> list[tuple[str, ...]]:
    return [variable.levels for variable in spec.variables.values()]


def products(recipe: Recipe, plan: Plan, scan: Scan, mix: Array | None = None) -> Array:
    """One pass for the cross-products, or for those of `mixed_gram`."""
    label = "lm_chunked: fitting" if mix is None else "lm_chunked: refining"
    total: Array = scan.run(partial(_products, recipe, plan, mix), add, label)
    return total


def _products(recipe: Recipe, plan: Plan, mix: Array | None, chunk: Source) -> Array | None:
    with collected_warnings():  # the first pass gave them
        frame = recipe.frame(chunk)
    if not frame.n_obs:
        return None
    design = plan.columns(frame)
    return gram(design, frame.weights) if mix is None else mixed_gram(design, frame.weights, mix)


def _why_no_rows(recipe: Recipe, counts: Counts, blank: list[str]) -> str:
    if blank:
        return f"{listing(blank)} is missing in every row, so nothing is left to fit."
    causes = [f"{counts.n_dropped:,} rows have missing values"] if counts.n_dropped else []
    causes += ["the subset leaves rows out"] if recipe.options.get("subset") else []
    causes += ["any other row has weight zero"] if counts.weighted else []
    return f"No row is left to fit: {'; '.join(causes)}."
