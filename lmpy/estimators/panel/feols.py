"""feols(): least squares, or two stages, with factors of any size absorbed as fixed effects."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Never, cast

import numpy as np
import pandas as pd

from lmpy.data.contrasts import ContrastsLike
from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.grouping import Way, read_grouping, read_once
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.design.matrix import design_of
from lmpy.design.sandwich_request import VcovType
from lmpy.design.spec import DesignSpec
from lmpy.estimators.iv.instrument_tests import Stages
from lmpy.estimators.iv.instrumented import Instrumented, instrumented_fields
from lmpy.estimators.iv.ivreg import fit_two_stages
from lmpy.estimators.iv.two_stage import Stack, instruments_spec, solve_stages
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.methods import Result
from lmpy.estimators.panel.absorption import Within
from lmpy.estimators.panel.biases import bias_cautions
from lmpy.estimators.panel.capabilities import AbsorbedCounts, Absorbing, InParts
from lmpy.estimators.panel.factors import check_cohorts, in_level_order, on_kept_levels, terms_of
from lmpy.estimators.panel.printout import diagnostic_parts, feols_layout
from lmpy.formula.lags import Panel, read_panel, spelled_out
from lmpy.formula.parts import expander
from lmpy.inference.summary import Summary, summary
from lmpy.printing.document import Part
from lmpy.protocol import AbsorbsFactors, HasSquares, needs
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.checks import check_tol
from lmpy.support.errors import LmpyError, listing, suggestion, warn


@needs(AbsorbsFactors)
def fixef(model: AbsorbsFactors, /) -> dict[str, pd.Series]:
    """The fixed effects of a fit by `feols`.

    A row's fitted value is the sum of its effects, its regressors times the slopes, and any offset.

    Parameters
    ----------
    model : FeolsResult

    Returns
    -------
    dict of Series
        For each factor, the effects by level. The first factor holds the intercept. Each later one
        is zero at its first level, in each set of levels that rows connect with the first factor.
        Effects in different sets cannot be compared. Varying slopes are under names such as
        ``"id[[x]]"``, and are zero at a level whose rows do not determine them. If only slopes
        were absorbed, the constant is under ``"(Intercept)"``.

    Examples
    --------
    >>> from lmpy import datasets, feols, fixef
    >>> m = feols("I(1e4 * fatal/pop) ~ beertax | state + year", datasets.load("Fatalities"))
    >>> fixef(m)["year"].head(2).round(2).to_dict()
    {1982: 0.0, 1983: -0.08}
    """
    effects, terms, found = cast(Absorbing, model).factor_effects, terms_of(model.spec), {}
    for i, name in enumerate(terms.factor_labels):
        order, index = in_level_order(effects.labels[i])
        names = [terms.variables[v].text for v in terms.factors[i]]
        found[name] = pd.Series(effects.values[i][order], index.set_names(names), name=name)
    if () in terms.factors:
        constant = effects.values[terms.factors.index(())]
        found["(Intercept)"] = pd.Series(constant.copy(), name="(Intercept)")
    return found


@dataclass(frozen=True, eq=False, repr=False)
class FeolsResult(Absorbing, Result):
    """A fit with absorbed factors. It prints as its summary does.

    Attributes
    ----------
    coefficients : Series
        The slopes; NaN for a regressor that the factors absorb. `fixef` gives the effects.
    residuals, fitted_values : Series
    r_squared, adj_r_squared, df_residual
        As for `lm` with the dummies written out.
    within_r_squared : float
    """

    own_attributes: ClassVar[tuple[str, ...]] = ("fixef", "within_r_squared")
    fixef = fixef

    def _parts(self) -> list[Part]:
        return summary(self)._parts()


@dataclass(frozen=True, eq=False, repr=False)
class WithinResult(FeolsResult, HasSquares):
    """Least squares within the factors."""

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return feols_layout(self, summary, digits, stars)

    def refit(self, frame: ModelFrame) -> "WithinResult":
        """Fit this estimator to other rows of the design."""
        return _least_squares(self.call, self.spec, frame, self.tol)[0]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WithinIvResult(Instrumented, FeolsResult):
    """Two stages within the factors."""

    instruments: Within | None = field(metadata={"per_row": True})

    own_attributes = (*FeolsResult.own_attributes, "first_stage")

    @cached_property
    def stages(self) -> Stages:
        within = self.swept
        assert self.first is not None
        assert self.instruments is not None
        return Stages(self.first, self.instruments.design, within.design, within.response.values)

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        tests = diagnostic_parts(summary.diagnostics, digits, stars)
        notes = self.instrument_notes(summary.covariance)
        return feols_layout(self, summary, digits, stars, tests, notes)

    def refit(self, frame: ModelFrame) -> "WithinIvResult":
        """Fit this estimator to other rows of the design."""
        assert self.first is not None
        return _two_stages(self.call, self.spec, self.first.spec, frame, self.tol)[0]


@dataclass(frozen=True, eq=False, repr=False)
class PooledResult(InParts, LmResult):
    """What feols() gives when it absorbs nothing: a fit by `lm` that may have lags."""


@one_call
def feols(
    formula: str,
    data: DataLike | None = None,
    *,
    panel: Sequence[str] | None = None,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
    **unknown: Never,
) -> FeolsResult:
    """Fit a linear model with fixed effects, which are absorbed and never written as dummies.

    Parameters
    ----------
    formula : str
        ``"y ~ x | id + year"``, with the factors after the bar; ``a^b`` is their combinations.
        ``id[x]`` also gives each level a slope on x, and ``id[[x]]`` gives it that slope alone.
        Instruments come last: ``"y ~ x | id | endogenous ~ z"``. ``i(year, treated, ref=2000)``
        gives an event study's indicators, and ``sunab(cohort, year)`` gives Sun and Abraham's
        for a treatment that starts at different times.
    panel : pair of str, optional
        The columns or index levels of the unit and the time. With them, ``l(x, 1)``, ``f(x, 1)``
        and ``d(x)`` are lags, leads and differences within units, which never bridge a gap.
        The errors are then clustered by the unit, unless `vcov` or `cluster` asks for others.
    data, subset, weights, offset, na_action, contrasts, tol, env, drop, vcov, cluster
        As for `lm`.
    **unknown
        Any other keyword is a TypeError. For fixest's ``split=``, it shows the loop to write.

    Returns
    -------
    FeolsResult
        With no factor to absorb, it is the result of `lm` or of `ivreg`.

    Examples
    --------
    >>> from lmpy import datasets, feols
    >>> deaths = datasets.load("Fatalities")
    >>> m = feols("I(1e4 * fatal/pop) ~ beertax | state + year", deaths, cluster="state")
    >>> m.coefficients.round(3).to_dict()
    {'beertax': -0.64}
    """
    _refuse_keywords(unknown)
    check_tol(tol)
    keys = read_panel(panel)
    options: dict[str, Any] = {"panel": keys and tuple(keys)}
    subset, weights, offset = (spelled_out(given, keys) for given in (subset, weights, offset))
    options |= lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"tol": tol, "vcov": vcov, "cluster": cluster}
    call, spec, frame, _ = prepare_design(
        feols, formula, data, env, options, expander("feols", keys)
    )
    _check_panel(keys, frame)
    if keys and cluster is None and vcov in (None, "CR2"):
        call.ways = _by_unit(keys, frame)
    spec, frame = on_kept_levels(spec, frame)
    terms = terms_of(spec)
    model: Any
    if terms.instruments is None:
        fit = _least_squares if terms.absorbs else _pooled
        model, approximate = fit(call, spec, frame, tol)
    elif terms.absorbs:
        model, approximate = _two_stages(call, spec, instruments_spec(spec, frame), frame, tol)
    else:
        return cast(FeolsResult, fit_two_stages(call, spec, frame, tol))
    check_cohorts(model)
    report_rank(spec, model.factorization, approximate, tol, singular_ok=True)
    if terms.absorbs and (absorbed := _absorbed_note(spec, model.swept)):
        warn(absorbed[0])
    factors = model.absorption.kept if terms.absorbs else ()
    if cautions := bias_cautions(spec, frame, model.coef_array, factors):
        model = replace(model, notes=(*model.notes, *cautions))
    return cast(FeolsResult, model)


class SplitError(LmpyError, TypeError):
    """The call asks for one fit to each part of the data, by a keyword that feols() lacks."""


def _refuse_keywords(unknown: Mapping[str, Any]) -> None:
    for name, given in unknown.items():
        if name not in ("split", "fsplit"):
            hint = suggestion(name, inspect.signature(feols).parameters)
            raise TypeError(f"feols() got an unexpected keyword argument {name!r}.{hint}")
        column = given.lstrip("~ ") if isinstance(given, str) else "group"
        raise SplitError(
            f"feols() fits one model, so it has no {name}=. Fit each part in a loop:\n"
            f'  fits = {{key: feols(formula, part) for key, part in data.groupby("{column}")}}\n'
            "model_table(fits) then sets them side by side."
        )


def _check_panel(keys: Sequence[str] | None, frame: ModelFrame) -> None:
    for name in keys or ():
        if frame.source.column(name) is None:
            hint = suggestion(name, frame.source.positions)
            raise LmpyError(f"panel names {name}, which is no column or index level.{hint}")


def _by_unit(panel: Panel, frame: ModelFrame) -> tuple[Way, ...]:
    """The panel's units as clusters. A single unit is a time series, and has none."""
    way = read_once(frame.source, Way(panel.unit, (panel.unit,), "unit"))
    return (way,) if read_grouping(frame, way).count > 1 else ()


