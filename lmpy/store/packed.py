"""Large arrays of floats in a file: as base64, and a wide triangle in bands of low rank.

After k other columns, a factor's dummies leave a triangle whose part above the diagonal has rank
k. So each band of columns is kept as its block on the diagonal and two thin matrices, wherever
their product gives back the rest to within rounding error.
"""

import base64
from typing import Any

import numpy as np

from lmpy.support.arrays import EPSILON, Array, column_squares
from lmpy.support.threads import single_threaded_blas

MIN_PACKED = 20_000
_MIN_BANDED, _BAND, _MAX_RANK = 1000, 128, 48
_ROUNDING = 16 * EPSILON


def pack(array: Array) -> dict[str, Any]:
    """A float array as a JSON object."""
    is_wide = array.ndim == 2 and min(array.shape) >= _MIN_BANDED
    if not is_wide or array[_BAND:, :_BAND].any() or not np.isfinite(array).all():
        return _as_bytes(array)
    with single_threaded_blas():
        bands = [_band(array[:, at : at + _BAND]) for at in range(0, array.shape[1], _BAND)]
    return {"$": "bands", "shape": list(array.shape), "bands": bands}


def _as_bytes(array: Array) -> dict[str, Any]:
    text = base64.b64encode(array.astype("<f8", copy=False).tobytes()).decode()
    return {"$": "packed", "shape": list(array.shape), "values": text}


def _band(columns: Array) -> list[dict[str, Any]]:
    """Some columns of a triangle as their lowest rows, and the rest as a low-rank product."""
    height = int(np.flatnonzero(columns.any(axis=1)).max(initial=-1)) + 1
    above, low = np.split(columns[:height], [max(0, height - _BAND)])
    if len(above) > _BAND:
        norms = np.sqrt(column_squares(columns[:height]))
        scaled = above / np.where(norms > 0, norms, 1.0)
        _, sizes, directions = np.linalg.svd(scaled[:_MAX_RANK], full_matrices=False)
        right = directions[sizes > _ROUNDING * sizes[0]]
        left = scaled @ right.T
        scaled -= left @ right
        if column_squares(scaled).max() <= _ROUNDING**2:
            return [_as_bytes(part) for part in (left, right * norms, low)]
    return [_as_bytes(columns[:height])]


def unpack_bytes(shape: list[int], values: str) -> Array:
    """The array of a "packed" object."""
    return np.frombuffer(base64.b64decode(values), "<f8").astype(float).reshape(shape)


def unpack_bands(shape: list[int], bands: list[list[Array]]) -> Array:
    """The array of a "bands" object."""
    array, at = np.zeros(shape, order="F"), 0
    for *factors, low in bands:
        columns, top = array[:, at : at + low.shape[1]], len(factors[0]) if factors else 0
        if factors:
            columns[:top] = (factors[1].T @ factors[0].T).T
        columns[top : top + len(low)] = low
        at += low.shape[1]
    return array
