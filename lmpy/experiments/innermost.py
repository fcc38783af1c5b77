"""The residuals of a fit with Error() within its smallest units, which are the ones to check."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lmpy.design.matrix import DesignMatrix
from lmpy.experiments.projection import ErrorTerm, project
from lmpy.experiments.repeated import RepeatedMeasures
from lmpy.experiments.strata import Stratum
from lmpy.protocol import HasCovariance, LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.cautions import Caution
from lmpy.support.distributions import f_p_value
from lmpy.support.groups import Groups
from lmpy.support.tuning import LEVERAGE_NOISE

# Subjects that are numbered afresh have the layout of a split plot's blocks. Only the residuals
# and the name tell the two apart, and a name such as "subject" needs less help from the residuals.
_AFRESH_LEVEL, _AFRESH_LEVEL_OF_SUBJECTS = 0.005, 0.2


@dataclass(frozen=True, eq=False, repr=False)
class InnermostFit(LocallyLinear):
    """The least-squares fit in the last stratum, after the effects of the `units` are taken out."""

    units: Sequence[ErrorTerm] = field(kw_only=True)
    stratum: Stratum = field(kw_only=True)
    whole: HasCovariance = field(kw_only=True)

    @classmethod
    def of(
        cls, model: HasCovariance, units: Sequence[ErrorTerm], stratum: Stratum
    ) -> "InnermostFit":
        """The fit in a model's last stratum, which lies beyond these units."""
        parts = model.call, model.spec, model.frame, model.counts, stratum.fits[0], model.tol
        return cls(*parts, units=units, stratum=stratum, whole=model)

    def _within(self, columns: Array) -> Array:
        """What the units leave of some columns, which are given as the rows of a matrix."""
        if not self.units:
            return columns
        sums, every = {one: np.zeros((len(columns), one.count)) for one in self.units}, slice(None)
        for one, total in sums.items():
            one.add_up(columns, every, total)
        return np.asarray(columns - project(self.units, sums).fitted(columns, every))

    @cached_property
    def residual_array(self) -> Array:
        solved, whole = self.factorization, self.whole
        fit = whole.centred_design.dot(solved.spread(solved.centred_coef))
        return np.asarray(
            self._within((self.frame.target - whole.factorization.y_shift - fit)[None])[0]
        )

    @property
    def fitted_array(self) -> Array:
        return np.asarray(self.frame.y - self.residual_array)

    def linear_predictor(self, design: DesignMatrix) -> Array:
        return np.asarray(self.frame.target - self.residual_array)

    @cached_property
    def centred_design(self) -> DesignMatrix:
        columns = self._within(self.whole.centred_design.dense().T)
        return DesignMatrix(len(self.frame.y), 0, [], []).append(list(columns))

    @cached_property
    def leverage(self) -> Array:
        """It is exact where the units are nested, or crossed evenly. Where they are crossed
        unevenly, the rows share equally what the others add to the term with most levels."""
        n, hat = len(self.frame.y), self.centred_design.row_norms(self.factorization.to_orthonormal)
        base = max(self.units, key=lambda one: (one.values is None, one.count), default=None)
        own = np.zeros(n) if base is None or base.values is not None else 1 / base.sizes[base.codes]
        hat += own + (1 - own) * (n - self.stratum.size - own.sum()) / (n - own.sum())
        hat[hat > 1 - LEVERAGE_NOISE] = 1.0
        return hat

    @property
    def formula(self) -> str:
        return self.whole.formula

    @property
    def rss(self) -> float:
        return self.stratum.fits[0].rss

    @property
    def df_residual(self) -> int:
        return self.stratum.df

    @property
    def rank(self) -> int:
        return self.counts.n_obs - self.stratum.df

    @property
    def is_perfect(self) -> bool:
        return self.whole.goodness.perfect or not self.rss


def afresh_cautions(fit: InnermostFit, measures: RepeatedMeasures) -> list[Caution]:
    """A caution if the rows of one unit and one level of a factor belong together, though Error()
    does not say so. They do if the same labels stand for other subjects in each group."""
    subject, found = measures.subject, []
    for name, levels in measures.varying.items():
        distinct, codes = np.unique(
            subject.codes * levels.count + levels.codes, return_inverse=True
        )
        cells = Groups(codes, len(distinct))
        df = cells.count - subject.count - levels.count + 1
        is_named = any(one.values is None and one.is_within(codes) for one in fit.units)
        if is_named or not 0 < df < fit.df_residual or fit.is_perfect:
            continue
        share = min(float((cells.sums(fit.residual_array) ** 2 / cells.sizes).sum()) / fit.rss, 1)
        left = fit.df_residual - df
        found.append(
            (float(f_p_value(share / df / (max(1 - share, 1e-15) / left), df, left)), name)
        )
    p, name = min(found, default=(1.0, ""))
    if p >= (_AFRESH_LEVEL_OF_SUBJECTS if measures.is_named_as_visits else _AFRESH_LEVEL):
        return []
    unit = subject.label
    text = (
        f"Error() takes each label of {unit} as the same subject or block at every level of "
        f"{name}, but the residuals cluster by {unit}:{name}, so the tests are wrong. If {unit} is "
        f"numbered afresh in each level, write ({unit}:{name}) for {unit} in Error(). Otherwise "
        f"add {unit}:{name} to it."
    )
    return [Caution("units numbered afresh", text)]
