"""What the results of feols() and ivreg() share: a formula in parts, and absorbed factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lmpy.covariance.crossings import SweptScores
from lmpy.design.grouping import Grouping, Way
from lmpy.design.matrix import DesignMatrix
from lmpy.design.newdata import NewRows
from lmpy.estimators.panel.absorption import Absorption, Within
from lmpy.estimators.panel.effects import FactorEffects
from lmpy.estimators.panel.factors import label_texts, new_factors, slope_values, terms_of
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.parts import update_parts
from lmpy.linalg.factorization import Factorization
from lmpy.protocol import (
    AbsorbsFactors,
    FStatistic,
    Goodness,
    Model,
    Points,
    SampleSize,
    hat_values,
)
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import listing, name_rows, warn
from lmpy.support.saveable import saveable
from lmpy.support.tuning import LEVERAGE_NOISE


@dataclass(frozen=True, eq=False, repr=False)
class InParts(SweptScores):
    """A fit of a formula with bars, whose sandwiches allow for any `absorption`."""

    factorization: Factorization

    @property
    def absorption(self) -> Absorption | None:
        """The factors that were taken out of `score_design`, if any were."""
        return None

    @property
    def rss(self) -> float:
        """The weighted sum of the squared residuals, which are those of the real regressors."""
        return self.factorization.rss

    @property
    def variance(self) -> float:
        return self.rss / self.df_residual if self.df_residual > 0 else math.nan

    @property
    def within_residuals(self) -> Array:
        """The residuals, with a finite value at zero weight."""
        return self.residual_array

    @property
    def covariance_request(self) -> tuple[Any, Any]:
        """Clusters that the call holds although it names none are the units of its panel."""
        vcov, cluster = super().covariance_request
        return vcov, self.call.ways[0].name if cluster is None and self.call.ways else cluster

    def changed_formula(self, change: str) -> str:
        return update_parts(terms_of(self.spec).parts, change)

    def grouping(self, way: Way) -> Grouping:
        known = None if self.absorption is None else self.absorption.known_grouping(way)
        return super().grouping(way) if known is None else known

    def sample_size(self, groupings: Sequence[Grouping]) -> SampleSize | None:
        if self.absorption is not None:
            return self.absorption.sample_size(groupings, self.rank)
        counts = tuple(grouping.count for grouping in groupings)
        like_fixest = terms_of(self.spec).parts.dialect == "feols"
        return SampleSize(self.counts.n_obs, self.df_residual, counts, like_fixest, like_fixest)

    def cluster_geometry(self, grouping: Grouping) -> tuple[DesignMatrix, Array] | None:
        own = super().cluster_geometry(grouping)
        if own is None or self.absorption is None:
            return own
        return self.absorption.widened(*own, grouping)

    def crossing_rank(self, grouping: Grouping) -> int:
        return 0 if self.absorption is None else self.absorption.crossing_rank(grouping)

    def nested_levels(self, grouping: Grouping) -> Array | None:
        return None if self.absorption is None else self.absorption.nested_levels(grouping)

    @cached_property
    def leverage(self) -> Array:
        """Each row's leverage, counting the absorbed dummies. A singleton has no score, so 0."""
        hat = hat_values(self.score_design, self.factorization.to_orthonormal, self.frame.weights)
        if self.absorption is not None:
            hat[self.frame.counted] += (own := self.absorption.leverage)
            hat[hat > 1 - LEVERAGE_NOISE] = 1.0
            hat[self.frame.counted[self.absorption.singletons]] = 0.0
            if not self.absorption.absorber.is_plain:  # a line fits two rows exactly
                hat[self.frame.counted[own > 1 - LEVERAGE_NOISE]] = 0.0
        return hat


