"""Several responses on one design: R's mlm."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import is_classical
from lmpy.covariance.responses import joint_vcov
from lmpy.data.values import Matrix, Value
from lmpy.design.call import Invocation
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.layout import make_unique
from lmpy.design.spec import DesignSpec
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.methods import Result
from lmpy.experiments.multivariate_anova import multivariate_anova
from lmpy.experiments.multivariate_hypothesis import multivariate_hypothesis
from lmpy.formula.nodes import Call, Node, quote_name
from lmpy.formula.terms import expand_formula
from lmpy.inference.predict import predict
from lmpy.inference.summary import Summaries, summary
from lmpy.linalg.crossproducts import MAX_AMPLIFICATION, Remix
from lmpy.linalg.factorization import Factorization
from lmpy.printing.document import Part, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import cell_matrix, format_numbers
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import SeveralResponses
from lmpy.reporting.several_fits import SeveralFits
from lmpy.support.argument_types import DataLike
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError, collected_warnings
from lmpy.support.labels import label_index

# A file would otherwise grow with the square of the responses.
MAX_SAVED_SIDE = 1000


@dataclass(frozen=True, eq=False, repr=False)
class MlmResult(SeveralFits, Result, SeveralResponses):
    """A fit of several responses. Results have a column for each response.

    Attributes
    ----------
    responses : dict of LmResult
        Each response's own model, for everything that is defined for one response only.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> mtcars = datasets.load("mtcars")
    >>> m = lm("cbind(mpg, qsec) ~ wt", data=mtcars)
    >>> m.coefficients.round(2)
                   mpg   qsec
    (Intercept)  37.29  18.88
    wt           -5.34  -0.32
    """

    responses: dict[str, LmResult]
    products: Array | None = field(default=None, kw_only=True)
    """The `residual_products` of a model that does not hold its rows."""

    own_attributes = ("responses",)
    key = "response"

    anova = multivariate_anova  # type: ignore[assignment]
    linear_hypothesis = multivariate_hypothesis
    vcov = joint_vcov  # type: ignore[assignment]

    @classmethod
    def build(
        cls,
        call: Invocation,
        spec: DesignSpec,
        frame: ModelFrame,
        solved: list[Factorization],
        tol: float,
    ) -> "MlmResult":
        """Split a joint fit into one model for each response."""
        counts, responses, left = Counts.of(frame), {}, spec.terms.variables[0].text
        for (name, (one, rows)), fit in zip(split_responses(spec, frame).items(), solved):
            echoed = replace(call, formula=quote_name(name) + call.formula.removeprefix(left))
            responses[name] = LmResult(echoed, one, rows, counts, fit, tol)
        return cls(call, spec, frame, counts, responses)

    @cached_property
    def residual_products(self) -> Array:
        if self.products is not None:
            return self.products
        if self.rows is None:
            raise LmpyError(
                "This needs the covariance between the responses, which a file does not hold if it "
                f"is of version 1, or has over {MAX_SAVED_SIDE:,} of them. Fit the model again."
            )
        residuals = np.array([one.weighted_residuals for one in self.responses.values()])
        return np.asarray(residuals @ residuals.T)

    def portable(self) -> "MlmResult":
        if self.rows is None or len(self.responses) > MAX_SAVED_SIDE:
            return self
        classical = is_classical(*self._first.covariance_request)
        keeps = not classical and self.coef_array.size <= MAX_SAVED_SIDE
        with collected_warnings():  # these come when the covariance is used
            joint = joint_vcov(self).to_numpy() if keeps else None
        return replace(self, products=self.residual_products, kept_vcov=joint)

    @cached_property
    def labels(self) -> pd.Index:
        return pd.Index(list(self.responses))

    def fit_of(self, place: int) -> LmResult:
        return self.responses[self.labels[place]]

    def _limit_rows(self, names: pd.Index) -> pd.Index:
        return label_index([f"{y}:{name}" for y in self.responses for name in names])

    def summary(self, *arguments: Any, **options: Any) -> Any:
        """Each response's summary, by name. The options are those of `lmpy.summary`."""
        fits = self.responses.items()
        return Summaries({y: summary(one, *arguments, **options) for y, one in fits})

    def predict(self, newdata: DataLike | None = None, **options: Any) -> ResultTable:
        """Each response's predictions, side by side. The options are those of `lmpy.predict`."""
        fits = self.responses.values()
        return self._side_by_side([predict(one, newdata, **options) for one in fits])

    def _side_by_side(self, results: list[Any], by_row: bool = True) -> ResultTable:
        table = pd.concat(results, axis=1, keys=list(self.responses))
        return result_table(table, by_row=by_row)

    @property
    def _first(self) -> LmResult:
        return next(iter(self.responses.values()))

    @property
    def coef_array(self) -> Array:
        return np.column_stack([one.coef_array for one in self.responses.values()])

    @property
    def coefficients(self) -> pd.DataFrame:
        return self._side_by_side([one.coefficients for one in self.responses.values()], False)

    @property
    def residuals(self) -> pd.DataFrame:
        return self._side_by_side([one.residuals for one in self.responses.values()])

    @property
    def fitted_values(self) -> pd.DataFrame:
        return self._side_by_side([one.fitted_values for one in self.responses.values()])

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated for each response."""
        return self._first.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._first.df_residual

    def _parts(self) -> list[Part]:
        coef = self.coef_array.T
        cells = cell_matrix(format_numbers(coef.ravel(), 4, nan="NA"), coef.shape)
        columns = [Column(name, list(own), left=True) for name, own in zip(self.responses, cells)]
        grid = Grid(columns, list(self.spec.names), gap=2)
        notes = note_lines(self.spec.notes)
        return ["", "Call:", self.call.text, "", "Coefficients:", grid, *notes, ""]


def products_from_sums(solved: list[Factorization], gram: Array, remix: Remix) -> Array:
    """The residuals' cross-products, from what `factor_cross_products` took and gave.

    It takes another pass over the rows only if subtraction would lose too many digits.
    """
    k, effects = len(solved), np.array([one.effects for one in solved])
    totals = gram[-k:, -k:]
    products = totals - effects @ effects.T
    if (products.diagonal() * MAX_AMPLIFICATION > totals.diagonal()).all():
        return np.asarray(products)
    slopes = np.column_stack([one.spread(one.centred_coef) for one in solved])
    return remix(np.vstack([-slopes, np.eye(k)]))[-k:]


def split_responses(
    spec: DesignSpec, frame: ModelFrame
) -> dict[str, tuple[DesignSpec, ModelFrame]]:
    """Each response's own specification and frame, with its column of any matrix of offsets."""
    whole, left = frame.values[0], spec.terms.variables[0]
    assert isinstance(whole, Matrix)
    right, offset = spec.terms.formula.removeprefix(left.text), frame.offset
    parts = {}
    for j, name in enumerate(_names(left, whole)):
        values: list[Value] = [whole.values[:, j], *frame.values[1:]]
        own = offset if offset is None or offset.ndim == 1 else offset[:, j]
        parts[name] = (
            replace(spec, terms=expand_formula(f"({left.text})[, {j + 1}]{right}")),
            replace(frame, values=values, y=frame.y[:, j], offset=own),
        )
    return parts


def _names(left: Node, whole: Matrix) -> list[str]:
    """The columns' names; if none has one, the arguments of cbind(); else Y1, Y2 and so on."""
    names = list(whole.names)
    if whole.names == Matrix.numbered(whole.values).names:
        is_bound = isinstance(left, Call) and left.function == "cbind"
        spelled = is_bound and len(left.children) == len(names)
        names = [part.text for part in left.children] if spelled else [""] * len(names)
    return make_unique([name or f"Y{j}" for j, name in enumerate(names, 1)])
