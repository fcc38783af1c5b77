"""model_table(): several models side by side, as a paper sets them."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lmpy.inference.summary import Summaries, Summary
from lmpy.marginal.specs import as_list
from lmpy.printing.cells import Cell
from lmpy.printing.grid import Column, Grid
from lmpy.printing.paper import PaperTable
from lmpy.protocol import UNMEASURED, ResampledCovariance, SeveralResponses, is_ordinary_fit, offers
from lmpy.reporting.cells import MEASURES, STATISTICS, Style
from lmpy.reporting.estimates import has_estimates, limits_of, said_once, summary_of
from lmpy.reporting.glance import measures_of
from lmpy.reporting.rows import Rows
from lmpy.reporting.several_fits import SeveralFits
from lmpy.reporting.titles import Titles
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, note_texts
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError

StatisticName: TypeAlias = Literal["std_error", "statistic", "p_value", "conf_int"]
_Line: TypeAlias = tuple[str, list[str]]
"""A row below the coefficients: its label, and a cell for each fit."""

_USUAL_MEASURES = ("nobs", "r_squared", "adj_r_squared", "within_r_squared", "sigma")
_USUAL_STARS = (0.05, 0.01, 0.001)
_USUAL_STATISTICS = {"long": ["std_error"], "wide": ["std_error", "conf_int", "p_value"]}
_FACTORS = "Yes marks a factor that is in the model, though its coefficients may not be shown."


class _Entry(NamedTuple):
    """One response of the model at `position`."""

    position: int
    heading: str
    response: str
    fit: Summary
    limits: Array | None = None


def model_table(
    *models: Any,
    names: Sequence[str] | None = None,
    vcov: Any = None,
    cluster: Any = None,
    layout: Literal["long", "wide"] = "long",
    statistic: StatisticName | Sequence[StatisticName] | Literal["auto"] | None = "auto",
    conf_level: float = 0.95,
    stars: bool | Sequence[float] = True,
    digits: int | None = None,
    keep: Any = None,
    omit: Any = None,
    rename: Mapping[str, str] | None = None,
    measures: Any = _USUAL_MEASURES,
    add_rows: Mapping[str, Any] | None = None,
    caption: str | None = None,
    label: str | None = None,
    notes: Any = None,
) -> PaperTable:
    """Set several models side by side.

    Parameters
    ----------
    *models : fitted models or their summaries
        Or one list of them, or one dict of them by name. Each must have standard errors.
    names : list of str, optional
        The columns' headings; by default (1), (2) and so on.
    vcov : str, matrix or list of these, optional
        The covariance for every model, or a list with one for each. The notes say which.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
    layout : {"long", "wide"}
        Whether an estimate's statistics go below it, or beside it in columns of their own.
    statistic : {"std_error", "statistic", "p_value", "conf_int"}, list of these, or None
        What goes with each estimate: by default its error, and if wide its interval and p too.
    conf_level : float
    stars : bool or list of float
        The p-values below which an estimate gets one more star: by default 0.05, 0.01, 0.001.
    digits : int, optional
        The decimals, by default 3. An estimate and its error get more if either is small.
    keep, omit : str or list of str, optional
        The coefficients to show, in this order, or to leave out. A term stands for all of its.
        A factor that is left out, or that a model absorbs, gets a row of Yes and No.
    rename : dict, optional
        Titles for variables, terms, coefficients and responses. A variable's title is carried
        into its levels, transforms and interactions.
    measures : list of str
        Columns of `glance` to show at the foot.
    add_rows : dict, optional
        Rows of your own, by label: a list with an entry for each model, or one entry for all.
    caption, label : str, optional
        The title, and the key for LaTeX's cross-references.
    notes : str or list of str, optional
        More lines for below the table.

    Returns
    -------
    PaperTable
        It prints as text, and has ``to_latex()``, ``to_html()``, ``to_markdown()``,
        ``to_docx(path)`` and ``to_excel(path)``.

    Examples
    --------
    >>> from lmpy import datasets, lm, model_table
    >>> cats = datasets.load("cats")
    >>> model_table(lm("Hwt ~ Bwt", cats), lm("Hwt ~ Bwt + Sex", cats), keep="Bwt", measures="nobs")
    ==================================
                     (1)        (2)
                     Hwt        Hwt
    ----------------------------------
    Bwt            4.034***   4.076***
                  (0.250)    (0.295)
    ----------------------------------
    Sex               No        Yes
    ----------------------------------
    Observations     144        144
    ==================================
    Standard errors in parentheses.
    * p < 0.05, ** p < 0.01, *** p < 0.001
    Yes marks a factor that is in the model, though its coefficients may not be shown.
    """
    style, titles = _style(layout, statistic, conf_level, stars, digits), Titles(rename)
    entries = list(_read_models(models, names, vcov, cluster, conf_level))
    fits = [entry.fit for entry in entries]
    rows = Rows.of(fits)
    shown = rows.choose(fits, keep, omit)
    terms = {row: term for own in reversed(rows.terms) for row, term in own.items()}
    labels = [titles.coefficient(name, terms.get(row)) for row, name in enumerate(rows.names)]
    variables = {node.text: node for fit in fits for node in fit.model.spec.terms.variables}
    factors = [
        (titles.factor(name, variables), [style.measure("", has) for has in included])
        for name, included in rows.unseen_factors(fits, shown).items()
    ]
    entries = [entry._replace(response=titles.expression(entry.response)) for entry in entries]
    titles.check()
    measured = _measure_lines(fits, measures, style)
    sections = [factors + _own_lines(add_rows, entries, style), list(measured.values())]
    places = [[place.get(row) for row in shown] for place in rows.places]
    if "conf_int" in style.statistics:
        entries = [entry._replace(limits=limits_of(entry.fit, conf_level)) for entry in entries]
    grid = _grid(entries, places, [labels[row] for row in shown], sections, style)
    below = [*style.legend(), *([_FACTORS] if factors else [])]
    said = [(e.heading, _notes(e.fit, place, list(measured))) for e, place in zip(entries, places)]
    below += note_texts(said_once(said))
    return PaperTable(grid, caption, label, [*below, *map(str, as_list(notes))])


def _notes(fit: Summary, place: list[int | None], measures: list[str]) -> list[Note]:
    """The notes on one column, which shows the coefficients at `place`, and these measures."""
    model, inference, shown = fit.model, fit.inference, [i for i in place if i is not None]
    assert inference is not None
    covariance = inference.estimates.covariance
    said = covariance.method_lines
    said += covariance.df_notes(np.asarray(inference.df)[shown]) if covariance.shows_df else []
    said += inference.cautions(rows=shown)
    said += [note for note in model.notes if isinstance(note, str)]
    if not is_ordinary_fit(model):
        said.append(f"Fitted by {model.call.name}.")
    has_r_squared = model.goodness is not UNMEASURED and any("r_squared" in m for m in measures)
    if has_r_squared and model.is_uncentred:
        said.append("With no intercept, R-squared is uncentred.")
    if np.isnan(inference.values[shown]).any():
        said.append("NA marks an aliased coefficient.")
    return said


def _style(layout: str, statistic: Any, level: float, stars: Any, digits: Any) -> Style:
    check_choice("layout", layout, tuple(_USUAL_STATISTICS))
    statistics = _USUAL_STATISTICS[layout] if statistic == "auto" else as_list(statistic)
    for name in statistics:
        check_choice("statistic", name, tuple(STATISTICS))
    check_level(level)
    if not (digits is None or isinstance(digits, int) and 0 <= digits <= 15):
        raise LmpyError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    bounds = _USUAL_STARS if stars is True else as_list(stars or None)
    if not all(isinstance(bound, Real) and 0 < float(bound) < 1 for bound in bounds):
        raise LmpyError(f"stars must be True, False or a list of p-values, not {stars!r}.")
    return Style(statistics, level, sorted(set(bounds), reverse=True), digits, layout == "wide")


def _read_models(
    models: Any, names: Any, vcov: Any, cluster: Any, level: float
) -> Iterator[_Entry]:
    """What each column is about. Several responses take a column each."""
    if len(models) == 1 and isinstance(models[0], Mapping):
        fits: Any = models[0]
        labels = fits.labels[fits.fitted_places] if isinstance(fits, SeveralFits) else fits
        models, names = [models[0][label] for label in labels], names or list(labels)
    elif len(models) == 1 and isinstance(models[0], list | tuple):
        models = models[0]
    if not models:
        raise LmpyError("model_table() needs at least one model.")
    names = [f"({i + 1})" for i in range(len(models))] if names is None else as_list(names)
    covariances = vcov if isinstance(vcov, list | tuple) else [vcov] * len(models)
    for argument, given in (("names", names), ("vcov", covariances)):
        if len(given) != len(models):
            raise LmpyError(f"{argument} has {len(given)} entries for {len(models)} models.")
    for i, (model, name, covariance) in enumerate(zip(models, names, covariances)):
        fits = model.responses if offers(model, SeveralResponses) else {"": model}
        for response, one in (model if isinstance(model, Summaries) else fits).items():
            fit = _with_errors(one, name, covariance, cluster, level)
            yield _Entry(i, str(name), response or fit.model.spec.terms.variables[0].text, fit)


def _with_errors(model: Any, name: str, vcov: Any, cluster: Any, level: float) -> Summary:
    if not has_estimates(model):
        raise LmpyError(f"Model {name} is a {type(model).__name__}, not a fitted model.")
    fit = summary_of(model, vcov, cluster, level)
    if fit.covariance is None:
        estimator = fit.model.call.name
        hint = (
            ' Pass model.summary(se="boot") instead.'
            if offers(fit.model, ResampledCovariance)
            else ""
        )
        raise LmpyError(f"Model {name}, from {estimator}(), has no standard errors.{hint}")
    return fit


def _measure_lines(fits: list[Summary], measures: Any, style: Style) -> dict[str, _Line]:
    """Those of the measures that some model has."""
    names = as_list(measures)
    tested = any(name in ("statistic", "p_value", "df") for name in names)
    rows = [measures_of(fit, tested) for fit in fits]
    for name in names:
        check_choice("measures", name, [*MEASURES, *(key for row in rows for key in row)])
    return {
        name: (MEASURES.get(name, name), [style.measure(name, row.get(name)) for row in rows])
        for name in names
        if any(name in row for row in rows)
    }


def _own_lines(add_rows: Any, entries: list[_Entry], style: Style) -> list[_Line]:
    if not isinstance(add_rows, Mapping | None):
        raise LmpyError('add_rows must be a dict of rows, such as {"Controls": ["No", "Yes"]}.')
    lines, models = [], entries[-1].position + 1
    for label, given in (add_rows or {}).items():
        if isinstance(given, Mapping | set):
            raise LmpyError(f"add_rows needs a list for {label!r}, in the order of the models.")
        values = as_list(given) or [None]
        if len(values) == models:
            values = [values[entry.position] for entry in entries]
        elif values[0] is given or given is None:
            values *= len(entries)
        elif len(values) != len(entries):
            raise LmpyError(f"add_rows has {len(values)} entries in {label!r} for {models} models.")
        lines.append((str(label), [style.measure("", value) for value in values]))
    return lines


def _grid(
    entries: list[_Entry],
    places: list[list[int | None]],
    titles: list[str],
    sections: list[list[_Line]],
    style: Style,
) -> Grid:
    """The coefficients, then each section of lines below a rule."""
    labels = [] if style.is_wide else [""]  # for the responses
    rules = [len(labels)]
    labels += [text for title in titles for text in (title, *[""] * (style.lines - 1))]
    for section in sections:
        rules.append(len(labels))
        labels += [label for label, _ in section]
    arrange, columns = _beside if style.is_wide else _below, []
    for j, (entry, place) in enumerate(zip(entries, places)):
        foot = [cells[j] for section in sections for _, cells in section]
        columns += arrange(
            entry, *style.coefficient_cells(entry.fit, entry.limits, place), foot, style
        )
    return Grid(columns, labels, gap=2, rules=rules)


def _below(
    entry: _Entry, rows: list[list[str]], stars: list[str], foot: list[str], style: Style
) -> list[Column]:
    cells = [Cell(entry.response, entry.response), *(cell for row in rows for cell in row), *foot]
    marks = ["", *(text for mark in stars for text in (mark, *[""] * (style.lines - 1)))]
    return [Column(entry.heading, cells, marks=marks + [""] * len(foot))]


def _beside(
    entry: _Entry, rows: list[list[str]], stars: list[str], foot: list[str], style: Style
) -> list[Column]:
    group = (" " if entry.heading.endswith(")") else ": ").join([entry.heading, entry.response])
    blanks = [""] * len(foot)
    return [
        Column(
            header,
            [*(row[k] for row in rows), *(blanks if k else foot)],
            marks=([""] * len(rows) if k else stars) + blanks,
            group=group,
        )
        for k, header in enumerate(style.headers())
    ]
