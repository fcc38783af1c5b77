"""Names that this package adds to the top level."""

from lmpy.models.gls.fit import gls
from lmpy.models.nls.fit import nls
from lmpy.models.penalized.lasso import lasso
from lmpy.models.penalized.pcr import pcr
from lmpy.models.penalized.ridge import ridge
from lmpy.models.robust.lad import lad
from lmpy.models.robust.rlm import rlm
from lmpy.models.variance.iterative_wls import iterative_wls

__all__ = ["gls", "iterative_wls", "lad", "lasso", "nls", "pcr", "ridge", "rlm"]
