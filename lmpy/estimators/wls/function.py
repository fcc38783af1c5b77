"""The variance function: what it depends on, its estimation, and its value on any rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lmpy.design.call import Invocation
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import least_squares
from lmpy.design.matrix import DesignMatrix
from lmpy.design.newdata import NewRows, new_rows
from lmpy.design.spec import DesignSpec
from lmpy.diagnostics.variance import variance_terms
from lmpy.formula.nodes import Chain, Name, names_in
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.protocol import LeastSquares, Model
from lmpy.smoothers.spline import smooth_spline
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

# Added to each squared residual before taking logs, as a share of its variance. Without it, one
# residual that passes near zero swings the curve, and the iteration never settles.
_LOG_OFFSET = 0.02
# The smoothness is chosen afresh this many times and then held, which lets the fit settle.
_CHOICES = 2
_MAX_STEP = 4.0
# Nearly tied fitted values can swap places for ever, so after so many rounds they are held too.
_MOVING_ROUNDS = 30
_MAX_POINTS = 2000
_BINS = 400
_TABLE = 250
_STRETCHES, _STRETCH_POINTS = 8, 32
_KNOTS = 15
_ROWS_PER_KNOT = 25
_TIED = 1e-5
# Plain GCV now and then chooses a very wiggly curve; Kim and Gu's factor guards against that.
_GCV_PENALTY = 1.4


@dataclass
class VarianceSmoother:
    """A smoothing spline against `x`, kept as a fine table so that it can be saved.

    `spar` is chosen by generalized cross-validation while it is None.
    """

    x: Array
    spar: float | None = None

    def __post_init__(self) -> None:
        self.order = self.x.argsort()
        ordered = self.x[self.order]
        gaps = np.diff(ordered)
        # Ties are judged beside the middle of the data, so that one far value makes none.
        quarter = len(ordered) // 4
        spread = ordered[-1 - quarter] - ordered[quarter] or ordered[-1] - ordered[0]
        starts = np.flatnonzero(np.append(True, gaps > _TIED * spread / len(ordered) ** 0.5))
        if len(starts) > _BINS:
            even = np.linspace(0, len(ordered), _BINS, endpoint=False)
            starts = np.unique(starts[np.searchsorted(starts, even, side="right") - 1])
        self.ordered, self.starts = ordered, starts

    def fit(self, z: Array) -> tuple[tuple[Array, Array], float | None]:
        """The curve as a table of points, and the smoothing parameter that was used."""
        x, z, w = self.ordered, z[self.order], None
        if len(x) > _MAX_POINTS or len(self.starts) < 4:
            w = np.diff(self.starts, append=len(x))
            x, z = (np.add.reduceat(v, self.starts) / w for v in (x, z))
        if len(self.starts) < 4:  # too few values for a spline: each keeps its own mean
            return (x, z), None
        knots = min(_KNOTS, len(self.starts), 4 + len(self.x) // _ROWS_PER_KNOT)
        spline = smooth_spline(x, z, w, spar=self.spar, nknots=knots, penalty=_GCV_PENALTY)
        low, high = self.ordered[0], self.ordered[-1]
        grid = np.union1d(np.linspace(low, high, _TABLE), self.ordered[self.starts])
        return (grid, spline.predict(grid)), spline.spar


def without_data(table: tuple[Array, Array]) -> tuple[Array, Array]:
    """Tabulate a curve at round points, so that a saved model does not hold the values of x."""
    grid, values = table
    if len(grid) == 1:
        return np.zeros(1), values
    if len(grid) < 4:  # each value's own mean is kept on a short flat stretch about it
        gap = np.diff(grid).min()
        return np.concatenate([_round_points(x, x, gap / 16) for x in grid]), values.repeat(3)
    # The points are close where those of the table are, which follow the data.
    ends = np.quantile(grid, np.linspace(0, 1, _STRETCHES + 1))
    stretches = [_round_points(a, b, (b - a) / _STRETCH_POINTS) for a, b in pairwise(ends)]
    points = np.unique(np.concatenate(stretches))
    return points, read_curve(table, points)


def _round_points(low: float, high: float, spacing: float) -> Array:
    """Points that enclose a range, midway between the multiples of a power of two."""
    step = 2.0 ** np.floor(np.log2(spacing))
    return np.asarray((np.arange(np.floor(low / step) - 1, np.floor(high / step) + 2) + 0.5) * step)


def read_curve(table: tuple[Array, Array], x: Array) -> Array:
    """The curve at `x`. Beyond its ends it keeps rising if it was rising, but never falls."""
    grid, values = table
    result = np.interp(x, grid, values)
    if len(grid) > 1:
        ends = grid[[0, -1]]
        step = (ends[1] - ends[0]) / _TABLE
        rises = (
            np.maximum(values[[0, -1]] - np.interp(ends + [step, -step], grid, values), 0) / step
        )
        result += rises[0] * np.maximum(ends[0] - x, 0) + rises[1] * np.maximum(x - ends[1], 0)
    return np.asarray(result)


@dataclass(frozen=True, eq=False, repr=False)
class VarianceIndex(Model):
    """A combination of the columns of the variance's own formula, less `shift`, plus `level`."""

    centred_coef: Array
    shift: Array
    level: float

    @property
    def coef_array(self) -> Array:
        coef = self.centred_coef.copy()
        coef[0] += self.level - self.shift @ coef
        return coef

    def linear_predictor(self, design: DesignMatrix) -> Array:
        return design.shifted(self.shift).dot(self.centred_coef) + self.level

    def on_new_rows(self, rows: NewRows) -> Array:
        """The value on the complete rows of new data, NaN where its own variables are missing."""
        own = new_rows(self.spec, rows.source)
        values = own.labelled(self.linear_predictor(own.design)).to_numpy()
        return np.asarray(values if rows.rows is None else values[rows.rows])


