"""model_table(): several models side by side, as a paper sets them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from lmpy.covariance.request import Vcov
from lmpy.printing.document import PaperTable
from lmpy.printing.exports.methods import as_lines
from lmpy.printing.grid import Column, Grid, text_width
from lmpy.reporting.cells import STATISTICS, Style
from lmpy.reporting.columns import Entry, read_entries
from lmpy.reporting.foot import Line, Methods, measure_lines, own_lines
from lmpy.reporting.rows import (
    Row,
    chosen_rows,
    remarks_on,
    rows_of,
    unseen_factors,
    with_references,
)
from lmpy.reporting.tidy import said_once
from lmpy.reporting.titles import Titles
from lmpy.support.argument_types import ClusterLike
from lmpy.support.calls import one_call
from lmpy.support.cautions import Note
from lmpy.support.checks import as_list, check_choice, check_level
from lmpy.support.errors import LmpyError, listing

StatisticName: TypeAlias = Literal["std_error", "statistic", "p_value", "conf_int"]
RowNames: TypeAlias = str | re.Pattern[str] | Sequence[str | re.Pattern[str]] | None

_USUAL_MEASURES = ("nobs", "r_squared", "adj_r_squared", "within_r_squared", "sigma")
_USUAL_STARS = (0.05, 0.01, 0.001)
_USUAL_STATISTICS = {"long": ["std_error"], "wide": ["std_error", "conf_int", "p_value"]}
_FACTORS = "Yes marks a factor that is in the model, though its coefficients may not be shown."
# A longer response would widen its column, so it stands above all the neighbours that share it.
_LONGEST_REPEATED = 10


@one_call
def model_table(
    *models: Any,
    names: Sequence[str] | None = None,
    spans: Mapping[str, str | int | Sequence[str | int]] | None = None,
    vcov: "Vcov | Sequence[Vcov]" = None,
    cluster: ClusterLike | None = None,
    layout: Literal["long", "wide"] = "long",
    statistic: StatisticName | Sequence[StatisticName] | Literal["auto"] | None = "auto",
    conf_level: float = 0.95,
    stars: bool | Sequence[float] = True,
    digits: int | None = None,
    keep: RowNames = None,
    omit: RowNames = None,
    reference_levels: bool = False,
    rename: Mapping[str, str] | None = None,
    methods: bool | str | Sequence[str] = True,
    measures: str | Sequence[str] | None = _USUAL_MEASURES,
    add_rows: Mapping[str, object] | None = None,
    caption: str | None = None,
    label: str | None = None,
    notes: str | Sequence[str] | bool | None = None,
) -> PaperTable:
    """Set several models side by side.

    Parameters
    ----------
    *models : fitted models, summaries, bootstraps, average effects or delta-method results
        Or one list of them, or one dict of them by name. Each must have standard errors.
    names : list of str, optional
        The columns' headings; by default (1), (2) and so on.
    spans : dict, optional
        Headings that span neighbouring columns, each with a list of the columns' own headings or
        of the models' numbers, counted from 1.
    vcov : str, matrix or list of these, optional
        The covariance for every model, or a list with one for each.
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
    keep, omit : str, compiled regular expression or list of these, optional
        The coefficients to show, in this order, or to leave out. A term stands for all of its
        coefficients. In a text that is no name, * stands for any characters and ? for any one.
        A factor that is left out, or that a model absorbs, gets a row of Yes and No.
    reference_levels : bool
        Whether each factor's reference level gets a row.
    rename : dict, optional
        Titles for variables, terms, coefficients, responses and the rows at the foot. A variable's
        title is carried into its levels, transforms and interactions. A title may be `TeX`.
    methods : bool or list of str
        The rows that say how each column was made: "estimates", "estimator", "weights", "errors",
        "clusters" and "n_clusters". By default, those in which some column differs from a plain
        fit by `lm`. What has no row is said in a note.
    measures : list of str
        Columns of `glance` to show at the foot, or "mean_response".
    add_rows : dict, optional
        Rows of your own, by label: a list with an entry for each model, or one entry for all.
        One that has the title of a row at the foot takes its place.
    caption, label : str, optional
        The title, and the key for LaTeX's cross-references.
    notes : str, list of str or False, optional
        More lines for below the table. False leaves out every line, and warns of each caution
        that is lost.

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
    entries = read_entries(models, names, vcov, cluster, conf_level)
    _check_levels(entries, style)
    rows = chosen_rows(rows_of(entries), entries, keep, omit)
    shown = [[row.places[j] for row in rows if j in row.places] for j in range(len(entries))]
    factors = _factor_lines(entries, rows, style, titles)
    rows = with_references(rows) if reference_levels else rows
    labels = [titles.row(row.meaning, remarks) for row, remarks in zip(rows, remarks_on(rows))]
    responses = [titles.expression(entry.origin.response) for entry in entries]
    titles.learn(meaning for entry in entries for meaning in entry.meanings)

    how = Methods(entries, methods, as_list(measures), titles)
    measured = measure_lines(entries, as_list(measures), how, style, titles)
    sections = [factors, [*how.lines(style), *measured.values()]]
    sections = _with_own_lines(sections, own_lines(add_rows, entries, style))
    titles.check()
    grid = _grid(entries, responses, _spans(spans, entries), rows, labels, sections, style)

    below: list[Note] = [*style.legend(), *([_FACTORS] if factors else []), *how.legend(shown)]
    said = (
        [*how.notes(j, shown[j]), *entry.notes(shown[j], style.wanted, list(measured))]
        for j, entry in enumerate(entries)
    )
    below += said_once(list(zip(_column_names(entries), said)))
    table = PaperTable(
        grid, caption, label, [*below, *as_lines(None if isinstance(notes, bool) else notes)]
    )
    return table.without_notes() if notes is False else table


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


