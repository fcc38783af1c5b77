"""Where type III tests hold the covariates that interact: at their means, or as `at=` says."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.columns import conform
from lmpy.data.source import Source
from lmpy.data.tables import as_raw
from lmpy.data.values import cells
from lmpy.design.frame import covariate_shares, interacting_covariates
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import find_variable
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Name, names_in
from lmpy.printing.numbers import format_number
from lmpy.protocol import HasCovariance
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

Held: TypeAlias = dict[int, Array]
"""A value for each column of some numeric variables, by their positions in the terms."""


def hold_covariates(model: HasCovariance, at: Any) -> tuple[Held, list[str]]:
    """The values, and the note that states them."""
    spec, crossed = model.spec, interacting_covariates(model.spec)
    if isinstance(at, Real) and float(at) == 0:
        held = {v: np.zeros(len(spec.variables[v].suffixes)) for v in crossed}
    elif isinstance(at, Mapping | None):
        held = _given(spec, at or {})
    else:
        raise LmpyError('at must be a dict of values by name, such as {"x": 2}, or 0 for all.')
    rest = [v for v in crossed if v not in held]
    held |= _means(model, rest) if rest else {}
    if not held:
        return held, []
    places = [_place(spec, v, held[v], v in rest) for v in sorted(held)]
    hint = " at=0 gives the tests at zero." if at is None else ""
    return held, [f"Terms are tested with {listing(places)}.{hint}"]


def _place(spec: DesignSpec, v: int, values: Array, is_mean: bool) -> str:
    text = spec.terms.variables[v].text
    if len(values) > 1 and is_mean:
        return f"{text} held at its columns' means"
    shown = ", ".join(format_number(value, 4) for value in values)
    return f"{text} held at its mean ({shown})" if is_mean else f"{text} held at {shown}"


def _given(spec: DesignSpec, at: Mapping[str, Any]) -> Held:
    """A name is that of a variable, such as log(x), or of a column that variables read."""
    nodes = {v: spec.terms.variables[v] for v, x in spec.variables.items() if not x.levels}
    reads = {v: set(names_in(node)) & spec.learned.columns.keys() for v, node in nodes.items()}
    derived = {node.text: v for v, node in nodes.items() if not isinstance(node, Name)}
    known = {name for names in reads.values() for name in names}
    held, columns = {}, {}
    for name, value in at.items():
        if column := next((c for c in known if name in (c, f"`{c}`")), None):
            columns[column] = conform(
                f"at[{name!r}]", as_raw([value]), spec.learned.columns[column]
            )
        elif text := find_variable(str(name), derived):
            held[derived[text]] = value
        else:
            hint = suggestion(str(name), [*known, *derived])
            raise LmpyError(f"at= names {name!r}, which is not a covariate of the model.{hint}")
    evaluator = Evaluator(Source(None, {}, labels=pd.RangeIndex(1)), spec.learned)
    evaluator.columns = columns
    for v, node in nodes.items():
        if v not in held and reads[v] & columns.keys():
            if absent := sorted(reads[v] - columns.keys()):
                raise LmpyError(f"{node.text} needs {listing(absent)} in at= too.")
            held[v] = cells(evaluator.evaluate(node, spec.terms.source))[0]
    return {v: _checked(spec, v, value) for v, value in held.items()}


def _checked(spec: DesignSpec, v: int, value: Any) -> Array:
    width = len(spec.variables[v].suffixes)
    try:
        values = np.broadcast_to(np.array(value, dtype=float), width)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise LmpyError(f"at= must hold {spec.terms.variables[v].text} at one finite value.")
    return values


def _means(model: HasCovariance, chosen: list[int]) -> Held:
    spec, means = model.spec, model.counts.covariate_means
    if means is None and (model.rows is not None or model.streams):
        means = model.reduce_frames(_shares, lambda a, b: {k: a[k] + b[k] for k in a})
    if means is None:
        return {v: _mean_in_factorization(model, v) for v in chosen}
    return {v: means[spec.terms.variables[v].text] for v in chosen}


def _shares(model: HasCovariance) -> dict[str, Array]:
    return covariate_shares(model.spec, model.frame, model.counts.n_obs)


def _mean_in_factorization(model: HasCovariance, v: int) -> Array:
    if (means := unweighted_means(model, v)) is None:
        text = model.spec.terms.variables[v].text
        raise LmpyError(
            f"This model does not hold its rows, so the mean of {text} is unknown. Say where to "
            f"hold it: at={{{text!r}: ...}}."
        )
    return means


def unweighted_means(model: HasCovariance, v: int) -> Array | None:
    """The means of a numeric main effect's columns, if the factorization holds them."""
    terms, solved = model.spec.terms, model.factorization
    if (v,) not in terms.terms or not terms.intercept:
        return None
    if model.counts.weighted or model.is_correlated:
        return None
    columns = model.spec.columns_of(terms.terms.index((v,)))
    return np.asarray(solved.shift[columns] + solved.r[0, columns] / solved.r[0, 0])
