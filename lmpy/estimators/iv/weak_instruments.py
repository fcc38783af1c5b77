"""Tests and intervals that hold however weak a fit's instruments are.

Each estimate takes one of these methods, for its test and its interval alike:

- one that hardly moves with the weak slopes keeps Wald's;
- a multiple of the only endogenous slope takes Anderson and Rubin's;
- any other linear combination takes the subset Anderson-Rubin test;
- a function of one coefficient takes the image of that coefficient's set;
- a function of several coefficients that is not linear has none, and is NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.estimators.iv.anderson_rubin import AndersonRubin
from lmpy.estimators.iv.instrument_tests import InstrumentEvidence
from lmpy.estimators.iv.subset_anderson_rubin import SubsetTest, Targets
from lmpy.inference.estimates import Coefficients, Estimates, Restrictions
from lmpy.inference.wald import WaldTest
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, Note
from lmpy.support.distributions import t_multiplier
from lmpy.support.errors import listing, warn

# Wald's method is kept for an estimate that would move by less than _MOST_MOVEMENT of its standard
# error, were the weak slopes out by _SLOPE_ERRORS of theirs and by _BIASES times the bias that many
# instruments give them. docs/coverage.md has the coverage of this rule.
_MOST_MOVEMENT, _SLOPE_ERRORS, _BIASES = 0.5, 3.0, 2.0
_ROUNDING = 1e-8
_GRID = 2001
_SMALLEST_TAIL, _LOWEST_LEVEL, _BISECTIONS = 1e-12, 1e-4, 30
_METHOD = (
    "The tests and intervals of what depends on the endogenous slopes are Anderson and Rubin's, "
    "which do not use the standard error."
)
_NO_TEST = (
    "What depends on the endogenous slopes has no valid test or interval, since {}. "
    'confint(type="wald") has the usual limits, which can be far too narrow.'
)
_SINGULAR = "the covariance of Anderson and Rubin's test is singular, as it is with few clusters"
_OLD_FILE = "a file of lmpy 0.2 lacks what the test needs, until the model is fitted again"
_SEVERAL = (
    "A function of several coefficients then has no valid test or interval unless it is linear."
)
_TURNING = (
    "A function has limits only if it is defined and monotone over its coefficient's interval."
)


@dataclass(eq=False)
class WeakFit:
    """A two-stage fit under one covariance, with the tests that hold under weak instruments.

    `endogenous` has the positions of those coefficients, and `weak` the conditional F of each one
    whose instruments are weak. If none is, the user asked for these tests.
    """

    covariance: Covariance
    endogenous: tuple[int, ...]
    weak: dict[int, float]
    evidence: InstrumentEvidence

    @property
    def slope_test(self) -> AndersonRubin | None:
        """The test of the endogenous slope, if there is only one."""
        return self.evidence.anderson_rubin

    @cached_property
    def subset(self) -> SubsetTest | None:
        """The test of any other combination, which a file of format 2 lacks."""
        return None if (form := self.evidence.reduced_form) is None else SubsetTest(form)

    def of_coefficients(self, positions: list[int]) -> "Answers":
        """The answers for some coefficients, whether or not Wald's method would do."""
        estimates = Coefficients(self.covariance, np.array(positions))
        return Answers(self, estimates, takes_all=True)

    @cached_property
    def doubts(self) -> list[Array]:
        """Changes of the coefficients that weak instruments leave open."""
        solved = self.covariance.model.factorization
        inverse, errors = solved.spread(solved.inverse), solved.spread(self.covariance.errors)
        found = []
        for j in self.weak:
            regression = inverse @ inverse[j] / (inverse[j] @ inverse[j])
            found.append(_SLOPE_ERRORS * errors[j] * regression)
        return found if self.subset is None else [*found, _BIASES * inverse @ self.subset.centre]


