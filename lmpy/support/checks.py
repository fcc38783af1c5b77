"""Checks of the arguments that many functions share."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from lmpy.support.errors import LmpyError, suggestion

SeedLike: TypeAlias = "int | np.random.Generator | None"


def check_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of the choices."""
    if not ((value is None or isinstance(value, (str, int))) and value in choices):
        options = ", ".join(map(repr, choices))
        hint = suggestion(str(value), [c for c in choices if isinstance(c, str)])
        raise LmpyError(f"{argument} must be one of {options}, not {value!r}.{hint}")


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise LmpyError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a probability."""
    if not (isinstance(level, (float, np.floating)) and 0 < level < 1):
        raise LmpyError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def check_positive(name: str, value: Any) -> None:
    """Refuse a value that is not a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise LmpyError(f"{name} must be a positive number, not {value!r}.")


def check_tol(tol: float) -> None:
    """Refuse a rank tolerance that cannot be one."""
    if not (isinstance(tol, (int, float, np.floating)) and 0 <= tol < 1):
        raise LmpyError(f"tol must be a number from 0 to below 1, not {tol!r}.")


def as_list(names: Any) -> list[Any]:
    """No name, one or several."""
    if names is None:
        return []
    return [names] if isinstance(names, str) or not hasattr(names, "__iter__") else list(names)


def random_generator(seed: SeedLike) -> np.random.Generator:
    """NumPy's generator for a seed, or an error that names the argument."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise LmpyError(
            f"seed must be a whole number from 0, a NumPy generator or None, not {seed!r}."
        ) from error
