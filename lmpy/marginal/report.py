"""Tests and intervals for a family, and the lines that say how they were made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from lmpy.inference.degenerate import warn_if_degenerate
from lmpy.marginal.adjust import (
    EXACT,
    SIDES,
    STEPWISE,
    TWO_SIDED_ONLY,
    Adjustment,
    means_in_family,
    read_method,
)
from lmpy.marginal.family import Family
from lmpy.marginal.multivariate_t import MAX_TESTS, LargestT
from lmpy.marginal.scale import Scale, scale_lines, scale_of
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError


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
        """The same but for the changes that are not None."""
        return replace(self, **{k: v for k, v in changes.items() if v is not None})


class Report:
    """The numeric `columns` of a family's table, and the `lines` that are printed below it."""

    def __init__(self, family: Family, settings: Settings) -> None:
        self.family, self.settings, self.side = family, settings, SIDES[settings.side]
        self.values, self.errors = family.combinations.estimates
        self.scale = scale_of(family) if settings.type == "response" else None
        self.method = self._usable(settings.adjust)
        self.interval_method = "bonferroni" if self.method in STEPWISE else self.method
        self.constant = warn_if_degenerate(family.model).constant
        self.columns = self._columns() if self.scale is None else self._on_response(self.scale)

    def __reduce__(self) -> tuple[Any, ...]:
        """A back-transformation holds closures, so it is made again on unpickling."""
        return Report, (self.family, self.settings)

    def _usable(self, method: str) -> str:
        suits = self.family.all_pairs or method != "tukey"
        if self.side and method == "dunnettx":
            return "dunnett"
        return method if suits and not (self.side and method in TWO_SIDED_ONLY) else "sidak"

    @cached_property
    def _sizes(self) -> list[tuple[int, Array]]:
        """Each group's estimable members, with the size that its adjustment goes by."""
        family, sizes = self.family, []
        for members in family.groups:
            if len(counted := members[~np.isnan(self.errors[members])]):
                scheffe = self.method == "scheffe"
                sizes.append(
                    (family.combinations.rank(members) if scheffe else len(counted), counted)
                )
        return sizes

    def _by_size(self, compute: Callable[[Adjustment, Array], Any]) -> Array:
        """`compute` for all the groups of each size at once, given a row of members for each."""
        alike: dict[tuple[int, ...], list[Array]] = {}
        for i, (size, members) in enumerate(self._sizes):
            # An exact method depends on the group's own correlations.
            alike.setdefault((size, len(members), i * (self.method in EXACT)), []).append(members)
        found = np.full(len(self.values), np.nan)
        for (size, *_), groups in alike.items():
            rows, df = np.array(groups), self.family.combinations.df
            own = df[rows] if isinstance(df, np.ndarray) else df
            largest = self._largest(groups[0]) if self.method in EXACT else None
            found[rows] = compute(Adjustment(self.method, size, own, self.side, largest), rows)
        return found

    def _largest(self, members: Array) -> LargestT:
        if len(members) > MAX_TESTS:
            raise LmpyError(
                f"{self.method} is limited to {MAX_TESTS:,} tests, but there are "
                f'{len(members):,}. Give adjust="sidak", or "tukey" for pairs.'
            )
        joint = self.family.combinations.joint_covariance(members)
        errors = np.sqrt(np.where(joint.diagonal() > 0, joint.diagonal(), np.inf))
        correlation = joint / np.outer(errors, errors)
        np.fill_diagonal(correlation, 1.0)
        return LargestT(correlation, not self.side)

    def _columns(self) -> dict[str, Array]:
        values, errors, settings = self.values, self.errors, self.settings
        df = np.where(np.isnan(values), np.nan, self.family.combinations.df)
        columns = {self.family.heading: values, "SE": errors, "df": df}
        if settings.intervals:
            margin = errors * self._by_size(lambda method, _: method.multiplier(settings.level))
            columns["lower.CL"] = values - (np.inf if self.side < 0 else margin)
            columns["upper.CL"] = values + (np.inf if self.side > 0 else margin)
        if settings.tests:
            if settings.null or self.scale is not None:
                columns["null"] = np.full(len(values), float(settings.null))
            with np.errstate(divide="ignore", invalid="ignore"):
                t = (values - settings.null) / (np.nan if self.constant else errors)
            columns["t.ratio"] = t
            columns["p.value"] = self._by_size(lambda method, rows: method.p_values(t[rows]))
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

    @property
    def notes(self) -> list[str]:
        """What lmpy adds to R's annotations."""
        asked = self.settings.adjust
        if self.method == asked:
            return self.family.notes
        reason = "two-sided inference" if self.side else "all the pairs of a set of means"
        return [*self.family.notes, f"{asked} is for {reason}, so {self.method} was used."]

    def _adjustment(self, what: str, method: str, counted: str) -> list[str]:
        if not self.is_adjusted:
            return []
        sizes = {size for size, _ in self._sizes} or {1}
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
