"""pcr(): regression on the leading principal components."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import design_of
from lmpy.estimators.penalized.compressed import (
    Compressed,
    Moments,
    Spectrum,
    choose,
    cross_validate,
    held_out_rows,
)
from lmpy.estimators.penalized.path import PathResult
from lmpy.support.argument_types import ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.checks import SeedLike, check_choice, check_count
from lmpy.support.errors import LmpyError


@dataclass(frozen=True, eq=False, repr=False)
class PcrResult(PathResult):
    """A principal components regression.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
        Those of the chosen number of components, on the original scale.
    ncomp : int
    path, table : DataFrame
        For each number of components: the coefficients; and the shares of the predictors' and
        the response's variance explained (X and R2), with CV and its SE if it was validated.
    """

    scaled: bool

    argument = "ncomp"

    own_attributes = ("path", "table", "at", "ncomp")

    @property
    def ncomp(self) -> int:
        """The chosen number of components."""
        return int(self.steps[self.chosen])

    def refit(self, frame: ModelFrame) -> "PcrResult":
        """The fit with the chosen number of components, on other rows of the same design."""
        data = Compressed(self.spec, frame, design_of(self.spec, frame))
        return _fit(self.call, data, self.scaled, self.ncomp, [], "min")


@one_call
def pcr(
    formula: str,
    data: DataLike | None = None,
    *,
    ncomp: int | None = None,
    scale: bool = False,
    folds: Any = None,
    rule: str = "min",
    seed: SeedLike = None,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> PcrResult:
    """Regress on the leading principal components of the predictors, as pls's pcr.

    Parameters
    ----------
    formula, data
        As for `lm`. Columns may be collinear, or more numerous than the rows.
    ncomp : int, optional
        The number of components. By default it is chosen by cross-validation.
    scale : bool
        Scale the predictors to unit variance first. Set it unless they share one unit.
    folds : int, "loo", str or array, optional
        The number of random folds, 10 by default, or each row's fold.
    rule : {"min", "1se"}
        Take the least error, or the fewest components within one standard error of it.
    seed : int, optional
    subset, weights, offset, na_action, contrasts, env
        As for `lm`.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.

    Returns
    -------
    PcrResult

    Examples
    --------
    >>> from lmpy import datasets, pcr
    >>> mtcars = datasets.load("mtcars")
    >>> m = pcr("mpg ~ .", data=mtcars, scale=True, folds="loo")
    >>> m.ncomp, round(float(m.coefficients["wt"]), 3)
    (3, -1.385)
    """
    if ncomp is not None:
        check_count("ncomp", ncomp, 0)
    check_choice("scale", scale, (False, True))
    check_choice("rule", rule, ("min", "1se"))
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"ncomp": ncomp, "scale": scale, "folds": folds, "rule": rule, "seed": seed}
    call, spec, frame, design = prepare_design(pcr, formula, data, env, options)
    rows = Compressed(spec, frame, design)
    held = held_out_rows(frame, folds, seed) if ncomp is None or folds is not None else []
    return _fit(call, rows, scale, ncomp, held, rule)


def _fit(
    call: Invocation, data: Compressed, scale: bool, ncomp: int | None, held: list[Array], rule: str
) -> PcrResult:
    def decompose(moments: Moments) -> Spectrum:
        return moments.spectrum(moments.size[:-1] if scale else np.sign(moments.size[:-1]))

    spectrum = decompose(data.moments)
    most = len(spectrum.values)
    if ncomp is not None and ncomp > most:
        raise LmpyError(f"ncomp is {ncomp}, but can be at most {most}, the rank of the predictors.")
    if held:
        fewest_rows = data.moments.n - max(map(len, held))
        most = max(min(most, fewest_rows - data.intercept), ncomp or 0)
    carried = np.append(0, np.cumsum(spectrum.values**2))
    rss = spectrum.rss + np.append(np.cumsum(spectrum.effects[::-1] ** 2)[::-1], 0)
    scores = {"X": carried[: most + 1] / carried[-1], "R2": data.moments.explained(rss[: most + 1])}
    if held:
        scores |= cross_validate(data, held, lambda fold: _slopes(decompose(fold), most))
    return PcrResult.build(
        *(call, data, np.arange(most + 1), _slopes(spectrum, most)),
        scores=scores,
        criterion="CV" if held else None,
        rule=rule if ncomp is None else None,
        chosen=choose(scores, rule) if ncomp is None else int(ncomp),
        scaled=bool(scale),
    )


def _slopes(spectrum: Spectrum, most: int) -> Array:
    """The slopes with 0 to `most` components. A component that does not exist adds nothing."""
    added = (spectrum.directions * (spectrum.effects / spectrum.values)[:, None])[:most]
    slopes = np.zeros((most + 1, added.shape[1]))
    slopes[1 : len(added) + 1] = added
    return np.cumsum(slopes, axis=0)
