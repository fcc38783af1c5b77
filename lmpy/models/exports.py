"""Names that this package adds to the top level."""

from lmpy.models.penalized.lasso import lasso
from lmpy.models.penalized.pcr import pcr
from lmpy.models.penalized.ridge import ridge
from lmpy.models.robust.lad import lad
from lmpy.models.robust.rlm import rlm
from lmpy.models.variance.iterative_wls import iterative_wls

__all__ = ["iterative_wls", "lad", "lasso", "pcr", "ridge", "rlm"]
