"""Telling how the user's data has changed since a fit read it.

A checksum tells whether an array has changed, at about the speed of reading it. Each block of an
array is multiplied by fixed random keys, so moving a value counts as a change. Finite float64 goes
to BLAS, which sees any change beyond the rounding error of the block's sum. Other floats are taken
by their bits, and whole numbers by their bytes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import is_
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from lmpy.data.columns import read_column
from lmpy.data.values import Factor, cells
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, calling_frame

# Short enough that BLAS sums a block on one thread, and so always in the same order.
_BLOCK = 2048
_IN_CACHE = 32 * _BLOCK
# Beyond this, a few values such as a fill value of 1e36 may hide any change in the others.
_LARGEST = 1e18
_KEYS = np.random.default_rng(0).uniform(1, 2, _BLOCK)
_ODD_KEYS = np.random.default_rng(1).integers(2**32, size=_BLOCK, dtype=np.uint32) | np.uint32(1)


@dataclass(frozen=True, slots=True)
class CallersVariable:
    """The variable that held the data. `scope` is its function's code, or its module's name."""

    name: str
    scope: Any

    @classmethod
    def holding(cls, data: Any) -> "CallersVariable | None":
        """The caller's variable that is the data, if there is one."""
        for scope, values in _scopes(calling_frame()[0]):
            for name in list(compress(values, map(is_, values.values(), repeat(data)))):
                if not name.startswith("_"):
                    return cls(name, scope)
        return None

    def value(self) -> Any:
        """What the variable is now, or None if the present caller cannot see it."""
        scopes = _scopes(calling_frame()[0])
        return next(
            (values.get(self.name) for scope, values in scopes if scope == self.scope), None
        )


def _scopes(frame: FrameType) -> list[tuple[Any, Any]]:
    local, module = frame.f_locals, (frame.f_globals.get("__name__"), frame.f_globals)
    return [module] if local is frame.f_globals else [(frame.f_code, local), module]


def same_values(then: Any, now: Any) -> bool:
    """Whether two columns or values would give a model the same variable."""
    a, b = read_column("", then), read_column("", now)
    if isinstance(a, Factor) and isinstance(b, Factor):
        kinds = [(f.text, f.ordered, () if f.text else f.levels) for f in (a, b)]
        if kinds[0] != kinds[1]:
            return False
    pair = _comparable(a, b)
    return pair is not None and _equal(*pair)


def rows_may_have_moved(witnesses: Sequence[tuple[Any, Any]], is_reindexed: bool) -> bool:
    """Judge by some columns as they were, or None if that is lost, and as they are now.

    Row labels cannot tell, as a frame can be sorted and numbered again. If some columns were
    edited, none may be a mere rearrangement, another must be intact, and the frame must not have
    been given a new index.
    """
    pairs = [None if then is None else _comparable(then, now) for then, now in witnesses]
    edited = [pair for pair in pairs if pair is None or not _equal(*pair)]
    if not edited:
        return False
    rearranged = (_equal(np.sort(a, 0), np.sort(b, 0)) for a, b in filter(None, edited))
    return is_reindexed or len(edited) == len(pairs) or any(rearranged)


def _comparable(then: Any, now: Any) -> tuple[Array, Array] | None:
    """Two columns as arrays that are equal where the columns are, or None if they are unlike."""
    try:
        a, b = read_column("", then), read_column("", now)
    except LmpyError:
        return None
    if isinstance(a, Factor) and isinstance(b, Factor):
        return a.codes, b.recoded(tuple(dict.fromkeys(a.levels + b.levels))).codes
    are_numbers = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return (cells(a), cells(b)) if are_numbers or type(a) is type(b) else None


def _equal(a: Array, b: Array) -> bool:
    if a.shape != b.shape:
        return False
    if a.__array_interface__ == b.__array_interface__:  # the same memory
        return True
    return bool((a == b).all()) or np.array_equal(a, b, equal_nan=True)


class Checksum(NamedTuple):
    """`size` is a weighted sum of the values if all are ordinary float64, and else 0."""

    sums: bytes
    size: float


def checksum(array: Array) -> Checksum:
    """The checksum of an array of numbers."""
    with np.errstate(all="ignore"):
        return _of_vector(array if array.ndim == 1 else array.ravel(order="K"))


def _of_vector(values: Array) -> Checksum:
    if values.dtype == np.float64 and math.isfinite(np.add.reduce(values[:_BLOCK])):
        sums = _keyed_sums(values)
        if abs(size := np.add.reduce(sums, axis=None)) < _LARGEST:
            return Checksum(sums.tobytes(), float(size))
    pieces = [values[start : start + _IN_CACHE] for start in range(0, len(values), _IN_CACHE)]
    if values.dtype.kind == "f" and values.itemsize <= 8:
        bits = (piece.view(f"i{values.itemsize}").astype(float) for piece in pieces)
        return Checksum(b"".join([_keyed_sums(piece).tobytes() for piece in bits]), 0.0)
    if values.flags.c_contiguous:
        return Checksum(_of_bytes(values.view(np.uint8)), 0.0)
    copies = (np.frombuffer(piece.tobytes(), np.uint8) for piece in pieces)
    return Checksum(b"".join(map(_of_bytes, copies)), 0.0)


def _keyed_sums(values: Array) -> Array:
    blocks, rest = divmod(len(values), _BLOCK)
    sums = np.empty((blocks + 1, 1))
    np.matmul(values[: blocks * _BLOCK].reshape(blocks, 1, _BLOCK), _KEYS, out=sums[:-1])
    sums[-1] = np.dot(values[blocks * _BLOCK :], _KEYS[:rest])
    return sums


def _of_bytes(values: Array) -> bytes:
    whole = len(values) - len(values) % (4 * _BLOCK)
    words = values[:whole].view(np.uint32).reshape(-1, _BLOCK)
    # Each block's dot product with the keys, which wraps around at 32 bits.
    return bytes(np.einsum("ij,j->i", words, _ODD_KEYS).tobytes() + values[whole:].tobytes())