@saveable
class AbsorbedCounts(NamedTuple):
    """The factors' counts, and the response's sums of squares with and without them."""

    levels: tuple[int, ...]
    rank: int
    singletons: int
    total_squares: float
    within_squares: float
    raw_squares: float

    @classmethod
    def of(cls, within: Within) -> "AbsorbedCounts":
        """The counts and sums of squares of a design whose factors have been swept out."""
        absorption, y = within.absorption, within.response
        return cls(
            tuple(factor.count for factor in absorption.groupings),
            absorption.absorber.rank,
            len(absorption.singletons),
            y.centred**2,
            absorption.within_squares(y),
            y.raw**2,
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Absorbing(AbsorbsFactors, InParts):
    """Slopes that were fitted `within` absorbed factors. A file keeps their `saved_effects`."""

    absorbed: AbsorbedCounts
    weights_text: str
    within: Within | None = field(metadata={"per_row": True})
    saved_effects: FactorEffects | None = None

    @property
    def absorbed_terms(self) -> Sequence[str]:
        return terms_of(self.spec).factor_labels

    @property
    def swept(self) -> Within:
        """The columns without the factors, or the error of a model that holds no rows."""
        _ = self.frame
        assert self.within is not None
        return self.within

    @property
    def absorption(self) -> Absorption:
        return self.swept.absorption

    @property
    def df_residual(self) -> int:
        return max(0, self.counts.n_obs - self.rank - self.absorbed.rank)

    @cached_property
    def centred_design(self) -> DesignMatrix:
        return self.swept.design

    @cached_property
    def factor_effects(self) -> FactorEffects:
        return self.saved_effects or FactorEffects.of(self.swept, self.factorization)

    def portable(self) -> Model:
        kept: Any = super().portable()
        return replace(kept, saved_effects=self.factor_effects)

    @cached_property
    def within_residuals(self) -> Array:
        """The residuals, but 0 at zero weight."""
        if not self.df_residual and self.absorption.absorber.rank_is_exact:
            return np.zeros(len(self.frame.y))
        return self.swept.residuals(np.nan_to_num(self.coef_array))

    @cached_property
    def residual_array(self) -> Array:
        frame = self.frame
        if frame.n_obs == len(frame.y):
            return self.within_residuals
        effects = self.factor_effects
        places, slopes = effects.places(self.absorption.kept), self.absorption.kept_slopes
        means = self.linear_predictor(self.design) + effects.total(places, slopes)
        return np.where(frame.every_weight > 0, self.within_residuals, frame.target - means)

    @property
    def score_values(self) -> Array:
        return self.frame.weighted(self.within_residuals)

    @property
    def weighted_residuals(self) -> Array:
        return self.frame.rooted(self.within_residuals)

    @property
    def fitted_array(self) -> Array:
        return np.asarray(self.frame.y - self.residual_array)

    def points(self, newdata: Any, offset: Any, slopes: bool) -> Points:
        rows, design, _ = super().points(newdata, offset, slopes)
        if not isinstance(rows, NewRows):
            return Points(rows, design, self.fitted_array)
        effects, groupings = self.factor_effects, new_factors(self.spec, rows.source)
        if rows.rows is not None:
            groupings = [grouping.take(rows.rows) for grouping in groupings]
        places = effects.places(groupings)
        terms, evaluator = terms_of(self.spec), Evaluator(rows.source, self.spec.learned)
        for factor, i in {terms.factors[i]: i for i in range(len(self.absorbed_terms))}.items():
            label = "^".join(terms.variables[v].text for v in factor)
            warn_of_unseen(label, groupings[i], places[i])
        variables = slope_values(
            terms, lambda v: evaluator.evaluate(terms.variables[v], terms.source), rows.rows
        )
        mean = self.linear_predictor(design) + effects.total(places, variables)
        if len(broken := np.flatnonzero(effects.not_estimable(places, variables, design))):
            mean[broken] = np.nan
            where = name_rows(rows.source.index, broken if rows.rows is None else rows.rows[broken])
            warn(
                f"The prediction is NaN in {where}: the data held no such combination of levels "
                "and regressors, and does not determine it."
            )
        return Points(rows, design, mean if rows.offset is None else mean + rows.offset)

    @property
    def is_uncentred(self) -> bool:
        return False

    @cached_property
    def goodness(self) -> Goodness:
        """R-squared is that of the whole fit, and F tests the slopes alone."""
        squares, effects = self.absorbed, self.factorization.effects
        noise = (4 * EPSILON) ** 2 * squares.raw_squares + 1e-24 * squares.total_squares
        constant, df = squares.total_squares <= noise, self.df_residual
        if constant:
            return Goodness(math.nan, math.nan, None, True, df > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = float(np.divide(effects @ effects, self.rank * self.variance))
        return Goodness(
            1 - self.rss / squares.total_squares,
            1 - self.variance * (self.counts.n_obs - 1) / squares.total_squares,
            FStatistic(f, self.rank, df) if self.rank else None,
            False,
            df > 0 and self.rss <= 4 * noise,
        )

    @property
    def within_r_squared(self) -> float:
        """The share that the slopes explain of what the factors leave."""
        left = self.absorbed.within_squares
        return math.nan if not left else 1 - self.rss / left if self.rank else 0.0

    def measures(self) -> dict[str, Any]:
        return {"within_r_squared": self.within_r_squared}

    def summary_extras(self, covariance: Any) -> dict[str, Any]:
        return self.measures() | {"singletons": self.absorbed.singletons}


def warn_of_unseen(name: str, grouping: Grouping, places: Array) -> None:
    """Name the levels of new rows that have no place among those of the fit."""
    if len(new := np.unique(grouping.codes[(places < 0) & (grouping.codes >= 0)])):
        levels = listing(label_texts(grouping.labels[new]), quote=True)
        warn(f"The prediction is NaN where {name} is {levels}, which the fit never saw.")
