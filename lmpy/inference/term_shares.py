"""Each term's share of the linear predictor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.design.matrix import DesignMatrix
from lmpy.design.variables import find_variable
from lmpy.protocol import HasCovariance, LeastSquares, Linear, Model, offers, require
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.labels import label_index


@dataclass
class TermShares:
    """Some terms of a model on the rows of a design, each measured from its mean in the fit.

    As in R, that mean is unweighted, and is taken only if the model has an intercept.
    """

    model: HasCovariance
    design: DesignMatrix
    chosen: list[int]
    centre: Array

    @classmethod
    def of(cls, model: Model, design: DesignMatrix, labels: Any = None) -> "TermShares":
        """The terms with these labels, or all of them."""
        asker = "Splitting a fit by term"
        model = require(require(model, Linear, asker), HasCovariance, asker)
        return cls(model, design, term_positions(model, labels), _shifted_means(model))

    @property
    def labels(self) -> list[str]:
        """The terms' labels."""
        return [self.model.spec.terms.labels[t] for t in self.chosen]

    @property
    def constant(self) -> float:
        """What all the terms leave of the linear predictor."""
        return float(self.centre @ self._coefficients + self.model.factorization.y_shift)

    def values(self) -> Array:
        """A column for each term."""
        return self.times(self._coefficients)

    def times(self, b: Array) -> Array:
        """What `values` would be if the coefficients were `b`."""
        values = np.empty((len(self.chosen), self.design.n))
        for row, (part, columns) in zip(values, self._parts()):
            np.subtract(part.dot(b[columns]), self.centre[columns] @ b[columns], out=row)
        return values.T

    def variances(self, covariance: Covariance) -> Array:
        """The variance of each of `values`."""
        variances = np.empty((len(self.chosen), self.design.n))
        for row, (part, columns) in zip(variances, self._parts()):
            row[:] = covariance.term_variances(part, columns, self.centre[columns])
        return variances.T

    def df(self, covariance: Covariance) -> Array | float:
        """The degrees of freedom of each of `values`; one number if they share it."""
        if not covariance.freedom.varies or not self.chosen:
            return covariance.freedom.df
        each = [covariance.term_df(part, at, self.centre[at]) for part, at in self._parts()]
        return np.array(each).T

    @property
    def _coefficients(self) -> Array:
        solved = self.model.factorization
        return solved.spread(solved.centred_coef)

    def _parts(self) -> Iterator[tuple[DesignMatrix, Array]]:
        """Each term's shifted columns as a design of their own, and their places in the whole."""
        for columns in map(self.model.spec.columns_of, self.chosen):
            yield (
                self.design.only(columns).shifted(self.model.factorization.shift[columns]),
                columns,
            )


def partial_residuals(model: Model) -> pd.DataFrame:
    """For each term, the residuals with its share of the fit added back."""
    shares = TermShares.of(model, model.design)
    values = shares.values()
    values += model.residual_array[:, None]
    table = model.frame.labelled(values, label_index(shares.labels))
    table.attrs["constant"] = shares.constant
    return table


def _shifted_means(model: HasCovariance) -> Array:
    if not model.spec.terms.intercept:
        return np.zeros(model.spec.p)
    if offers(model, LeastSquares) and not model.counts.weighted:
        r = model.factorization.r
        return np.asarray(r[0] / r[0, 0])
    n = model.design.n
    return model.centred_design.cross(np.full(n, 1 / n))


def term_positions(model: Model, labels: Any) -> list[int]:
    """The positions of the terms with these labels, or of all if `labels` is None."""
    known = model.spec.terms.labels
    if labels is None:
        return list(range(len(known)))
    positions = []
    for label in labels if pd.api.types.is_list_like(labels) else [labels]:
        if (found := find_variable(str(label), known)) is None:
            raise LmpyError(f"{label!r} is not a term of the model.{suggestion(str(label), known)}")
        positions.append(known.index(found))
    return positions
