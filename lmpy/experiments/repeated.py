"""Repeated measures: how far the contrasts within subjects are from having one variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lmpy.data.values import take
from lmpy.experiments.projection import ErrorTerm
from lmpy.expressions.functions.labels import as_labels
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.distributions import chisq_p_value
from lmpy.support.errors import listing
from lmpy.support.saveable import saveable

_SINGULAR = 1e-12


@saveable
@dataclass(frozen=True)
class WithinTerm:
    """Some within-subject factors' interaction, and the model's `terms` that are tested in it.

    Each subject has `size` contrasts among its `cells`, and each contrast has `df` residual
    degrees of freedom. `rss` is their total. `mauchly` is NaN if their covariance is singular.
    """

    label: str
    terms: list[str]
    size: int
    cells: int
    df: int
    rss: float
    greenhouse_geisser: float
    mauchly: float

    @property
    def huynh_feldt(self) -> float:
        """Lecoutre's form, which allows for groups of subjects. It may exceed 1."""
        effective = self.size * self.greenhouse_geisser
        room = self.size * (self.df - effective)
        return ((self.df + 1) * effective - 2) / room if room > 1e-9 else math.nan

    @property
    def mauchly_p_value(self) -> float:
        """By Box's expansion to second order, in the form that R uses."""
        q, n = self.size, self.df
        scaled = n - (2 * q * q + q + 2) / (6 * q)
        cubic = 2 * q**3 + 6 * q * q + 3 * self.cells + 2
        second = (q + 2) * (q - 1) * (q - 2) * cubic / (288 * (q * scaled) ** 2)
        with np.errstate(divide="ignore"):
            chisq, df = max(-scaled * np.log(self.mauchly), 0.0), q * (q + 1) / 2 - 1
        first, further = chisq_p_value(chisq, df), chisq_p_value(chisq, df + 4)
        return float(min(first + second * (further - first), 1.0))


def within_terms(model: HasCovariance, units: Sequence[ErrorTerm]) -> list[WithinTerm] | str:
    """Those with more than one contrast, or else the reason why there is none."""
    spec, frame = model.spec, model.frame
    codes = {
        v: as_labels(take(frame.values[v], frame.positions)).recoded(variable.levels).codes
        for v, variable in spec.variables.items()
        if variable.levels
    }
    subject, within = _subject(model, units, codes)
    shape = [len(spec.variables[v].levels) for v in within]
    if max(shape, default=0) < 3:
        return f"no factor with more than two levels varies within {subject.label}"
    cells, n = math.prod(shape), len(frame.y)
    names = [spec.terms.variables[v].text for v in within]
    uneven = f"{subject.label} does not have each level of {listing(names)} equally often"
    if n % (cells * subject.count):
        return uneven
    levels = [subject.codes, *(codes[v] for v in within)]
    place = np.ravel_multi_index(levels, [subject.count, *shape])
    counts = np.bincount(place, minlength=cells * subject.count)
    if counts.min() != counts.max():
        return uneven
    totals = np.bincount(place, model.residual_array) / math.sqrt(counts[0])
    table = totals.reshape(subject.count, *shape)
    found = []
    for axes, terms in _by_within_part(model, within).items():
        size = math.prod(shape[axis] - 1 for axis in axes)
        fitted = np.isin(spec.assign[model.factorization.kept] - 1, terms).sum()
        if size > 1 and (df := subject.count - fitted // size) > 0 and not fitted % size:
            label, tested = ":".join(names[a] for a in axes), [spec.terms.labels[t] for t in terms]
            measures = _measures(_eigenvalues(table, axes)[: min(size, df)], size)
            found.append(WithinTerm(label, tested, size, cells, int(df), *measures))
    return found or "no within-subject term has residual degrees of freedom"


def _subject(
    model: HasCovariance, units: Sequence[ErrorTerm], codes: dict[int, Array]
) -> tuple[ErrorTerm, list[int]]:
    """The smallest units that are not made by a treatment, and the factors that vary in them."""
    treatments = {model.spec.terms.variables[v].text for v in model.spec.variables}

    def varying(one: ErrorTerm) -> list[int]:
        return [v for v, levels in codes.items() if not one.is_within(levels)]

    subject, within = units[0], varying(units[0])
    for one in units[1:]:
        sampled = treatments.isdisjoint(one.variables - subject.variables)
        if sampled and one.refines(subject) and (inside := varying(one)):
            subject, within = one, inside
    return subject, within


def _by_within_part(model: HasCovariance, within: list[int]) -> dict[tuple[int, ...], list[int]]:
    """The terms that share each set of within factors, where they hold only its interaction."""
    terms = model.spec.terms.terms
    groups: dict[tuple[int, ...], list[int]] = {}
    for t, term in enumerate(terms):
        groups.setdefault(tuple(a for a, v in enumerate(within) if v in term), []).append(t)
    return {
        axes: members
        for axes, members in groups.items()
        if axes and all(not low or low in groups for low in combinations(axes, len(axes) - 1))
    }


def _eigenvalues(table: Array, axes: tuple[int, ...]) -> Array:
    """Those of the subjects' cross-products of the axes' interaction, largest first."""
    for axis in range(1, table.ndim):
        if axis - 1 in axes:
            table = table - table.mean(axis, keepdims=True)
        else:
            table = table.sum(axis, keepdims=True) / math.sqrt(table.shape[axis])
    return np.asarray(np.linalg.svd(table.reshape(len(table), -1), compute_uv=False) ** 2)


def _measures(values: Array, size: int) -> tuple[float, float, float]:
    total = float(values.sum())
    if not total:
        return total, math.nan, math.nan
    regular = len(values) == size and values[-1] > _SINGULAR * values[0]
    mauchly = math.exp(np.log(values * size / total).sum()) if regular else math.nan
    return total, total**2 / (size * float(values @ values)), mauchly
