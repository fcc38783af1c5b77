"""The psi functions of M-estimation. Each takes the size of a residual in units of the scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_positive
from lmpy.support.errors import LmpyError, listing


class Psi(NamedTuple):
    """`weight` is psi(u) / u and `slope` is psi'(u); `tuning` holds their default constants."""

    weight: Callable[..., Array]
    slope: Callable[..., Array]
    tuning: dict[str, float]


def _huber_weight(u: Array, k: float) -> Array:
    return np.asarray(k / np.maximum(u, k))


def _huber_slope(u: Array, k: float) -> Array:
    return (u <= k).astype(float)


def _bisquare_weight(u: Array, c: float) -> Array:
    return np.asarray((1 - np.minimum(u / c, 1) ** 2) ** 2)


def _bisquare_slope(u: Array, c: float) -> Array:
    square = np.minimum(u / c, 1) ** 2
    return np.asarray((1 - square) * (1 - 5 * square))


def _hampel_weight(u: Array, a: float, b: float, c: float) -> Array:
    return np.asarray(_huber_weight(u, a) * np.clip((c - u) / (c - b), 0, 1))


def _hampel_slope(u: Array, a: float, b: float, c: float) -> Array:
    return np.asarray(_huber_slope(u, a) - a / (c - b) * ((b < u) & (u <= c)))


PSI = {
    "huber": Psi(_huber_weight, _huber_slope, {"k": 1.345}),
    "bisquare": Psi(_bisquare_weight, _bisquare_slope, {"c": 4.685}),
    "hampel": Psi(_hampel_weight, _hampel_slope, {"a": 2.0, "b": 4.0, "c": 8.0}),
}


def tuning_constants(psi: str, **constants: float | None) -> dict[str, float]:
    """The constants of a psi function: those given, and its defaults for the others."""
    check_choice("psi", psi, PSI)
    tuning = dict(PSI[psi].tuning)
    for name, value in constants.items():
        if value is None:
            continue
        if name not in tuning:
            raise LmpyError(f'psi="{psi}" is tuned by {listing(list(tuning))}, not by {name}.')
        check_positive(name, value)
        tuning[name] = float(value)
    if psi == "hampel" and not tuning["a"] <= tuning["b"] < tuning["c"]:
        raise LmpyError(f"Hampel's constants need a <= b < c, not {listing([*tuning.values()])}.")
    return tuning
