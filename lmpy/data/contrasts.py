"""Contrast schemes, and the coding of a factor's levels as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from patsy import contrasts as patsy

from lmpy.linalg.householder import orthogonal_complement
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.memory import require_memory

_R_SCHEMES = ("treatment", "sum", "helmert", "poly", "SAS", "sdif")
SCHEMES = {
    **{f"contr.{name}": name for name in ("Treatment", "Sum", "Helmert")},
    **{name: name for name in _R_SCHEMES},
    **{f"contr.{name}": name for name in _R_SCHEMES},
    **{name.capitalize(): name for name in ("treatment", "sum", "helmert", "poly")},
    "Diff": "sdif",
}
# car's schemes are R's with other names for the columns.
_CAR_SCHEMES = {"Treatment": "[T.{}]", "Sum": "[S.{}]", "Helmert": "[H.{}]"}
MAX_POLYNOMIAL_LEVELS = 95

ContrastsLike: TypeAlias = Mapping[str, Any] | str | Sequence[str]
"""A choice for each named factor, one scheme for all, or a pair for unordered and ordered ones."""


@dataclass(frozen=True)
class Contrast:
    """A request for a coding, made before the factor's levels are known.

    `base` is the reference level (the omitted one, for sums) as a label or a position from
    zero, or as a float while it may still be either. `size` is the number of levels that the
    request expects, and `keep` the number of columns wanted. The scheme "matrix" brings its own
    `matrix`, with `names` for its columns and perhaps `labels` for its rows. `implied` says that
    the scheme was not asked for, but follows from the column's type.
    """

    scheme: str
    base: str | int | float | None = None
    size: int | None = None
    keep: int | None = None
    matrix: Array | None = None
    names: tuple[str, ...] = ()
    scores: tuple[float, ...] | None = None
    labels: tuple[str, ...] | None = None
    implied: bool = False


@dataclass(slots=True)
class Coding:
    """How `size` levels, or cells of several factors, become columns.

    Dummies stay implicit: column j marks level `marked[j]`. Any other scheme has a `matrix`.
    """

    size: int
    marked: Array | None = None
    matrix: Array | None = None

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.dense().shape[1] if self.marked is None else len(self.marked)

    def dense(self) -> Array:
        """The coding with a row for each level."""
        if self.matrix is not None:
            return self.matrix
        _check_room(2 * self.size * self.width, f"A coding of {self.size:,} levels")
        return self.expand(np.eye(self.width))

    def expand(self, by_column: Array) -> Array:
        """From coefficients of the columns to a value for each level."""
        if self.matrix is not None:
            return self.matrix @ by_column
        by_level = np.zeros((self.size, *by_column.shape[1:]))
        by_level[self.marked] = by_column
        return by_level

    def reduce(self, by_level: Array) -> Array:
        """From sums over each level to sums against each column."""
        return by_level[self.marked] if self.matrix is None else self.matrix.T @ by_level

    def columns_of(self, codes: Array) -> Array:
        """The columns, as rows, for observations with these codes."""
        if self.marked is None:
            return self.dense().T.take(codes, axis=1)
        return np.equal(self.marked[:, None], codes)

    def crossed(self, slower: "Coding") -> "Coding":
        """The coding of an interaction, in which this factor varies fastest."""
        size = self.size * slower.size
        if self.marked is None or slower.marked is None:
            _check_room(size * self.width * slower.width, f"An interaction of {size:,} cells")
            return Coding(size, matrix=np.kron(slower.dense(), self.dense()))
        return Coding(size, (self.marked + self.size * slower.marked[:, None]).ravel())


def _check_room(cells: int, what: str) -> None:
    require_memory(cells, what, "Treatment contrasts need no such matrix.")


def code_levels(
    name: str, levels: tuple[str, ...], contrast: Contrast
) -> tuple[Coding, tuple[str, ...]]:
    """The coding of a factor's levels, and the suffixes of its columns."""
    if contrast.scheme in _CAR_SCHEMES:
        return _as_car_names_them(name, levels, contrast)
    size = len(levels)
    if contrast.labels is not None:
        contrast = _in_order_of(name, levels, contrast)
    expected = len(contrast.matrix) if contrast.matrix is not None else contrast.size
    if expected not in (None, size):
        found = f"{name} has {size} in the rows used: {listing(levels)}"
        raise LmpyError(f"The contrasts are for {expected} levels, but {found}.")
    if contrast.scheme in ("treatment", "SAS"):
        base = _base_position(name, levels, contrast.base, 0 if contrast.scheme != "SAS" else -1)
        marked = [i for i in range(size) if i != base][: contrast.keep]
        # Given only a number of levels, R has no labels, and numbers the columns.
        suffixes = [levels[i] if contrast.size is None else str(i + 1) for i in marked]
        return Coding(size, np.array(marked)), tuple(suffixes)
    _check_room(3 * size * size, f"The contrast matrix of {name}, with {size:,} levels,")
    matrix, suffixes = _matrix(name, levels, contrast)
    return Coding(size, matrix=matrix[:, : contrast.keep]), tuple(suffixes[: contrast.keep])


