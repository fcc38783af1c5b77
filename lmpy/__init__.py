"""lmpy: R's lm for Python."""

from typing import TYPE_CHECKING, NoReturn

from lmpy import datasets, plots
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
from lmpy.estimators.aov.fit import aov, manova
from lmpy.estimators.best_subsets import regsubsets
from lmpy.estimators.by_group.lm_list import lm_list
from lmpy.estimators.chunked.fitting import lm_chunked
from lmpy.estimators.gls.fit import gls
from lmpy.estimators.in_formulas import open_models_to_formulas
from lmpy.estimators.iv.instrumented import first_stage
from lmpy.estimators.iv.ivreg import ivreg
from lmpy.estimators.lm import lm
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.load import load
from lmpy.estimators.multivariate import MlmResult
from lmpy.estimators.nls.fit import nls
from lmpy.estimators.panel.feols import feols, fixef
from lmpy.estimators.penalized.lasso import lasso
from lmpy.estimators.penalized.pcr import pcr
from lmpy.estimators.penalized.ridge import ridge
from lmpy.estimators.robust.lad import lad
from lmpy.estimators.robust.rlm import rlm
from lmpy.estimators.wls.iterative_wls import iterative_wls
from lmpy.experiments.effect_sizes import eta_squared, omega_squared
from lmpy.experiments.groups import levene_test, oneway_test
from lmpy.experiments.model_tables import model_tables
from lmpy.experiments.strata_anova import sphericity
from lmpy.inference.anova import anova
from lmpy.inference.comparison import lrtest
from lmpy.inference.delta import delta_method
from lmpy.inference.ellipse import ellipse
from lmpy.inference.extractors import (
    aic,
    bic,
    coef,
    deviance,
    df_residual,
    fitted,
    log_lik,
    nobs,
    residuals,
    sigma,
)
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.intervals import confint
from lmpy.inference.model_matrices import effects, model_frame, model_matrix
from lmpy.inference.predict import predict
from lmpy.inference.summary import summary
from lmpy.inference.update import update
from lmpy.marginal.average_effects import avg_comparisons, avg_predictions, avg_slopes
from lmpy.marginal.joint_tests import joint_tests
from lmpy.marginal.means import emmeans, emtrends
from lmpy.marginal.tukey import tukey_hsd
from lmpy.plots.diagnostic import plot
from lmpy.plots.emmip import emmip
from lmpy.printing.table import ResultTable, result_table
from lmpy.printing.tex import TeX
from lmpy.reporting.augment import augment
from lmpy.reporting.model_table import model_table
from lmpy.reporting.tidy import glance, tidy
from lmpy.resampling.bootstrap import bootstrap, simulate
from lmpy.resampling.result import Bootstrap
from lmpy.selection.criteria import compare, extract_aic, mallows_cp
from lmpy.selection.single_terms import add1, drop1
from lmpy.selection.splitting import select_then_infer
from lmpy.selection.stepwise import step
from lmpy.smoothers.lowess import lowess
from lmpy.smoothers.spline import smooth_spline
from lmpy.store.files import save
from lmpy.support.cautions import Caution
from lmpy.support.errors import FormulaError, LmpyError, LmpyWarning, NewLevelError
from lmpy.support.guesses import package_guess
from lmpy.validation.cv import cv

open_models_to_formulas()

__version__ = "0.3.0"

__all__ = [
    "Bootstrap",
    "Caution",
    "FormulaError",
    "LmResult",
    "LmpyError",
    "LmpyWarning",
    "MlmResult",
    "NewLevelError",
    "ResultTable",
    "TeX",
    "add1",
    "aic",
    "alias",
    "anova",
    "aov",
    "augment",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "bgtest",
    "bic",
    "bootstrap",
    "boxcox",
    "bptest",
    "coef",
    "collinearity",
    "compare",
    "confint",
    "cooks_distance",
    "covratio",
    "cv",
    "datasets",
    "delta_method",
    "deviance",
    "df_residual",
    "dfbeta",
    "dfbetas",
    "dffits",
    "diagnose",
    "drop1",
    "dwtest",
    "effects",
    "ellipse",
    "emmeans",
    "emmip",
    "emtrends",
    "eta_squared",
    "extract_aic",
    "feols",
    "first_stage",
    "fitted",
    "fixef",
    "glance",
    "gls",
    "hatvalues",
    "influence",
    "influence_measures",
    "iterative_wls",
    "ivreg",
    "joint_tests",
    "lad",
    "lasso",
    "levene_test",
    "linear_hypothesis",
    "lm",
    "lm_chunked",
    "lm_list",
    "load",
    "log_lik",
    "lowess",
    "lrtest",
    "mallows_cp",
    "manova",
    "model_frame",
    "model_matrix",
    "model_table",
    "model_tables",
    "most_influential",
    "ncv_test",
    "nls",
    "nobs",
    "normality_test",
    "omega_squared",
    "oneway_test",
    "outlier_test",
    "pcr",
    "plot",
    "plots",
    "predict",
    "regsubsets",
    "resettest",
    "residuals",
    "result_table",
    "ridge",
    "rlm",
    "rstandard",
    "rstudent",
    "save",
    "select_then_infer",
    "sigma",
    "simulate",
    "smooth_spline",
    "sphericity",
    "step",
    "summary",
    "tidy",
    "tukey_hsd",
    "update",
    "vcov",
    "vif",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a type checker still reports a wrong name

    def __getattr__(name: str) -> NoReturn:
        hint = package_guess(name, __all__)
        # Given the name alone, Python adds no second guess of its own.
        raise AttributeError(f"lmpy has no {name!r}.{hint}", name=name)
