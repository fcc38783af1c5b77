"""From estimates to their tests, intervals and cautions. Every feature finishes its work here.

A feature says which combinations of the coefficients it wants, as `Estimates`. `Inference` then
gives all that a reader sees of them, and `infer_jointly` does so for a test of several at once.
Both use Wald's method, unless the estimator has a better one for some of the combinations. The test
and the interval always come from the same method.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from lmpy.covariance.combinations import Covariance
from lmpy.inference.adjust import EXACT, Adjustment
from lmpy.inference.estimates import Estimates, Restrictions
from lmpy.inference.multivariate_t import MAX_TESTS, LargestT
from lmpy.inference.wald import SINGULAR, Hypothesis, WaldTest, wald_test
from lmpy.printing.table import on_rows
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution, Note
from lmpy.support.distributions import t_multiplier, t_p_value
from lmpy.support.errors import LmpyError, listing, warn

COLUMNS = ("estimate", "std_error", "statistic", "p_value")


class OwnMethod(Protocol):
    """What an estimator's `inference_method` gives, where Wald's method is not to be trusted.

    Its p-values and limits are NaN for an estimate that has no valid method. All of its errors may
    fall on one side, so a one-sided limit is an end of the two-sided interval at the same level.
    """

    def replaces_wald(self, estimates: Estimates) -> Array:
        """A mask of the estimates that this method answers for."""

    def p_values(self, estimates: Estimates, null: float, side: int) -> Array:
        """For each estimate, the p-value of the hypothesis that it is `null`, against `side`."""

    def limits(self, estimates: Estimates, levels: Array) -> Array:
        """A row of lower and a row of upper limits, each pair at its own confidence level."""

    def joint_test(self, estimates: Restrictions) -> WaldTest:
        """The test that all the estimates are zero."""

    def notes(self, estimates: Estimates, level: float) -> dict[Note, Array]:
        """What must be said, each with a mask of the estimates that it concerns."""


@dataclass(eq=False)
class Inference:
    """The tests and intervals of some estimates. Each part is computed when it is first read.

    `adjust` makes the members of each of the `groups` hold together; by default all the estimates
    are one group. `side` is 0 for two-sided inference, and otherwise the sign of the alternative.
    `type` names one of the model's `interval_types` in place of its default.
    """

    estimates: Estimates
    level: float = 0.95
    adjust: str = "none"
    null: float = 0.0
    side: int = 0
    groups: Sequence[Array] | None = None
    type: str | None = None

    @property
    def values(self) -> Array:
        """The estimates themselves, NaN where they are not estimable."""
        return self.estimates.values

    @property
    def errors(self) -> Array:
        """The standard error of each estimate."""
        return self.estimates.errors

    @property
    def df(self) -> Array | float:
        """The degrees of freedom of each estimate, or one number if they share it."""
        return self.estimates.df

    @cached_property
    def statistics(self) -> Array:
        """Each estimate's distance from `null` in standard errors."""
        with np.errstate(divide="ignore", invalid="ignore"):
            t = (self.values - self.null) / self.errors
        return np.where(self.estimates.is_testable, t, np.nan)

    @cached_property
    def p_values(self) -> Array:
        """The p-values, adjusted if that was asked for."""
        t, own = self.statistics, self._own_method
        if own is not None:
            exact = own.p_values(self.estimates, self.null, self.side)
            if self.adjust == "none" and not self.side:
                return np.where(self._replaced, exact, t_p_value(t, self.df))
            # The adjustments work on the t that has the same p-value.
            tail = exact / (2 - abs(self.side))
            ends = [tail == 0, tail == 1]  # where SciPy 1.13's quantile is NaN
            alike = np.select(ends, [np.inf, -np.inf], -special.stdtrit(self.df, tail))
            t = np.where(self._replaced, (self.side or 1) * alike, t)
        if self.adjust == "none" and not self.side:
            return np.asarray(t_p_value(t, self.df))
        return self._by_family(lambda method, rows: method.p_values(t[rows]))

    @cached_property
    def limits(self) -> Array:
        """A row of lower and a row of upper limits."""
        multiplier, limits = self._multiplier(), np.empty((2, len(self.values)))
        margins = np.multiply(self.errors, multiplier, out=limits[1])
        np.subtract(self.values, margins, out=limits[0])
        margins += self.values
        if (own := self._own_method) is not None:
            tails = t_p_value(multiplier, self.df) / (1 + abs(self.side))
            exact = own.limits(self.estimates, np.broadcast_to(1 - tails, self.values.shape))
            limits = np.where(self._replaced, exact, limits)
        if self.side:
            limits[int(self.side > 0)] = self.values + self.side * np.inf
        return limits

    @property
    def columns(self) -> dict[str, Array]:
        """The estimates and their tests, under the names that `tidy` gives them."""
        return dict(zip(COLUMNS, (self.values, self.errors, self.statistics, self.p_values)))

    # What must be said

    @cached_property
    def concerns(self) -> dict[Note, Array]:
        """Each caution that applies, with a mask of the estimates that it concerns."""
        found = {note: self.estimates.concerned_by(note) for note in self.estimates.cautions()}
        if self._method is not None:
            found |= self._method.notes(self.estimates, self.level)
        return {note: mask for note, mask in found.items() if mask.any()}

    def cautions(self, labels: Any = None, key: Hashable = None, rows: Any = None) -> list[Note]:
        """The cautions about the estimates, or about those at the positions `rows`.

        Given the `labels` that a table has in its column `key`, they follow their rows in it.
        """
        found = [item for item in self.concerns.items() if rows is None or item[1][rows].any()]
        return [_in_table(note, mask, labels, key) for note, mask in found]

    def notes(self, labels: Any = None, key: Hashable = None, with_df: bool = True) -> list[Note]:
        """The method line, then the degrees of freedom if they vary, then the cautions."""
        covariance = self.estimates.covariance
        df = covariance.df_notes(self.df, labels) if with_df and covariance.shows_df else []
        return [*covariance.method_lines, *df, *self.cautions(labels, key)]

    # The method and the adjustment

    @cached_property
    def _method(self) -> OwnMethod | None:
        return self.estimates.own_method(self.type)

    @cached_property
    def _replaced(self) -> Array:
        assert self._method is not None
        replaced, covariance = self._method.replaces_wald(self.estimates), self.estimates.covariance
        if any(map(covariance.explains_nan, covariance.cautions)):  # no method can see that noise
            replaced = replaced & ~self.estimates.lack_errors
        return replaced

    @property
    def _own_method(self) -> OwnMethod | None:
        """The estimator's method, if it answers for any of these estimates."""
        return self._method if self._method is not None and self._replaced.any() else None

    @property
    def is_wald(self) -> bool:
        """Whether every test and interval rests on the standard error."""
        return self._own_method is None

    def _multiplier(self) -> Any:
        """The number of standard errors from each estimate to its limits."""
        if self.adjust != "none" or self.side:
            return self._by_family(lambda method, _: method.multiplier(self.level))
        if np.ndim(self.df) == 0:
            return t_multiplier(self.level, self.df)
        distinct, places = np.unique(self.df, return_inverse=True)  # a quantile is slow to compute
        return t_multiplier(self.level, distinct)[places]

    @cached_property
    def families(self) -> list[tuple[int, Array]]:
        """Each group's estimable members, with the size that its adjustment goes by."""
        found = []
        for members in [np.arange(len(self.values))] if self.groups is None else self.groups:
            if len(counted := members[~np.isnan(self.errors[members])]):
                size = self.estimates.rank(members) if self.adjust == "scheffe" else len(counted)
                found.append((size, counted))
        return found

    def _by_family(self, compute: Callable[[Adjustment, Array], Any]) -> Array:
        """`compute` for all the families of each size at once, given a row of members for each."""
        alike: dict[tuple[int, ...], list[Array]] = {}
        for i, (size, members) in enumerate(self.families):
            # An exact method depends on the family's own correlations.
            alike.setdefault((size, len(members), i * (self.adjust in EXACT)), []).append(members)
        found = np.full(len(self.values), np.nan)
        for (size, *_), families in alike.items():
            rows = np.array(families)
            found[rows] = compute(self._adjustment(size, rows), rows)
        return found

    def _adjustment(self, size: int, rows: Array) -> Adjustment:
        if self.adjust == "scheffe" and (joint := self.estimates.joint_freedom(rows[0])):
            return Adjustment("scheffe", size, joint[1], factor=joint[0])
        df = self.df[rows] if isinstance(self.df, np.ndarray) else self.df
        largest = self._largest(rows[0]) if self.adjust in EXACT else None
        return Adjustment(self.adjust, size, df, self.side, largest)

    def _largest(self, members: Array) -> LargestT:
        if len(members) > MAX_TESTS:
            raise LmpyError(
                f"{self.adjust} is limited to {MAX_TESTS:,} tests, but there are "
                f'{len(members):,}. Give adjust="sidak", or "tukey" for pairs.'
            )
        joint = self.estimates.joint_covariance(members)
        errors = np.sqrt(np.where(joint.diagonal() > 0, joint.diagonal(), np.inf))
        correlation = joint / np.outer(errors, errors)
        np.fill_diagonal(correlation, 1.0)
        return LargestT(correlation, not self.side)