def _pooled(
    call: Invocation, spec: DesignSpec, frame: ModelFrame, tol: float
) -> tuple[PooledResult, Array]:
    design, rule = design_of(spec, frame), spec.rank_rule(tol)
    (solved,), approximate = least_squares(design, frame.target, frame.weights, rule)
    return PooledResult(call, spec, frame, Counts.of(frame), solved, tol), approximate


def _least_squares(
    call: Invocation, spec: DesignSpec, frame: ModelFrame, tol: float
) -> tuple[WithinResult, Array]:
    within = Within.of(terms_of(spec), frame, call.ways, design_of(spec, frame))
    solved, approximate = within.solve(frame.weights, spec.rank_rule(tol))
    shared = _shared(call, spec, within)
    return WithinResult(call, spec, frame, Counts.of(frame), solved, tol, **shared), approximate


def _two_stages(
    call: Invocation, spec: DesignSpec, instruments: DesignSpec, frame: ModelFrame, tol: float
) -> tuple[WithinIvResult, Array]:
    stack = Stack.of(spec, instruments, frame, tol)
    within = Within.of(terms_of(spec), frame, call.ways, stack.design)
    whole = within.solve(frame.weights, stack.rule)[0]
    floors = within.floors(stack.rule)[stack.places]
    first, solved, approximate = solve_stages(spec, stack, whole, tol, floors)
    own = _shared(call, spec, within.select(stack.places)) | instrumented_fields(first)
    own["instruments"] = within.select(np.arange(instruments.p))
    return WithinIvResult(call, spec, frame, Counts.of(frame), solved, tol, **own), approximate


def _shared(call: Invocation, spec: DesignSpec, within: Within) -> dict[str, Any]:
    counts, notes = AbsorbedCounts.of(within), _absorbed_note(spec, within)
    if counts.singletons:
        notes.append(
            f"Singletons, which an effect of their own fits exactly: {counts.singletons:,} of the "
            "rows. They count as observations, but not in robust or clustered errors."
        )
    if not within.absorption.absorber.rank_is_exact:
        notes.append(
            "With so many levels, the degrees of freedom allow for only the simple dependences "
            "between the factors, so they may be a little low."
        )
    weights = call.options.get("weights")
    text = weights if isinstance(weights, str) else "as given"
    return {"absorbed": counts, "within": within, "weights_text": text, "notes": tuple(notes)}


def _absorbed_note(spec: DesignSpec, within: Within) -> list[str]:
    names = [name for name, column in zip(spec.names, within.columns) if not column.norm]
    if not names:
        return []
    return [f"The fixed effects absorb {listing(names)}, whose coefficient is therefore NaN."]