def _as_car_names_them(
    name: str, levels: tuple[str, ...], contrast: Contrast
) -> tuple[Coding, tuple[str, ...]]:
    coding, suffixes = code_levels(name, levels, replace(contrast, scheme=contrast.scheme.lower()))
    if contrast.scheme == "Sum" and contrast.size is None:
        suffixes = levels[: len(suffixes)]
    return coding, tuple(map(_CAR_SCHEMES[contrast.scheme].format, suffixes))


def _in_order_of(name: str, levels: tuple[str, ...], contrast: Contrast) -> Contrast:
    """The rows of a labelled matrix, matched to the levels."""
    assert contrast.matrix is not None and contrast.labels is not None
    labels = contrast.labels
    rows = [find_level(level, labels) for level in levels]
    if None not in rows and len(set(rows)) == len(labels) == len(levels):
        return replace(contrast, matrix=contrast.matrix[np.array(rows)])
    if labels == tuple(map(str, range(len(labels)))):  # pandas' index of an unlabelled table
        return contrast
    raise LmpyError(
        f"The contrasts of {name} are labelled {listing(labels)}, but its levels in the rows used "
        f"are {listing(levels)}. To match them by position, pass .to_numpy()."
    )


def find_level(label: str, levels: Sequence[str]) -> int | None:
    """The place of a label among levels, where a number may have another spelling: 1e+05."""
    if label in levels:
        return levels.index(label)
    number = _as_number(label)
    return next((i for i, level in enumerate(levels) if _as_number(level) == number), None)


def _as_number(label: str) -> float:
    try:
        return float(label)
    except ValueError:
        return np.nan


def _base_position(name: str, levels: tuple[str, ...], base: str | float | None, usual: int) -> int:
    if isinstance(base, str):
        if base not in levels:
            raise LmpyError(f'"{base}" is not a level of {name}.{suggestion(base, levels)}')
        return levels.index(base)
    position = usual if base is None else base
    if position not in range(-len(levels), len(levels)):
        raise LmpyError(
            f"The reference of {name} is neither a level nor a position among its "
            f"{len(levels)} levels: {listing(levels)}."
        )
    return int(position) % len(levels)


def _matrix(name: str, levels: tuple[str, ...], contrast: Contrast) -> tuple[Array, list[str]]:
    size = len(levels)
    numbered = [str(i) for i in range(1, size)]
    if contrast.matrix is not None:
        matrix = _completed(name, contrast.matrix, contrast.keep)
        width = matrix.shape[1]
        names = [*contrast.names, *[""] * size] if contrast.names else range(1, width + 1)
        return matrix, list(map(str, names))[:width]
    suffixes = numbered
    if contrast.scheme == "sum":
        scheme = patsy.Sum(omit=_base_position(name, levels, contrast.base, -1))
    elif contrast.scheme == "helmert":
        scheme = patsy.Helmert()
    elif contrast.scheme == "sdif":
        labels = levels if contrast.size is None else [*numbered, str(size)]
        scheme, suffixes = patsy.Diff(), [f"{b}-{a}" for a, b in zip(labels, labels[1:])]
    else:
        _check_polynomial(name, size, contrast.scores)
        suffixes = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, size))][: size - 1]
        scores = np.array(contrast.scores or range(size), dtype=float)
        return orthonormal_polynomials(scores, size - 1).T, suffixes
    return scheme.code_without_intercept(list(range(size))).matrix, suffixes


def orthonormal_polynomials(scores: Array, degree: int) -> Array:
    """Orthonormal polynomials as rows, each made from the last.

    R and patsy orthogonalize raw powers, which are no longer independent from 23 levels on.
    """
    centred = scores - scores.mean()
    basis = np.full((degree + 1, len(scores)), len(scores) ** -0.5)
    for k in range(1, degree + 1):
        step = centred * basis[k - 1]
        for _ in range(2):  # the second pass removes the rounding error of the first
            step -= (basis[:k] @ step) @ basis[:k]
        basis[k] = step / np.sqrt(step @ step)
    return basis[1:]


def _check_polynomial(name: str, size: int, scores: tuple[float, ...] | None) -> None:
    if size > MAX_POLYNOMIAL_LEVELS:
        raise LmpyError(
            f"{name} has {size} levels; the limit for polynomial contrasts is "
            f"{MAX_POLYNOMIAL_LEVELS}. Write factor({name}, ordered = FALSE)."
        )
    if scores is not None and not len(scores) == len(set(scores)) == size:
        raise LmpyError(f"{name} needs {size} different scores, one for each level.")


def _completed(name: str, matrix: Array, keep: int | None) -> Array:
    """A matrix with too few columns gains orthogonal ones, so that it spans the factor."""
    size, width = matrix.shape
    if not np.isfinite(matrix).all():
        raise LmpyError(f"The contrast matrix of {name} has missing or infinite entries.")
    wanted = size - 1 if keep is None else keep
    if width >= min(wanted, size - 1):
        return matrix[:, :wanted]
    with_constant = np.column_stack([np.ones(size), matrix])
    if np.linalg.matrix_rank(with_constant) <= width:
        raise LmpyError(f"The contrast matrix of {name} is singular.")
    return np.column_stack([matrix, orthogonal_complement(with_constant)[:, : wanted - width]])
