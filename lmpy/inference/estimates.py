"""The kinds of estimate that `Inference` takes: coefficients, and combinations of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmpy.covariance.combinations import Covariance, estimate_combinations
from lmpy.inference.dependence import coding_cautions
from lmpy.inference.nested_units import nested_unit_cautions
from lmpy.inference.wald import SINGULAR, Hypothesis
from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, Note, cautions_among
from lmpy.support.errors import LmpyError
from lmpy.support.threads import progress, row_slices
from lmpy.support.tuning import CACHED_CELLS

# A difference is computed afresh when subtraction would cost it more digits than this.
_CANCELLATION = 1e-4
# A smaller share of a combination is what rounding leaves of coefficients that cancel in it.
_ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class Estimates:
    """Some linear combinations of a model's coefficients, or functions linearized into them.

    A subclass holds the combinations in whatever form suits it, and never needs to write them out.
    """

    covariance: Covariance

    @property
    def values(self) -> Array:
        """The estimates, NaN where they are not estimable."""
        raise NotImplementedError

    @property
    def errors(self) -> Array:
        """The standard error of each estimate."""
        raise NotImplementedError

    @property
    def df(self) -> Array | float:
        """The degrees of freedom of each, or one number if they share it."""
        raise NotImplementedError

    def times(self, vector: Array) -> Array:
        """The product of each combination with a vector that has an entry for each coefficient."""
        raise NotImplementedError

    def curves(self) -> Mapping[int, Callable[[Array], float] | None]:
        """The estimates that are not linear, by position, each as a function of the coefficients
        if it is one."""
        return {}

    def rank(self, members: Array) -> int:
        """The dimension of the space that some of the combinations span."""
        return int(np.count_nonzero(~np.isnan(self.errors[members])))

    def joint_freedom(self, members: Array) -> tuple[float, float] | None:
        """The factor on F and its denominator for some of them, if these replace their `df`."""
        return None

    def joint_covariance(self, chosen: Array | slice = slice(None)) -> Array:
        """The covariance matrix of some of them, NaN for those that are not estimable."""
        raise NotImplementedError

    @property
    def is_testable(self) -> Array | bool:
        """A constant response has no tests."""
        return not self.covariance.model.goodness.constant

    def own_method(self, type: str | None) -> Any:
        """The estimator's `OwnMethod` of inference, or None for Wald's."""
        return self.covariance.model.inference_method(self.covariance, type)

    def cautions(self) -> list[Note]:
        """All the cautions of the model and its covariance, whichever estimates they concern."""
        covariance, model = self.covariance, self.covariance.model
        nested = nested_unit_cautions(model) if covariance.kind is None else []
        return [*covariance.cautions, *cautions_among(model.notes), *nested]

    def concerned_by(self, note: Note) -> Array:
        """A mask of the estimates that draw on one of the note's coefficients."""
        model = self.covariance.model
        if self.covariance.explains_nan(note):
            return self.lack_errors
        if isinstance(note, Caution) and note.coefficients is not None:
            return self.draws_on(model.coef_names.isin(note.coefficients))
        return self.draws_on(None)

    @property
    def lack_errors(self) -> Array:
        """A mask of the estimates that have a value, but no standard error."""
        return np.asarray(np.isnan(self.errors) & ~np.isnan(self.values))

    def draws_on(self, coefficients: Array | None) -> Array:
        """A mask of the estimates that draw on those in a mask of the coefficients, or on any."""
        solved = self.covariance.model.factorization
        if coefficients is None:
            return np.ones(len(self.times(0 * solved.shift)), dtype=bool)
        # No combination is at right angles to these weights, which also undo the columns' units.
        sizes = np.sqrt(column_squares(solved.raw_r))
        weights = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes, sizes, 1)
        inside, outside = (np.abs(self.times(weights * m)) for m in (coefficients, ~coefficients))
        return np.asarray(inside > _ROUNDING * outside)


