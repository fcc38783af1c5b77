"""The rows, residuals and variables by which `diagnose` judges a model, and what a check finds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Factor, Value, cells
from lmpy.design.frame import Counts
from lmpy.design.grouping import read_grouping, ways_in
from lmpy.design.least_squares import solve_frame
from lmpy.diagnostics.hypothesis_test import mean_values
from lmpy.expressions.evaluate import Evaluator
from lmpy.expressions.functions.labels import as_labels
from lmpy.formula.nodes import Call, Chain, Node, Unary, power_of
from lmpy.formula.terms import as_operand
from lmpy.protocol import LeastSquares, LocallyLinear
from lmpy.support.arrays import Array, column_squares
from lmpy.support.tuning import ROUGH_LEVERAGE_NOISE

# So many rows show any effect that is large enough to flag. They are taken in runs, evenly
# spaced, so that neighbours stay together.
MAX_ROWS = 50_000
_ROWS_PER_COLUMN = 10
_RUN = 250
FIT = "the fit"
_BASES = ("poly", "ns", "bs", "cr", "cc", "te")
# Six checks are made at once, so each is held to more than the usual 5%.
SIGNIFICANCE = 0.01
DOUBT = 0.05


@dataclass(eq=False)
class Predictor:
    """A variable on the rows of a fit, named as a formula would. A factor has codes as `values`."""

    name: str
    values: Array
    levels: int = 0


def predictors_of(model: LocallyLinear) -> list[Predictor]:
    """Each variable of the formula once: x stands for its powers, and for a spline of it."""
    spec, frame = model.spec, model.frame
    rows = slice(None) if frame.rows is None else frame.rows
    if not model.is_linear:
        columns = zip(spec.terms.variables[1:], frame.values[1:])
        return [x for node, value in columns for x in _of_column(node, value, rows)]
    texts = {spec.terms.variables[v].text for v in spec.variables}
    found: dict[str, Predictor] = {}
    for v, variable in spec.variables.items():
        node, value = spec.terms.variables[v], frame.values[v]
        if variable.levels:
            codes = as_labels(value).recoded(variable.levels).codes[rows]
            name = as_operand(node.text)
            found[name] = Predictor(name, codes.astype(np.intp), len(variable.levels))
        elif cells(value).ndim == 2 and isinstance(node, Call) and node.function in _BASES:
            for inner, raw in _expanded_variables(model, node):
                found |= _numeric(inner, raw[rows])
        elif power_of(node) == node.text or power_of(node) not in texts:
            found |= _numeric(node, cells(value)[rows])
    return list(found.values())


def _of_column(node: Node, value: Value, rows: Array | slice) -> list[Predictor]:
    """A column that a nonlinear curve reads, unless it is constant."""
    if not isinstance(value, Factor):
        return list(_numeric(node, cells(value)[rows]).values())
    levels, codes = np.unique(value.codes[rows], return_inverse=True)
    return [Predictor(node.text, codes, len(levels))] * (len(levels) > 1)


def _expanded_variables(model: LocallyLinear, basis: Call) -> Iterator[tuple[Node, Array]]:
    """The arguments of a polynomial or a spline that have a number for each row."""
    spec = model.spec
    given = list(zip(basis.names, basis.arguments))
    nodes = [node for wanted in ("x", None) for name, node in given if name == wanted]
    several = basis.function == "te" or (basis.function == "poly" and "degree" in basis.names)
    for node in nodes if several else nodes[:1]:
        evaluator = Evaluator(Source.of(model.frame.source), spec.learned)
        yield node, cells(evaluator.evaluate(node, spec.terms.source))


def _numeric(node: Node, values: Array) -> dict[str, Predictor]:
    name = f"I({node.text})" if isinstance(node, Chain | Unary) else node.text
    columns = values.astype(float, copy=False).reshape(len(values), -1).T
    names = [name] if len(columns) == 1 else [f"{name}[, {j + 1}]" for j in range(len(columns))]
    return {n: Predictor(n, column) for n, column in zip(names, columns) if varies(column)}


def varies(values: Array) -> bool:
    """Whether numbers differ by more than rounding, which must not be magnified into a signal."""
    low, high = float(values.min()), float(values.max())
    return high - low > 1e-13 * max(abs(low), abs(high))


@dataclass(eq=False)
class Residuals:
    """Weighted residuals, with the leverages and degrees of freedom of the fit that left them."""

    values: Array
    leverage: Array
    df: int

    @property
    def slack(self) -> Array:
        """One less the leverage: the share of a row's error that its residual shows."""
        return np.where(self.leverage < 1 - ROUGH_LEVERAGE_NOISE, 1 - self.leverage, 0.0)

    @property
    def standardized(self) -> Array:
        """The residuals over their standard errors, and 0 where there is none."""
        variances = self.slack * (self.values @ self.values / self.df)
        return np.asarray(self.values / np.sqrt(np.where(variances > 0, variances, np.inf)))

    def without(self, basis: Array) -> "Residuals":
        """The residuals of the fit that also has these orthonormal rows as columns."""
        values = self.values - (basis @ self.values) @ basis
        leverage = self.leverage + column_squares(basis)
        return Residuals(values, leverage, self.df - len(basis))

    def innovations(self) -> "Residuals":
        """The part of each residual that the one before it does not predict."""
        values = self.values
        r = values[1:] @ values[:-1] / (values @ values)
        fresh = np.append(values[0] * np.sqrt(1 - r * r), values[1:] - r * values[:-1])
        return replace(self, values=fresh)


