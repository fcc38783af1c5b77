"""Names that this package adds to the top level."""

from lmpy.selection.comparison import compare
from lmpy.selection.criteria import extract_aic, mallows_cp
from lmpy.selection.single_terms import add1, drop1
from lmpy.selection.splitting import select_then_infer
from lmpy.selection.stepwise import step
from lmpy.selection.subsets.search import regsubsets
from lmpy.selection.validation import cv

__all__ = [
    "add1",
    "compare",
    "cv",
    "drop1",
    "extract_aic",
    "mallows_cp",
    "regsubsets",
    "select_then_infer",
    "step",
]
