"""What users see of a model: a few attributes, and every function of one model as its method."""

import dis
import sys
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import pandas as pd

from lmpy.covariance.request import vcov
from lmpy.diagnostics.boxcox import boxcox
from lmpy.diagnostics.collinearity import alias, collinearity, vif
from lmpy.diagnostics.influence import (
    cooks_distance,
    covratio,
    dfbeta,
    dfbetas,
    dffits,
    hatvalues,
    influence,
    rstandard,
    rstudent,
)
from lmpy.diagnostics.measures import influence_measures, most_influential, outlier_test
from lmpy.diagnostics.normality import normality_test
from lmpy.diagnostics.report import diagnose
from lmpy.diagnostics.reset import resettest
from lmpy.diagnostics.serial import bgtest, dwtest
from lmpy.diagnostics.variance import bptest, ncv_test
from lmpy.experiments.groups import levene_test
from lmpy.experiments.model_tables import model_tables
from lmpy.experiments.strata_anova import sphericity
from lmpy.inference.anova import anova
from lmpy.inference.comparison import lrtest
from lmpy.inference.delta import delta_method
from lmpy.inference.ellipse import ellipse
from lmpy.inference.extractors import aic, bic, coef, deviance, fitted, log_lik, nobs, sigma
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.intervals import confint
from lmpy.inference.model_matrices import effects, model_frame, model_matrix
from lmpy.inference.predict import predict
from lmpy.inference.summary import Summary, summary
from lmpy.inference.summary_layout import lm_layout
from lmpy.inference.update import update
from lmpy.marginal.average_effects import avg_comparisons, avg_predictions, avg_slopes
from lmpy.marginal.joint_tests import joint_tests
from lmpy.marginal.means import emmeans, emtrends
from lmpy.marginal.tukey import tukey_hsd
from lmpy.plots.diagnostic import plot
from lmpy.plots.emmip import emmip
from lmpy.printing.document import Part
from lmpy.protocol import UNMEASURED, Goodness, LeastSquares, Model, applies, require
from lmpy.reporting.augment import augment
from lmpy.reporting.maketables import MaketablesPlugIn
from lmpy.reporting.tidy import glance, tidy
from lmpy.resampling.bootstrap import bootstrap, simulate
from lmpy.selection.criteria import extract_aic, mallows_cp
from lmpy.selection.single_terms import add1, drop1
from lmpy.selection.splitting import select_then_infer
from lmpy.selection.stepwise import step
from lmpy.selection.subsets import Subsets, best_subsets
from lmpy.store.files import save
from lmpy.support.guesses import model_guess
from lmpy.validation.cv import cv

_ATTRIBUTES = (
    "coefficients",
    "residuals",
    "fitted_values",
    "rank",
    "df_residual",
    "formula",
    "r_squared",
    "adj_r_squared",
)


def _refuse_call(name: str, instead: str) -> None:
    """Say what to type if the attribute that is being read is about to be called.

    The value cannot say so itself: pandas would call a callable Series in `assign` and `loc`. So
    this asks whether the reader's instruction is the one that Python compiles for `m.name(...)`.
    """
    reader = sys._getframe(2)
    code, place = reader.f_code.co_code, reader.f_lasti
    while dis.opname[code[place]] == "CACHE":
        place -= 2
    if sys.version_info >= (3, 12):
        is_call = dis.opname[code[place]] == "LOAD_ATTR" and code[place + 1] & 1
    else:
        is_call = dis.opname[code[place]] == "LOAD_METHOD"
    if is_call:
        raise TypeError(f"{name} is an attribute, so it takes no parentheses. Use {instead}.")