@dataclass(eq=False)
class Answers:
    """Some estimates, sorted by the method that each takes. The masks have an entry for each."""

    fit: WeakFit
    estimates: Estimates
    takes_all: bool = False
    """Whether even those that could keep Wald's method count as `leaning`."""

    def _draws_on(self, positions: tuple[int, ...], others: bool = False) -> Array:
        every = np.arange(len(self.fit.covariance.model.coef_array))
        return self.estimates.draws_on(np.isin(every, positions, invert=others))

    @cached_property
    def matrix(self) -> Array:
        """The combinations, written out."""
        every = np.eye(len(self.fit.covariance.model.coef_array))
        return np.column_stack([self.estimates.times(column) for column in every])

    @cached_property
    def leaning(self) -> Array:
        """The estimates that move too much with the weak slopes for Wald's method."""
        estimates, fit = self.estimates, self.fit
        is_known = ~np.isnan(estimates.values)
        if self.takes_all or not fit.weak:
            return np.asarray(is_known)
        movement = sum(np.abs(estimates.times(np.nan_to_num(change))) for change in fit.doubts)
        return np.asarray(is_known & (movement > _MOST_MOVEMENT * estimates.errors))

    @cached_property
    def is_curved(self) -> Array:
        """The leaning estimates that are not linear in the coefficients."""
        covariance, estimates = self.fit.covariance, self.estimates
        found = np.zeros(len(estimates.values), dtype=bool)
        fitted = np.nan_to_num(covariance.model.coef_array)
        if not (curves := {i: f for i, f in estimates.curves().items() if self.leaning[i]}):
            return found
        # A linear one equals its tangent even far from the estimate, in any direction.
        sizes = np.abs(fitted) + np.nan_to_num(Coefficients(covariance).errors)
        steps = np.random.default_rng(0).uniform(2, 4, (2, len(fitted))) * sizes * [[1], [-1]]
        for step in steps:
            lines = estimates.values + estimates.times(step)
            scales = _ROUNDING * (np.abs(estimates.values) + np.abs(lines))
            for i, curve in curves.items():
                found[i] |= curve is None or not abs(curve(fitted + step) - lines[i]) <= scales[i]
        return found

    @cached_property
    def of_slope(self) -> Array:
        """The multiples of the only endogenous slope."""
        endogenous = self.fit.endogenous
        if len(endogenous) > 1:
            return np.zeros(len(self.leaning), dtype=bool)
        return self.leaning & ~self.is_curved & ~self._draws_on(endogenous, others=True)

    @cached_property
    def _by_subset(self) -> tuple[Array, Targets | None]:
        covariance, subset = self.fit.covariance, self.fit.subset
        mask = self.leaning & ~self.is_curved & ~self.of_slope & (self.estimates.errors > 0)
        if subset is None or not mask.any():
            return mask & False, None
        rows = whiten(covariance.model.factorization, self.matrix[mask])
        is_exogenous = self._draws_on(self.fit.endogenous, others=True)[mask]
        targets = subset.targets(rows, is_exogenous)
        if covariance.freedom.by_coefficient:
            # An exogenous part can rest on fewer clusters than the instruments do. It is widened
            # by as much as that widens a 95% interval.
            own, shared = covariance.freedom.of(targets.exogenous), subset.form.df
            widening = np.fmax(t_multiplier(0.95, own) / t_multiplier(0.95, shared), 1)
            targets = targets._replace(sizes=targets.sizes * widening)
        mask[mask] = has_test = subset.has_test(targets)
        return mask, targets.take(has_test)

    @property
    def by_subset(self) -> Array:
        """The estimates that the subset test answers for."""
        return self._by_subset[0]

    @property
    def has_test(self) -> Array:
        """The linear estimates for which a test is defined."""
        test = self.fit.slope_test
        return self.by_subset | (self.of_slope & (test is not None and test.is_defined))

    @property
    def targets(self) -> Targets:
        """The estimates of `by_subset`, as the subset test takes them."""
        assert self._by_subset[1] is not None
        return self._by_subset[1]

    @cached_property
    def images(self) -> dict[int, "_Image"]:
        """The functions of a single coefficient, by position."""
        found, fitted = {}, np.nan_to_num(self.fit.covariance.model.coef_array)
        for row, curve in self.estimates.curves().items():
            if curve and self.is_curved[row] and len(used := np.flatnonzero(self.matrix[row])) == 1:
                own = np.arange(len(fitted)) == used[0]
                function = np.vectorize(lambda b, f=curve, own=own: f(np.where(own, b, fitted)))
                found[row] = _Image(self.fit.of_coefficients(used.tolist()), function)
        return found

    @cached_property
    def _slope_rates(self) -> Array:
        every = np.arange(len(self.fit.covariance.model.coef_array))
        return self.estimates.times(1.0 * (every == self.fit.endogenous[0]))[self.of_slope]

    @property
    def _fitted_slope(self) -> float:
        return float(self.fit.covariance.model.coef_array[self.fit.endogenous[0]])

    def slopes_at(self, value: float) -> Array:
        """The slope at which each multiple of the only endogenous slope has some value."""
        distances = value - self.estimates.values[self.of_slope]
        return np.asarray(self._fitted_slope + distances / self._slope_rates)

    def p_values(self, null: float) -> Array:
        """The two-sided p-value of each estimate, or NaN."""
        fit, values = self.fit, self.estimates.values
        p = np.full(len(values), np.nan)
        if self.of_slope.any() and fit.slope_test is not None:
            p[self.of_slope] = fit.slope_test.p_values(self.slopes_at(null))
        if self.by_subset.any() and fit.subset is not None:
            p[self.by_subset] = fit.subset.p_values(self.targets, null - values[self.by_subset])
        for row, image in self.images.items():
            p[row] = image.p_value(null)
        return p

    def limits(self, levels: Array) -> Array:
        """The outer limits of each estimate's set at its own level, or NaN."""
        fit, values = self.fit, self.estimates.values
        limits = np.full((2, len(values)), np.nan)
        levels = np.where(self.leaning, np.round(levels, 13), np.nan)
        for level in np.unique(levels[levels > 0]).tolist():
            chosen = levels == level
            test = fit.slope_test if (rows := chosen & self.of_slope).any() else None
            if test is not None and (pieces := test.pieces(level)):
                ends = np.array([pieces[0][0], pieces[-1][1]]) - self._fitted_slope
                distances = np.outer(ends, self._slope_rates[chosen[self.of_slope]])
                limits[:, rows] = values[rows] + np.sort(distances, axis=0)
            if (rows := chosen & self.by_subset).any() and fit.subset is not None:
                targets = self.targets.take(chosen[self.by_subset])
                limits[:, rows] = values[rows] + fit.subset.limits(targets, level)
        for row, image in self.images.items():
            limits[:, row] = image.limits(levels[row])
        return limits

    def one_sided(self, null: float, side: int) -> Array:
        """The least tail at which each set lies wholly on the alternative's side of `null`.

        All of this method's errors may fall on one side, so it is never below the two-sided p.
        """

        def is_beyond(tails: Array) -> Array:
            limits = self.limits(np.maximum(1 - tails, _LOWEST_LEVEL))[int(side < 0)]
            return np.asarray(~(side * (limits - null) <= 0))  # as an empty set is

        p = self.p_values(null)
        low = np.clip(p * (1 + 1e-3), _SMALLEST_TAIL, 1)
        is_settled = is_beyond(low)
        low, high = np.where(is_settled, np.nan, low), np.ones(len(p))
        for _ in range(0 if is_settled.all() else _BISECTIONS):
            beyond = is_beyond(middle := np.sqrt(low * high))
            low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
        return np.where(is_settled, p, high)


