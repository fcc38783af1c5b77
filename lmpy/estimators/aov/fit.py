"""aov() and manova(): from a formula, which may have Error(), to a fit."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from lmpy.data.contrasts import ContrastsLike
from lmpy.data.source import Source
from lmpy.design.call import describe_call, lm_options
from lmpy.design.frame import Counts, build_frame
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.design.matrix import design_of
from lmpy.design.rows import read_labels
from lmpy.design.sandwich_request import VcovType
from lmpy.design.variables import build_spec
from lmpy.estimators.aov.results import AovResult, ManovaResult, MaovResult, StrataResult
from lmpy.estimators.lm import lm
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.multivariate import MlmResult
from lmpy.experiments.covariance_choice import complete_experiment
from lmpy.experiments.experiment import Experiment, balance_notes, mixing_of
from lmpy.experiments.strata import fit_strata
from lmpy.experiments.units import error_calls, read_error_formula, read_units, whole_data
from lmpy.protocol import Model, SeveralResponses, offers
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice, check_tol
from lmpy.support.errors import LmpyError

M = TypeVar("M", bound=Model)


@one_call
def aov(
    formula: str,
    data: DataLike | None = None,
    *,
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
    pool: bool | None = None,
) -> AovResult | StrataResult:
    """Fit an analysis of variance, with error strata if the formula has Error().

    Its `summary` is the table of sequential tests, and takes ``split=``: for each term, named
    groups of its contrasts, by name or counted from 1, as in ``{"dose": {"linear": 1}}``.

    Parameters
    ----------
    formula : str
        As for `lm`. ``Error(block/plot)`` or ``Error(row + column)`` names the units, and each
        term is tested in the stratum where it varies. Numbers there are labels, unless the model
        also has them as a covariate.
    data, subset, offset, na_action, contrasts, tol, env, drop
        As for `lm`.
    weights, vcov, cluster
        As for `lm`, and only without Error().
    pool : bool, optional
        Whether the contrasts within subjects share their stratum's error, as in R. By default they
        do unless sphericity is in doubt; then each has its own, and `anova` is corrected.

    Returns
    -------
    AovResult or StrataResult
        Without Error() it has all that a fit by `lm` has. With it, `emmeans`, `anova` and the
        other tests take each effect's error and degrees of freedom from its stratum, or in an
        unbalanced design from variance components, as lmerTest does.

    Examples
    --------
    >>> from lmpy import aov, datasets
    >>> aov("yield ~ N + K + Error(block)", datasets.load("npk")).summary()
    <BLANKLINE>
    Error: block
              Df Sum Sq Mean Sq F value Pr(>F)
    Residuals  5  343.3   68.66
    <BLANKLINE>
    Error: Within
              Df Sum Sq Mean Sq F value  Pr(>F)
    N          1  189.3  189.28  12.183 0.00302 **
    K          1   95.2   95.20   6.128 0.02487 *
    Residuals 16  248.6   15.54
    ---
    Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1
    """
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"tol": tol, "vcov": vcov, "cluster": cluster, "pool": pool}
    check_choice("pool", pool, (None, True, False))
    fit: AovResult | StrataResult = _fit(aov, MaovResult, formula, data, env, options)
    return fit


@one_call
def manova(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> ManovaResult:
    """Fit a multivariate analysis of variance.

    Its `summary` tests each term on all the responses together, and takes ``test=``: "Pillai",
    "Wilks", "Hotelling-Lawley" or "Roy". `anova` gives the tests of types 2 and 3.

    Parameters
    ----------
    formula : str
        As for `aov`, with ``cbind(a, b)`` on the left.
    data, subset, weights, offset, na_action, contrasts, tol, env, drop
        As for `aov`.

    Returns
    -------
    ManovaResult
        An `MlmResult` whose ``responses`` are each response's own fit by `aov`.

    Examples
    --------
    >>> from lmpy import datasets, manova
    >>> m = manova("cbind(Sepal.Length, Petal.Length) ~ Species", datasets.load("iris"))
    >>> m.summary(test="Wilks").loc["Species", "Wilks"].round(5).item()
    0.03988
    """
    options = lm_options(subset, weights, offset, na_action, contrasts, drop) | {"tol": tol}
    fit = _fit(manova, ManovaResult, formula, data, env, options)
    if not offers(fit, ManovaResult):
        raise LmpyError(
            "manova() needs several responses, as in cbind(a, b) ~ g. Use aov() for one."
        )
    return fit


def _fit(
    function: Callable[..., Any],
    several: type[MaovResult],
    formula: str,
    data: Any,
    env: Mapping[str, Any] | None,
    options: dict[str, Any],
) -> Any:
    if error_calls(formula):
        return _fit_strata(function, several, formula, data, env, options)
    if options.pop("pool", None) is not None:
        raise LmpyError("pool= is for repeated measures, so it needs Error() in the formula.")
    fit: Model = lm(formula, data, env=env, **options)
    if not offers(fit, SeveralResponses):
        return _as(AovResult, fit, aov)
    responses = {name: _as(AovResult, one, aov) for name, one in fit.responses.items()}
    return _as(several, fit, function, responses=responses)


def _as(kind: type[M], fit: Model, function: Callable[..., Any], **changes: Any) -> M:
    """A least-squares fit as another kind of result, made by `function`."""
    shared = {one.name for one in fields(kind)} & {one.name for one in fields(fit)}
    changes["call"] = replace(fit.call, name=function.__name__, function=function)
    return kind(**{name: getattr(fit, name) for name in shared} | changes)


def _fit_strata(
    function: Callable[..., Any],
    several: type[MaovResult],
    formula: str,
    data: Any,
    env: Mapping[str, Any] | None,
    options: dict[str, Any],
) -> Model:
    check_tol(tol := options["tol"])
    if given := [name for name in ("weights", "vcov", "cluster") if options.get(name) is not None]:
        raise LmpyError(f"Error() sets the errors' covariance, so it cannot go with {given[0]}=.")
    source, options = Source.of(data, env), options | {"drop": read_labels(options["drop"])}
    parts = read_error_formula(formula, source.dot_columns)
    chosen = {name: options[name] for name in ("subset", "offset", "na_action", "drop")}
    frame, learned = build_frame(parts.whole, source, **chosen)
    values = {node.text: value for node, value in zip(parts.whole.variables, frame.values)}
    frame = replace(frame, values=[values[node.text] for node in parts.fixed.variables])
    spec = build_spec(parts.fixed, frame, learned, options["contrasts"], options["offset"])
    design, units = design_of(spec, frame), read_units(parts.units, spec, frame, values)
    solved, approximate = least_squares(design, frame.target, None, spec.rank_rule(tol))
    report_rank(spec, solved[0], approximate, tol, True)

    shift = np.append(solved[0].shift, [fit.y_shift for fit in solved])
    whole = design.append(list(np.atleast_2d(frame.target.T))).shifted(shift)
    found = fit_strata(spec, whole, units, tol)
    if not (strata := list(found.values())):
        raise LmpyError("There is only one row, so there are no strata.")
    notes, last = balance_notes(spec, solved[0].rank, strata, units), list(found)[-1]
    outer = [whole_data(design.n)] * spec.terms.intercept
    outer += units[: units.index(last)] if last in units else units
    experiment = Experiment(parts.text, strata, mixing_of(found, spec), [], notes, [], units=outer)

    def of_response(fit: LmResult, j: int) -> StrataResult:
        fitted, own = complete_experiment(
            fit, experiment.of_response(j), units, options.get("pool")
        )
        return _as(StrataResult, fit, aov, factorization=fitted, experiment=own)

    call = describe_call(function, parts.fixed.typed, source, options)
    if len(solved) == 1:
        return of_response(LmResult(call, spec, frame, Counts.of(frame), solved[0], tol), 0)
    fit = MlmResult.build(call, spec, frame, solved, tol)
    responses = {y: of_response(one, j) for j, (y, one) in enumerate(fit.responses.items())}
    every = dict.fromkeys(note for one in responses.values() for note in one.experiment.notes)
    experiment = replace(experiment, notes=list(every))
    return _as(several, fit, function, responses=responses, experiment=experiment)
