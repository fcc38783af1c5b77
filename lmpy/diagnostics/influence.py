"""R's measures of each row's influence, labelled by the data's index."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lmpy.diagnostics import deletion
from lmpy.printing.display import MOST_ROWS
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Grid
from lmpy.printing.numbers import format_numbers
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import result_table
from lmpy.protocol import LeastSquares, LocallyLinear, needs
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.checks import check_choice
from lmpy.support.errors import warn


def warn_if_perfect(model: LocallyLinear) -> None:
    """Say why everything that is scaled by sigma is NaN."""
    if model.is_perfect:
        warn("The fit is essentially perfect, so measures scaled by its residuals are undefined.")


def _scaled(model: LocallyLinear, values: Array) -> pd.Series:
    warn_if_perfect(model)
    return model.frame.labelled(values)


def _by_coefficient(model: LeastSquares, changes: Array) -> pd.DataFrame:
    return result_table(model.frame.labelled(changes, estimable_names(model)), by_row=True)


def estimable_names(model: LeastSquares) -> pd.Index:
    """The names of the coefficients that are not aliased."""
    names = model.spec.names
    return names if model.rank == len(names) else names[model.factorization.kept]


@needs(LocallyLinear)
def hatvalues(model: LocallyLinear, /) -> pd.Series:
    """The leverage of each row: the diagonal of the hat matrix.

    Parameters
    ----------
    model : LmResult or NlsResult
        A nonlinear fit is replaced by its tangent plane, so that the result is approximate.

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, hatvalues, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> hatvalues(m).nlargest(1).round(3).to_dict()
    {'Lincoln Continental': 0.195}
    """
    return model.frame.labelled(model.leverage.copy())


@needs(LocallyLinear)
def rstandard(model: LocallyLinear, /, type: Literal["sd.1", "predictive"] = "sd.1") -> pd.Series:
    """The standardized residuals.

    Parameters
    ----------
    model : LmResult or NlsResult
        A nonlinear fit is replaced by its tangent plane, so that the result is approximate.
    type : {"sd.1", "predictive"}
        Residuals of unit variance, or the weighted errors of leave-one-out prediction.

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, lm, rstandard
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> rstandard(m).nlargest(1).round(3).to_dict()
    {'Fiat 128': 2.335}
    """
    check_choice("type", type, ("sd.1", "predictive"))
    if type == "predictive":
        return model.frame.labelled(deletion.predictive_residuals(model))
    return _scaled(model, deletion.standardized_residuals(model))


@needs(LocallyLinear)
def rstudent(model: LocallyLinear, /) -> pd.Series:
    """The studentized residuals, each scaled by the sigma of the fit without its row.

    Parameters
    ----------
    model : LmResult or NlsResult
        A nonlinear fit is replaced by its tangent plane, so that the result is approximate.

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, lm, rstudent
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> rstudent(m).nlargest(1).round(3).to_dict()
    {'Fiat 128': 2.538}
    """
    return _scaled(model, deletion.studentized_residuals(model))


@needs(LocallyLinear)
def cooks_distance(model: LocallyLinear, /) -> pd.Series:
    """Cook's distance: how far all the fitted values move when a row is deleted.

    Parameters
    ----------
    model : LmResult or NlsResult
        A nonlinear fit is replaced by its tangent plane, so that the result is approximate.

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import cooks_distance, datasets, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> cooks_distance(m).nlargest(1).round(3).to_dict()
    {'Chrysler Imperial': 0.532}
    """
    return _scaled(model, deletion.cook_distances(model))


@needs(LeastSquares)
def dffits(model: LeastSquares, /) -> pd.Series:
    """How far each row moves its own fitted value, in standard errors.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, dffits, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> dffits(m).nlargest(1).round(3).to_dict()
    {'Chrysler Imperial': 1.105}
    """
    return _scaled(model, deletion.fit_changes(model))


@needs(LeastSquares)
def dfbeta(model: LeastSquares, /) -> pd.DataFrame:
    """The coefficients less those of the fit without each row.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    DataFrame
        A row for each row of the data, and a column for each estimable coefficient.

    Examples
    --------
    >>> from lmpy import datasets, dfbeta, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> dfbeta(m)["wt"].nlargest(1).round(3).to_dict()
    {'Chrysler Imperial': 0.525}
    """
    return _by_coefficient(model, deletion.coefficient_changes(model))


@needs(LeastSquares)
def dfbetas(model: LeastSquares, /) -> pd.DataFrame:
    """The changes of `dfbeta` in standard errors, with sigma estimated without the row.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    DataFrame
        A row for each row of the data, and a column for each estimable coefficient.

    Examples
    --------
    >>> from lmpy import datasets, dfbetas, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> dfbetas(m)["wt"].nlargest(1).round(3).to_dict()
    {'Chrysler Imperial': 1.006}
    """
    warn_if_perfect(model)
    return _by_coefficient(model, deletion.coefficient_changes(model, scaled=True))


@needs(LeastSquares)
def covratio(model: LeastSquares, /) -> pd.Series:
    """The determinant of the coefficients' covariance without each row, over that with it.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Series
        Labelled by the data's index.

    Examples
    --------
    >>> from lmpy import covratio, datasets, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> covratio(m).nlargest(1).round(3).to_dict()
    {'Lincoln Continental': 1.278}
    """
    return _scaled(model, deletion.covariance_ratios(model))


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Printed):
    """The quantities behind the deletion diagnostics, each computed when first asked for."""

    model: LeastSquares

    @cached_property
    def hat(self) -> pd.Series:
        """The leverages."""
        return hatvalues(self.model)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients less those of the fit without each row."""
        return dfbeta(self.model)

    @cached_property
    def sigma(self) -> pd.Series:
        """The residual standard error of the fit without each row."""
        return _scaled(self.model, deletion.deleted_sigmas(self.model))

    @cached_property
    def wt_res(self) -> pd.Series:
        """The residuals times the square roots of the weights."""
        return self.model.frame.labelled(self.model.weighted_residuals.copy())

    def _parts(self) -> list[Part]:
        parts: list[Part] = []
        for name in ("hat", "coefficients", "sigma", "wt_res"):
            parts += [f"${name.replace('_', '.')}", *_row_parts(getattr(self, name)), ""]
        return parts


@needs(LeastSquares)
def influence(model: LeastSquares, /) -> Influence:
    """Each row's leverage, and what its deletion does to the coefficients and to sigma.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Influence
        With `hat`, `coefficients`, `sigma` and `wt_res`, labelled by the data's index.

    Examples
    --------
    >>> from lmpy import datasets, influence, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> influence(m).sigma.nsmallest(1).round(3).to_dict()
    {'Fiat 128': 2.802}
    """
    _ = model.frame  # a model without rows is refused here, not at first use
    return Influence(model)


def _row_parts(values: pd.Series | pd.DataFrame) -> list[Part]:
    """A Series as R prints a named vector, or a DataFrame as it prints a matrix."""
    shown = values.iloc[:MOST_ROWS]
    if isinstance(shown, pd.DataFrame):
        grid = matrix_grid(shown)
    else:
        grid = Grid.vector([str(label) for label in shown.index], format_numbers(shown))
    cut = f"Only the first {MOST_ROWS:,} of {len(values):,} rows are shown."
    return [grid, *note_lines([cut] if len(values) > MOST_ROWS else [])]
