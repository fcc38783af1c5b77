"""lm_chunked(): lm for data that memory cannot hold."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from lmpy.data.contrasts import ContrastsLike
from lmpy.data.source import Source
from lmpy.design.call import PER_ROW_OPTIONS, describe_call
from lmpy.design.least_squares import report_rank
from lmpy.design.sandwich_request import VcovType, read_sandwich
from lmpy.estimators.chunked.expressions import Needs
from lmpy.estimators.chunked.learning import learn
from lmpy.estimators.chunked.result import ChunkedResult, Origin, read_extras
from lmpy.estimators.chunked.scan import Scan, scanning
from lmpy.estimators.chunked.sums import Recipe, products, sum_up
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.multivariate import MlmResult, products_from_sums
from lmpy.formula.parser import parse
from lmpy.formula.terms import check_is_text, expand_formula
from lmpy.linalg.crossproducts import factor_cross_products
from lmpy.support.argument_types import ClusterLike
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice, check_tol
from lmpy.support.errors import LmpyError, collected_warnings


@one_call
def lm_chunked(
    formula: str,
    source: Any,
    *,
    subset: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    singular_ok: bool = True,
    env: Mapping[str, Any] | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> LmResult:
    """Fit a linear model to data that is read a chunk at a time, or lies on a Dask cluster.

    The result is that of `lm` on all the rows, but does not hold them. Only the columns that the
    model uses are read. Levels, centres and knots are learned from the whole source.

    Parameters
    ----------
    formula : str
    source : path, Dataset, relation, LazyFrame, Dask DataFrame or function
        A Parquet file, folder or glob, or a list of them; a pyarrow Dataset; a DuckDB relation;
        a polars LazyFrame; a Dask DataFrame; or a function that returns an iterator of frames.
        It may be read several times, and must give the same rows each time.
    subset, weights, offset : str, optional
        An R expression in the source's columns.
    na_action, contrasts, tol, singular_ok, env
        As for `lm`.
    vcov, cluster : optional
        The model's default covariance, as the `type` and `cluster` of `vcov`.

    Returns
    -------
    LmResult

    Examples
    --------
    >>> from lmpy import datasets, lm_chunked
    >>> cats = datasets.load("cats")
    >>> def chunks():
    ...     return (cats[i : i + 40] for i in range(0, len(cats), 40))
    >>> lm_chunked("Hwt ~ Sex + Bwt", chunks).coefficients.round(4).tolist()
    [-0.415, -0.0821, 4.0758]
    """
    check_is_text(formula)
    check_tol(tol)
    check_choice("na_action", na_action, ("omit", "exclude", "fail"))
    options = {
        "subset": subset,
        "weights": weights,
        "offset": offset,
        "na_action": na_action,
        "contrasts": deepcopy(contrasts),
        "tol": tol,
        "singular_ok": singular_ok,
        "vcov": vcov,
        "cluster": cluster,
    }
    arguments = [_expression(name, options[name]) for name in PER_ROW_OPTIONS]
    origin = source if isinstance(source, Origin) else Origin.of(source, Source(None))
    reader, earlier = origin.reader, origin.earlier
    origin = Origin(reader, origin.name, Source.of(origin.outside, env))
    terms = expand_formula(formula, [n for n in reader.names if n not in reader.index_names])
    expressions = [(node, terms.source) for node in terms.variables]
    expressions += [(parse(text), text) for text in arguments if text is not None]
    needs = Needs(expressions, reader.names, origin.outside)
    request = read_sandwich(vcov, cluster, columns=reader.names, argument="vcov")
    parts = [part for way in (request.ways if request else ()) for part in way.parts]
    # The clusters are read in the fit too, so that a later change to them is noticed.
    clusters = Needs(list(read_extras(parts, reader.names).values()), reader.names, origin.outside)
    call = describe_call(
        lm_chunked, terms.typed, replace(origin.outside, name=origin.name), options
    )

    def passes(scan: Scan) -> Any:
        recipe = Recipe(terms, learn(needs, scan), options)
        plan, sums = sum_up(recipe, scan, needs.own_calls)
        spec, remix = plan.spec, partial(products, recipe, plan, scan)
        rule = spec.rank_rule(tol)
        solved, approximate = factor_cross_products(sums.gram, remix, plan.shift, spec.p, rule)
        report_rank(spec, solved[0], approximate, tol, singular_ok)
        if len(solved) == 1:
            return ChunkedResult(
                call, spec, None, sums.counts, solved[0], tol, origin, scan, recipe
            )
        with collected_warnings():
            several = MlmResult.build(call, spec, recipe.frame(scan.head), solved, tol)
        each: dict[str, LmResult] = {
            y: ChunkedResult(
                *(one.call, one.spec, None, sums.counts, one.factorization, tol),
                *(origin, scan, replace(recipe, response=j)),
            )
            for j, (y, one) in enumerate(several.responses.items())
        }
        residual = products_from_sums(solved, sums.gram, remix)
        return replace(several, rows=None, counts=sums.counts, responses=each, products=residual)

    result: LmResult = scanning(reader, [*needs.columns, *clusters.columns], earlier, passes)
    return result


def _expression(name: str, given: Any) -> str | None:
    if not isinstance(given, str | None):
        raise LmpyError(f'In chunks, {name} must name a column or be an expression: {name}="w".')
    return given
