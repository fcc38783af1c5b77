"""Contrasts within each group of a family of means."""

import itertools
import math
import re
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np

from lmpy.marginal.axes import Axis
from lmpy.marginal.estimates import Combinations, combine, sums_to_zero
from lmpy.marginal.family import Family
from lmpy.marginal.schemes import Scheme, make_scheme, scheme_name
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPERATOR = re.compile(r"[-+*/]")


def contrast_family(means: Family, method: Any, ref: Any, minus: str) -> Family:
    """One method's contrasts among the means of each group. `minus` joins a pair's labels."""
    compared = _compared(means)
    labels = {name: means.axes[name].labels for name in compared}
    prefixed = {name: _prefixed(name, levels) for name, levels in labels.items()}

    @cache
    def scheme(cells: tuple[tuple[int, ...], ...]) -> Scheme:
        levels = [" ".join(labels[n][c] for n, c in zip(compared, cell)) for cell in cells]
        names = [" ".join(prefixed[n][c] for n, c in zip(compared, cell)) for cell in cells]
        return make_scheme(method, levels, [_bracketed(name) for name in names], ref, minus)

    codes = np.column_stack([means.codes[name] for name in compared])
    schemes = [scheme(tuple(map(tuple, codes[members].tolist()))) for members in means.groups]
    all_pairs = isinstance(method, str) and method.endswith("pairwise")
    columns = {"contrast": [label for one in schemes for label in one.labels]}
    return replace(apply_schemes(means, schemes, columns), all_pairs=all_pairs)


def interaction_family(means: Family, methods: Any, minus: str) -> Family:
    """Contrasts of contrasts: a method for each of the factors that are being compared."""
    compared = _compared(means)
    methods = [methods] * len(compared) if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple) or len(methods) != len(compared):
        raise LmpyError(f"interaction needs one method, or one for each of {listing(compared)}.")
    axes = [means.axes[name] for name in compared]
    size = math.prod(axis.size for axis in axes)
    if any(len(members) != size for members in means.groups):
        raise LmpyError(f"{listing(compared)} are nested, so they have no interaction contrasts.")
    parts = [_on_axis(axis, method, minus) for axis, method in zip(axes, methods)]
    matrix = reduce(np.kron, [part.coefficients for part in parts[::-1]])
    crossed = list(itertools.product(*(part.labels for part in parts[::-1]))) * len(means.groups)
    columns = {
        f"{name}_{scheme_name(method) if isinstance(method, str) else 'custom'}": [
            labels[-1 - i] for labels in crossed
        ]
        for i, (name, method) in enumerate(zip(compared, methods))
    }
    scheme = Scheme([""] * len(matrix), size, matrix=matrix)
    return apply_schemes(means, [scheme] * len(means.groups), columns)


def _on_axis(axis: Axis, method: Any, minus: str) -> Scheme:
    return make_scheme(method, axis.labels, [_bracketed(s) for s in axis.labels], None, minus)


def apply_schemes(means: Family, schemes: list[Scheme], columns: dict[str, list[str]]) -> Family:
    """The family of each group's scheme, one group after another."""
    counts = [len(scheme.labels) for scheme in schemes]
    if not any(counts):
        raise LmpyError(
            f"{listing(_compared(means))} has one value, so there is nothing to compare. "
            "Give it several with at=."
        )
    covariance, matrix = means.combinations.covariance, means.combinations.matrix
    groups = list(zip(means.groups, schemes))
    pairs = [(rows[s.pairs[0]], rows[s.pairs[1]]) for rows, s in groups if s.pairs is not None]
    if len(pairs) == len(groups):
        first, second = map(np.concatenate, zip(*pairs))
        combinations, zero_sum = Combinations(covariance, matrix, (first, second)), True
    else:
        stacked: list[Array] = [combine(s.coefficients, matrix[rows]) for rows, s in groups]
        combinations = Combinations(covariance, np.vstack(stacked))
        zero_sum = all(sums_to_zero(scheme.coefficients).all() for scheme in schemes)
    leaders = np.repeat([members[0] for members in means.groups], counts)
    return replace(
        means,
        combinations=combinations,
        heading="estimate",
        kind="trends" if means.kind == "trends" else "contrasts" if zero_sum else "other",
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