@dataclass(eq=False)
class _Image:
    """A `function` of the one estimate of `coefficient`, which it takes its inference from."""

    coefficient: Answers
    function: Callable[..., Array]

    def _grid(self, low: float, high: float) -> Array:
        """Values between two limits, which lie closest together near the estimate."""
        (origin,), (unit,) = self.coefficient.estimates.values, self.coefficient.estimates.errors
        first, last = np.arctan((np.array([low, high]) - origin) / unit)
        return np.asarray(origin + unit * np.tan(np.linspace(first, last, _GRID)[1:-1]))

    def p_value(self, null: float) -> float:
        """The hypothesis stands if any value of the coefficient that gives it does."""
        from scipy.optimize import brentq

        function, found = self.function, [0.0]
        gaps = function(grid := self._grid(-math.inf, math.inf)) - null
        for i in np.flatnonzero(np.sign(gaps[:-1]) * np.sign(gaps[1:]) <= 0):
            root = brentq(lambda b: function(b) - null, *grid[i : i + 2])
            if abs(function(root) - null) <= abs(gaps[i]):  # and so it is no pole
                found.append(self.coefficient.p_values(root)[0])
        return float(np.max(found))

    def limits(self, level: float) -> Array:
        """The function at the coefficient's limits, or NaN unless it only rises or only falls."""
        low, high = self.coefficient.limits(np.array([level]))[:, 0]
        values = self.function(np.concatenate([[low], self._grid(low, high), [high]]))
        rises, falls = values[1:] >= values[:-1], values[1:] <= values[:-1]
        return np.sort(values[[0, -1]]) if rises.all() or falls.all() else np.full(2, np.nan)