@dataclass(frozen=True, eq=False)
class Coefficients(Estimates):
    """The coefficients at the positions `chosen`, or all of them."""

    chosen: Array | None = None

    def _taken(self, values: Array) -> Array:
        return values if self.chosen is None else values[self.chosen]

    @property
    def values(self) -> Array:
        return self._taken(self.covariance.model.coef_array)

    @cached_property
    def errors(self) -> Array:
        solved = self.covariance.model.factorization
        return self._taken(solved.spread(self.covariance.errors, np.nan))

    @cached_property
    def df(self) -> Array | float:
        freedom, solved = self.covariance.freedom, self.covariance.model.factorization
        if not freedom.varies:
            return freedom.df
        df, wanted = np.full(len(solved.coef), np.nan), self._among_kept(self.chosen)
        df[solved.kept[wanted]] = self.covariance.df_of_effects(solved.inverse[wanted])
        return self._taken(df)

    def _among_kept(self, positions: Array | None) -> Array | slice:
        kept = self.covariance.model.factorization.kept
        return slice(None) if positions is None else np.isin(kept, positions)

    def times(self, vector: Array) -> Array:
        return self._taken(vector)

    def joint_freedom(self, members: Array) -> tuple[float, float] | None:
        if not self.covariance.freedom.varies or len(members) == 1:
            return None
        wanted = self._among_kept(members if self.chosen is None else self.chosen[members])
        joint = self.covariance.freedom.joint(self.covariance.model.factorization.inverse[wanted])
        if np.isnan(joint[0]):
            raise LmpyError(f'There are no Scheffe intervals: {SINGULAR}. Use adjust="bonferroni".')
        return joint

    def cautions(self) -> list[Note]:
        """Unlike an estimable combination, a coefficient depends on how the design was coded."""
        return [*super().cautions(), *coding_cautions(self.covariance.model)]

    def draws_on(self, coefficients: Array | None) -> Array:
        return np.ones(len(self.values), bool) if coefficients is None else self.times(coefficients)


@dataclass(frozen=True, eq=False)
class Computed(Estimates):
    """Estimates whose numbers a feature has found in a way of its own, as predictions are."""

    figures: tuple[Array, Array, Array | float]
    """The values, the standard errors and the degrees of freedom."""
    product: Callable[[Array], Array]
    """What `times` gives."""
    functions: Mapping[int, Callable[[Array], float]] = field(default_factory=dict)
    """What `curves` gives."""

    @property
    def values(self) -> Array:
        return self.figures[0]

    @property
    def errors(self) -> Array:
        return self.figures[1]

    @property
    def df(self) -> Array | float:
        return self.figures[2]

    def times(self, vector: Array) -> Array:
        return self.product(vector)

    def curves(self) -> Mapping[int, Callable[[Array], float]]:
        return self.functions


@dataclass(frozen=True, eq=False)
class Restrictions(Estimates):
    """How far a fit is from each restriction of a hypothesis.

    They are tested together, so each draws on whatever any of them does.
    """

    hypothesis: Hypothesis

    @cached_property
    def values(self) -> Array:
        return estimate_combinations(self.covariance.model, self._matrix) - self.hypothesis.rhs

    @cached_property
    def errors(self) -> Array:
        return self.covariance.errors_of(self._matrix)

    @property
    def _matrix(self) -> Array:
        return self.hypothesis.matrix

    def times(self, vector: Array) -> Array:
        return np.asarray(self._matrix @ vector)

    @property
    def lack_errors(self) -> Array:
        return np.full(len(self._matrix), self.covariance.hides_any(self._matrix))

    def draws_on(self, coefficients: Array | None) -> Array:
        return np.full(len(self._matrix), super().draws_on(coefficients).any())


