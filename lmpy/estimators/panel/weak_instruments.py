"""What a two-stage fit gives `Inference` when its instruments are weak, and what it says then."""

import math
from dataclasses import dataclass, field

import numpy as np

from lmpy.covariance.combinations import whiten
from lmpy.estimators.panel.weak_estimates import Answers, WeakFit
from lmpy.inference.estimates import Estimates, Restrictions
from lmpy.inference.wald import WaldTest
from lmpy.printing.numbers import format_number
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import listing, warn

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
