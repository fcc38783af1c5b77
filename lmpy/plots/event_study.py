"""The event-study plot: the coefficients of an i() or sunab() term along its levels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.design.variables import find_variable
from lmpy.formula.nodes import Call
from lmpy.plots import canvas as draw
from lmpy.plots.coefficient_plot import estimates_with_limits, named_models
from lmpy.plots.render import dodge, finish
from lmpy.printing.table import ResultTable
from lmpy.protocol import HasCovariance, require
from lmpy.reporting.estimates import said_once
from lmpy.support.checks import check_level
from lmpy.support.errors import LmpyError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A reference this many steps from every estimate, such as -1000 for the never treated, is a code.
_FAR_STEPS = 5
_MAX_TICKS = 14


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
    models = named_models(model, "event_study()")
    fits = [require(one, HasCovariance, "event_study()") for _, one in models]
    states = [_state(fit, term) for fit in fits]
    found = [estimates_with_limits(m, s["names"], level, options) for m, s in zip(fits, states)]
    series = [
        (", ".join([str(name)] * (len(fits) > 1) + [part] * bool(part)), table)
        for (name, _), state, estimates in zip(models, states, found)
        for part, table in _tables(state, estimates).items()
    ]
    places, step = _places([table for _, table in series])
    panel, handles = draw.panel(ax), []
    draw.guide(panel, y=0)
    for g, (_, table) in enumerate(series):
        table = table[table.index.isin(places.index)]
        x, fixed = places[table.index].to_numpy(), table["reference"].to_numpy()
        x = x + step * dodge(g, len(series))
        estimate, *_ = values = table[["estimate", "lower", "upper"]].to_numpy().T
        bars: dict[str, Any] = {"upright": True, "color": draw.colour(g), "linewidth": 1.5}
        draw.intervals(panel, x[~fixed], values[:, ~fixed], **bars)
        look: dict[str, Any] = {"marker": draw.marker(g), "s": 28, "alpha": 1, "zorder": 3}
        handles.append(
            draw.points(panel, x[~fixed], estimate[~fixed], color=draw.colour(g), **look)
        )
        panel.scatter(
            x[fixed], estimate[fixed], facecolors="white", edgecolors=draw.colour(g), **look
        )
    every = -(-len(places) // _MAX_TICKS)
    first = list(places.index).index("0") % every if "0" in places.index else 0
    draw.name_ticks(panel, "x", places.index[first::every], places.to_numpy()[first::every])
    response = fits[0].spec.terms.variables[0].text
    title = f"Estimate and {100 * level:g}% interval"
    draw.titles(panel, f"Effect on {response}", states[0]["factor"], title)
    if len(series) > 1:
        draw.legend(panel, handles, [name for name, _ in series])
    return finish(panel, ax, said_once([(n, t.cautions) for (n, _), t in zip(models, found)]))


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
