"""model_table(): several models side by side, as a paper sets them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from lmpy.inference.summary import Summary
from lmpy.marginal.specs import as_list
from lmpy.printing.grid import Column, Grid
from lmpy.printing.paper import PaperTable
from lmpy.protocol import UNMEASURED, ResampledCovariance, is_ordinary_fit, offers
from lmpy.reporting.cells import MEASURES, STATISTICS, Style
from lmpy.reporting.estimates import covariance_notes, has_estimates, responses_of, summary_of
from lmpy.reporting.glance import measures_of
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError, suggestion

_USUAL_MEASURES = ("nobs", "r_squared", "adj_r_squared", "sigma")
_USUAL_STARS = (0.05, 0.01, 0.001)


def model_table(
    *models: Any,
    names: Sequence[str] | None = None,
    vcov: Any = None,
    cluster: Any = None,
    statistic: str | None = "std_error",
    conf_level: float = 0.95,
    stars: bool | Sequence[float] = True,
    digits: int = 3,
    keep: Any = None,
    omit: Any = None,
    rename: Mapping[str, str] | None = None,
    measures: Any = _USUAL_MEASURES,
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
    statistic : {"std_error", "statistic", "p_value", "conf_int", None}
        What goes below each estimate.
    conf_level : float
    stars : bool or list of float
        The p-values below which an estimate gets one more star: by default 0.05, 0.01, 0.001.
    digits : int
        The decimals. A number that would show as zero is written with an exponent.
    keep, omit : str or list of str, optional
        The coefficients to show, in this order, or to leave out. A term stands for all of its.
    rename : dict, optional
        Labels for coefficients and responses.
    measures : list of str
        Columns of `glance` to show at the foot.
    caption, label : str, optional
        The title, and the key for LaTeX's cross-references.
    notes : str or list of str, optional
        More lines for below the table.

    Returns
    -------
    PaperTable
        It prints as text, and has ``to_latex()``, ``to_html()`` and ``to_markdown()``.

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
    Observations     144        144
    ==================================
    Standard errors in parentheses.
    * p < 0.05, ** p < 0.01, *** p < 0.001
    """
    style = _style(statistic, conf_level, stars, digits)
    headings, responses, fits = map(list, zip(*_read_models(models, names, vcov, cluster)))
    terms, places = _merge_terms(fits)
    shown = _choose(terms, places, fits, keep, omit)
    titles = _renamed(rename, terms + responses)
    values = [measures_of(fit) for fit in fits]
    foot = as_list(measures)
    for name in foot:
        check_choice("measures", name, [*MEASURES, *(key for row in values for key in row)])
    foot = [name for name in foot if any(name in row for row in values)]
    columns = []
    for heading, response, fit, place, row in zip(headings, responses, fits, places, values):
        cells, marks = style.coefficient_cells(fit, [place.get(t) for t in shown])
        cells = [titles[response], *cells, *(style.measure(name, row.get(name)) for name in foot)]
        columns.append(Column(heading, cells, marks=["", *marks, *[""] * len(foot)]))
    body = [text for t in shown for text in (titles[terms[t]], "")[: style.lines]]
    labels = ["", *body, *(MEASURES.get(name, name) for name in foot)]
    grid = Grid(columns, labels, gap=2, rules=(1, 1 + len(body)))
    below = [*style.legend(), *_cautions(headings, fits, foot), *map(str, as_list(notes))]
    return PaperTable(grid, caption, label, below)


def _style(statistic: Any, level: float, stars: Any, digits: Any) -> Style:
    check_choice("statistic", statistic, (*STATISTICS, None))
    check_level(level)
    if not (isinstance(digits, int) and 0 <= digits <= 15):
        raise LmpyError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    bounds = _USUAL_STARS if stars is True else as_list(stars or None)
    if not all(isinstance(bound, Real) and 0 < float(bound) < 1 for bound in bounds):
        raise LmpyError(f"stars must be True, False or a list of p-values, not {stars!r}.")
    return Style(statistic, level, sorted(set(bounds), reverse=True), digits)


