"""lm_chunked(): lm for data that memory cannot hold. Its result can read the rows again."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

from lmpy.covariance.request import with_kept_covariance
from lmpy.data.contrasts import ContrastsLike
from lmpy.data.source import Source, name_in_caller
from lmpy.data.sources.batches import Reader
from lmpy.data.sources.choose_reader import open_source
from lmpy.data.tables import DictTable
from lmpy.design.call import PER_ROW_OPTIONS, describe_call, lm_options
from lmpy.design.frame import interacting_covariates
from lmpy.design.least_squares import report_rank
from lmpy.design.newdata import check_levels
from lmpy.design.sandwich_request import VcovType, read_sandwich
from lmpy.estimators.chunked.expressions import Needs, check_row_by_row, learn, read_extras
from lmpy.estimators.chunked.scan import Scan, scanning
from lmpy.estimators.chunked.sums import Recipe, products, sum_up
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.multivariate import MlmResult, products_from_sums
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.formula.nodes import Node
from lmpy.formula.parser import parse
from lmpy.formula.terms import check_is_text, expand_formula
from lmpy.inference.held_covariates import hold_covariates, unweighted_means
from lmpy.linalg.crossproducts import factor_cross_products
from lmpy.protocol import LeastSquares, Model
from lmpy.support.argument_types import ClusterLike
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice, check_tol
from lmpy.support.errors import LmpyError, collected_warnings

T = TypeVar("T")


@dataclass
class Origin:
    """A source, its name in the echoed call, and the values that were found outside it.

    `earlier` is the scan of a model that is being fitted again, whose rows must not have changed.
    """

    reader: Reader
    name: str | None
    outside: Source
    earlier: Scan | None = None

    @classmethod
    def of(cls, source: Any, outside: Source) -> "Origin":
        """A path is echoed as itself, and anything else by the caller's name for it."""
        is_path = isinstance(source, str | os.PathLike)
        name = f'"{os.fspath(source)}"' if is_path else name_in_caller(source)
        return cls(open_source(source), name, outside)

    @property
    def names(self) -> list[str]:
        """All that a formula can name in the source."""
        return self.reader.names

    def with_data(self, source: Any) -> "Origin":
        """Another source, with the same constants and functions."""
        return Origin.of(source, self.outside)


@dataclass(frozen=True, eq=False, repr=False)
class ChunkedResult(LmResult):
    """A model fitted in chunks. Saved or pickled, it is a plain LmResult without its source.

    `recipe` chooses the rows. It stays as it was when step() changes the terms, so a further
    pass reads the rows of the fit even if a variable with missing values has left the model.
    """

    origin: Origin
    scan: Scan
    recipe: Recipe
    streams = True

    @property
    def source(self) -> Origin:
        return replace(self.origin, earlier=self.scan)

    def portable(self) -> Model:
        kept: Any = LmResult.portable(with_kept_covariance(self))
        plain: Model = kept._without_source(LmResult)
        with suppress(LmpyError):  # if the source is gone, type III tests will ask for at=
            if any(unweighted_means(self, v) is None for v in interacting_covariates(self.spec)):
                means, nodes = hold_covariates(self, None)[0], self.spec.terms.variables
                plain.counts.covariate_means = {nodes[v].text: x for v, x in means.items()}
        return plain

    def _without_source(self, kind: type[LeastSquares]) -> LeastSquares:
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})

    def __reduce__(self) -> tuple[Any, ...]:
        return replace, (self.portable(),)

    def reduce_frames(
        self,
        work: Callable[[LeastSquares], T],
        merge: Callable[[T, T], T],
        columns: Sequence[Any] = (),
        gap: Callable[[int], T] | None = None,
    ) -> T:
        """One more pass: `work` of the fit with each chunk as its rows, merged in order.

        Each of `columns` is a name or an expression. It is evaluated as if on all the rows, and
        is in each chunk's source under its own text. `merge` must not change its arguments.
        A chunk with no row in the fit gives `gap` of its number of incomplete rows, or nothing.
        """
        reader = self.scan.reader
        extra = read_extras(columns, reader.names)
        needs = Needs(list(extra.values()), reader.names, Source.of(self.origin.outside))
        fit = self._without_source(LeastSquares)

        def passes(scan: Scan) -> T:
            learned = learn(needs, scan)
            for step in needs.own_calls:
                check_row_by_row(step, learned, scan.head, scan.head)
            on_chunk = partial(_on_chunk, work, gap, fit, self.recipe, extra, learned)
            result: T = scan.run(on_chunk, merge, "lmpy")
            return result

        return scanning(reader, [*self.spec.learned.columns, *needs.columns], self.scan, passes)


def _on_chunk(
    work: Callable[[LeastSquares], T],
    gap: Callable[[int], T] | None,
    fit: LeastSquares,
    recipe: Recipe,
    extra: dict[str, tuple[Node, str]],
    learned: Learned,
    chunk: Source,
) -> T | None:
    with collected_warnings():  # the fit gave them
        frame = recipe.frame(chunk)
        if (terms := fit.spec.terms) is not recipe.terms:
            frozen = Evaluator(chunk, fit.spec.learned)
            frame.values = [frozen.evaluate(node, terms.source) for node in terms.variables]
    if not frame.n_obs:
        return gap(len(frame.dropped)) if gap else None
    check_levels(fit.spec, frame.values, frame.rows)
    if extra:
        evaluator = Evaluator(chunk, learned)
        raws = [
            chunk.column(text)  # as stored, since whole numbers may be labels
            if text in learned.columns and learned.columns[text].kind == "numeric"
            else evaluator.evaluate(*expression)
            for text, expression in extra.items()
        ]
        frame.source = replace(chunk, table=DictTable(list(extra), raws, chunk.index))
    return work(replace(fit, rows=frame))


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
    options = lm_options(subset, weights, offset, na_action, deepcopy(contrasts), drop=None)
    options |= {"tol": tol, "singular_ok": singular_ok, "vcov": vcov, "cluster": cluster}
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