def _check_levels(entries: list[Entry], style: Style) -> None:
    """Refuse limits that were computed at another level than the legend would state."""
    for entry in entries if "conf_int" in style.statistics else ():
        if (own := entry.origin.level) != style.level:
            raise LmpyError(
                f"The limits of {entry.heading} are at the level {own:g}, and the table's are at "
                f"{style.level:g}. Give conf_level={own:g}, or make it with level={style.level:g}."
            )


def _column_names(entries: list[Entry]) -> list[str]:
    """What a note calls each column: its heading, with its response or number if that is shared."""
    headings = [entry.heading for entry in entries]
    names = [
        f"{entry.heading} {entry.origin.response}".strip()
        if headings.count(entry.heading) > 1
        else entry.heading
        for entry in entries
    ]
    return [f"column {j}" if names.count(n) > 1 or not n else n for j, n in enumerate(names, 1)]


def _factor_lines(
    entries: list[Entry], rows: list[Row], style: Style, titles: Titles
) -> list[Line]:
    """A row of Yes and No for each factor whose coefficients are not shown."""
    terms = (term for entry in entries for term in entry.origin.factor_terms)
    variables = {variable.text: variable for term in terms for variable in term}
    return [
        Line(titles.factor(name, variables), [style.measure("", has) for has in included])
        for name, included in unseen_factors(entries, rows).items()
    ]


def _with_own_lines(sections: list[list[Line]], own: list[Line]) -> list[list[Line]]:
    """The user's rows end the first section, unless they replace rows of the same title."""
    left = {line.title: line for line in own}
    first, *others = ([left.pop(line.title, line) for line in section] for section in sections)
    return [[*first, *left.values()], *others]


def _spans(spans: Any, entries: list[Entry]) -> list[str]:
    """The spanning heading above each column, or an empty one."""
    if not isinstance(spans, Mapping | None):
        raise LmpyError('spans must be a dict of headings, such as {"Fixed effects": [2, 3]}.')
    above = [""] * len(entries)
    for title, given in (spans or {}).items():
        places = sorted({j for one in as_list(given) for j in _columns_called(one, entries)})
        if not places or places[-1] - places[0] >= len(places):
            raise LmpyError(f"The span {title!r} must cover columns that stand side by side.")
        for j in places:
            if above[j]:
                raise LmpyError(f"{entries[j].heading} is under both {above[j]!r} and {title!r}.")
            above[j] = str(title)
    return above


def _columns_called(name: Any, entries: list[Entry]) -> list[int]:
    is_number = isinstance(name, Integral)
    found = [
        j for j, e in enumerate(entries) if name == (e.position + 1 if is_number else e.heading)
    ]
    if not found:
        headings = listing([entry.heading for entry in entries], quote=True)
        raise LmpyError(
            f"spans names {name!r}, which is neither a heading ({headings}) nor a model's number "
            f"from 1 to {entries[-1].position + 1}."
        )
    return found


def _grid(
    entries: list[Entry],
    responses: list[str],
    spans: list[str],
    rows: list[Row],
    titles: list[str],
    sections: list[list[Line]],
    style: Style,
) -> Grid:
    """The estimates, then each section of lines below a rule."""
    rules = [0]
    depths = [1 if row.is_reference else style.lines for row in rows]
    labels = [text for title, n in zip(titles, depths) for text in (title, *[""] * (n - 1))]
    for section in sections:
        rules.append(len(labels))
        labels += [line.title for line in section]
    columns = []
    for j, entry in enumerate(entries):
        places = [row.places.get(j) for row in rows]
        cells, stars = style.coefficient_cells(entry.figures(style.wanted), places)
        below = [line.cells[j] for section in sections for line in section]
        foot = Column(entry.heading, below, group=spans[j], outer=responses[j])
        if style.is_wide:
            columns += _side_by_side(cells, stars, foot, style.headers())
        else:
            columns.append(_stacked([own[:n] for own, n in zip(cells, depths)], stars, foot))
    grid = Grid(columns, labels, gap=2, rules=rules)
    is_long = len(entries) > 1 and max(map(text_width, responses)) > _LONGEST_REPEATED
    return grid if is_long or style.is_wide else grid.without_outer()


def _stacked(rows: list[list[str]], stars: list[str], foot: Column) -> Column:
    """One column, with each estimate above its statistics. `foot` has its headings and its end."""
    cells = [*(cell for row in rows for cell in row), *foot.cells]
    marks = [text for mark, row in zip(stars, rows) for text in (mark, *[""] * (len(row) - 1))]
    return replace(foot, cells=cells, marks=marks + [""] * len(foot.cells))


def _side_by_side(
    rows: list[list[str]], stars: list[str], foot: Column, headers: list[str]
) -> list[Column]:
    """A column for the estimates and one for each statistic, under a common heading."""
    group = foot.header + (" " if foot.header.endswith(")") else ": ") + foot.outer
    blanks = [""] * len(foot.cells)
    return [
        Column(
            header,
            [*(row[k] for row in rows), *(blanks if k else foot.cells)],
            marks=([""] * len(rows) if k else stars) + blanks,
            group=group,
            outer=foot.group,
        )
        for k, header in enumerate(headers)
    ]
