"""Names that this package adds to the top level."""

from lmpy.plots.diagnostic import plot

__all__ = ["plot"]
