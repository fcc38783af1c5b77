"""Checksums that tell whether an array has changed, at about the speed of reading it.

Each block of an array is multiplied by fixed random keys, so moving a value counts as a change.
Finite float64 goes to BLAS, which sees any change beyond the rounding error of the block's sum.
Other floats are taken by their bits, and whole numbers by their bytes.
"""

import math
from typing import NamedTuple

import numpy as np

from lmpy.support.arrays import Array

# Short enough that BLAS sums a block on one thread, and so always in the same order.
_BLOCK = 2048
_IN_CACHE = 32 * _BLOCK
# Beyond this, a few values such as a fill value of 1e36 may hide any change in the others.
_LARGEST = 1e18
_KEYS = np.random.default_rng(0).uniform(1, 2, _BLOCK)
_ODD_KEYS = np.random.default_rng(1).integers(2**32, size=_BLOCK, dtype=np.uint32) | np.uint32(1)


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