@dataclass(eq=False)
class Evidence:
    """A `fit` to rows of positive weight in their order in time, and what its covariance allows.

    It is the model itself, unless that has other rows, another order or very many.
    """

    fit: LocallyLinear
    predictors: list[Predictor]
    clusters: Array | None
    allows_spread: bool
    allows_serial: bool
    dated: bool

    @classmethod
    def of(cls, model: LocallyLinear) -> "Evidence":
        """What there is to judge a model by."""
        vcov, cluster = model.covariance_request
        order = _time_order(model)
        every = np.arange(model.frame.n_obs) if order is None else order
        places = every[_spaced_runs(len(every), max(MAX_ROWS, _ROWS_PER_COLUMN * model.rank))]
        fit = _on_rows(model, model.frame.counted[places])
        if fit.is_perfect or not fit.rss:  # the few rows that have residuals were missed
            places, fit = every, _on_rows(model, model.frame.counted[every])
        clusters = None if cluster is None else _coarsest(model, cluster)[places]
        named = vcov if isinstance(vcov, str) else "const"
        robust = cluster is not None or named != "const"
        return cls(fit, predictors_of(fit), clusters, robust, "HAC" in named, order is not None)

    @property
    def residuals(self) -> Residuals:
        """The residuals of the fit."""
        return Residuals(self.fit.weighted_residuals, self.fit.leverage, self.fit.df_residual)

    @property
    def suits_boxcox(self) -> bool:
        """Whether `boxcox` can look for a power of the response."""
        return self.fit.is_linear and bool(self.fit.frame.y.min() > 0)


def fitted_predictor(fit: LocallyLinear) -> list[Predictor]:
    """The fitted values as a predictor, unless they are constant."""
    values = mean_values(fit)
    return [Predictor(FIT, values)] if varies(values) else []


def _time_order(model: LocallyLinear) -> Array | None:
    """The order of the rows by the dates of the index, if it has a distinct date for each."""
    index = model.frame.of_counted(model.frame.index)
    dated = index.dtype.kind in "mM" or index.inferred_type in ("period", "date", "datetime")
    return index.argsort() if dated and index.is_unique and not index.hasnans else None


def _spaced_runs(n: int, most: int) -> Array:
    if n <= most:
        return np.arange(n)
    starts = np.linspace(0, n - _RUN, most // _RUN).astype(np.intp)
    return np.asarray(starts[:, None] + np.arange(_RUN)).ravel()


def _on_rows(model: LocallyLinear, rows: Array) -> LocallyLinear:
    frame = model.frame
    if len(rows) == len(frame.y) and (np.diff(rows) > 0).all():
        return model
    part = frame.take(rows).gathered()  # once, since the checks read the columns many times
    if not model.is_linear:
        return model.refit(part)
    solved = solve_frame(model.spec, part, model.tol)
    return LeastSquares(model.call, model.spec, part, Counts.of(part), solved, model.tol)


def _coarsest(model: LocallyLinear, cluster: object) -> Array:
    ways = model.call.ways or ways_in(model.frame.source, cluster)
    return min((read_grouping(model.frame, way) for way in ways), key=lambda g: g.count).codes


@dataclass(frozen=True)
class Finding:
    """The `size` of an effect in numbers and in words (`effect`), and what to do about it.

    `remedies` are calls, the most direct first, in which ``{m}`` stands for the model. `flagged`
    is None when the check could not be made. An effect is `allowed` if it is there, but the
    model's own covariance takes account of it.
    """

    flagged: bool | None
    effect: str
    size: float = math.nan
    p_value: float = math.nan
    detail: str = ""
    remedies: tuple[str, ...] = ()
    allowed: bool = False

    @property
    def verdict(self) -> str:
        """One word: minor is significant but small, and unsure is significant only at 5%."""
        if self.flagged is None:
            return "n/a"
        if self.flagged or self.allowed:
            return "LOOK" if self.flagged else "allowed"
        return (
            "minor" if self.p_value < SIGNIFICANCE else "unsure" if self.p_value < DOUBT else "ok"
        )

    @classmethod
    def unchecked(cls, why: str) -> "Finding":
        """A check that does not apply to this model."""
        return cls(None, why)

    def allowed_if(self, covered: bool) -> "Finding":
        """This finding without its flag, if the model's covariance covers what was found."""
        return replace(self, flagged=False, allowed=True) if covered and self.flagged else self
