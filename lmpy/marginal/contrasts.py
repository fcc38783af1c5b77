"""Contrasts within each group of a family of means: by a named scheme, or as a user writes them."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.contrasts import orthonormal_polynomials
from lmpy.data.values import Factor, cells, match_key
from lmpy.design.layout import make_unique
from lmpy.inference.estimates import combine, sums_to_zero
from lmpy.marginal.axes import Axis
from lmpy.marginal.family import Family
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, suggestion

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPERATOR = re.compile(r"[-+*/]")
USUAL_ADJUSTMENT = {
    "pairwise": "tukey",
    "revpairwise": "tukey",
    "dunnett": "dunnett",
    "trt.vs.ctrl": "dunnett",
    "trt.vs.ctrl1": "dunnett",
    "trt.vs.ctrlk": "dunnett",
    "consec": "mvt",
    "poly": "none",
    "opoly": "none",
    "eff": "fdr",
    "del.eff": "fdr",
}
MAX_PAIRS = 5_000_000
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


@dataclass(frozen=True)
class Scheme:
    """Labelled contrasts among `size` means: `pairs` of positions, or else rows of a `matrix`."""

    labels: list[str]
    size: int
    pairs: tuple[Array, Array] | None = None
    matrix: Array | None = None
    notes: tuple[str, ...] = ()

    @property
    def coefficients(self) -> Array:
        """A row for each contrast."""
        if self.pairs is None:
            return np.asarray(self.matrix)
        unit = np.eye(self.size)
        return np.asarray(unit[self.pairs[0]] - unit[self.pairs[1]])


def scheme_name(method: str) -> str:
    """R's spelling of a method, which may be given in snake_case."""
    name = method.replace("_", ".").lower()
    check_choice("method", name, USUAL_ADJUSTMENT)
    return name


def make_scheme(
    method: Any, levels: list[str], names: list[str], ref: Any, scores: Any = None
) -> Scheme:
    """Contrasts among means that the user knows as `levels`, and that labels show as `names`.

    `scores` are the levels' places for polynomials, if they are not equally spaced.
    """
    name = scheme_name(method) if isinstance(method, str) else None
    if ref is not None and name not in ("trt.vs.ctrl", "dunnett"):
        raise LmpyError(
            'ref= names the control, so it needs the method "dunnett" or "trt.vs.ctrl".'
        )
    if name is None:
        return _custom(method, levels, names)
    size = len(names)
    if size < 2:
        return Scheme([], size, (np.arange(0), np.arange(0)))
    if name.endswith("poly"):
        return _polynomial_scheme(name, size, scores)
    if name.endswith("eff"):
        matrix = (np.eye(size) - 1 / size) * (1 if name == "eff" else size / (size - 1))
        return Scheme([f"{label} effect" for label in names], size, matrix=matrix)
    control = size - 1 if name == "trt.vs.ctrlk" else 0
    first, second = pairs_of(name, size, control if ref is None else _position(ref, levels, names))
    labels = [f"{names[i]} - {names[j]}" for i, j in zip(first.tolist(), second.tolist())]
    return Scheme(labels, size, (first, second))


