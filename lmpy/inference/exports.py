"""Names that this package adds to the top level."""

from lmpy.inference.comparison import lrtest
from lmpy.inference.delta import delta_method
from lmpy.inference.ellipse import ellipse
from lmpy.inference.hypothesis import linear_hypothesis

__all__ = ["delta_method", "ellipse", "linear_hypothesis", "lrtest"]
