"""What every fitted model has, whichever estimator made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from lmpy.design.call import Invocation
from lmpy.design.frame import Counts, ModelFrame, covariate_shares, nested_factors
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.newdata import NewRows, Rows, new_rows
from lmpy.design.spec import DesignSpec
from lmpy.design.trimming import trimmed
from lmpy.formula.terms import update_formula
from lmpy.printing.display import keep_digits
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_numbers
from lmpy.protocol.goodness import UNMEASURED, Goodness
from lmpy.protocol.pickling import pickled_rows
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.cautions import Note
from lmpy.support.errors import LmpyError, warn
from lmpy.support.labels import float_series

T = TypeVar("T")


class Points(NamedTuple):
    """A model on some rows. `mean` is None where it is the linear predictor plus the offset."""

    rows: Rows
    jacobian: DesignMatrix
    mean: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model(Printed):
    """A design, the coefficients fitted to it, and the rows if they are in memory.

    An estimator supplies `coef_array` and `refit`. The rest has defaults that suit a linear mean
    and independent errors.
    """

    call: Invocation
    spec: DesignSpec
    rows: ModelFrame | None
    counts: Counts
    notes: tuple[Note, ...] = field(default=(), kw_only=True)
    """What the fit must say. Text is printed with its summary, and a `Caution` goes wherever its
    coefficients do."""

    meaning: ClassVar[str] = "a fitted model"
    """What this offers, in the words of a refusal."""
    instead: ClassVar[str] = ""
    """What that refusal suggests."""
    is_linear: ClassVar[bool] = True
    """Whether the mean is the design times the coefficients, plus an offset."""
    learns_weights: ClassVar[bool] = False
    """Whether the frame's weights were estimated, so that other rows would get others."""
    streams: ClassVar[bool] = False
    """Whether the rows are not held, but can be read again."""
    headers: ClassVar[tuple[str, ...]] = ("Estimate", "Std. Error", "t value", "Pr(>|t|)")
    """R's labels for those columns of the coefficient table that R shows."""

    @classmethod
    def offered_by(cls, model: "Model") -> bool:
        """Whether a model has the capability that this class stands for."""
        return isinstance(model, cls)

    @classmethod
    def remedy_for(cls, model: "Model") -> str:
        """What to suggest when a model lacks this capability."""
        return cls.instead

    # The coefficients and the mean

    @property
    def coef_array(self) -> Array:
        """The coefficients without labels, NaN where aliased. Never write to it."""
        raise NotImplementedError

    @property
    def coef_names(self) -> pd.Index:
        """The coefficients' labels."""
        return self.spec.names

    @cached_property
    def design(self) -> DesignMatrix:
        """The design matrix of the rows of the fit."""
        return design_of(self.spec, self.frame)

    def linear_predictor(self, design: DesignMatrix) -> Array:
        """A design times the coefficients, without any offset."""
        return design.dot(np.nan_to_num(self.coef_array))

    def points(self, newdata: Any, offset: Any, slopes: bool) -> Points:
        """The model on new rows, or else its own. The Jacobian is used only with `slopes`."""
        if newdata is not None:
            rows = new_rows(self.spec, newdata, offset)
            return Points(rows, rows.design)
        if offset is not None:
            raise LmpyError("offset= is for new rows, so it needs newdata.")
        return Points(self.frame, self.design)

    # The rows

    @property
    def frame(self) -> ModelFrame:
        """The rows of the fit, or an error if the model does not hold them."""
        if self.rows is not None:
            return self.rows
        if self.streams:
            raise LmpyError(
                "This needs all the rows in memory, which a model fitted in chunks does not hold. "
                "Use most_influential(), predict() on a chunk, or lm() on a sample."
            )
        raise LmpyError(
            "This needs the rows of the data, which a model loaded from a file or fitted in "
            "chunks does not hold. Fit it again on data in memory."
        )

    @property
    def source(self) -> Any:
        """What the estimator can be given again as its data. It has `with_data`."""
        return self.frame.source

    def reduce_frames(
        self,
        work: Callable[[Any], T],
        merge: Callable[[T, T], T],
        columns: Sequence[Any] = (),
        gap: Callable[[int], T] | None = None,
    ) -> T:
        """`work` of the model with each frame as its rows, merged in order. Memory holds one.

        Streamed frames also hold `columns`, which are expressions, under their own texts.
        One with no row in the fit gives `gap` of its number of incomplete rows, or nothing.
        """
        return work(self)

    def refit(self, frame: ModelFrame) -> Self:
        """Fit this estimator to other rows, or to another response, of the design."""
        raise NotImplementedError

    def refit_in_units(self, frame: ModelFrame, unit: float) -> Self:
        """Fit a frame whose response was divided by `unit`, converting any setting in its units."""
        return self.refit(frame)

    def changed_formula(self, change: str) -> str:
        """The formula that `update` fits when it is given `change`."""
        return update_formula(self.formula, change)

    def portable(self) -> "Model":
        """The model as a file keeps it."""
        counts = replace(self.counts, residual_spread=self.residual_spread)
        if self.rows is not None and self.is_linear:
            counts.covariate_means = covariate_shares(self.spec, self.rows, counts.n_obs)
            counts.nesting = self.nesting
        return replace(self, counts=counts)

    @cached_property
    def nesting(self) -> dict[str, list[str]]:
        """For each factor that the data nests in others, their names."""
        if self.rows is None:
            return self.counts.nesting or {}
        # Data that nests one main effect in another always leaves some columns aliased.
        return nested_factors(self.spec, self.rows) if np.isnan(self.coef_array).any() else {}

    # The errors

    @cached_property
    @one_call
    def residual_array(self) -> Array:
        """The response less the fit, for the kept rows. Never write to it."""
        return self.frame.target - self.linear_predictor(self.design)

    @property
    @one_call
    def fitted_array(self) -> Array:
        """The fitted values of the kept rows."""
        linear, offset = self.linear_predictor(self.design), self.frame.offset
        return linear if offset is None else linear + offset

    @property
    def weighted_residuals(self) -> Array:
        """The residuals times the square roots of the weights. Never write to it."""
        return self.frame.rooted(self.residual_array)

    @property
    def pearson_array(self) -> Array:
        """What R calls this estimator's Pearson residuals. Never write to it."""
        return self.weighted_residuals

    @property
    def residual_spread(self) -> tuple[bool, Array] | None:
        """Whether the weights vary, and the quartiles that a summary shows, if it shows any."""
        return self.counts.residual_spread

    @property
    def error_scale(self) -> float | None:
        """The estimated spread of an error of weight 1, if there is one."""
        return None

    @property
    def observation_scale(self) -> tuple[float, float] | None:
        """An observation's standard deviation and its df, where that is not `error_scale`."""
        return None

    @property
    def is_correlated(self) -> bool:
        """Whether the errors depend on each other, as `correlate` says."""
        return False

    def decorrelate(self, errors: Array) -> Array:
        """Errors of the fitted correlation, for the rows of the fit, made independent."""
        return errors

    def correlate(self, errors: Array) -> Array:
        """Give independent errors the model's correlation, which undoes `decorrelate`."""
        return errors

    def variance_ratio(self, rows: NewRows, mean: Array) -> Array | None:
        """New observations' variances, as multiples of that at weight 1, if they are modelled."""
        return None

    # What is shown

    @property
    def goodness(self) -> Goodness:
        """R-squared and F, where they are defined."""
        return UNMEASURED

    @property
    def is_uncentred(self) -> bool:
        """Whether those compare the fit with zero, and not with the mean."""
        return not self.spec.terms.intercept

    def measures(self) -> dict[str, Any]:
        """The estimator's own columns of `glance`."""
        return {}

    def summary_extras(self, covariance: Any) -> dict[str, Any]:
        """The estimator's own attributes of its summary. A function stands for what it gives."""
        return {}

    def summary_parts(self, summary: Any, digits: int, stars: bool) -> list[Part]:
        """The printout of its summary."""
        raise NotImplementedError

    @property
    def formula(self) -> str:
        """The formula in R's spelling, with any dot written out."""
        return self.spec.terms.formula

    @property
    def coefficients(self) -> pd.Series:
        """The coefficients by name, with NaN for aliased columns."""
        return keep_digits(float_series(self.coef_array.copy(), self.coef_names))

    @property
    @one_call
    def residuals(self) -> pd.Series:
        """The response less the fitted values, labelled by the data's index."""
        return self.frame.labelled(self.residual_array.copy())

    @property
    @one_call
    def fitted_values(self) -> pd.Series:
        """The fitted values, labelled by the data's index."""
        return self.frame.labelled(self.fitted_array)

    def _parts(self) -> list[Part]:
        body: list[Part] = ["No coefficients"]
        if len(self.coef_names):
            cells = format_numbers(self.coef_array, 4, nan="NA")
            body = ["Coefficients:", Grid.vector(list(self.coef_names), cells, gap=2)]
        return ["", "Call:", self.call.text, "", *body, *note_lines(self.spec.notes), ""]

    @one_call
    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, without whatever the model does not use."""
        state = {one.name: getattr(self, one.name) for one in fields(self)}
        if self.rows is not None:
            state |= pickled_rows(self.call, self.spec, self.rows)
        return state | {"spec": trimmed(self.spec)}

    def __copy__(self) -> Self:
        """A model is immutable, and unlike a pickle a copy still reaches the unused columns."""
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def warn_if_degenerate(model: Model) -> Goodness:
    """The goodness of fit, with a warning if the fit's tests cannot be trusted."""
    fit = model.goodness
    if fit.constant:
        response = model.spec.terms.variables[0].text
        warn(f"The response {response} is constant, so R-squared and the tests are undefined.")
    elif fit.perfect:
        warn("The fit is essentially perfect, so standard errors and tests are rounding noise.")
    return fit
