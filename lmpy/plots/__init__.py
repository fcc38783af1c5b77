"""Every plot, as a function that returns a matplotlib Figure."""

from lmpy.plots.coefficient_plot import coefficients, event_study
from lmpy.plots.diagnostic import plot
from lmpy.plots.distribution import histogram, pp, qq
from lmpy.plots.ellipses import ellipses
from lmpy.plots.emmip import emmip
from lmpy.plots.fitted_curves import fitted_curve
from lmpy.plots.influence_plots import cooks_distance, dfbetas, influence, leverage, rstudent, sigma
from lmpy.plots.residual_plots import lineup, residual_lag, residual_map, residuals
from lmpy.plots.result_plots import boxcox
from lmpy.plots.scatter_matrix import pairs
from lmpy.plots.straight_lines import abline
from lmpy.plots.term_plots import added_variable, component_residual

__all__ = [
    "abline",
    "added_variable",
    "boxcox",
    "coefficients",
    "component_residual",
    "cooks_distance",
    "dfbetas",
    "ellipses",
    "emmip",
    "event_study",
    "fitted_curve",
    "histogram",
    "influence",
    "leverage",
    "lineup",
    "pairs",
    "plot",
    "pp",
    "qq",
    "residual_lag",
    "residual_map",
    "residuals",
    "rstudent",
    "sigma",
]
