"""Coefficients with their intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from lmpy.inference.intervals import coefficient_positions, confint
from lmpy.inference.standardize import standardized
from lmpy.plots import canvas as draw
from lmpy.plots.render import dodge, finish
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import HasCovariance, Model, OneResponse, offers, require
from lmpy.reporting.estimates import said_once
from lmpy.support.argument_types import Names
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_COEFFICIENTS = 200


def coefficients(
    model: Any,
    parm: Names | None = None,
    *,
    level: float = 0.95,
    standardize: bool = False,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """Plot coefficients with their confidence intervals, for one model or several.

    Parameters
    ----------
    model : fitted model, or a list or dict of them
        A dict's keys name the models. One that has no intervals, such as a lasso, gets points.
    parm : str or list of str, optional
        The coefficients. All but the intercept by default.
    level : float
    standardize : bool
        Refit each model to numeric columns of mean 0 and standard deviation 1, as `tidy` does,
        so that the sizes of the coefficients can be compared.
    ax : Axes, optional
    **options
        For `confint`, such as ``vcov="HC3"``.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, lm, plots
    >>> m = lm("mpg ~ wt + qsec", data=datasets.load("mtcars"))
    >>> [label.get_text() for label in plots.coefficients(m).axes[0].get_yticklabels()]
    ['wt', 'qsec']
    """
    check_level(level)
    models = named_models(model, "coefficients()")
    if standardize and not isinstance(options.get("vcov"), str | None):
        raise LmpyError('standardize= refits the model, so vcov= must be a name, such as "HC3".')
    fits = [standardized(fit)[0] if standardize else fit for _, fit in models]
    names = _chosen(pd.Index(dict.fromkeys(n for fit in fits for n in fit.coef_names)), parm)
    tables = [estimates_with_limits(fit, names, level, options) for fit in fits]
    panel = draw.panel(ax, size=(5.6, 1.3 + len(names) * (0.14 + 0.1 * len(tables))))
    handles = []
    for g, table in enumerate(tables):
        values = table.reindex(names).to_numpy().T
        heights = np.arange(len(names)) + dodge(g, len(tables))
        draw.intervals(panel, heights, values, color=draw.colour(g), linewidth=1.5)
        look: dict[str, Any] = {
            "color": draw.colour(g),
            "marker": draw.marker(g),
            "s": 28,
            "alpha": 1,
        }
        handles.append(draw.points(panel, values[0], heights, **look))
    draw.guide(panel, x=0)
    aliased = np.all([table["estimate"].reindex(names).isna() for table in tables], axis=0)
    draw.name_ticks(panel, "y", [f"{n} (aliased)" if a else n for n, a in zip(names, aliased)])
    panel.set_ylim(len(names) - 0.4, -0.6)
    bounded = any(table["lower"].notna().any() for table in tables)
    what = "Standardized estimate" if standardize else "Estimate"
    draw.titles(panel, x=f"{what} and {100 * level:g}% interval" if bounded else what)
    if len(models) > 1:
        draw.legend(panel, handles, [name for name, _ in models])
    return finish(panel, ax, said_once([(n, t.cautions) for (n, _), t in zip(models, tables)]))


def named_models(given: Any, asker: str) -> list[tuple[str, Any]]:
    """One model, or a list or a dict of them, each with its name in a legend."""
    if isinstance(given, Mapping):
        named = list(given.items())
    else:
        several = given if isinstance(given, list | tuple) else [given]
        named = [(f"Model {number}", model) for number, model in enumerate(several, 1)]
    if not named:
        raise LmpyError(f"{asker} needs at least one model.")
    return [(name, require(model, OneResponse, asker)) for name, model in named]


def estimates_with_limits(model: Model, names: Any, level: float, options: Any) -> ResultTable:
    """The estimates, limits and cautions of the named coefficients that the model has."""
    own = [name for name in names if name in model.coef_names]
    table = pd.DataFrame({"estimate": model.coefficients[own], "lower": np.nan, "upper": np.nan})
    if not own or not (options or offers(model, HasCovariance)):
        return result_table(table)
    limits = confint(cast(HasCovariance, model), own, level, **options)
    table[["lower", "upper"]] = limits.to_numpy()
    return result_table(table, notes=notes_of(limits))


def _chosen(names: pd.Index, parm: Any) -> pd.Index:
    if parm is not None:
        names = names[coefficient_positions(names, parm)]
    elif len(names) > 1:
        names = names.drop("(Intercept)", errors="ignore")
    if not 0 < len(names) <= MAX_COEFFICIENTS:
        raise LmpyError(
            f"This would show {len(names):,} coefficients; choose from 1 to {MAX_COEFFICIENTS} "
            "with parm=."
        )
    return names
