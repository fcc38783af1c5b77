"""R's self-starting models: the formula of each, and one rule for their start values.

Each curve is linear in some parameters, so least squares gives those for any value of the others.
The others set its shape. A grid of shapes that spans the data is searched, and the lowest dips in
the sum of squares are followed to their bottoms (Golub and Pereyra's variable projection).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from lmpy.expressions.derivatives import Dual, by_rule, carry
from lmpy.formula import nodes
from lmpy.formula.nodes import Call, Name, Node
from lmpy.formula.parser import parse
from lmpy.support.arrays import Array
from lmpy.support.errors import FormulaError, LmpyError, suggestion, with_caret

Axis: TypeAlias = Literal["middle", "width", "sign"]
_MOST_POINTS = 200
_MOST_DIPS = 4
# The grid is too fine for a dip to make up this share of the variation by descending.
_MOST_BEHIND = 0.1
_STEP = 1e-6
_MOST_STEPS = 100
# A descent ends when its next step would explain less than this share of the sum of squares.
_LEVEL = 1e-4
# A start is worth a try if an F test of about this size could not tell it from the best.
_RIVAL_F = 4.0


@dataclass(frozen=True)
class NamedCurve:
    """A curve in its `columns`, of which the last is its x, and in its `parameters`.

    The curve is linear in the parameters called `linear`. `shape` gives the others, in order,
    from one value for each of the `axes`: a middle is a place on x, a width is a distance along
    x, and a sign is 1 or -1. A shape so described means the same in any units.
    """

    formula: str
    columns: tuple[str, ...]
    parameters: tuple[str, ...]
    linear: tuple[str, ...]
    axes: tuple[Axis, ...]
    shape: Callable[..., tuple[Any, ...]]
    on_log_x: bool = False
    """Whether middles and widths are those of log(x)."""
    log_divisor: bool = False
    """Whether the curve is linear in exp(-p), and not in the `linear` parameter p itself."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """R's names for the arguments, in order."""
        return self.columns + self.parameters

    def __call__(self, arguments: Sequence[Dual]) -> Dual:
        """The curve's values and derivatives, from those of its arguments in order."""
        given = dict(zip(self.arguments, arguments))

        def known(node: Node) -> Dual | None:
            if isinstance(node, nodes.Literal):
                return node.value, {}
            return given[node.name] if isinstance(node, Name) else None

        return carry(parse(self.formula), known, by_rule)

    def match(self, call: Call, source: str) -> list[int]:
        """Where each argument stands in a call, which may give them by name."""
        usage = f"{call.function}({', '.join(self.arguments)})"
        named = {name: place for place, name in enumerate(call.names) if name is not None}
        unnamed = [place for place, name in enumerate(call.names) if name is None]
        if stranger := next((name for name in named if name not in self.arguments), None):
            message = f"{usage} has no argument {stranger}.{suggestion(stranger, self.arguments)}"
            raise FormulaError(with_caret(message, source, *call.span))
        if not len(named) + len(unnamed) == len(call.names) == len(self.arguments):
            message = f"{usage} takes each of its {len(self.arguments)} arguments once."
            raise FormulaError(with_caret(message, source, *call.span))
        return [named[name] if name in named else unnamed.pop(0) for name in self.arguments]


def _fast_and_slow(first: Any, second: Any) -> tuple[Any, Any]:
    """The log rates of two exponentials with these widths, the faster one first."""
    return -np.log(np.minimum(first, second)), -np.log(np.maximum(first, second))


