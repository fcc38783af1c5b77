"""select_then_infer(): choose the terms on some rows, and estimate them on the others."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lmpy.design.grouping import Grouping, one_way, read_grouping
from lmpy.inference.update import refit_with
from lmpy.protocol import LeastSquares, Model, needs, offers
from lmpy.selection.refits import SELECTION_NOTE
from lmpy.selection.stepwise import step
from lmpy.support.arrays import Array
from lmpy.support.cautions import cautions_among
from lmpy.support.checks import SeedLike, random_generator
from lmpy.support.errors import LmpyError

M = TypeVar("M", bound=LeastSquares)


@needs(LeastSquares)
def select_then_infer(
    model: M,
    /,
    scope: Any = None,
    *,
    fraction: float = 0.5,
    seed: SeedLike = None,
    select: Callable[..., Any] = step,
    **options: Any,
) -> M:
    """Choose a model on a random part of the rows, and fit it to the rest.

    The second part had no say in the choice, so its p-values and intervals mean what they say,
    provided that the rows are independent. A model with clusters is split by cluster.

    Parameters
    ----------
    model : LmResult
        Where the search starts. Its rows are the ones that are split.
    scope : str, model or dict, optional
        As in `step`.
    fraction : float
        The share of the rows used for choosing.
    seed : int, optional
    select : function
        Takes `model` fitted to the first part, and gives the chosen model or its formula.
    **options
        Passed to `select`, such as ``direction="forward"`` or ``criterion="bic"``.

    Returns
    -------
    LmResult
        The fit to the second part. Its ``path`` is that of the search on the first.

    Examples
    --------
    >>> from lmpy import datasets, lm, nobs, select_then_infer
    >>> full = lm("Hwt ~ Sex * Bwt", data=datasets.load("cats"))
    >>> nobs(select_then_infer(full, seed=1))
    72
    """
    if not (isinstance(fraction, float) and 0 < fraction < 1):
        raise LmpyError(f"fraction must lie between 0 and 1, such as 0.5, not {fraction!r}.")
    rng = random_generator(seed)
    first, second = _split(model, fraction, rng)
    if scope is not None:
        options["scope"] = scope
    if select is step and options.get("criterion") == "cv":
        options["seed"] = rng
    chosen = select(_fit_part(model, None, first, "choose"), **options)
    formula = chosen.formula if isinstance(chosen, Model) else chosen
    if not isinstance(formula, str):
        raise LmpyError(f"select must give a model or a formula, not {type(chosen).__name__}.")
    fit = _fit_part(model, formula, second, "estimate")
    note = (
        f"The terms were chosen on {len(first):,} other rows, so these p-values and intervals "
        "are not biased by the choice."
    )
    # Splitting the rows undoes no bias that they all share, such as that of an earlier choice.
    notes = tuple(dict.fromkeys([*fit.notes, *cautions_among(model.notes)]))
    notes = notes if SELECTION_NOTE in notes else (*notes, note)
    return replace(fit, path=chosen.path if offers(chosen, LeastSquares) else None, notes=notes)


def _split(model: LeastSquares, fraction: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The places of two parts of the kept rows, which share no cluster."""
    frame, cluster = model.frame, model.covariance_request[1]
    counted = frame.counted
    units, noun = Grouping.rows(len(counted)), "rows"
    if cluster is not None:
        way = one_way(frame.source, cluster, "cluster")
        units, noun = read_grouping(frame, way).by_appearance(), "clusters"
    chosen = np.isin(units.codes, rng.permutation(units.count)[: round(fraction * units.count)])
    if chosen.all() or not chosen.any():
        raise LmpyError(f"fraction={fraction} of {units.count:,} {noun} leaves one part empty.")
    return counted[chosen], counted[~chosen]


def _fit_part(model: M, formula: str | None, rows: Array, purpose: str) -> M:
    try:
        fit = refit_with(model, formula, subset=model.frame.mask(rows))
    except LmpyError as error:
        raise LmpyError(f"In the {len(rows):,} rows drawn to {purpose}: {error}") from error
    return fit
