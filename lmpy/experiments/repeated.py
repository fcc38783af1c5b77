"""Repeated measures: how far the contrasts within subjects are from having one variance."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lmpy.data.values import cells, take
from lmpy.experiments.units import ErrorTerm, sums_by_unit
from lmpy.expressions.functions.labels import as_labels
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.distributions import chisq_p_value
from lmpy.support.errors import listing
from lmpy.support.groups import Groups
from lmpy.support.saveable import saveable
from lmpy.support.threads import blas_for, row_slices
from lmpy.support.tuning import CACHED_CELLS

DOUBT_LEVEL = 0.2
"""Mauchly's test has little power, so sphericity is doubted well before it is rejected."""
# Randomization gives the plots of a block sphericity, so there it takes strong evidence.
_LEVEL_OF_BLOCKS, _LEVEL_OF_OTHERS = 0.01, 0.05
_BLOCKS = re.compile(r"(?i)b|blk|wp|.*(block|plot|field|rep|batch).*")
_TIMES = re.compile(r"(?i)t|.*(time|visit|session|occasion|wave|day|week|month).*")
_SUBJECTS = re.compile(
    r"(?i)s|id|(subj|patient|participant|person|child|animal|mouse)\w*|rat([._]?id)?"
)
_SINGULAR = 1e-12
_SPARSEST = 4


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
        if math.isnan(self.mauchly):
            return math.nan
        q, n = self.size, self.df
        scaled = n - (2 * q * q + q + 2) / (6 * q)
        cubic = 2 * q**3 + 6 * q * q + 3 * self.cells + 2
        second = (q + 2) * (q - 1) * (q - 2) * cubic / (288 * (q * scaled) ** 2)
        with np.errstate(divide="ignore"):
            chisq, df = max(-scaled * np.log(self.mauchly), 0.0), q * (q + 1) / 2 - 1
        first, further = chisq_p_value(chisq, df), chisq_p_value(chisq, df + 4)
        return float(min(first + second * (further - first), 1.0))

    @property
    def p_value(self) -> float:
        """Mauchly's test of sphericity, or John's where the subjects are too few for it.

        John's statistic is chi-square even with more contrasts than subjects (Ledoit and Wolf,
        2002). There is no test of a single contrast, nor with a single degree of freedom.
        """
        q = self.size
        if q == 1 or self.df == 1:
            return math.nan
        if not math.isnan(self.mauchly):
            return self.mauchly_p_value
        chisq = self.df * q * (1 / self.greenhouse_geisser - 1) / 2
        return float(chisq_p_value(chisq, q * (q + 1) / 2 - 1))