# Where two sets of parameters give one curve, `shape` picks the set that R reports.
CURVES = {
    "SSasymp": NamedCurve(
        "Asym + (R0 - Asym) * exp(-exp(lrc) * input)",
        columns=("input",),
        parameters=("Asym", "R0", "lrc"),
        linear=("Asym", "R0"),
        axes=("width",),
        shape=lambda width: (-np.log(width),),
    ),
    "SSasympOff": NamedCurve(
        "-Asym * expm1(-exp(lrc) * (input - c0))",
        columns=("input",),
        parameters=("Asym", "lrc", "c0"),
        linear=("Asym",),
        axes=("middle", "width"),
        shape=lambda middle, width: (-np.log(width), middle),
    ),
    "SSasympOrig": NamedCurve(
        "-Asym * expm1(-exp(lrc) * input)",
        columns=("input",),
        parameters=("Asym", "lrc"),
        linear=("Asym",),
        axes=("width",),
        shape=lambda width: (-np.log(width),),
    ),
    "SSbiexp": NamedCurve(
        "A1 * exp(-exp(lrc1) * input) + A2 * exp(-exp(lrc2) * input)",
        columns=("input",),
        parameters=("A1", "lrc1", "A2", "lrc2"),
        linear=("A1", "A2"),
        axes=("width", "width"),
        shape=_fast_and_slow,
    ),
    "SSfol": NamedCurve(
        "Dose * exp(lKe + lKa - lCl) * (exp(-exp(lKe) * input) - exp(-exp(lKa) * input))"
        " / (exp(lKa) - exp(lKe))",
        columns=("Dose", "input"),
        parameters=("lKe", "lKa", "lCl"),
        linear=("lCl",),
        axes=("width", "width"),
        shape=lambda first, second: _fast_and_slow(first, second)[::-1],
        log_divisor=True,
    ),
    "SSfpl": NamedCurve(
        "A + (B - A) * plogis((input - xmid) / scal)",
        columns=("input",),
        parameters=("A", "B", "xmid", "scal"),
        linear=("A", "B"),
        axes=("middle", "width"),
        shape=lambda middle, width: (middle, width),
    ),
    "SSgompertz": NamedCurve(
        "Asym * exp(-b2 * b3^x)",
        columns=("x",),
        parameters=("Asym", "b2", "b3"),
        linear=("Asym",),
        axes=("middle", "width", "sign", "sign"),
        shape=lambda middle, width, side, sign: (
            sign * np.exp(side * middle / width),
            np.exp(-side / width),
        ),
    ),
    "SSlogis": NamedCurve(
        "Asym * plogis((input - xmid) / scal)",
        columns=("input",),
        parameters=("Asym", "xmid", "scal"),
        linear=("Asym",),
        axes=("middle", "width", "sign"),
        shape=lambda middle, width, sign: (middle, sign * width),
    ),
    "SSmicmen": NamedCurve(
        "Vm * input / (K + input)",
        columns=("input",),
        parameters=("Vm", "K"),
        linear=("Vm",),
        axes=("width", "sign"),
        shape=lambda width, sign: (sign * width,),
    ),
    "SSweibull": NamedCurve(
        "Asym - Drop * exp(-exp(lrc) * x^pwr)",
        columns=("x",),
        parameters=("Asym", "Drop", "lrc", "pwr"),
        linear=("Asym", "Drop"),
        axes=("middle", "width"),
        shape=lambda middle, width: (-middle / width, 1 / width),
        on_log_x=True,
    ),
}


def named_curve(node: Node) -> NamedCurve | None:
    """The self-starting model that an expression calls, if it is such a call."""
    if isinstance(node, Call) and node.package in (None, "stats"):
        return CURVES.get(node.function)
    return None


def start_values(curve: NamedCurve, columns: list[Array], y: Array, weights: Array) -> list[Array]:
    """Parameter values from which to fit a curve, the most promising first."""
    with np.errstate(all="ignore"):
        search = _ShapeSearch.of(curve, columns, y, weights)
        if not len(dips := search.dips()):
            return []
        residuals, starts = search.fits(search.descend(dips))
    squares = np.square(residuals).sum(axis=1) + search.scatter
    limit = squares.min() * (1 + _RIVAL_F / max(len(y) - len(curve.parameters), 1))
    return [starts[i] for i in squares.argsort() if squares[i] <= limit]


