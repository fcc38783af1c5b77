"""Names that this package adds to the top level."""

from lmpy.inference.marginal.emmip import emmip
from lmpy.inference.marginal.means import emmeans
from lmpy.inference.marginal.trends import emtrends
from lmpy.inference.marginal.tukey import tukey_hsd
from lmpy.reporting.augment import augment
from lmpy.reporting.glance import glance
from lmpy.reporting.model_table import model_table
from lmpy.reporting.tidy import tidy

__all__ = [
    "augment",
    "emmeans",
    "emmip",
    "emtrends",
    "glance",
    "model_table",
    "tidy",
    "tukey_hsd",
]
