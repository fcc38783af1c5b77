"""LmResult: a fit with the feature functions bound as its methods."""

from dataclasses import dataclass

from lmpy.diagnostics.influence import influence
from lmpy.fit import Fit
from lmpy.inference.anova import anova
from lmpy.inference.covariance import vcov
from lmpy.inference.intervals import confint
from lmpy.inference.predict import predict
from lmpy.inference.summary import summary
from lmpy.inference.update import update
from lmpy.plots.diagnostic import plot
from lmpy.store.files import save


@dataclass(frozen=True, eq=False, repr=False)
class LmResult(Fit):
    """A fitted linear model. It is immutable, and each method is the function of that name.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    rank, df_residual : int
    formula : str

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> cats = datasets.load("cats")
    >>> m = lm("Hwt ~ Bwt", data=cats)
    >>> m.rank, m.df_residual
    (2, 142)
    """

    summary = summary
    confint = confint
    predict = predict
    anova = anova
    vcov = vcov
    update = update
    plot = plot
    influence = influence
    save = save
