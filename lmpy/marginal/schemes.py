"""The named families of contrasts, and those that a user writes out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.values import match_key
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, suggestion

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
    method: Any, levels: list[str], names: list[str], ref: Any, minus: str, scores: Any = None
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
    labels = [f"{names[i]} {minus} {names[j]}" for i, j in zip(first.tolist(), second.tolist())]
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


def _polynomial_scheme(name: str, size: int, scores: Any) -> Scheme:
    try:
        x = np.arange(size) if scores is None else np.array(scores, dtype=float)
    except (TypeError, ValueError):
        x = np.empty(0)
    if x.shape != (size,) or not np.isfinite(x).all() or len(np.unique(x)) < size:
        raise LmpyError(f"scores must be {size} different finite numbers, one for each level.")
    labels, steps = list(_DEGREES[: size - 1]), np.diff(x)
    even = steps[0] > 0 and np.ptp(steps) <= 1e-9 * steps[0]
    if even and name == "poly":
        return Scheme(labels, size, matrix=_polynomials(size))
    spacing = listing([format_number(score) for score in x.tolist()])
    notes = () if even else (f"The polynomials follow the levels' spacing: {spacing}.",)
    return Scheme(labels, size, matrix=_orthonormal(x - x.mean(), len(labels)), notes=notes)


def _orthonormal(x: Array, degree: int) -> Array:
    """Orthogonal polynomials of length 1 on any centred scores, each from the one before."""
    rows = np.full((1, len(x)), len(x) ** -0.5)
    for _ in range(degree):
        raised = x * rows[-1]
        for _ in range(2):  # once more removes what rounding left
            raised -= rows @ raised @ rows
        rows = np.vstack([rows, raised / np.linalg.norm(raised)])
    return rows[1:]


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
    try:
        row = np.array(given, dtype=float)
    except (TypeError, ValueError):
        row = np.empty(0)
    if row.shape != (len(names),) or not np.isfinite(row).all():
        raise LmpyError(
            f"The contrast {label!r} needs {len(names)} finite numbers, one for each of "
            f"{listing(levels, quote=True)}."
        )
    return row
