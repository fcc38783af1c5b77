"""The result that ridge, lasso and pcr share: a path of fits, and the one chosen from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from lmpy.design.call import Invocation
from lmpy.design.frame import Counts
from lmpy.design.matrix import DesignMatrix
from lmpy.estimators.methods import Result
from lmpy.estimators.penalized.compressed import Compressed
from lmpy.inference.predict import predict
from lmpy.inference.summary import Summary
from lmpy.inference.summary_layout import dropped_lines
from lmpy.plots.result_plots import Curves, plot_curves
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import OwnMethods, usual
from lmpy.support.argument_types import DataLike
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PathResult(OwnMethods, Result):
    """Fits for each of `steps`, of which `chosen` is the one that the model stands for.

    Each row of `centred_path` is for the design less `shift`. `scores` holds columns of numbers
    with one for each step. `criterion` names the column of prediction errors, if there is one,
    and `rule` says how it made the choice, if it did.
    """

    steps: Array
    centred_path: Array
    shift: Array
    sizes: Array
    scores: dict[str, Array]
    criterion: str | None
    rule: str | None
    chosen: int

    headers = ("Estimate",)
    argument = "lambda_"
    """The estimator's argument that names a step."""

    @classmethod
    def build(
        cls, call: Invocation, data: Compressed, steps: Array, slopes: Array, **fields: Any
    ) -> Self:
        """A result from the slopes at each step."""
        first, path = 0 if data.intercept else 1, data.moments.with_intercepts(slopes)
        path[:, 0] += data.shift[-1]
        shared = (call, data.spec, data.frame, Counts.of(data.frame), steps, path[:, first:])
        return cls(*shared, data.shift[first:-1], data.moments.size[:-1], **fields)

    def _uncentred(self, centred: Array) -> Array:
        raw = centred.copy()
        raw[..., 0] -= centred @ self.shift
        return raw

    @cached_property
    def coef_array(self) -> Array:
        return self._uncentred(self.centred_path[self.chosen])

    def linear_predictor(self, design: DesignMatrix) -> Array:
        return design.shifted(self.shift).dot(self.centred_path[self.chosen])

    @property
    def _step_index(self) -> pd.Index:
        return pd.Index(self.steps, name=self.argument.rstrip("_"), copy=True)

    @property
    def path(self) -> ResultTable:
        """The coefficients on the original scale, with a row for each step."""
        values = self._uncentred(self.centred_path)
        return result_table(values, self._step_index, self.spec.names.view())

    @property
    def table(self) -> ResultTable:
        """The size, fit and estimated prediction error of each step."""
        return result_table(self.scores, self._step_index)

    @one_call
    def at(self, step: float | None) -> Self:
        """The fit at another step. One that is not on the path is solved for, exactly."""
        if step is None:  # as lambda_min is, in a fit that validated nothing
            raise LmpyError(f"at() needs a value of {self.argument}, not None.")
        wanted = read_steps(self.argument, step)
        if len(wanted) > 1:
            raise LmpyError(f"at() takes one value of {self.argument}; .path has them all.")
        place = int(np.abs(self.steps - wanted).argmin())
        nearest = self.steps[place].item()
        on_path = abs(nearest - wanted[0]) <= 1e-6 * nearest
        if not on_path and self.rows is None:
            raise LmpyError(
                f"{wanted[0]:g} is not on the path, and solving for it needs the rows of the data. "
                f"The nearest step is {nearest:.7g}."
            )
        if not on_path and self.steps.dtype.kind == "i":
            check_count(self.argument, step, 0)
        options = self.call.options | {
            self.argument: nearest if on_path else wanted.astype(self.steps.dtype).item()
        }
        moved = replace(self, call=replace(self.call, options=options), chosen=place, rule=None)
        return moved if on_path else replace(moved, steps=wanted, chosen=0).refit(self.frame)

    def measures(self) -> dict[str, Any]:
        """The row that `glance` shows."""
        names = {"R2": "r_squared", "X": "x_explained", "SE": "cv_se"}
        scores = {names.get(k, k.lower()): v[self.chosen].item() for k, v in self.scores.items()}
        return {self.argument: self.steps[self.chosen].item(), **scores}

    def plot(self, which: str | None = None, ax: Any = None) -> Figure:  # type: ignore[override]
        """Draw the "path" of the coefficients or the "validation" error; by default both.

        Only the path is drawn by default when `ax` is given or nothing was validated.
        """
        check_choice("which", which, (None, "path", "validation"))
        if which == "validation" and self.criterion is None:
            raise LmpyError(f"Nothing was validated: leave out {self.argument}= to have it chosen.")
        both = which is None and ax is None and self.criterion is not None
        panels = [] if which == "validation" else [self._path_curves()]
        panels += [self._validation_curve()] if both or which == "validation" else []
        return plot_curves(panels, self._step_index, self.steps[self.chosen], ax)

    @one_call
    def predict(self, newdata: DataLike | None = None, **options: Any) -> Any:
        """`lmpy.predict`, which also takes the step, or several, as `lambda_=` or `ncomp=`."""
        step = options.pop(self.argument, None)
        if np.ndim(step):
            steps = {one: self.at(one).predict(newdata, **options) for one in step}
            return pd.concat(steps, axis=1, names=[self.argument.rstrip("_")])
        return usual(predict)(self if step is None else self.at(step), newdata, **options)

    def _path_curves(self) -> Curves:
        first = int(self.spec.terms.intercept)
        values, names = self.centred_path[:, first:] * self.sizes, list(self.spec.names[first:])
        return Curves("Coefficient path", "Coefficient of the scaled predictor", values, names)

    def _validation_curve(self) -> Curves:
        name = str(self.criterion)
        label = name if name == "GCV" else f"Mean squared error ({name})"
        return Curves("Validation", label, self.scores[name][:, None], [], self.scores.get("SE"))

    def _choice_line(self) -> str:
        line = f"{self._step_index.name} = {format_number(self.steps[self.chosen], 4)}"
        if self.rule is None or len(self.steps) == 1:
            return line
        how = "within one standard error of the least" if self.rule == "1se" else "with the least"
        return f"{line}, {how} {self.criterion} error of {len(self.steps)} values"

    def summary_parts(self, summary: Summary, digits: int, stars: bool) -> list[Part]:
        cells = [format_number(column[self.chosen], digits) for column in self.scores.values()]
        return [
            *("", "Call:", self.call.text, ""),
            *("Coefficients:", matrix_grid(summary.coefficients, digits), ""),
            *(self._choice_line(), Grid.vector(list(self.scores), cells, gap=2), ""),
            f"Observations: {self.counts.n_obs}",
            *dropped_lines(self.counts.n_dropped),
            *note_lines(summary.notes),
            "",
        ]

    def _parts(self) -> list[Part]:
        grid = Grid.vector(list(self.spec.names), format_numbers(self.coef_array, 4), gap=2)
        lines = ["", "Call:", self.call.text, "", self._choice_line(), "", "Coefficients:"]
        return [*lines, grid, *note_lines(self.spec.notes), ""]


def read_steps(name: str, given: Any) -> Array:
    """A number or a list of them, none negative, as a new array."""
    steps = np.array(given, ndmin=1)
    if steps.dtype.kind not in "iuf" or steps.ndim > 1 or not steps.size:
        raise LmpyError(f"{name} must be a number or a list of numbers, not {given!r}.")
    if len(bad := steps[~np.isfinite(steps) | (steps < 0)]):
        raise LmpyError(f"{name} must be finite and not negative, but holds {bad[0]:g}.")
    return steps.astype(float)


def as_option(steps: Array | None) -> Any:
    """Steps as a model keeps them in its call, where a single one is echoed."""
    return steps if steps is None or len(steps) > 1 else steps.item()
