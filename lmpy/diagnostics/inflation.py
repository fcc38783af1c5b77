"""Variance inflation factors, generalized to terms of several columns (Fox and Monette, 1992)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import names_in
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import LeastSquares, needs
from lmpy.support.arrays import Array, column_squares
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing, warn
from lmpy.support.labels import label_index


@needs(LeastSquares)
def vif(model: LeastSquares, /, type: Literal["terms", "predictor"] = "terms") -> ResultTable:
    """How much correlation among the predictors inflates the variance of each term.

    Parameters
    ----------
    model : LmResult
    type : {"terms", "predictor"}
        "predictor" takes each variable together with its powers, its interactions and the
        variables in those, so that correlation which the formula itself makes does not count.

    Returns
    -------
    DataFrame
        ``GVIF``, which is the usual VIF when ``Df`` is 1, and ``GVIF^(1/(2*Df))``, the factor by
        which standard errors grow. Only estimable columns count.

    Examples
    --------
    >>> from lmpy import datasets, lm, vif
    >>> vif(lm("mpg ~ wt + factor(cyl)", data=datasets.load("mtcars")))
                     GVIF  Df  GVIF^(1/(2*Df))
    wt           2.580096   1         1.606268
    factor(cyl)  2.580096   2         1.267386
    """
    check_choice("type", type, ("terms", "predictor"))
    spec = model.spec
    if not spec.terms.terms:
        raise LmpyError("vif() needs a model with predictors.")
    if not spec.terms.intercept:
        warn("The model has no intercept, so these factors also count the predictors' means.")
    if model.rank < spec.p:
        names = listing(spec.names[model.factorization.aliased])
        warn(f"These factors leave out {names}, which could not be estimated; see alias().")
    if type == "terms":
        values = inflation(model, [[t] for t in range(len(spec.terms.terms))])
        return _table(values, spec.terms.labels, {})
    groups = predictor_groups(spec)
    partners = [[other for other in groups if other in near] for _, near in groups.values()]
    others = [[other for other in groups if other not in near] for _, near in groups.values()]
    for name, near in zip(groups, partners):
        near.remove(name)
    lists = {"Interacts With": partners, "Other Predictors": others}
    texts = {title: [", ".join(names) or "--" for names in lists[title]] for title in lists}
    return _table(inflation(model, [terms for terms, _ in groups.values()]), list(groups), texts)


def _table(values: Array, labels: Sequence[str], texts: dict[str, list[str]]) -> ResultTable:
    gvif, df, adjusted = values.T
    columns = {"GVIF": gvif, "Df": df.astype(int), "GVIF^(1/(2*Df))": adjusted}
    return result_table(columns | texts, label_index(labels))


def predictor_groups(spec: DesignSpec) -> dict[str, tuple[list[int], set[str]]]:
    """For each column of the data: the terms made of it and its partners, and all those names."""
    terms, constants = spec.terms, spec.learned.constants
    names = {
        v: [name for name in names_in(node) if name not in constants] or [node.text]
        for v, node in enumerate(terms.variables)
    }
    used = [dict.fromkeys(name for v in term for name in names[v]) for term in terms.terms]
    holding: dict[str, list[int]] = {}
    for t, members in enumerate(used):
        for name in members:
            holding.setdefault(name, []).append(t)
    groups = {}
    for name, own in holding.items():
        partners = {other for t in own for other in used[t]}
        near = {t for other in partners for t in holding[other]}
        groups[name] = (sorted(t for t in near if partners.issuperset(used[t])), partners)
    return groups


def inflation(model: LeastSquares, groups: list[list[int]]) -> Array:
    """For each group of terms: the GVIF, its df, and the factor on the scale of standard errors.

    The GVIF is the determinant of the group's block of the centred cross-products, times that of
    its block of their inverse.
    """
    solved, first = model.factorization, int(model.spec.terms.intercept)
    kept = slice(first, None) if model.rank == model.spec.p else solved.kept[first:]
    factor, inverse = solved.r[first:, kept], solved.centred_inverse[first:, first:]
    single = np.log(column_squares(factor) * column_squares(inverse.T))
    bounds = solved.kept[first:].searchsorted(model.spec.starts).tolist()
    logs, df = np.full(len(groups), np.nan), np.zeros(len(groups))
    for g, terms in enumerate(groups):
        columns = [j for t in terms for j in range(bounds[t], bounds[t + 1])]
        df[g] = len(columns)
        if len(columns) == len(single) > 0:
            logs[g] = 0.0
        elif len(columns) == 1:
            logs[g] = single[columns[0]]
        elif columns:
            # A group and the rest have one GVIF, so the fewer columns are factored.
            if 2 * len(columns) > len(single):
                columns = np.setdiff1d(np.arange(len(single)), columns).tolist()
            logs[g] = _log_gram_determinant(factor[: max(columns) + 1, columns])
            logs[g] += _log_gram_determinant(inverse[columns, min(columns) :].T)
    with np.errstate(over="ignore"):
        return np.array([np.exp(logs), df, np.exp(logs / (2 * df))]).T


def _log_gram_determinant(columns: Array) -> float:
    return float(2 * np.log(np.abs(lapack.dgeqrf(columns)[0].diagonal())).sum())
