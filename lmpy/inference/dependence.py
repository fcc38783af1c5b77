"""Which columns and terms of a rank-deficient fit depend on each other."""

import numpy as np

from lmpy.linalg.rank import NOISE
from lmpy.protocol import HasCovariance, Linear, Model, offers
from lmpy.support.arrays import Array, column_squares
from lmpy.support.cautions import Caution
from lmpy.support.errors import listing
from lmpy.support.tuning import NEGLIGIBLE

_MOST_NAMED = 100
_MOST_SETS = 5


def recipes(model: HasCovariance) -> Array:
    """Each aliased column's coefficients on the estimable ones, with rounding noise set to zero."""
    solved, first = model.factorization, int(model.spec.terms.intercept)
    kept, aliased = solved.kept, solved.aliased
    if not aliased.any():
        return np.zeros((len(kept), 0))
    weights, raw_r = solved.dependence.copy(), solved.raw_r
    spread, raw = np.sqrt(column_squares(solved.r[first:])), np.sqrt(column_squares(raw_r))
    floor = np.maximum(NEGLIGIBLE * spread[aliased], NOISE * raw[aliased])
    weights[first:][np.abs(weights[first:]) * spread[kept[first:], None] <= floor] = 0.0
    if first:
        means = raw_r[0] / solved.r[0, 0]
        weights[0] = means[aliased] - means[kept[1:]] @ weights[1:]
        sizes = raw[aliased] + raw[kept[1:]] @ np.abs(weights[1:])
        weights[0, np.abs(weights[0]) * raw[0] <= np.maximum(floor, NOISE * sizes)] = 0.0
    if model.is_linear and model.spec.coarse:
        weights[np.abs(weights) <= _storage_noise(model, weights, raw)] = 0.0
    return np.asarray(weights + 0.0)


def _storage_noise(model: HasCovariance, weights: Array, norms: Array) -> Array:
    """The most that the rounding of data stored as float32 could add to each of the weights."""
    solved, rounding = model.factorization, np.zeros(len(norms))
    for j, stored in model.spec.coarse.items():
        rounding[j] = stored.epsilon * norms[j]
    in_remainders = rounding[solved.aliased] + rounding[solved.kept] @ np.abs(weights)
    return np.outer(np.sqrt(solved.unscaled_variances), in_remainders)


def dependent_terms(model: HasCovariance) -> list[list[str]]:
    """Each set of terms that a dependence ties together, in the model's order.

    An aliased column that is all zero ties nothing. Sets within another are left out.
    """
    solved, assign = model.factorization, model.spec.assign
    labels = ["(Intercept)", *model.spec.terms.labels]
    involved, own = recipes(model) != 0, assign[solved.aliased]
    kept_terms = assign[solved.kept]
    found = dict.fromkeys(
        frozenset([term, *np.unique(kept_terms[column]).tolist()])
        for term, column in zip(own.tolist(), involved.T)
        if column.any()
    )
    sets = list(found)
    if len(sets) > _MOST_SETS**2:
        sets = [frozenset().union(*sets)]
    sets = [one for one in sets if not any(one < other for other in sets)]
    if len(sets) > _MOST_SETS:
        sets = [frozenset().union(*sets)]
    return [[labels[term] for term in sorted(one)] for one in sets]


def coding_cautions(model: Model) -> list[Caution]:
    """What the coefficients owe to the design's coding: aliased columns, units and contrasts."""
    if not (aliased := np.isnan(model.coef_array)).any():
        return model.spec.notes
    names = model.coef_names
    text = f"Aliased, being combinations of the columns before them: {listing(names[aliased])}."
    cautions = [Caution("aliased", text, tuple(names[aliased]))]
    if offers(model, Linear) and offers(model, HasCovariance) and model.rank:
        # The columns that were kept are no better known than those that were dropped.
        aliased[model.factorization.kept] = recipes(model).any(axis=1)
        labels = np.array(["(Intercept)", *model.spec.terms.labels])[model.spec.assign]
        cautions += [
            Caution(
                "not identified",
                f"Linearly dependent: {listing(terms, _MOST_NAMED)}. The estimates in this "
                "dependence are not identified: they change with the column that is dropped.",
                tuple(names[aliased & np.isin(labels, terms)]),
            )
            for terms in dependent_terms(model)
        ]
    return [*cautions, *model.spec.notes]