@dataclass
class _ShapeSearch:
    """The mean response at each distinct x, or in narrow bins of x if there are many.

    A shape is a row with a value for each of the curve's axes. In it a middle runs from 0 to 1
    over the data, and a width is the logarithm of a share of their range.
    """

    curve: NamedCurve
    columns: list[Array]
    roots: Array
    """The square roots of the points' total weights."""
    y: Array
    """The weighted means, in multiples of `unit`."""
    unit: float
    scatter: float
    """The sum of squares around the means, which no curve can explain."""
    places: Array
    """The finite values of x, in order."""

    @classmethod
    def of(
        cls, curve: NamedCurve, columns: list[Array], y: Array, weights: Array
    ) -> "_ShapeSearch":
        distinct, bins = np.unique(columns[-1], return_inverse=True)
        if len(distinct) < len(curve.parameters):
            raise LmpyError(
                f"A curve with {len(curve.parameters)} parameters needs as many distinct values "
                f"of its {curve.columns[-1]}, but the data have {len(distinct)}."
            )
        if curve.on_log_x and distinct[0] < 0:
            raise LmpyError(f"This curve needs an x of 0 or more, but it falls to {distinct[0]:g}.")
        bins = bins * min(len(distinct), _MOST_POINTS) // len(distinct)
        shares = weights / weights.sum()
        totals, unit = np.bincount(bins, shares), float(np.abs(y).max()) or 1.0
        *means, level = (np.bincount(bins, shares * v) / totals for v in (*columns, y / unit))
        scatter = float(shares @ np.square(y / unit - level[bins]))
        places = np.log(means[-1]) if curve.on_log_x else means[-1]
        roots = np.sqrt(totals)
        return cls(curve, means, roots, level * roots, unit, scatter, places[np.isfinite(places)])

    def fits(self, shapes: Array) -> tuple[Array, Array]:
        """For each shape, the residuals and the parameters of the best curve that has it.

        A shape that has no curve gets residuals larger than those of any that has one.
        """
        curve, values = self.curve, self._shape_parameters(shapes)
        basis = np.stack([self._column(values, name) for name in curve.linear], axis=1)
        sizes = np.abs(basis).max(axis=2)
        basis /= sizes[:, :, None]
        products = basis @ basis.transpose(0, 2, 1)
        valid = np.isfinite(products).all(axis=(1, 2))
        products[~valid] = 0.0
        products += 1e-14 * len(self.y) * np.eye(len(curve.linear))  # the columns may be collinear
        solved = np.linalg.solve(products, (basis @ self.y)[:, :, None])
        residuals = self.y - (solved * basis).sum(axis=1)
        linear = solved[:, :, 0] / sizes * self.unit
        values |= dict(zip(curve.linear, (-np.log(linear) if curve.log_divisor else linear).T))
        parameters = np.column_stack([values[name] for name in curve.parameters])
        residuals[~(valid & np.isfinite(parameters).all(axis=1))] = math.pi
        return residuals, parameters

    def _shape_parameters(self, shapes: Array) -> dict[str, Array]:
        """The nonlinear parameters of each shape, as columns."""
        curve, low, span = self.curve, self.places[0], self.places[-1] - self.places[0]
        in_units = [
            low + span * v if axis == "middle" else span * np.exp(v) if axis == "width" else v
            for axis, v in zip(curve.axes, shapes.T[:, :, None])
        ]
        names = [name for name in curve.parameters if name not in curve.linear]
        return dict(zip(names, curve.shape(*in_units)))

    def _column(self, values: dict[str, Array], linear: str) -> Array:
        """What one linear parameter multiplies, with a row for each shape."""
        curve = self.curve
        chosen = {name: float(name == linear and not curve.log_divisor) for name in curve.linear}
        given = dict(zip(curve.columns, self.columns)) | values | chosen
        return np.asarray(curve([(given[name], {}) for name in curve.arguments])[0] * self.roots)

    def dips(self) -> Array:
        """The shapes on a grid that fit better than their neighbours, the best first."""
        places = (self.places - self.places[0]) / (self.places[-1] - self.places[0])
        crowded = np.interp(np.linspace(0, len(places) - 1, 9), np.arange(len(places)), places)
        narrowest = max(np.diff(crowded).min() / 8, 1e-12)
        ticks = {
            "middle": np.unique(np.append(crowded, np.linspace(-0.5, 1.5, 17)).round(12)),
            "width": np.linspace(math.log(narrowest), math.log(20), 24),
            "sign": np.array([1.0, -1.0]),
        }
        axes = self.curve.axes
        grid = np.stack(np.meshgrid(*(ticks[axis] for axis in axes), indexing="ij"), axis=-1)
        shapes = grid.reshape(-1, len(axes))
        squares = np.square(self.fits(shapes)[0]).sum(axis=1).reshape(grid.shape[:-1])
        lowest = squares.copy()
        for k in (k for k, axis in enumerate(axes) if axis != "sign"):
            line = np.moveaxis(lowest, k, 0)
            line[1:] = np.minimum(line[1:], line[:-1])
            line[:-1] = np.minimum(line[:-1], line[1:])
        variation = np.square(self.y - self.roots * (self.roots @ self.y)).sum()
        ceiling = min(self.y @ self.y, squares.min() + _MOST_BEHIND * variation)
        found = np.flatnonzero((squares == lowest) & (squares <= ceiling))
        # Mirror images and plateaus repeat one sum of squares, and count once.
        first = np.unique(squares.flat[found].astype(np.float32), return_index=True)[1]
        return np.asarray(shapes[found[first[:_MOST_DIPS]]])

    def descend(self, shapes: Array) -> Array:
        """The shapes at the bottoms of some dips, by Levenberg-Marquardt steps in all at once.

        The signs stay as they are.
        """
        moving = np.eye(shapes.shape[1])[[axis != "sign" for axis in self.curve.axes]]
        nudges, identity = np.vstack([0 * moving[0], _STEP * moving]), np.eye(len(moving))

        def around(shapes: Array) -> Array:
            """Each shape's residuals, followed by those after a nudge along each axis."""
            nudged = (shapes[:, None] + nudges).reshape(-1, shapes.shape[1])
            return self.fits(nudged)[0].reshape(len(shapes), len(nudges), -1)

        here, damping = around(shapes), np.full((len(shapes), 1, 1), 1e-3)
        for _ in range(_MOST_STEPS):
            slopes, squares = (here[:, 1:] - here[:, :1]) / _STEP, np.square(here[:, 0]).sum(axis=1)
            curvature, pull = slopes @ slopes.transpose(0, 2, 1), slopes @ here[:, 0, :, None]
            diagonal = curvature * identity + 1e-30 * identity
            move = np.linalg.solve(curvature + damping * diagonal, pull)
            if ((move * pull).sum(axis=(1, 2)) <= _LEVEL * squares + 1e-24).all():
                break
            move /= np.maximum(np.abs(move).max(axis=1, keepdims=True), 1.0)
            there = around(tried := shapes - move[:, :, 0] @ moving)
            better = np.square(there[:, 0]).sum(axis=1) < squares
            shapes[better], here[better] = tried[better], there[better]
            damping = np.maximum(damping * np.where(better, 0.2, 4.0)[:, None, None], 1e-10)
        return shapes