def pairs_of(method: str, size: int, control: int = 0) -> tuple[Array, Array]:
    """The positions of the two means in each of a method's differences."""
    if method == "consec":
        return np.arange(1, size), np.arange(size - 1)
    if method.startswith(("trt", "dunnett")):
        return np.delete(np.arange(size), control), np.full(size - 1, control)
    if (count := size * (size - 1) // 2) > MAX_PAIRS:
        raise LmpyError(f"{size:,} means have {count:,} pairs; the limit is {MAX_PAIRS:,}.")
    positions = np.arange(size)
    compare = np.less if method == "pairwise" else np.greater
    first, second = np.nonzero(compare(positions[:, None], positions))
    return first, second


def _position(given: Any, levels: list[str], names: list[str]) -> int:
    key = match_key(given)
    for known in (levels, names):
        if key in known:
            return known.index(key)
    hint = suggestion(key, levels) or f" Give one of {listing(levels, quote=True)} by its label."
    raise LmpyError(f"{given!r} is not one of the levels being compared.{hint}")


def _finite(given: Any, size: int) -> Array | None:
    """The user's numbers as a vector, or None unless there are `size` of them, all finite."""
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        return None
    return values if values.shape == (size,) and np.isfinite(values).all() else None


def _polynomial_scheme(name: str, size: int, scores: Any) -> Scheme:
    x = _finite(range(size) if scores is None else scores, size)
    if x is None or len(np.unique(x)) < size:
        raise LmpyError(f"scores must be {size} different finite numbers, one for each level.")
    labels, steps = list(_DEGREES[: size - 1]), np.diff(x)
    even = steps[0] > 0 and np.ptp(steps) <= 1e-9 * steps[0]
    if even and name == "poly":
        return Scheme(labels, size, matrix=_polynomials(size))
    spacing = listing([format_number(score) for score in x.tolist()])
    notes = () if even else (f"The polynomials follow the levels' spacing: {spacing}.",)
    return Scheme(labels, size, matrix=orthonormal_polynomials(x, len(labels)), notes=notes)


def _polynomials(size: int) -> Array:
    """Orthogonal polynomials on equally spaced levels, in the smallest whole numbers."""
    x = np.arange(1 - size, size, 2).astype(object)
    rows = [np.ones(size, dtype=object), x]
    for _ in range(2, min(size - 1, len(_DEGREES)) + 1):
        before, raised = rows[-2], x * rows[-1]
        rows.append(raised * (before @ before) - before * (raised @ before))
    return np.array([row // math.gcd(*row) for row in rows[1:]], dtype=float)


def _custom(method: Any, levels: list[str], names: list[str]) -> Scheme:
    if not isinstance(method, Mapping | pd.DataFrame) or not len(method):
        raise LmpyError(
            'method must be a name such as "pairwise", or a dict of coefficients by label, '
            'such as {"b against a": [-1, 1, 0]}.'
        )
    rows = [_coefficients(label, given, levels, names) for label, given in method.items()]
    return Scheme([str(label) for label in method], len(names), matrix=np.array(rows))


def _coefficients(label: Any, given: Any, levels: list[str], names: list[str]) -> Array:
    labelled = isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex)
    if labelled or isinstance(given, Mapping):
        by_position = {_position(level, levels, names): value for level, value in given.items()}
        given = [by_position.get(i, 0) for i in range(len(names))]
    if (row := _finite(given, len(names))) is None:
        raise LmpyError(
            f"The contrast {label!r} needs {len(names)} finite numbers, one for each of "
            f"{listing(levels, quote=True)}."
        )
    return row


def contrast_family(means: Family, method: Any, ref: Any, scores: Any) -> Family:
    """One method's contrasts among the means of each group."""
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
        return make_scheme(method, levels, [_bracketed(s) for s in names], ref, places)

    codes = np.column_stack([means.codes[name] for name in compared])
    schemes = [scheme(tuple(map(tuple, codes[members].tolist()))) for members in means.groups]
    all_pairs = isinstance(method, str) and scheme_name(method).endswith("pairwise")
    heading = make_unique([*means.by, "contrast"])[-1].replace(".", "")
    columns = {heading: [label for one in schemes for label in one.labels]}
    return replace(apply_schemes(means, schemes, columns), all_pairs=all_pairs)


def interaction_family(means: Family, methods: Any, scores: Any) -> Family:
    """Contrasts of contrasts: a method for each of the factors that are being compared."""
    compared = _compared(means)
    methods = [methods] * len(compared) if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple) or len(methods) != len(compared):
        raise LmpyError(f"interaction needs one method, or one for each of {listing(compared)}.")
    axes = [means.axes[name] for name in compared]
    size = math.prod(axis.size for axis in axes)
    if any(len(members) != size for members in means.groups):
        raise LmpyError(f"{listing(compared)} are nested, so they have no interaction contrasts.")
    parts = [_on_axis(axis, method, scores) for axis, method in zip(axes, methods)]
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


def _on_axis(axis: Axis, method: Any, scores: Any) -> Scheme:
    if not isinstance(scores, Mapping | None):
        raise LmpyError('With interaction=, scores goes by factor, as in {"dose": [1, 2, 4]}.')
    places = (scores or {}).get(axis.name, _spacing(axis))
    names = list(map(_bracketed, axis.labels))
    return make_scheme(method, axis.labels, names, None, places)


def _spacing(axis: Axis) -> Array | None:
    """The levels as numbers, if that is what they or their labels are."""
    if axis.is_numeric:
        return cells(axis.values) if cells(axis.values).ndim == 1 else None
    if not all(map(_NUMBER.fullmatch, axis.labels)):
        return None
    numbers = np.array(axis.labels, dtype=float)
    return numbers if len(np.unique(numbers)) == len(numbers) else None


def as_means(family: Family, shown: dict[str, list[str]]) -> Family:
    """Contrasts with their `shown` labels as axes, so that they can be contrasted in turn."""
    axes, codes = {}, {}
    for name, labels in shown.items():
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