@dataclass(frozen=True, eq=False)
class Combinations(Estimates):
    """The rows of `matrix`, or if there are `pairs` of positions, the differences between rows.

    The last column is the offset. A row of NaN is a mean that the data gives no weights for.
    """

    matrix: Array
    pairs: tuple[Array, Array] | None = None

    @property
    def sigma(self) -> float | None:
        """The unit of the estimates, if they are effect sizes."""
        return None

    def __len__(self) -> int:
        return len(self.matrix if self.pairs is None else self.pairs[0])

    def rows(self, chosen: Array | slice) -> Array:
        """Some of the combinations, written out."""
        if self.pairs is None:
            return self.matrix[chosen]
        return np.asarray(self.matrix[self.pairs[0][chosen]] - self.matrix[self.pairs[1][chosen]])

    @property
    def values(self) -> Array:
        return np.asarray(self.estimates[0])

    @property
    def errors(self) -> Array:
        return np.asarray(self.estimates[1])

    def times(self, vector: Array) -> Array:
        products = self.matrix[:, :-1] @ vector
        if self.pairs is None:
            return np.asarray(products)
        first, second = products[self.pairs[0]], products[self.pairs[1]]
        return np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0.0, first - second)

    @cached_property
    def estimates(self) -> Array:
        """A row of values and a row of standard errors, NaN where they are not estimable."""
        width = self.matrix.shape[1]
        if len(self) * width <= CACHED_CELLS:
            return self._directly(self.rows(slice(None)))
        found = np.full((2, len(self)), np.nan)
        is_quadratic = self.covariance.safeguards is None
        if self.pairs is not None and is_quadratic and len(self.matrix) ** 2 <= 16 * len(self):
            found = self._by_subtraction(*self.pairs)
        left = np.flatnonzero(np.isnan(found[1]))
        parts = row_slices(len(left), max(256, CACHED_CELLS // width))
        for part in progress(parts, len(parts), "contrasts"):
            found[:, left[part]] = self._directly(self.rows(left[part]))
        return found

    @cached_property
    def df(self) -> Array | float:
        if not self.covariance.freedom.varies:
            return self.covariance.freedom.df
        parts = row_slices(len(self), max(256, CACHED_CELLS // self.matrix.shape[1]))
        return np.hstack(
            [self.covariance.df_of(np.nan_to_num(self.rows(part)[:, :-1])) for part in parts]
        )

    def _directly(self, rows: Array) -> Array:
        values = estimate_combinations(self.covariance.model, rows[:, :-1]) + rows[:, -1]
        errors, estimable = np.full(len(rows), np.nan), ~np.isnan(values)
        errors[estimable] = self.covariance.errors_of(rows[estimable, :-1])
        return np.array([values, errors])

    def _by_subtraction(self, first: Array, second: Array) -> Array:
        """Many differences from the covariance of a few rows, and NaN where that will not do.

        The rows are taken relative to one of them, which removes all that they have in common.
        """
        relative = self.matrix - np.nan_to_num(self.matrix[0])
        values = self._directly(relative)[0]
        joint = self.covariance.of(relative[:, :-1])
        apart = joint.diagonal()[first] + joint.diagonal()[second]
        variances = apart - 2 * joint[first, second]
        differences = values[first] - values[second]
        sound = (variances > _CANCELLATION * np.abs(apart)) & ~np.isnan(differences)
        return np.array([differences, np.sqrt(np.where(sound, variances, np.nan))])

    def joint_covariance(self, chosen: Array | slice = slice(None)) -> Array:
        joint = self.covariance.of(np.nan_to_num(self.rows(chosen)[:, :-1]))
        absent = np.isnan(self.estimates[0][chosen])
        joint[absent] = joint[:, absent] = np.nan
        return joint

    def rank(self, members: Array) -> int:
        if self.pairs is None:
            rows = self.matrix[members]
        else:
            used = np.union1d(self.pairs[0][members], self.pairs[1][members])
            rows = self.matrix[used[1:]] - self.matrix[used[0]]
        rows = np.nan_to_num(rows[:, :-1])
        rows = rows - rows[:, :1] * self.covariance.model.factorization.shift
        sizes = np.abs(rows).max(axis=0, initial=0)
        rows = rows[:, sizes > 0] / sizes[sizes > 0]
        return int(np.linalg.matrix_rank(rows, tol=1e-9)) if rows.size else 1


@dataclass(frozen=True, eq=False)
class Standardized(Combinations):
    """Combinations divided by `scale`, an independent estimate on `scale_df` degrees of freedom."""

    scale: float = 1.0
    scale_df: float = np.inf

    @property
    def sigma(self) -> float:
        return self.scale

    @cached_property
    def _plain(self) -> Combinations:
        return Combinations(self.covariance, self.matrix, self.pairs)

    @cached_property
    def estimates(self) -> Array:
        values, errors = self._plain.estimates / self.scale
        return np.array([values, np.hypot(errors, values / np.sqrt(2 * self.scale_df))])

    @cached_property
    def df(self) -> Array | float:
        return self._plain.df

    def times(self, vector: Array) -> Array:
        return self._plain.times(vector) / self.scale

    def curves(self) -> Mapping[int, None]:
        return dict.fromkeys(range(len(self)))

    def joint_covariance(self, chosen: Array | slice = slice(None)) -> Array:
        values = self.estimates[0][chosen]
        shared = np.outer(values, values) / (2 * self.scale_df)
        return np.asarray(self._plain.joint_covariance(chosen) / self.scale**2 + shared)


def combine(coefficients: Array, rows: Array) -> Array:
    """`coefficients @ rows`, in which what the rows share cancels exactly from a contrast."""
    absent = np.isnan(rows).any(axis=1)
    rows = np.nan_to_num(rows)
    base = rows[absent.argmin()]
    totals = np.where(sums_to_zero(coefficients), 0.0, coefficients.sum(axis=1))
    relative = rows - base
    combined = coefficients @ relative
    combined[np.abs(combined) < 1e-13 * (np.abs(coefficients) @ np.abs(relative))] = 0.0
    combined += np.outer(totals, base)
    combined[(coefficients[:, absent] != 0).any(axis=1)] = np.nan
    return np.asarray(combined)


def sums_to_zero(coefficients: Array) -> Array:
    """A mask of the rows that are true contrasts."""
    return np.asarray(np.abs(coefficients.sum(axis=1)) <= 1e-12 * np.abs(coefficients).sum(axis=1))