@dataclass(eq=False)
class WeakInstruments(WeakFit):
    """The `OwnMethod` of a two-stage fit.

    With `keeps_wald`, the user asked for Wald's method, and gets it with a caution.
    """

    keeps_wald: bool
    _answers: dict[Estimates, Answers] = field(default_factory=dict)

    def replaces_wald(self, estimates: Estimates) -> Array:
        return self._for(estimates).leaning & (not self.keeps_wald)

    def p_values(self, estimates: Estimates, null: float, side: int) -> Array:
        answers = self._for(estimates)
        return answers.one_sided(null, side) if side else answers.p_values(null)

    def limits(self, estimates: Estimates, levels: Array) -> Array:
        answers = self._for(estimates)
        limits = answers.limits(levels)
        for level in np.unique(levels[answers.of_slope & np.isnan(limits[0])]):
            if level > 0:
                warn(self._set_in_words(level))
        return limits

    def joint_test(self, estimates: Restrictions) -> WaldTest:
        answers, count = self._for(estimates), estimates.hypothesis.df
        freedom, is_single = self.covariance.freedom, len(estimates.values) == 1
        if is_single and answers.of_slope[0] and self.slope_test is not None:
            return self.slope_test.at(float(answers.slopes_at(0.0)[0]))
        if self.subset is None or self.covariance.hides_any(answers.matrix):
            return WaldTest(math.nan, math.nan, count, freedom.df)
        if is_single and answers.by_subset[0]:
            return self.subset.test(answers.targets, float(-estimates.values[0]))
        # As in Wald's test, only what the last restrictions add to the earlier ones is tested.
        among_effects = whiten(self.covariance.model.factorization, answers.matrix)
        basis, triangle = np.linalg.qr(among_effects.T)
        rows, distances = basis.T[-count:], np.linalg.solve(triangle.T, -estimates.values)[-count:]
        return self.subset.joint_test(rows, distances, freedom.joint(rows)[1] + count - 1)

    def _for(self, estimates: Estimates) -> Answers:
        if estimates not in self._answers:
            self._answers[estimates] = Answers(self, estimates)
        return self._answers[estimates]

    # What must be said

    def notes(self, estimates: Estimates, level: float) -> dict[Note, Array]:
        answers = self._for(estimates)
        if not answers.leaning.any():
            return {}
        if not self.weak:
            return dict(self._explanations(answers, level).items())
        names = tuple(self.covariance.model.coef_names[list(self.weak)])
        sizes = listing([format_number(f, 3) for f in self.weak.values()])
        kind = "first-stage" if len(self.endogenous) == 1 else "conditional"
        cause = f"The instruments are weak for {listing(names)} ({kind} F {sizes})."
        if self.keeps_wald:
            texts = {"These tests and intervals can be far too confident.": answers.leaning}
        else:
            texts = self._explanations(answers, level)
        return {
            Caution("weak instruments", f"{cause} {text}", names): rows
            for text, rows in texts.items()
        }

    def _explanations(self, answers: Answers, level: float) -> dict[str, Array]:
        """What was done in place of Wald's method, each with a mask of the estimates."""
        answered, linear = answers.has_test, answers.leaning & ~answers.is_curved
        if isinstance(answers.estimates, Restrictions):  # they stand or fall together
            linear = np.ones(len(linear), dtype=bool)
            answered = linear & (not math.isnan(self.joint_test(answers.estimates).f))
        imaged, turning = np.zeros((2, len(linear)), dtype=bool)
        for row, image in answers.images.items():
            imaged[row], turning[row] = True, np.isnan(image.limits(level)[0])
        sets = self._set_in_words(level) if len(self.endogenous) == 1 else ""
        return {
            f"{_METHOD} {sets}".strip(): answered | imaged,
            _NO_TEST.format(_OLD_FILE if self.subset is None else _SINGULAR): linear & ~answered,
            _SEVERAL: answers.is_curved & ~imaged,
            _TURNING: turning,
        }

    def _set_in_words(self, level: float) -> str:
        name = self.covariance.model.coef_names[self.endogenous[0]]
        subject = f"The {100 * level:g}% Anderson-Rubin set for {name}"
        if (pieces := self.slope_test.pieces(level) if self.slope_test else None) is None:
            return f"{subject} is undefined, since the covariance of its test is singular."
        if not pieces:
            return f"{subject} is empty: the data reject every value, and so the instruments."
        spans = " and ".join(f"{format_number(a, 4)} to {format_number(b, 4)}" for a, b in pieces)
        outer = "; an interval gives only the outer limits" if len(pieces) > 1 else ""
        return f"{subject} is {spans}{outer}."
