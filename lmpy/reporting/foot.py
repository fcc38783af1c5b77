"""The rows at the foot of a table of models: how each was fitted, its measures, and the user's."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from lmpy.inference.provenance import LEAST_SQUARES
from lmpy.printing.tex import joined
from lmpy.reporting.cells import Style
from lmpy.reporting.columns import COEFFICIENTS, BootstrapEntry, Entry
from lmpy.reporting.tidy import clusters_in
from lmpy.reporting.titles import Titles
from lmpy.support.checks import as_list, check_choice
from lmpy.support.errors import LmpyError

METHODS = {
    "estimates": "Estimates",
    "estimator": "Estimator",
    "weights": "Weights",
    "errors": "Standard errors",
    "clusters": "Clustered by",
    "n_clusters": "Clusters",
}
MEASURES = {
    "nobs": "Observations",
    "mean_response": "Mean of response",
    "r_squared": "R-squared",
    "adj_r_squared": "Adjusted R-squared",
    "within_r_squared": "Within R-squared",
    "sigma": "Residual std. error",
    "statistic": "F statistic",
    "p_value": "P-value of F",
    "df": "Model df",
    "df_residual": "Residual df",
    "first_stage_f": "First-stage F",
    "n_clusters": METHODS["n_clusters"],
    "log_lik": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "deviance": "Deviance",
}
# What a column has in each row when there is nothing to tell.
_USUAL = dict(zip(METHODS, (COEFFICIENTS, LEAST_SQUARES, "None", "Classical", None, None)))
_OF_THE_ERRORS = ("errors", "clusters", "n_clusters")
_LONGEST_WEIGHTS = 16

# A covariance is read from its phrase, since that is all that a saved fit keeps of it.
_TYPE = re.compile(r", ((?:HC|CR)\d)\b")
_PLAIN = re.compile(
    r"heteroskedasticity-consistent, HC\d"
    r"|clustered by .+ clusters\), \w+(?P<remark>, [^,]+,)? "
    r"with (?:(?P<df>[\d,]+)|Bell-McCaffrey) degrees? of freedom"
)
_OTHER_TYPES = {
    "HAC from": "HAC",
    "Newey-West": "HAC",
    "resamples": "Bootstrap",
    "supplied": "Supplied",
    "REML": "REML",
    "unpooled": "Unpooled",
}


class Line(NamedTuple):
    """A row below the estimates: its title, and a cell for each column."""

    title: str
    cells: list[str]


class StandardErrors(NamedTuple):
    """A column's covariance: its type, and the name and the count of each way of clustering.

    It `is_plain` if its phrase says no more than these, a `remark` on the type, and the degrees of
    freedom. `df` has those if all the estimates share them.
    """

    type: str
    ways: tuple[tuple[str, int], ...] = ()
    is_plain: bool = True
    df: int | None = None
    remark: str = ""

    @classmethod
    def of(cls, entry: Entry) -> Self:
        """The covariance behind a column's standard errors."""
        if isinstance(entry, BootstrapEntry):
            units = entry.boot.run.scheme.units
            return cls("Bootstrap", (("", units.count),) if units.are_clusters else ())
        if (phrase := entry.origin.covariance) is None:
            return cls("Classical")
        named, plain = _TYPE.search(phrase), _PLAIN.fullmatch(phrase)
        others = (type for words, type in _OTHER_TYPES.items() if words in phrase and not plain)
        type = next(others, named[1] if named else "Other")
        ways = clusters_in(phrase)
        if plain is None:
            return cls(type, ways, False)
        df = int(plain["df"].replace(",", "")) if plain["df"] else None
        return cls(type, ways, True, df, (plain["remark"] or "").rstrip(","))