def _in_table(note: Note, concerned: Array, labels: Any, key: Hashable) -> Note:
    if labels is None or not isinstance(note, Caution):
        return note
    return on_rows(note, concerned, list(labels), key)


class JointInference(NamedTuple):
    """The test of a hypothesis, and the cautions about it.

    It `is_singular` if the covariance of its restrictions leaves it without a statistic.
    """

    test: WaldTest
    cautions: list[Note]
    is_singular: bool = False
    is_wald: bool = True


def infer_jointly(covariance: Covariance, hypothesis: Hypothesis) -> JointInference:
    """Test a hypothesis by the model's best method."""
    model = covariance.model
    if not hypothesis.df:
        return JointInference(wald_test(covariance, hypothesis), [])
    inference = Inference(restrictions := Restrictions(covariance, hypothesis))
    if (own := inference._own_method) is not None:
        return JointInference(own.joint_test(restrictions), inference.cautions(), False, False)
    test = wald_test(covariance, hypothesis)
    if model.goodness.constant:
        return JointInference(test._replace(chisq=np.nan, f=np.nan), inference.cautions())
    is_lost = bool(np.isnan(test.f) and model.variance > 0)
    is_singular = is_lost and not covariance.hides_any(hypothesis.matrix)
    return JointInference(test, inference.cautions(), is_singular)


def joint_cautions(
    cautions: Sequence[Iterable[Note]], labels: Any = None, key: Hashable = None
) -> list[Note]:
    """The cautions of a table that has a test in each row, given those of each test."""
    every = dict.fromkeys(note for own in cautions for note in own)
    masks = (np.array([note in own for own in cautions]) for note in every)
    return [_in_table(note, mask, labels, key) for note, mask in zip(every, masks)]


def singular_cautions(tests: Sequence[JointInference], names: Sequence[str]) -> list[Note]:
    """Warn of the tests that a singular covariance leaves out, and give the caution about them."""
    if not (failed := [name for name, one in zip(names, tests) if one.is_singular]):
        return []
    warn(text := f"There is no test for {listing(failed)}: {SINGULAR}.")
    return [Caution("singular covariance", text)]
