"""Means on the scale of the response, and contrasts of logs as ratios."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmpy.inference.response_scale import ResponseScale, response_scale
from lmpy.marginal.family import Family
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError


@dataclass(frozen=True)
class Scale:
    """The way back from the scale called `name` to the `response`, or to a ratio of two."""

    heading: str
    name: str
    response: str
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]


def scale_of(family: Family) -> Scale | None:
    """How to back-transform a family, or None if it stays on the scale of the fit."""
    if family.kind == "trends" or (way := response_scale(family.model)) is None:
        return None
    name = _name(family.model, way)
    if family.kind == "means":
        return Scale("response", name, way.name, way.inverse, way.slope)
    if family.kind != "contrasts" or (rate := _growth_rate(way)) is None:
        return None
    return Scale(
        "ratio", name, way.name, lambda d: np.exp(rate * d), lambda d: rate * np.exp(rate * d)
    )


def gives_ratios(means: Family) -> bool:
    """Whether a difference between these means is the log of a ratio."""
    way = response_scale(means.model) if means.kind in ("means", "contrasts") else None
    return way is not None and _growth_rate(way) is not None


def scale_lines(family: Family) -> list[str]:
    """What to say of results that are on the scale of a transformed response."""
    try:
        way = response_scale(family.model)
    except LmpyError:
        way, name = None, family.model.spec.terms.variables[0].text
    else:
        if way is None:
            return []
        name = _name(family.model, way)
    if family.kind == "trends":
        return [f"Note: The trends are on the {name} scale."]
    if family.kind != "means" and not (way and family.kind == "contrasts" and _growth_rate(way)):
        return [f"Note: The contrasts are still on the {name} scale."]
    return [f"Results are given on the {name} (not the response) scale."]


def _growth_rate(way: ResponseScale) -> float | None:
    """The r for which the inverse is a multiple of exp(r z), if there is one."""
    z = np.array([-3.0, 0.0, 1.0])
    with np.errstate(all="ignore"):
        rates = way.slope(z) / way.inverse(z)
        return float(rates[0]) if np.ptp(rates) <= 1e-13 * abs(rates[0]) < np.inf else None


def _name(model: HasCovariance, way: ResponseScale) -> str:
    """The transformation as emmeans names it: log, or log(mu + 1)."""
    text = model.spec.terms.variables[0].text
    text, found = re.subn(rf"(?<![\w.]){re.escape(way.name)}(?![\w.(])", "mu", text)
    return text.removesuffix("(mu)") if found and "cbind(" not in text else "transformed"
