"""Names that this package adds to the top level."""

from lmpy.diagnostics.boxcox import boxcox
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
from lmpy.diagnostics.spline import smooth_spline

__all__ = [
    "boxcox",
    "cooks_distance",
    "covratio",
    "dfbeta",
    "dfbetas",
    "dffits",
    "hatvalues",
    "influence",
    "lowess",
    "rstandard",
    "rstudent",
    "smooth_spline",
]
