"""Contrasts within each group of a family of means."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import Factor, cells
from lmpy.design.layout import make_unique
from lmpy.inference.estimates import combine, sums_to_zero
from lmpy.marginal.axes import Axis
from lmpy.marginal.family import Family
from lmpy.marginal.schemes import Scheme, make_scheme, scheme_name
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPERATOR = re.compile(r"[-+*/]")


def contrast_family(means: Family, method: Any, ref: Any, minus: str, scores: Any) -> Family:
    """One method's contrasts among the means of each group. `minus` joins a pair's labels."""
    compared = _compared(means)
    labels = {name: means.axes[name].labels for name in compared}
    prefixed = {name: _prefixed(name, levels) for name, levels in labels.items()}
    spacing = _spacing(means.axes[compared[0]]) if len(compared) == 1 else None

    @cache
    def scheme(members: tuple[tuple[int, ...], ...]) -> Scheme:
        levels = [" ".join(labels[n][c] for n, c in zip(compared, cell)) for cell in members]
        names = [" ".join(prefixed[n][c] for n, c in zip(compared, cell)) for cell in members]
        places = scores
        if scores is None and spacing is not None:
            places = spacing[[cell[0] for cell in members]]
        return make_scheme(method, levels, [_bracketed(s) for s in names], ref, minus, places)

    codes = np.column_stack([means.codes[name] for name in compared])
    schemes = [scheme(tuple(map(tuple, codes[members].tolist()))) for members in means.groups]
    all_pairs = isinstance(method, str) and method.endswith("pairwise")
    heading = make_unique([*means.by, "contrast"])[-1].replace(".", "")
    columns = {heading: [label for one in schemes for label in one.labels]}
    return replace(apply_schemes(means, schemes, columns), all_pairs=all_pairs)


def interaction_family(means: Family, methods: Any, minus: str, scores: Any) -> Family:
    """Contrasts of contrasts: a method for each of the factors that are being compared."""
    compared = _compared(means)
    methods = [methods] * len(compared) if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple) or len(methods) != len(compared):
        raise LmpyError(f"interaction needs one method, or one for each of {listing(compared)}.")
    axes = [means.axes[name] for name in compared]
    size = math.prod(axis.size for axis in axes)
    if any(len(members) != size for members in means.groups):
        raise LmpyError(f"{listing(compared)} are nested, so they have no interaction contrasts.")
    parts = [_on_axis(axis, method, minus, scores) for axis, method in zip(axes, methods)]
    matrix = reduce(np.kron, [part.coefficients for part in parts[::-1]])
    crossed = list(itertools.product(*(part.labels for part in parts[::-1]))) * len(means.groups)
    columns = {
        f"{name}_{scheme_name(method) if isinstance(method, str) else 'custom'}": [
            labels[-1 - i] for labels in crossed
        ]
        for i, (name, method) in enumerate(zip(compared, methods))
    }
    notes = tuple(note for part in parts for note in part.notes)
    scheme = Scheme([""] * len(matrix), size, matrix=matrix, notes=notes)
    return apply_schemes(means, [scheme] * len(means.groups), columns)


def _on_axis(axis: Axis, method: Any, minus: str, scores: Any) -> Scheme:
    if not isinstance(scores, Mapping | None):
        raise LmpyError('With interaction=, scores goes by factor, as in {"dose": [1, 2, 4]}.')
    places, names = (
        (scores or {}).get(axis.name, _spacing(axis)),
        list(map(_bracketed, axis.labels)),
    )
    return make_scheme(method, axis.labels, names, None, minus, places)


def _spacing(axis: Axis) -> Array | None:
    """The levels as numbers, if that is what they or their labels are."""
    if axis.is_numeric:
        return cells(axis.values) if cells(axis.values).ndim == 1 else None
    if not all(map(_NUMBER.fullmatch, axis.labels)):
        return None
    numbers = np.array(axis.labels, dtype=float)
    return numbers if len(np.unique(numbers)) == len(numbers) else None


def as_means(family: Family) -> Family:
    """Contrasts with their labels as axes, so that they can be contrasted in turn."""
    axes, codes = {}, {}
    for name, labels in family.contrasts.items():
        codes[name], levels = pd.factorize(np.array(labels, dtype=object))
        axes[name] = Axis(name, Factor(np.arange(len(levels)), tuple(levels)), None, False)
    combinations = family.combinations
    written = replace(combinations, matrix=combinations.rows(slice(None)), pairs=None)
    return replace(
        family,
        combinations=written,
        axes=axes | family.axes,
        codes=codes | family.codes,
        contrasts={},
        all_pairs=False,
    )


def apply_schemes(means: Family, schemes: list[Scheme], columns: dict[str, list[str]]) -> Family:
    """The family of each group's scheme, one group after another."""
    counts = [len(scheme.labels) for scheme in schemes]
    if not any(counts):
        raise LmpyError(
            f"{listing(_compared(means))} has one value, so there is nothing to compare. "
            "Give it several with at=."
        )
    matrix = means.combinations.matrix
    groups = list(zip(means.groups, schemes))
    pairs = [(rows[s.pairs[0]], rows[s.pairs[1]]) for rows, s in groups if s.pairs is not None]
    if len(pairs) == len(groups):
        first, second = map(np.concatenate, zip(*pairs))
        combinations, zero_sum = replace(means.combinations, pairs=(first, second)), True
    else:
        stacked: list[Array] = [combine(s.coefficients, matrix[rows]) for rows, s in groups]
        combinations = replace(means.combinations, matrix=np.vstack(stacked))
        zero_sum = all(sums_to_zero(scheme.coefficients).all() for scheme in schemes)
    leaders = np.repeat([members[0] for members in means.groups], counts)
    return replace(
        means,
        combinations=combinations,
        heading="estimate",
        kind=means.kind if means.kind != "means" else "contrasts" if zero_sum else "other",
        notes=[*means.notes, *dict.fromkeys(note for one in schemes for note in one.notes)],
        axes={name: means.axes[name] for name in means.by},
        codes={name: means.codes[name][leaders] for name in means.by},
        contrasts=columns,
    )


def _compared(means: Family) -> list[str]:
    compared = [name for name in means.axes if name not in means.by]
    if not compared:
        raise LmpyError("Each group holds one mean, so there is nothing to compare.")
    return compared


def _prefixed(name: str, labels: list[str]) -> list[str]:
    """Levels that are numbers take their predictor's name, so that 4 - 6 is not read as a sum."""
    return [name + s for s in labels] if all(map(_NUMBER.fullmatch, labels)) else labels


def _bracketed(label: str) -> str:
    return f"({label})" if _OPERATOR.search(label) else label