def _read_models(
    models: Any, names: Any, vcov: Any, cluster: Any
) -> Iterator[tuple[str, str, Summary]]:
    """Each column's heading, response and estimates. Several responses take a column each."""
    if len(models) == 1 and isinstance(models[0], Mapping):
        models, names = list(models[0].values()), names or list(models[0])
    elif len(models) == 1 and isinstance(models[0], list | tuple):
        models = models[0]
    if not models:
        raise LmpyError("model_table() needs at least one model.")
    names = [f"({i + 1})" for i in range(len(models))] if names is None else as_list(names)
    covariances = vcov if isinstance(vcov, list | tuple) else [vcov] * len(models)
    for argument, given in (("names", names), ("vcov", covariances)):
        if len(given) != len(models):
            raise LmpyError(f"{argument} has {len(given)} entries for {len(models)} models.")
    for model, name, covariance in zip(models, names, covariances):
        for response, one in (responses_of(model) or {"": model}).items():
            fit = _with_errors(one, name, covariance, cluster)
            yield str(name), response or fit.model.spec.terms.variables[0].text, fit


def _with_errors(model: Any, name: str, vcov: Any, cluster: Any) -> Summary:
    if not has_estimates(model):
        raise LmpyError(f"Model {name} is a {type(model).__name__}, not a fitted model.")
    fit = summary_of(model, vcov, cluster)
    if fit.covariance is None:
        estimator = fit.model.call.name
        hint = (
            ' Pass model.summary(se="boot") instead.'
            if offers(fit.model, ResampledCovariance)
            else ""
        )
        raise LmpyError(f"Model {name}, from {estimator}(), has no standard errors.{hint}")
    return fit


def _merge_terms(fits: list[Summary]) -> tuple[list[str], list[dict[int, int]]]:
    """All the coefficients' names, and for each model which of its own stands in each row.

    The coefficient a:b of one model shares a row with b:a of another.
    """
    names = ["(Intercept)"] if any("(Intercept)" in fit.table.names[:1] for fit in fits) else []
    rows: dict[Any, int] = dict.fromkeys(names, 0)
    places = []
    for fit in fits:
        place: dict[int, int] = {}
        own = set(fit.table.names)
        for position, name in enumerate(fit.table.names):
            parts = tuple(sorted(name.split(":")))
            row = rows.get(name, rows.get(parts))
            if row is None or row in place or (names[row] != name and names[row] in own):
                row = len(names)
                names.append(name)
            rows[name] = rows[parts] = row
            place[row] = position
        places.append(place)
    return names, places


def _choose(
    terms: list[str], places: list[dict[int, int]], fits: list[Summary], keep: Any, omit: Any
) -> list[int]:
    """The rows to show."""
    if keep is None and omit is None:
        return list(range(len(terms)))
    meant: dict[str, list[int]] = {}
    for fit, place in zip(fits, places):
        spec = fit.model.spec
        for row, position in place.items():
            meant.setdefault(name := fit.table.names[position], []).append(row)
            if position < spec.p and spec.names[position] == name and spec.assign[position]:
                meant.setdefault(spec.terms.labels[spec.assign[position] - 1], []).append(row)

    def rows(names: Any) -> list[int]:
        for name in as_list(names):
            _check_known(name, meant, "coefficient or term")
        return list(dict.fromkeys(row for name in as_list(names) for row in meant[name]))

    omitted = set(rows(omit))
    return [t for t in (range(len(terms)) if keep is None else rows(keep)) if t not in omitted]


def _renamed(rename: Any, names: list[str]) -> dict[str, str]:
    if not isinstance(rename, Mapping | None):
        raise LmpyError('rename must be a dict of labels, such as {"wt": "Weight"}.')
    titles = {name: name for name in names}
    for name, title in (rename or {}).items():
        _check_known(name, titles, "coefficient or response")
        titles[name] = str(title)
    return titles


def _check_known(name: Any, known: Mapping[str, Any], what: str) -> None:
    if not isinstance(name, str) or name not in known:
        raise LmpyError(f"{name!r} is not a {what} of these models.{suggestion(str(name), known)}")


def _cautions(headings: list[str], fits: list[Summary], foot: list[str]) -> list[str]:
    """What a reader must know about some of the columns, each said once."""
    concerned: dict[str, list[str]] = {}
    for heading, fit in zip(headings, fits):
        model, said = fit.model, covariance_notes(fit)
        if not is_ordinary_fit(model):
            said.append(f"Fitted by {model.call.name}.")
        has_r_squared = model.goodness is not UNMEASURED and any("r_squared" in m for m in foot)
        if has_r_squared and model.is_uncentred:
            said.append("With no intercept, R-squared is uncentred.")
        if any(map(math.isnan, fit.table.estimates)):
            said.append("NA marks an aliased coefficient.")
        for text in said:
            concerned.setdefault(text, []).append(heading)
    return [
        text if len(some) == len(fits) else f"For {', '.join(dict.fromkeys(some))}: {text}"
        for text, some in concerned.items()
    ]
