"""Coefficients with their intervals: in a column, or along the periods of an event study."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Call
from lmpy.inference.intervals import coefficient_positions, confint
from lmpy.plots import canvas, marks
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import HasCovariance, Model, OneResponse, offers, require
from lmpy.reporting.tidy import said_once, standardized_for
from lmpy.support.argument_types import Names
from lmpy.support.cautions import Note
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_COEFFICIENTS = 200
# A reference this many steps from every estimate, such as -1000 for the never treated, is a code.
_FAR_STEPS = 5
_MAX_TICKS = 14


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
    models = _named_models(model, "coefficients()")
    fits = list(models.values())
    if standardize:
        fits = [standardized_for(fit, options.get("vcov"))[0] for fit in fits]
    names = _chosen(pd.Index(dict.fromkeys(n for fit in fits for n in fit.coef_names)), parm)
    tables = [_with_limits(fit, names, level, options) for fit in fits]
    width = 5.6 if len(models) == 1 else 6.8  # with the legend, which would hide intervals inside
    panel = canvas.panel(ax, size=(width, 1.3 + len(names) * (0.14 + 0.1 * len(tables))))
    handles = []
    for g, table in enumerate(tables):
        heights = np.arange(len(names)) + marks.dodge(g, len(tables))
        handles.append(marks.estimates(panel, heights, table.reindex(names).to_numpy().T, g))
    marks.guide(panel, x=0)
    aliased = np.all([table["estimate"].reindex(names).isna() for table in tables], axis=0)
    canvas.name_ticks(panel, "y", [f"{n} (aliased)" if a else n for n, a in zip(names, aliased)])
    panel.set_ylim(len(names) - 0.4, -0.6)
    bounded = any(table["lower"].notna().any() for table in tables)
    what = "Standardized estimate" if standardize else "Estimate"
    canvas.titles(panel, x=f"{what} and {100 * level:g}% interval" if bounded else what)
    if len(models) > 1:
        canvas.legend(panel, handles, models, beside=True)
    return canvas.finish(panel, ax, _cautions(models, tables))


def _named_models(given: Any, asker: str) -> dict[Any, Any]:
    """One model, or a list or a dict of them, each with its name in a legend."""
    if not isinstance(given, Mapping):
        several = given if isinstance(given, list | tuple) else [given]
        given = {f"Model {number}": model for number, model in enumerate(several, 1)}
    if not given:
        raise LmpyError(f"{asker} needs at least one model.")
    return {name: require(model, OneResponse, asker) for name, model in given.items()}


def _cautions(names: Iterable[Any], tables: list[ResultTable]) -> list[Note]:
    return said_once([(name, table.cautions) for name, table in zip(names, tables)])


def _with_limits(model: Model, names: Any, level: float, options: Any) -> ResultTable:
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


def event_study(
    model: Any,
    term: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """Plot the coefficients of ``i(time, treated, ref=)`` or ``sunab(cohort, time)`` over time.

    It is fixest's iplot. A reference period is a hollow point at zero.

    Parameters
    ----------
    model : fitted model, or a list or dict of them
        A dict's keys name the models.
    term : str, optional
        The term, or its factor's name. The first i() or sunab() by default.
    level : float
    ax : Axes, optional
    **options
        For `confint`, such as ``cluster="state"`` or ``adjust="bonferroni"``.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from lmpy import datasets, feols, plots
    >>> deaths = datasets.load("Fatalities")
    >>> m = feols("log(fatal) ~ i(year, beertax, ref=1984) | state + year", deaths)
    >>> plots.event_study(m).axes[0].get_xlabel()
    'year'
    """
    check_level(level)
    models = _named_models(model, "event_study()")
    fits = [require(one, HasCovariance, "event_study()") for one in models.values()]
    states = [_state(fit, term) for fit in fits]
    found = [_with_limits(m, s["names"], level, options) for m, s in zip(fits, states)]
    series = [
        (", ".join([str(name)] * (len(fits) > 1) + [part] * bool(part)), table)
        for name, state, estimates in zip(models, states, found)
        for part, table in _tables(state, estimates).items()
    ]
    places, step = _places([table for _, table in series])
    panel, handles = canvas.panel(ax), []
    marks.guide(panel, y=0)
    for g, (_, table) in enumerate(series):
        table = table[table.index.isin(places.index)]
        x, fixed = places[table.index].to_numpy(), table["reference"].to_numpy()
        x = x + step * marks.dodge(g, len(series))
        values = table[["estimate", "lower", "upper"]].to_numpy().T
        handles.append(marks.estimates(panel, x[~fixed], values[:, ~fixed], g, upright=True))
        hollow = {"facecolors": "white", "edgecolors": marks.colour(g), **marks.ESTIMATE_LOOK}
        panel.scatter(x[fixed], values[0, fixed], marker=marks.marker(g), **hollow)
    every = -(-len(places) // _MAX_TICKS)
    first = list(places.index).index("0") % every if "0" in places.index else 0
    canvas.name_ticks(panel, "x", places.index[first::every], places.to_numpy()[first::every])
    response = fits[0].spec.terms.variables[0].text
    title = f"Estimate and {100 * level:g}% interval"
    canvas.titles(panel, f"Effect on {response}", states[0]["factor"], title)
    if len(series) > 1:
        canvas.legend(panel, handles, [name for name, _ in series])
    return canvas.finish(panel, ax, _cautions(models, found))


def _state(model: HasCovariance, term: str | None) -> dict[str, Any]:
    """What the chosen i() or sunab() learned."""
    terms, states = model.spec.terms, model.spec.learned.states
    nodes = [terms.variables[one[0]] for one in terms.terms if len(one) == 1]
    found = {
        node.text: states[node.text]
        for node in nodes
        if isinstance(node, Call) and node.function in ("i", "sunab")
        if "shown" in states.get(node.text, ())
    }
    if not found:
        raise LmpyError(
            "event_study() needs a model with a term such as i(year, treated, ref=2000), or "
            "sunab(cohort, year) without att = TRUE."
        )
    if term is None:
        return next(iter(found.values()))
    named = {state["factor"]: state for state in reversed(found.values())} | found
    if (text := find_variable(term, named)) is None:
        raise LmpyError(
            f"{term} is not among the model's i() and sunab() terms: {listing(list(found))}."
        )
    return named[text]


def _tables(state: dict[str, Any], estimates: ResultTable) -> dict[str, pd.DataFrame]:
    """The estimates by level: one table for each level of a second factor, if there is one."""
    values = estimates.to_numpy(copy=True)
    # Bars would lend precision to a path that turns with the choice of the column to drop.
    for caution in estimates.cautions:
        if caution.cause == "not identified":
            values[estimates.index.isin(caution.coefficients or ()), 1:] = np.nan
    parts, tables = state.get("second", {}).get("shown", [""]), {}
    levels = [one for one in state["levels"] if one in {*state["shown"], *state["references"]}]
    for k, part in enumerate(parts):
        table = pd.DataFrame(
            values[k :: len(parts)], state["shown"], ["estimate", "lower", "upper"]
        )
        table = table.reindex(levels, fill_value=0.0)
        tables[part] = table.assign(reference=table.index.isin(state["references"]))
    return tables


def _places(tables: list[pd.DataFrame]) -> tuple[pd.Series, float]:
    """Each level's place along the axis, and their least distance."""
    levels = pd.Index(dict.fromkeys(label for table in tables for label in table.index))
    numbers = pd.Series(pd.to_numeric(levels, errors="coerce"), levels, dtype=float).sort_values()
    if numbers.hasnans:
        return pd.Series(np.arange(len(levels), dtype=float), levels), 1.0
    estimated = {
        label for t in tables for label in t.index[~t["reference"] & t["estimate"].notna()]
    }
    numbers = numbers[np.isfinite(numbers)]
    step = float(numbers.diff().min()) if len(numbers) > 1 else 1.0
    known = numbers[numbers.index.isin(estimated)]
    near = numbers.between(known.min() - _FAR_STEPS * step, known.max() + _FAR_STEPS * step)
    return numbers[near] if near.any() else numbers, step
