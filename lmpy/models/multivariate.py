"""Several responses on one design: R's mlm."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import make_unique
from lmpy.design.spec import DesignSpec
from lmpy.design.values import Matrix
from lmpy.fit import Counts
from lmpy.formula.nodes import quote_name
from lmpy.formula.terms import expand_formula
from lmpy.inference.summary import Summary
from lmpy.inference.update import update
from lmpy.linalg.factorization import Factorization
from lmpy.model import Invocation, Model
from lmpy.printing.document import Part, Printed, as_text
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_numbers
from lmpy.result import LmResult
from lmpy.store.files import save


class MlmSummary(Printed, dict[str, Summary]):
    """Each response's summary, by name."""

    def _parts(self, digits: int = 4, stars: bool = True) -> list[Part]:
        return [
            part
            for name, one in self.items()
            for part in (f"Response {name} :", *one._parts(digits, stars), "")
        ]

    def format(self, digits: int = 4, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars))


@dataclass(frozen=True, eq=False, repr=False)
class MlmResult(Model):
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
        whole, counts = frame.values[0], Counts.of(frame)
        assert isinstance(whole, Matrix)
        tags = (
            ("",) * len(solved)
            if whole.names == Matrix.numbered(whole.values).names
            else whole.names
        )
        responses = {}
        for j, name in enumerate(make_unique([t or f"Y{j}" for j, t in enumerate(tags, 1)])):
            left = spec.terms.variables[0].text
            terms = expand_formula(f"({left})[, {j + 1}]{spec.terms.formula.removeprefix(left)}")
            rows = replace(frame, values=[whole.values[:, j], *frame.values[1:]], y=frame.y[:, j])
            echoed = replace(call, formula=quote_name(name) + call.formula.removeprefix(left))
            one = replace(spec, terms=terms)
            responses[name] = LmResult(echoed, one, rows, solved[j], counts, tol)
        return cls(call, spec, frame, responses)

    def _side_by_side(self, results: list[Any]) -> pd.DataFrame:
        return pd.concat(results, axis=1, keys=list(self.responses))

    @property
    def _first(self) -> LmResult:
        return next(iter(self.responses.values()))

    @property
    def coef_array(self) -> Array:
        return np.column_stack([one.coef_array for one in self.responses.values()])

    @property
    def coefficients(self) -> pd.DataFrame:
        return self._side_by_side([one.coefficients for one in self.responses.values()])

    @property
    def residuals(self) -> pd.DataFrame:
        return self._side_by_side([one.residuals for one in self.responses.values()])

    @property
    def fitted_values(self) -> pd.DataFrame:
        return self._side_by_side([one.fitted_values for one in self.responses.values()])

    @property
    def counts(self) -> Counts:
        """The counts of rows, which the responses share."""
        return self._first.counts

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated for each response."""
        return self._first.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._first.df_residual

    update = update
    save = save

    def summary(self, **options: Any) -> MlmSummary:
        """Each response's summary."""
        return MlmSummary({name: one.summary(**options) for name, one in self.responses.items()})

    def predict(self, newdata: Any = None, **options: Any) -> pd.DataFrame:
        """Each response's predictions; intervals add a second level of columns."""
        return self._side_by_side([m.predict(newdata, **options) for m in self.responses.values()])

    def confint(self, parm: Any = None, level: float = 0.95, **options: Any) -> pd.DataFrame:
        """Intervals for the coefficients, labelled "response:coefficient"."""
        tables = [
            m.confint(parm, level, **options).add_prefix(f"{y}:", axis=0)
            for y, m in self.responses.items()
        ]
        return pd.concat(tables)

    def sigma(self) -> pd.Series:
        """Each response's residual standard error."""
        return pd.Series({name: one.variance**0.5 for name, one in self.responses.items()})

    def deviance(self) -> pd.Series:
        """Each response's residual sum of squares."""
        return pd.Series({name: one.factorization.rss for name, one in self.responses.items()})

    def vcov(self) -> pd.DataFrame:
        """The covariance of all the coefficients, within and between responses."""
        errors = np.array([one.weighted_residuals for one in self.responses.values()])
        inverse = self._first.factorization.spread(self._first.factorization.inverse, np.nan)
        matrix = np.kron(errors @ errors.T / (self.df_residual or np.nan), inverse @ inverse.T)
        names = [f"{y}:{name}" for y in self.responses for name in self.spec.names]
        return pd.DataFrame(matrix, index=names, columns=names)

    def _parts(self) -> list[Part]:
        cells = np.reshape(
            format_numbers(self.coef_array.ravel(), 4, nan="NA"), self.coef_array.shape
        )
        width = max(map(len, cells.flat), default=0)
        columns = [
            Column(name, [cell.rjust(width) for cell in cells[:, j]], left=True)
            for j, name in enumerate(self.responses)
        ]
        grid = Grid(columns, list(self.spec.names), gap=2)
        return ["", "Call:", self.call.text, "", "Coefficients:", grid, ""]
