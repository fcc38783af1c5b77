"""Names that this package adds to the top level."""

from lmpy.resampling.bootstrap import bootstrap
from lmpy.resampling.result import Bootstrap
from lmpy.resampling.simulate import simulate

__all__ = ["Bootstrap", "bootstrap", "simulate"]