class Result(MaketablesPlugIn, Model):
    """The base of what every estimator returns. Each method is the function of that name."""

    own_attributes: ClassVar[tuple[str, ...]] = ()
    """The estimator's public names beyond those of every model."""

    add1 = add1
    aic = aic
    alias = alias
    anova = anova
    augment = augment
    avg_comparisons = avg_comparisons
    avg_predictions = avg_predictions
    avg_slopes = avg_slopes
    bgtest = bgtest
    bic = bic
    bootstrap = bootstrap
    boxcox = boxcox
    bptest = bptest
    coef = coef
    collinearity = collinearity
    confint = confint
    cooks_distance = cooks_distance
    covratio = covratio
    cv = cv
    delta_method = delta_method
    deviance = deviance
    dfbeta = dfbeta
    dfbetas = dfbetas
    dffits = dffits
    diagnose = diagnose
    drop1 = drop1
    dwtest = dwtest
    effects = effects
    ellipse = ellipse
    emmeans = emmeans
    emmip = emmip
    emtrends = emtrends
    extract_aic = extract_aic
    fitted = fitted
    glance = glance
    hatvalues = hatvalues
    influence = influence
    influence_measures = influence_measures
    joint_tests = joint_tests
    levene_test = levene_test
    linear_hypothesis = linear_hypothesis
    log_lik = log_lik
    lrtest = lrtest
    mallows_cp = mallows_cp
    model_frame = model_frame
    model_matrix = model_matrix
    model_tables = model_tables
    most_influential = most_influential
    ncv_test = ncv_test
    nobs = nobs
    normality_test = normality_test
    outlier_test = outlier_test
    plot = plot
    predict = predict
    resettest = resettest
    rstandard = rstandard
    rstudent = rstudent
    save = save
    select_then_infer = select_then_infer
    sigma = sigma
    simulate = simulate
    sphericity = sphericity
    step = step
    summary = summary
    tidy = tidy
    tukey_hsd = tukey_hsd
    update = update
    vcov = vcov
    vif = vif

    def regsubsets(self, **options: Any) -> Subsets:
        """The best subsets of the fit's columns. The options are those of `lmpy.regsubsets`."""
        return best_subsets(require(self, LeastSquares, "regsubsets()"), self.call, **options)

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients by name, with NaN for aliased columns."""
        _refuse_call("coefficients", "m.coefficients, or coef(m)")
        return super().coefficients

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values, labelled by the data's index."""
        _refuse_call("residuals", 'm.residuals, or for another kind residuals(m, type="pearson")')
        return super().residuals

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted values, labelled by the data's index."""
        _refuse_call("fitted_values", "m.fitted_values, or fitted(m)")
        return super().fitted_values

    @property
    def r_squared(self) -> float:
        """The share of the response's sum of squares that the fit explains."""
        _refuse_call("r_squared", "m.r_squared")
        return self._measured.r_squared

    @property
    def adj_r_squared(self) -> float:
        """R-squared, adjusted for the number of coefficients."""
        _refuse_call("adj_r_squared", "m.adj_r_squared")
        return self._measured.adj_r_squared

    @property
    def _measured(self) -> Goodness:
        if self.goodness is UNMEASURED:
            raise AttributeError  # __getattr__ gives the message
        return self.goodness

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        return lm_layout(summary, digits, stars)

    def __dir__(self) -> list[str]:
        methods = [name for name in METHODS if applies(vars(Result)[name], self)]
        # Whether these exist is known without computing them, bar the measures of fit.
        known = [name for name in _ATTRIBUTES if hasattr(type(self), name)]
        if self.goodness is UNMEASURED:
            known = [name for name in known if not name.endswith("r_squared")]
        return sorted({*methods, *known, *self.own_attributes})

    if not TYPE_CHECKING:  # so that a type checker still reports a wrong name

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or "call" not in vars(self):
                raise AttributeError(name)
            hint = model_guess(name, dir(self))
            raise AttributeError(f"A fit by {self.call.name}() has no {name!r}.{hint}", name=name)


METHODS = (
    *(name for name, f in vars(Result).items() if callable(f) and f.__module__ != __name__),
    "regsubsets",
)