@dataclass(eq=False)
class RepeatedMeasures:
    """The `subject` among the terms of Error(), and the factors that are measured `within` it.

    `within` has the levels of each factor by its place among the model's variables. `varying` has
    by name whatever varies within subjects and has a few levels.
    """

    units: Sequence[ErrorTerm]
    subject: ErrorTerm
    within: dict[int, Groups]
    names: list[str]
    varying: dict[str, Groups]

    @classmethod
    def of(cls, model: HasCovariance, units: Sequence[ErrorTerm]) -> "RepeatedMeasures":
        """The layout of a model's rows."""
        spec, frame, codes, pairs = model.spec, model.frame, {}, {}
        for v, variable in spec.variables.items():
            value = take(frame.values[v], frame.positions)
            if variable.levels:
                codes[v] = as_labels(value).recoded(variable.levels).codes
            elif (x := cells(value)).ndim == 1 and ((x == x.min()) | (x == x.max())).all():
                pairs[v] = (x == x.max()).astype(np.intp)
        subject, within = _subject(model, units, codes)
        texts = {v: spec.terms.variables[v].text for v in spec.variables}
        varying = {
            texts[v]: Groups(x) for v, x in (codes | pairs).items() if not subject.is_within(x)
        }
        for one in units:  # where Error() names each row, any other factor is a covariate
            if one.is_each_row and one.variables > subject.variables:
                within = [v for v in within if texts[v] in one.variables]
        levels = {v: Groups(codes[v], len(spec.variables[v].levels)) for v in within}
        return cls(units, subject, levels, [texts[v] for v in within], varying)

    @property
    def shape(self) -> list[int]:
        """The number of levels of each within-subject factor."""
        return [levels.count for levels in self.within.values()]

    @cached_property
    def cells(self) -> Groups:
        """Each row's combination of the within-subject factors."""
        codes = [0 * self.subject.codes, *(levels.codes for levels in self.within.values())]
        return Groups(np.ravel_multi_index(codes, [1, *self.shape]), math.prod(self.shape))

    @cached_property
    def _visits(self) -> Groups | None:
        """Each row's subject and cell, unless most of those are empty."""
        cells = math.prod(self.shape)
        if cells * self.subject.count > _SPARSEST * len(self.subject.codes):
            return None
        return Groups(self.subject.codes * cells + self.cells.codes, cells * self.subject.count)

    @property
    def is_complete(self) -> bool:
        """Whether each subject has each cell equally often."""
        return self._visits is not None and not np.ptp(self._visits.sizes)

    def table(self, values: Array) -> Array:
        """A row for each subject, of the mean in each cell times the root of a full cell's size."""
        assert self._visits is not None
        sizes = self._visits.sizes
        with np.errstate(invalid="ignore"):
            means = self._visits.sums(values) / sizes
        return np.asarray(means.reshape(self.subject.count, -1) * math.sqrt(sizes.max()))

    def between_columns(self, model: HasCovariance, subjects: Array) -> Array:
        """Orthonormal columns that span the means of the design over some subjects' rows."""
        design, basis = model.centred_design, model.factorization.to_orthonormal
        parts = row_slices(design.n, max(256, CACHED_CELLS // design.p))
        sums = sums_by_unit([self.subject], lambda part: design.dense(part).T, parts)[self.subject]
        with blas_for(6.0 * sums.size * design.p):
            means = (sums / np.sqrt(self.subject.sizes)).T[subjects] @ basis
            columns, sizes, _ = np.linalg.svd(means, full_matrices=False)
        return np.asarray(columns[:, sizes > 1e-7])

    def terms(self, model: HasCovariance) -> list[WithinTerm] | str:
        """The within-subject terms of a complete design, or else the reason why there are none."""
        if max(self.shape, default=0) < 3:
            return f"no factor with more than two levels varies within {self.subject.label}"
        if not self.is_complete:
            label, names = self.subject.label, listing(self.names)
            return f"{label} does not have each level of {names} equally often"
        found = self._terms_of(model, self.table(model.residual_array), 0)
        is_testable = any(one.size > 1 for one in found)
        return found if is_testable else "no within-subject term has residual degrees of freedom"

    def _terms_of(self, model: HasCovariance, table: Array, used: int) -> list[WithinTerm]:
        """The terms in a table of residuals. Its rows have lost `used` degrees of freedom, if that
        is not 0, and otherwise those of each term's own coefficients."""
        spec, shape, found = model.spec, self.shape, []
        for axes, terms in _by_within_part(model, list(self.within)).items():
            size = math.prod(shape[axis] - 1 for axis in axes)
            fitted = int(np.isin(spec.assign[model.factorization.kept] - 1, terms).sum())
            if (df := len(table) - (used or fitted // size)) > 0 and (used or not fitted % size):
                label = ":".join(self.names[axis] for axis in axes)
                values = _eigenvalues(table.reshape(len(table), *shape), axes)[: min(size, df)]
                tested, measures = [spec.terms.labels[t] for t in terms], _measures(values, size)
                found.append(WithinTerm(label, tested, size, table.shape[1], df, *measures))
        return found

    @property
    def is_declared(self) -> bool:
        """Whether Error() crosses the subjects with each within-subject factor and with them all,
        which the formula of a split plot, a strip plot or randomized blocks does not."""
        named = {one.variables for one in self.units}
        wanted = [*({name} for name in self.names), set(self.names)]
        return all(self.subject.variables | names in named for names in wanted)

    @property
    def _is_named_subject(self) -> bool:
        """Whether the units' name, such as "patient", says that they are not blocks."""
        return any(_SUBJECTS.fullmatch(name) for name in self.subject.variables)

    @property
    def is_named_as_visits(self) -> bool:
        """Whether the names in Error() are those of subjects and their visits, not of plots."""
        own = self.subject.variables
        inner = [name for one in self.units if one.variables > own for name in one.variables - own]
        is_timed = any(map(_TIMES.fullmatch, inner)) and not all(map(_BLOCKS.fullmatch, own))
        return is_timed or bool(inner and self._is_named_subject)

    @property
    def _is_blocked(self) -> bool:
        """Whether the units have plots within them. Names never decide what changes a number."""
        return any(one.variables > self.subject.variables for one in self.units)

    def terms_of_complete_subjects(self, model: HasCovariance) -> list[WithinTerm]:
        """The within-subject terms among the subjects that have every cell, if most do."""
        if max(self.shape, default=0) < 3 or self._visits is None:
            return []
        table = self.table(model.residual_array)
        if 2 * len(whole := np.flatnonzero(~np.isnan(table).any(axis=1))) < len(table):
            return []
        between = self.between_columns(model, whole)
        table = table[whole] - between @ (between.T @ table[whole])
        return self._terms_of(model, table, between.shape[1])

    def doubted(self, terms: list[WithinTerm]) -> list[str]:
        """The within-subject terms whose contrasts may well differ in variance."""
        if not (tested := [one for one in terms if one.size > 1]):
            is_unknown = self.is_declared and not self.is_complete
            return [name for name, count in zip(self.names, self.shape) if is_unknown and count > 2]
        level = _LEVEL_OF_BLOCKS / len(tested) if self._is_blocked else _LEVEL_OF_OTHERS
        return [t.label for t in tested if t.p_value < (DOUBT_LEVEL if self.is_declared else level)]

    @property
    def has_own_strata(self) -> bool:
        """Whether Error() gives each within-subject term an error that is its alone."""
        is_single = self._visits is not None and self._visits.sizes.max() == 1
        return self.is_declared or bool(is_single and len(self.within) == 1)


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
    """The eigenvalues of the subjects' cross-products of the axes' interaction, largest first."""
    for axis in range(1, table.ndim):
        if axis - 1 in axes:
            table = table - table.mean(axis, keepdims=True)
        else:
            table = table.sum(axis, keepdims=True) / math.sqrt(table.shape[axis])
    return np.asarray(np.linalg.svd(table.reshape(len(table), -1), compute_uv=False) ** 2)


def _measures(values: Array, size: int) -> tuple[float, float, float]:
    """From a term's eigenvalues, their total, Greenhouse and Geisser's epsilon and Mauchly's W."""
    total = float(values.sum())
    if not total:
        return total, math.nan, math.nan
    regular = len(values) == size and values[-1] > _SINGULAR * values[0]
    mauchly = math.exp(np.log(values * size / total).sum()) if regular else math.nan
    return total, 1 / (size * float(np.square(values / total).sum())), mauchly
