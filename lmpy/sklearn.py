"""A formula as a scikit-learn regressor. This module needs scikit-learn."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from lmpy.data.tables import users_table
from lmpy.design.layout import make_unique
from lmpy.estimators.lm import lm
from lmpy.formula.nodes import Name, names_in, quoted_column
from lmpy.formula.terms import split_formula
from lmpy.support.errors import LmpyError, MissingExtraError

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise MissingExtraError(
        'lmpy.sklearn needs scikit-learn 1.6 or later: pip install "lmpy[sklearn]".'
    ) from error

__all__ = ["LmRegressor"]


class LmRegressor(RegressorMixin, BaseEstimator):
    """`lm` for pipelines, cross-validation and grid searches.

    Each `fit` learns the formula's levels, knots and centres from the rows that it is given, so
    nothing leaks from a held-out fold.

    Parameters
    ----------
    formula : str
        The right side of a formula, such as ``"~ ns(x, 3) + g"``. The columns of an array are
        called x0, x1 and so on.
    contrasts, tol, env
        As in `lm`. The formula sees no names but the columns and those in `env`.

    Attributes
    ----------
    model_ : LmResult
    coef_ : ndarray
        A slope for each column of X, in its order; 0 for one that is unused or aliased. It exists
        only if every term is a numeric column. ``model_.coefficients`` has those of any formula.
    intercept_ : float

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from lmpy import datasets
    >>> from lmpy.sklearn import LmRegressor
    >>> cats = datasets.load("cats")
    >>> regressor = LmRegressor("~ poly(Bwt, 2) + Sex")
    >>> round(regressor.fit(cats, cats["Hwt"]).score(cats, cats["Hwt"]), 3)
    0.654
    >>> len(cross_val_score(regressor, cats, cats["Hwt"], cv=5))
    5
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        contrasts: Any = None,
        tol: float = 1e-7,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula = formula
        self.contrasts = contrasts
        self.tol = tol
        self.env = env

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the formula. As everywhere in scikit-learn, rows are matched by position."""
        if not isinstance(self.formula, str) or split_formula(self.formula)[0] is not None:
            raise LmpyError(
                f'formula must have no response, as in "~ x + g", but is {self.formula!r}.'
            )
        if y is None:
            raise LmpyError("LmRegressor requires y to be passed, but the target y is None.")
        data = self._frame(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=float)
        check_consistent_length(data, y, sample_weight)
        # The target's name must be one that nothing else in the formula's reach has.
        table, right = users_table(data), split_formula(self.formula)[1]
        taken = {*table.names, *table.index.names, *(self.env or ()), *names_in(right)}
        response = make_unique([*map(str, taken), "y"])[-1]
        self.model_ = lm(
            f"{response} {self.formula}",
            data,
            weights=sample_weight,
            na_action="fail",
            contrasts=self.contrasts,
            tol=self.tol,
            env={**(self.env or {}), response: y},
        )
        has_intercept = self.model_.spec.terms.intercept
        self.intercept_ = float(np.nan_to_num(self.model_.coef_array[0])) if has_intercept else 0.0
        self._features = list(table.names)
        return self

    @property
    def coef_(self) -> np.ndarray:
        """The slope in each column of X. scikit-learn's selectors match these by position."""
        check_is_fitted(self)
        spec, slopes = self.model_.spec, dict.fromkeys(self._features, 0.0)
        if spec.terms.offsets:
            raise AttributeError("There is no coef_ beside an offset. Use model_.coefficients.")
        for t, term in enumerate(spec.terms.terms):
            node, columns = spec.terms.variables[term[0]], spec.columns_of(t)
            name = node.name if isinstance(node, Name) else quoted_column(node)
            if len(term) > 1 or name not in slopes or spec.variables[term[0]].levels:
                raise AttributeError(
                    f"There is no coef_, as {spec.terms.labels[t]} is not a numeric column of X. "
                    "Use model_.coefficients."
                )
            slopes[name] = self.model_.coef_array[columns[0]]
        return np.nan_to_num(list(slopes.values()))

    def predict(self, X: Any) -> np.ndarray:
        """The predictions, NaN for a row that the training rows cannot determine."""
        check_is_fitted(self)
        return np.array(self.model_.predict(self._frame(X, reset=False)))

    def _frame(self, X: Any, reset: bool) -> Any:
        """A frame keeps its types, as the formula may use its factors and dates."""
        labelled = all(isinstance(name, str) for name in getattr(X, "columns", [None]))
        X = validate_data(self, X, reset=reset, skip_check_array=labelled)
        if labelled:
            return X
        return pd.DataFrame(
            X, columns=getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        )
