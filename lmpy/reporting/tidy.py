"""tidy() and glance(): a result's estimates, or its measures of fit, under broom's column names.

A result that is no model joins `tidy` by a method `_tidy(level)`, where `level` is None unless
limits are asked for. One that takes tidy's other options, or has measures of fit, has a method
`tidy` or `glance` of its own.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.inference.extractors import aic, bic, deviance, log_lik
from lmpy.inference.intervals import confint
from lmpy.inference.standardize import standardized
from lmpy.inference.summary import Summaries, Summary, summary
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import (
    UNMEASURED,
    HasCovariance,
    HasLikelihood,
    HasScale,
    HasSquares,
    Model,
    needs,
    offers,
    require,
    usual,
)
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.checks import SeedLike, check_level
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing


@needs()
def tidy(
    x: Any,
    /,
    conf_int: bool = False,
    conf_level: float = 0.95,
    *,
    exponentiate: bool = False,
    standardize: bool = False,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    seed: SeedLike = None,
) -> ResultTable:
    """A result as a plain table, with broom's columns in snake_case.

    Parameters
    ----------
    x : result
        Any fitted model or its summary, a bootstrap, an anova table, a test, marginal means,
        their contrasts, or the result of `tukey_hsd`.
    conf_int : bool
        Add conf_low and conf_high.
    conf_level : float
    exponentiate : bool
        Give exp of a model's estimates and limits, as suits a log response.
    standardize : bool
        Write a model with each numeric variable at mean 0 and standard deviation 1. The fit
        stays the same, so a variable is not centred where that would change it.
    vcov : str or matrix, optional
        The covariance for a model, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
    seed : int, optional
        For intervals that come from resampling, as those of `lad` do.

    Returns
    -------
    DataFrame
        For a model: term, estimate, and whichever of std_error, statistic and p_value it has.
        An aliased coefficient is NaN. Several responses add a first column, response.

    Examples
    --------
    >>> from lmpy import datasets, lm, tidy
    >>> tidy(lm("Hwt ~ Bwt", data=datasets.load("cats"))).round(3)
              term  estimate  std_error  statistic  p_value
    0  (Intercept)    -0.357      0.692     -0.515    0.607
    1          Bwt     4.034      0.250     16.119    0.000
    """
    check_level(conf_level)
    level = conf_level if conf_int else None
    options: Any = {"exponentiate": exponentiate, "vcov": vcov, "cluster": cluster, "seed": seed}
    if standardize:
        refitted, note = standardized_for(x, vcov)
        table = usual(tidy)(refitted, conf_int, conf_level, **options)
        table.notes = [note, *notes_of(table)]
        return table
    if isinstance(x, Summaries):
        tables = {y: tidy(one, conf_int, conf_level, **options) for y, one in x.items()}
        return stacked(tables, "response")
    if isinstance(x, Model | Summary):
        return _of_model(summary_of(x, vcov, cluster, conf_level), level, exponentiate, seed)
    if exponentiate or vcov is not None or cluster is not None:
        raise LmpyError(f"exponentiate= and vcov= are for models, not {type(x).__name__}.")
    if hasattr(type(x), "_tidy"):
        return cast(ResultTable, x._tidy(level))
    if not _is_test(x):
        raise LmpyError(
            "tidy() needs a model, a summary, an anova table, a test, a bootstrap or marginal "
            f"means, not {type(x).__name__}."
        )
    if level is not None:
        raise LmpyError(f"conf_int= is for models, bootstraps and means, not {type(x).__name__}.")
    return _of_test(x)


def standardized_for(x: Any, vcov: Vcov) -> tuple[Model, str]:
    """A model in standard units, to be read under `vcov`, and a sentence that says so."""
    if not isinstance(vcov, str | None):
        raise LmpyError('standardize= refits the model, so vcov= must be a name, such as "HC3".')
    return standardized(require(x, Model, "standardize="))


def _of_model(found: Summary, level: float | None, exponentiate: bool, seed: Any) -> ResultTable:
    columns = found.columns
    if level is not None:
        columns["conf_low"], columns["conf_high"] = limits_of(found, level, seed)
    if exponentiate:
        with np.errstate(over="ignore"):
            for name in columns.keys() & {"estimate", "conf_low", "conf_high"}:
                columns[name] = np.exp(columns[name])
    terms = np.array(found.model.coef_names, dtype=object)
    return result_table({"term": terms, **columns}, notes=found.table_notes("term"))


def _is_test(x: Any) -> bool:
    return all(np.ndim(getattr(x, name, ())) == 0 for name in ("statistic", "p_value"))


def _of_test(test: Any) -> ResultTable:
    row = {"statistic": test.statistic, "p_value": test.p_value}
    if isinstance(df := getattr(test, "df", None), tuple):
        row |= {"df1": df[0], "df2": df[1]}
    elif df is not None:
        row["parameter"] = df
    for name in ("method", "alternative"):
        if text := getattr(test, name, None):
            row[name] = text
    return result_table([row], notes=notes_of(test))


@needs()
def glance(x: Any, /, *, vcov: Vcov = None, cluster: ClusterLike | None = None) -> ResultTable:
    """A model's measures of fit as one row, with broom's columns in snake_case.

    Parameters
    ----------
    x : fitted model, summary or test
    vcov : str or matrix, optional
        For a model from `lm`: the covariance behind the F statistic and its p-value.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        For least squares: r_squared, adj_r_squared, sigma, statistic, p_value, df, log_lik, aic,
        bic, deviance, df_residual and nobs. Other estimators give the measures that they have.
        Clustered errors add n_clusters, which under several ways is the fewest. Instruments add
        first_stage_f, which with several endogenous regressors is the smallest conditional F.
        Several responses give a row each.

    Examples
    --------
    >>> from lmpy import datasets, glance, lm
    >>> row = glance(lm("Hwt ~ Bwt", data=datasets.load("cats")))
    >>> row[["r_squared", "sigma", "aic", "nobs"]].round(3)
       r_squared  sigma      aic  nobs
    0      0.647  1.452  520.122   144
    """
    if isinstance(x, Summaries):
        tables = {y: glance(one, vcov=vcov, cluster=cluster) for y, one in x.items()}
        return stacked(tables, "response")
    if isinstance(x, Model | Summary):
        found = summary_of(x, vcov, cluster)
        return result_table([measures_of(found)], notes=_glance_notes(found))
    if vcov is not None or cluster is not None:
        raise LmpyError(f"vcov= and cluster= are for models, not {type(x).__name__}.")
    if not _is_test(x):
        raise LmpyError(f"glance() needs a fitted model, not {type(x).__name__}.")
    return _of_test(x)


def _glance_notes(found: Summary) -> list[Note]:
    """The method line, and the cautions about the test of all the terms."""
    lines = [] if found.covariance is None else found.covariance.method_lines
    overall = found.overall_test
    return [*lines, *(cautions_among(found.model.notes) if overall is None else overall.cautions)]


def measures_of(found: Summary, tested: bool = True, fully: bool = True) -> dict[str, Any]:
    """The measures of fit that the model has, by name, with its F test if `tested`.

    Unless they are wanted `fully`, the likelihood and the deviance are left out.
    """
    model, row = found.model, dict[str, Any]()
    if measured := model.goodness is not UNMEASURED:
        row |= {"r_squared": found.r_squared, "adj_r_squared": found.adj_r_squared}
    if offers(model, HasScale):
        row["sigma"] = found.sigma
    if measured and tested:
        f = found.fstatistic
        test = [math.nan] * 3 if f is None else [f.value, float(f_p_value(*f)), f.numdf]
        row |= zip(("statistic", "p_value", "df"), test)
    row |= model.measures()
    if "first_stage_f" in found.extras:
        row["first_stage_f"] = found.first_stage_f
    if fully and offers(model, HasLikelihood):
        row |= {"log_lik": log_lik(model), "aic": aic(model), "bic": bic(model)}
    if fully and offers(model, HasSquares):
        row["deviance"] = deviance(model)
    if offers(model, HasCovariance):
        row["df_residual"] = model.df_residual
    row["nobs"] = model.counts.n_obs
    if ways := clusters_in(found.vcov_kind):
        row["n_clusters"] = min(count for _, count in ways)
    return row


def clusters_in(kind: str | None) -> tuple[tuple[str, int], ...]:
    """Each way of clustering and its count, from the phrase that even a saved fit keeps."""
    found = re.findall(
        r"(?:clustered by |(?<=clusters\)) and )(.+?) \(([\d,]+) clusters\)", kind or ""
    )
    return tuple((name, int(count.replace(",", ""))) for name, count in found)


def summary_of(x: Model | Summary, vcov: Vcov, cluster: Any, level: float = 0.95) -> Summary:
    """A model's summary, with intervals at a level. A summary stands for itself."""
    if isinstance(x, Model):
        x = usual(summary)(cast(Model, x), vcov=vcov, cluster=cluster)
    elif vcov is not None or cluster is not None:
        raise LmpyError("vcov= and cluster= need a model; a summary has its covariance already.")
    if x.inference is None or x.inference.level == level:
        return x
    return replace(x, inference=replace(x.inference, level=level))