class VarianceLearner:
    """Estimates the variance from a fit's residuals, again and again.

    The estimate is `curve` read at `index`. With no index the fitted values stand in for it, and
    with no curve the index is itself the estimate.
    """

    def __init__(
        self,
        call: Invocation,
        spec: DesignSpec,
        frame: ModelFrame,
        variance: str | None,
        method: str,
    ) -> None:
        self.prior = frame.every_weight
        self.method, self.rounds, self.held_back = method, 0, False
        self.index: VarianceIndex | None = None
        self.curve: tuple[Array, Array] | None = None
        self._smoother: VarianceSmoother | None = None
        text = _only_variable(spec) if variance is None else variance.strip()
        self.by_formula = text is not None and text.startswith("~")
        # A spline through squares would dip below zero, so it too is fitted on the log scale.
        self.log = method == "log" or not self.by_formula
        if text is not None:
            right = split_formula(text)[1].text if self.by_formula else _spline_variable(text)
            rows = None if frame.rows is None else frame.mask()
            own, self.design = variance_terms(spec, right, frame.source, rows)
            if not self.by_formula and (own.p > 1 or self.design.coded):
                raise LmpyError(f'A spline needs one numeric variable; try variance="~ {text}".')
            echoed = Invocation(call.name, None, text, None, {})
            self.index = VarianceIndex(
                echoed, own, None, Counts.of(frame), np.ones(own.p), np.zeros(own.p), 0.0
            )

    def learn(self, fit: LeastSquares, current: Array) -> Array:
        """The variance of each row at weight 1, given a fit and the variances that it assumed."""
        self.rounds += 1
        # A row of leverage 1 has no residual, and so says nothing of its variance.
        usable = np.flatnonzero((fit.leverage < 1) & (self.prior > 0))
        squares = (fit.residual_array**2 * self.prior)[usable] / (1 - fit.leverage[usable])
        z, weights = self._working_response(squares, current[usable])
        if self.by_formula:
            estimate = self._regress(fit, usable, z, weights)
        else:
            estimate = self._smooth(fit, usable, z)
        if self._by_logs:
            return np.asarray(np.exp(estimate))
        # A step on the squares can overshoot, even below zero, so its length is limited.
        low, high = current / _MAX_STEP, current * _MAX_STEP
        limits = (np.log(low), np.log(high)) if self.log else (low, np.inf)
        limited = np.clip(estimate, *limits)
        self.held_back = bool((limited != estimate).any())
        return np.asarray(np.exp(limited) if self.log else limited)

    @property
    def _by_logs(self) -> bool:
        """Whether this round smooths logs, which also give a spline of squares its start."""
        return self.method == "log" or (self.log and self.rounds <= _CHOICES)

    def _working_response(self, squares: Array, current: Array) -> tuple[Array, Array | None]:
        """What to smooth, and its weights. The spread of a square is in proportion to its mean."""
        if not self.log:
            return squares, (current.min() / current) ** 2
        if self._by_logs:
            return np.log(squares + _LOG_OFFSET * current), None
        return np.log(current) + squares / current - 1, None  # Fisher scoring for a log link

    def _regress(self, fit: LeastSquares, usable: Array, z: Array, weights: Array | None) -> Array:
        assert self.index is not None
        design = self.design if len(usable) == self.design.n else self.design.take(usable)
        rule = self.index.spec.rank_rule(fit.tol)
        (solved,), _ = least_squares(design, z, weights, rule)
        coef = solved.spread(solved.centred_coef)
        self.index = replace(
            self.index, centred_coef=coef, shift=solved.shift, level=solved.y_shift
        )
        return self.index.linear_predictor(self.design)

    def _smooth(self, fit: LeastSquares, usable: Array, z: Array) -> Array:
        if self.index is not None:
            self._along = self.index.linear_predictor(self.design)
        elif self.rounds <= _MOVING_ROUNDS:
            self._along = fit.fitted_array
        x, smoother = self._along, self._smoother
        if smoother is None or not np.array_equal(smoother.x, x[usable]):
            smoother = self._smoother = VarianceSmoother(
                x[usable], smoother.spar if smoother else None
            )
        self.curve, spar = smoother.fit(z)
        if self.rounds >= _CHOICES:
            smoother.spar = spar
        return read_curve(self.curve, x)


def _spline_variable(text: str) -> str:
    """The right side of a formula for one variable. A formula would misread any arithmetic."""
    if isinstance(parse(text), Chain):
        raise LmpyError(
            f'A spline needs one variable. For arithmetic write variance="I({text})", and for a '
            f'regression on several terms, variance="~ {text}".'
        )
    return f"0 + {text}"


def _only_variable(spec: DesignSpec) -> str | None:
    """The one numeric variable that all the terms are made from, if there is such a one."""
    terms = spec.terms
    nodes = [terms.variables[v] for v in terms.predictors]
    if not nodes or any(variable.levels for variable in spec.variables.values()):
        return None
    if len(nodes) == 1 and spec.p == 1 + terms.intercept:
        return nodes[0].text
    names = {name for node in nodes for name in names_in(node)} & set(spec.learned.columns)
    return Name(names.pop()).text if len(names) == 1 else None