class Methods:
    """How each column was estimated. Whatever is unusual goes into a row, or else into a note."""

    def __init__(self, entries: list[Entry], asked: Any, measures: list[str], titles: Titles):
        self._entries, self._titles = entries, titles
        self._errors = [StandardErrors.of(entry) for entry in entries]
        self._cells = [self._cells_of(*pair) for pair in zip(entries, self._errors)]
        self._unusual = [{k for k in cells if cells[k] != _USUAL[k]} for cells in self._cells]
        if asked is True:
            keys = sorted(set().union(*self._unusual), key=list(METHODS).index)
        else:
            keys = as_list(asked or None)
        for key in keys:
            check_choice("methods", key, tuple(METHODS))
        self._rows = [key for key in keys if key not in measures]
        self._shown = {*keys, *measures}

    def _cells_of(self, entry: Entry, errors: StandardErrors) -> dict[str, Any]:
        origin, title = entry.origin, self._titles.expression
        weights = "None" if origin.weights is None else title(origin.weights)
        if _is_too_long(origin.weights):
            weights = "Yes"
        # A title such as "State effects" is for the factor's own row, and does not name clusters.
        ways = [name if self._titles.is_of_factor(name) else title(name) for name, _ in errors.ways]
        names = joined(ways, ", ") or None
        counts = [count for _, count in errors.ways]
        count = counts[0] if len(counts) == 1 else ", ".join(map(str, counts)) or None
        cells = origin.quantity, origin.estimator, weights, errors.type, names, count
        return dict(zip(METHODS, cells))

    def values(self, key: str) -> list[Any]:
        """What each column has in one of the rows, or None."""
        return [cells[key] for cells in self._cells]

    def lines(self, style: Style) -> list[Line]:
        """The rows that were asked for, or by default those in which some column is unusual."""
        titles = {key: self._titles.foot(key, title) for key, title in METHODS.items()}
        return [
            Line(titles[key], [style.measure("", value) for value in self.values(key)])
            for key in self._rows
        ]

    def notes(self, j: int, shown: list[int]) -> list[str]:
        """The lines that say of column j what its rows do not, when it shows these estimates."""
        entry, errors = self._entries[j], self._errors[j]
        origin, unsaid = entry.origin, self._unsaid(j)
        lines = []
        if "estimates" in unsaid:
            lines.append(f"Estimates: {origin.quantity.lower()}.")
        if "estimator" in unsaid:
            lines.append(f"Fitted by {origin.estimator}.")
        if "weights" in unsaid or _is_too_long(origin.weights):
            lines.append(f"Weights: {origin.weights}.")
        if origin.covariance is not None and not self._rows_suffice(j):
            lines.append(f"Covariance of the coefficients: {origin.covariance}.")
            if df := _range(entry.own_df(shown), ",.1f"):
                lines.append(f"Degrees of freedom of t: {df}.")
        elif origin.covariance is None and errors.ways and "n_clusters" in unsaid:
            lines.append(f"The bootstrap resamples {errors.ways[0][1]:,} clusters.")
        return lines

    def _unsaid(self, j: int) -> set[str]:
        return self._unusual[j] - self._shown

    def _rows_suffice(self, j: int) -> bool:
        return self._errors[j].is_plain and self._unsaid(j).isdisjoint(_OF_THE_ERRORS)

    def legend(self, shown: list[list[int]]) -> list[str]:
        """One line for each type of errors that the rows name, however many columns have it."""
        by_type: dict[tuple[str, bool, str], list[float]] = {}
        for j, (entry, errors) in enumerate(zip(self._entries, self._errors)):
            if entry.origin.covariance is not None and self._rows_suffice(j):
                own = entry.own_df(shown[j]) if errors.df is None else [errors.df]
                by_type.setdefault((errors.type, bool(errors.ways), errors.remark), []).extend(own)
        return [_explained(*kind, df) for kind, df in by_type.items()]


def _explained(type: str, is_clustered: bool, remark: str, df: list[float]) -> str:
    if not is_clustered:
        return f"{type} errors are heteroskedasticity-consistent."
    if not (ends := _range(df, ",.1f" if type == "CR2" else ",.0f")):
        return f"{type} errors are clustered{remark}."
    unit = f"{'Bell-McCaffrey ' * (type == 'CR2')}degree{'s' * (ends != '1')} of freedom"
    return f"With clustered {type} errors{remark}, t has {ends} {unit}."


def _is_too_long(weights: str | None) -> bool:
    return weights is not None and len(weights) > _LONGEST_WEIGHTS


def _range(values: list[float], layout: str) -> str:
    known = [value for value in values if not math.isnan(value)]
    ends = (format(end(known), layout) for end in (min, max) if known)
    return " to ".join(dict.fromkeys(ends))


def measure_lines(
    entries: list[Entry], names: list[str], methods: Methods, style: Style, titles: Titles
) -> dict[str, Line]:
    """The row of each of the named measures that some column has."""
    found = [entry.measures(names) for entry in entries]
    for row, count in zip(found, methods.values("n_clusters")):
        row |= {} if count is None else {"n_clusters": count}
    lines = {}
    for name in names:
        if name not in MEASURES:
            check_choice("measures", name, [*MEASURES, *(key for row in found for key in row)])
        title = titles.foot(name, MEASURES.get(name, name))
        if any(name in row for row in found):
            lines[name] = Line(title, [style.measure(name, row.get(name)) for row in found])
    return lines


def own_lines(add_rows: Any, entries: list[Entry], style: Style) -> list[Line]:
    """The user's rows."""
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
        lines.append(Line(str(label), [style.measure("", value) for value in values]))
    return lines
