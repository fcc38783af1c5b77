"""Tests and intervals for a family, on the scale of the fit or of the response, and the lines
that say how they were made."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from lmpy.inference.adjust import SIDES, STEPWISE, TWO_SIDED_ONLY, means_in_family, read_method
from lmpy.inference.inference import Inference
from lmpy.inference.response_scale import ResponseScale, response_scale
from lmpy.marginal.family import Family
from lmpy.printing.numbers import format_number
from lmpy.protocol import HasCovariance, warn_if_degenerate
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import check_choice, check_level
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


def _as_ratio(label: str) -> str:
    """The label of a difference as that of a ratio. A level's own dash is in brackets."""
    shown, *rest = label.split(" - ")
    for part in rest:
        is_inside = sum(map(shown.count, "([")) > sum(map(shown.count, ")]"))
        shown += f" - {part}" if is_inside else f" / {part}"
    return shown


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
    if family.kind != "means" and not (way and scale_of(family)):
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


@dataclass(frozen=True)
class Settings:
    """What is reported of a family, and how."""

    intervals: bool
    tests: bool
    level: float = 0.95
    adjust: str = "none"
    type: str = "link"
    null: float = 0.0
    side: str = "="

    def __post_init__(self) -> None:
        check_level(self.level)
        check_choice("type", self.type, ("link", "response"))
        check_choice("side", self.side, SIDES)
        if not (isinstance(self.null, Real) and math.isfinite(self.null)):
            raise LmpyError(f"null must be a single number, not {self.null!r}.")
        object.__setattr__(self, "adjust", read_method(self.adjust))

    def changed(self, **changes: Any) -> "Settings":
        """A copy of the settings with those changes that are not None."""
        return replace(self, **{k: v for k, v in changes.items() if v is not None})


class FamilyTable:
    """The numeric `columns` of a family's table, and the `lines` that are printed below it."""

    def __init__(self, family: Family, settings: Settings) -> None:
        self.family, self.settings, self.side = family, settings, SIDES[settings.side]
        self.scale = scale_of(family) if settings.type == "response" else None
        self.method = self._usable(settings.adjust)
        self.interval_method = "bonferroni" if self.method in STEPWISE else self.method
        warn_if_degenerate(family.model)
        chosen = settings.level, self.method, settings.null, self.side
        self.inference = Inference(family.combinations, *chosen, family.groups)
        self.values, self.errors = self.inference.values, self.inference.errors
        self.columns = self._columns() if self.scale is None else self._on_response(self.scale)

    def __reduce__(self) -> tuple[Any, ...]:
        """A back-transformation holds closures, so it is made again on unpickling."""
        return FamilyTable, (self.family, self.settings)

    def _usable(self, method: str) -> str:
        suits = self.family.all_pairs or method != "tukey"
        if self.side and method == "dunnettx":
            return "dunnett"
        return method if suits and not (self.side and method in TWO_SIDED_ONLY) else "sidak"

    def _columns(self) -> dict[str, Array]:
        inference, settings = self.inference, self.settings
        df = np.where(np.isnan(self.values), np.nan, inference.df)
        columns = {self.family.heading: self.values, "SE": self.errors, "df": df}
        if settings.intervals:
            columns["lower.CL"], columns["upper.CL"] = inference.limits
        if settings.tests:
            if settings.null or self.scale is not None:
                columns["null"] = np.full(len(df), float(settings.null))
            columns["t.ratio"], columns["p.value"] = inference.statistics, inference.p_values
        return columns

    def _on_response(self, scale: Scale) -> dict[str, Array]:
        linear = self._columns()
        columns = {scale.heading: scale.inverse(linear.pop(self.family.heading)), **linear}
        columns["SE"] = self.errors * np.abs(scale.slope(self.values))
        if self.settings.intervals:
            limits = scale.inverse(linear["lower.CL"]), scale.inverse(linear["upper.CL"])
            falls = limits[0] > limits[1]
            columns["lower.CL"], columns["upper.CL"] = np.where(falls, limits[::-1], limits)
        if self.settings.tests:
            columns["null"] = scale.inverse(linear["null"])
        return columns

    @property
    def contrasts(self) -> dict[str, list[str]]:
        """The labels of any contrasts, which are ratios on the scale of the response."""
        if self.scale is None:
            return self.family.contrasts
        return {name: list(map(_as_ratio, own)) for name, own in self.family.contrasts.items()}

    @property
    def is_adjusted(self) -> bool:
        """Whether a method applies to some group of more than one."""
        return self.method != "none" and any(len(members) > 1 for members in self.family.groups)

    @property
    def lines(self) -> list[str]:
        """R's annotations, in R's order."""
        family, settings, lines = self.family, self.settings, []
        if family.averaged:
            lines.append(f"Results are averaged over the levels of: {', '.join(family.averaged)}")
        if self.scale is None:
            lines += scale_lines(family)
        if (sigma := family.combinations.sigma) is not None:
            lines.append(f"sigma used for effect sizes: {format_number(sigma, 4)}")
        if settings.intervals:
            lines.append(f"Confidence level used: {format_number(settings.level)}")
            lines += self._adjustment("Conf-level", self.interval_method, "estimates")
            if self.scale is not None:
                lines.append(f"Intervals are back-transformed from the {self.scale.name} scale")
        if settings.tests:
            lines += self._adjustment("P value", self.method, "tests")
            if self.side:
                lines.append(f"P values are {'right' if self.side > 0 else 'left'}-tailed")
            if self.scale is not None:
                lines.append(f"Tests are performed on the {self.scale.name} scale")
        return lines

    def notes(self, labels: Any = None, key: str | None = None) -> list[Note]:
        """What lmpy adds to R's annotations, for a table that has `labels` in its column `key`."""
        notes = [*self.family.notes, *self.inference.notes(labels, key, with_df=False)]
        if self.method == (asked := self.settings.adjust):
            return notes
        reason = "two-sided inference" if self.side else "all the pairs of a set of means"
        return [*notes, f"{asked} is for {reason}, so {self.method} was used."]

    def _adjustment(self, what: str, method: str, counted: str) -> list[str]:
        if not self.is_adjusted:
            return []
        sizes = {size for size, _ in self.inference.families} or {1}
        gaps = len(self.family.groups) > 1 and np.isnan(self.errors).any()
        size = None if gaps or len(sizes) > 1 else sizes.pop()
        if method == "scheffe":
            extent = f"with rank {size}" if size else "with varying rank"
        elif method == "tukey" and size:
            extent = f"for comparing a family of {means_in_family(size):.15g} estimates"
        elif method == "tukey":
            extent = "for varying family sizes"
        else:
            extent = f"for {size or 'varying numbers of'} {counted}"
        return [f"{what} adjustment: {method} method {extent}"]
