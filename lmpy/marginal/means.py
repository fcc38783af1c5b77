"""emmeans(): a model's predictions, averaged over a reference grid."""

from typing import Any, Literal

from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.marginal.averaging import Averaging, Weights
from lmpy.marginal.family import Family
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.report import Settings
from lmpy.marginal.specs import Specs
from lmpy.marginal.tables import MarginalMeans, means_table
from lmpy.protocol import HasCovariance, Linear, WholeMean, needs
from lmpy.support.argument_types import ClusterLike, Names


@needs(HasCovariance, Linear, WholeMean)
def emmeans(
    model: HasCovariance,
    /,
    specs: Names,
    by: Names | None = None,
    *,
    at: Any = None,
    weights: Weights = "equal",
    type: Literal["link", "response"] = "link",
    level: float = 0.95,
    adjust: str | None = None,
    offset: float | None = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> MarginalMeans:
    """Estimated marginal means: predictions averaged over the other factors' levels.

    Parameters
    ----------
    model : fitted model
    specs : str or list of str
        The predictors to give means for: names, or a formula such as "~ a * b | c".
        "pairwise ~ a" gives the contrasts too.
    by : str or list of str, optional
        Predictors whose levels make groups, within which contrasts are taken.
    at : dict, optional
        Values for predictors. Otherwise a factor takes each level and a covariate its mean,
        or both its values if it has only two.
    weights : {"equal", "proportional", "outer", "cells", "flat"}
        How the levels that are averaged over count.
    type : {"link", "response"}
        "response" undoes a transformation of the response, such as a log.
    level : float
    adjust : str, optional
        An adjustment for multiplicity, such as "sidak".
    offset : float, optional
        The offset, in place of its value on the grid.
    vcov : str or matrix, optional
        The covariance of the coefficients, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    MarginalMeans
        A DataFrame with ``table``, ``pairs()``, ``contrast()``, ``test()``, ``cld()``,
        ``eff_size()`` and ``plot()``. A mean that is not estimable is NaN.

    Examples
    --------
    >>> from lmpy import datasets, emmeans, lm
    >>> m = lm("breaks ~ wool + tension", data=datasets.load("warpbreaks"))
    >>> emmeans(m, "tension").pairs()
     contrast estimate   SE df t.ratio p.value
     L - M       10.00 3.87 50   2.582  0.0336
     L - H       14.72 3.87 50   3.802  0.0011
     M - H        4.72 3.87 50   1.219  0.4474
    <BLANKLINE>
    Results are averaged over the levels of: wool
    P value adjustment: tukey method for comparing a family of 3 estimates
    """
    vcov = resolve_vcov(model, vcov, cluster)
    asked = Specs.read(specs, by, model.spec.learned.columns)
    settings = Settings(True, False, level, type=type)
    grid = ReferenceGrid.build(model, asked.names + asked.by, at)
    family = marginal_means(grid, *asked.on(grid), weights, offset, vcov)
    return means_table(family, settings, asked.method, adjust)


def marginal_means(
    grid: ReferenceGrid, names: list[str], by: list[str], weights: str, offset: Any, vcov: Any
) -> Family:
    """The means for each combination of the named axes."""
    averaging = Averaging(grid, names, weights)
    matrix = averaging.matrix(lambda points, n: grid.design(points, n).dense)
    return Family.of(averaging, grid.with_offset(matrix, offset), by, vcov)
