"""Names that this package adds to the top level."""

from lmpy.diagnostics.aliasing import alias
from lmpy.diagnostics.boxcox import boxcox
from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.inflation import vif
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
from lmpy.diagnostics.lowess import lowess
from lmpy.diagnostics.measures import influence_measures, outlier_test
from lmpy.diagnostics.normality import normality_test
from lmpy.diagnostics.report import diagnose
from lmpy.diagnostics.reset import resettest
from lmpy.diagnostics.serial import bgtest, dwtest
from lmpy.diagnostics.spline import smooth_spline
from lmpy.diagnostics.variance import bptest, ncv_test

__all__ = [
    "alias",
    "bgtest",
    "boxcox",
    "bptest",
    "collinearity",
    "cooks_distance",
    "covratio",
    "dfbeta",
    "dfbetas",
    "dffits",
    "diagnose",
    "dwtest",
    "hatvalues",
    "influence",
    "influence_measures",
    "lowess",
    "ncv_test",
    "normality_test",
    "outlier_test",
    "resettest",
    "rstandard",
    "rstudent",
    "smooth_spline",
    "vif",
]