def limits_of(found: Summary, level: float, seed: SeedLike = None) -> Array:
    """A row of lower and a row of upper limits: those of `confint` under the same covariance."""
    model = require(found.model, HasCovariance, "A confidence interval")
    if found.inference is None:
        return np.asarray(confint(model, level=level, seed=seed)).T
    # A classical covariance was asked for, where the model's own default is another.
    is_own = not found.vcov_kind and all(part is None for part in model.covariance_request)
    type = model.interval_types(None if is_own else found.covariance)[0]
    own = (
        None if type == "wald" else model.own_limits(type, np.arange(len(model.coef_array)), level)
    )
    return found.inference.limits if own is None else own


def said_once(notes: Sequence[tuple[Any, Iterable[Note]]]) -> list[Note]:
    """Each of some fits' notes once, with the labels of those that have it unless all do."""
    concerned: dict[Note, list[Any]] = {}
    for label, own in notes:
        for note in dict.fromkeys(own):
            concerned.setdefault(note, []).append(label)
    return [
        note if len(labels) == len(notes) else _with_labels(note, labels)
        for note, labels in concerned.items()
    ]


def _with_labels(note: Note, labels: list[Any]) -> Note:
    text = f"For {listing(list(dict.fromkeys(labels)), 12)}: {note}"
    return text if isinstance(note, str) else replace(note, text=text)


def stacked(tables: Mapping[Any, pd.DataFrame], name: str) -> ResultTable:
    """The tables one below the other, after a first column `name` that holds their keys."""
    whole = pd.concat(map(pd.DataFrame, tables.values()), ignore_index=True)
    whole.insert(0, name, [key for key, table in tables.items() for _ in range(len(table))])
    return result_table(whole, notes=said_once([(k, notes_of(t)) for k, t in tables.items()]))
