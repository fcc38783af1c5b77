"""The result of lm_chunked: an LmResult that holds no rows, but can read them again."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

from lmpy.covariance.request import with_kept_covariance
from lmpy.data.source import Source, name_in_caller
from lmpy.data.sources.batches import Reader
from lmpy.data.sources.choose_reader import open_source
from lmpy.data.tables import DictTable
from lmpy.design.covariate_means import interacting_covariates
from lmpy.estimators.chunked.expressions import Needs, check_row_by_row
from lmpy.estimators.chunked.learning import learn
from lmpy.estimators.chunked.scan import Scan, scanning
from lmpy.estimators.chunked.sums import Recipe, check_levels
from lmpy.estimators.lm_result import LmResult
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.formula.nodes import Node, quote_name
from lmpy.formula.parser import parse
from lmpy.inference.held_covariates import hold_covariates, unweighted_means
from lmpy.protocol import LeastSquares, Model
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


def read_extras(columns: Iterable[Any], names: list[str]) -> dict[str, tuple[Node, str]]:
    """Names or expressions that a pass evaluates beside the model's, each under its own text."""
    return {text: _expression(text, names) for text in map(_text_only, columns)}


def _text_only(given: Any) -> str:
    if not isinstance(given, str):
        raise LmpyError("For a model fitted in chunks, name a column of the source, not an array.")
    return given


def _expression(text: str, names: list[str]) -> tuple[Node, str]:
    text = quote_name(text) if text in names else text
    return parse(text), text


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
    check_levels(fit.spec, frame)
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
