"""The design matrix, held as views of the data's columns and as factors' codes.

The n x p matrix is built only on request. Products with it run over chunks of rows that fit in
cache, and a factor costs one lookup a row however many levels it has.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np

from lmpy.data.contrasts import Coding
from lmpy.data.ownership import HeldTable, guard
from lmpy.data.values import Value, cells
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import Piece, term_width
from lmpy.design.spec import DesignSpec
from lmpy.expressions.functions.labels import as_labels
from lmpy.support.arrays import Array, column_squares
from lmpy.support.caching import cached_property
from lmpy.support.memory import require_memory
from lmpy.support.threads import blas_for_product, ordered_map, row_slices
from lmpy.support.tuning import CHUNK_CELLS

T = TypeVar("T")

# A block this narrow is quicker written out as numbers than summed by code.
NARROW = 4
MAX_CHUNK_ROWS = 65_536
Product: TypeAlias = tuple[Array, ...]
"""Columns of the data to be multiplied together. The empty product is a column of ones."""


@dataclass(slots=True)
class CodedFactor:
    """A factor's codes on every row of the source."""

    variable: int
    codes: Array
    size: int


@dataclass(slots=True)
class CodedBlock:
    """A term with factors: each of its numeric `products` times the coding of their cells.

    `columns[i]` holds the positions, in the design, of the columns made with `products[i]`.
    """

    factors: tuple[CodedFactor, ...]
    coding: Coding
    products: list[Product]
    columns: Array


@guard("numeric", "coded")
@dataclass(eq=False)
class DesignMatrix:
    """n rows and p columns, less `shift` in each column if that is set.

    `numeric` pairs a column's position with the product that fills it. Blocks hold every row
    of the source, and `rows` picks from them. `appended` are last columns of length n.
    """

    n: int
    p: int
    numeric: list[tuple[int, Product]]
    coded: list[CodedBlock]
    rows: Array | None = None
    shift: Array | None = None
    appended: tuple[Array, ...] = ()
    lender: HeldTable | None = None

    def take(self, rows: Array) -> "DesignMatrix":
        """The rows at these positions, which may repeat. No column of the data is copied."""
        chosen = rows if self.rows is None else self.rows[rows]
        return replace(
            self, n=len(rows), rows=chosen, appended=tuple(a[rows] for a in self.appended)
        )

    def only(self, columns: Array) -> "DesignMatrix":
        """The columns of some whole terms, without any shift, as a design of their own."""
        places = np.full(self.p, -1)
        places[columns] = np.arange(len(columns))
        numeric = [(int(places[j]), product) for j, product in self.numeric if places[j] >= 0]
        kept = [block for block in self.coded if places[block.columns.flat[0]] >= 0]
        coded = [replace(block, columns=places[block.columns]) for block in kept]
        return DesignMatrix(self.n, len(columns), numeric, coded, self.rows)

    def shifted(self, shift: Array) -> "DesignMatrix":
        """The design with a constant subtracted from each numeric column."""
        return DesignMatrix(
            self.n, self.p, self.numeric, self.coded, self.rows, shift, self.appended, self.lender
        )

    def append(self, columns: Sequence[Array]) -> "DesignMatrix":
        """The design with more columns at the end, such as the response."""
        shift = None if self.shift is None else np.append(self.shift, np.zeros(len(columns)))
        appended = (*self.appended, *columns)
        p = self.p + len(columns)
        return DesignMatrix(
            self.n, p, self.numeric, self.coded, self.rows, shift, appended, self.lender
        )

    @cached_property
    def wide(self) -> list[CodedBlock]:
        """The blocks that stay as codes in a chunk."""
        return [block for block in self.coded if block.coding.width > NARROW]

    @cached_property
    def plain(self) -> Array:
        """The positions of the other columns, which a chunk writes out."""
        if not self.wide:
            return np.arange(self.p)
        mask = np.ones(self.p, dtype=bool)
        for block in self.wide:
            mask[block.columns] = False
        return np.flatnonzero(mask)

    @property
    def has_ones(self) -> bool:
        """Whether the first column is all ones."""
        ones = any(j == 0 and not product for j, product in self.numeric[:1])
        return ones and (self.shift is None or not self.shift[0])

    def dense(self, part: slice | None = None) -> Array:
        """The matrix, or a slice of its rows, as a new array in Fortran order."""
        chunk = Chunk(self, slice(0, self.n) if part is None else part)
        require_memory(self.p * chunk.size, "The design matrix", "Use fewer rows or columns.")
        out = np.empty((self.p, chunk.size))
        chunk.fill(out, self.coded, range(self.p))
        return out.T

    def map_chunks(self, work: Callable[["Chunk"], T], width: int = 0) -> Iterator[T]:
        """Yield `work` of each chunk in order. `width` is how many more columns it will hold."""
        size = min(MAX_CHUNK_ROWS, max(4096, CHUNK_CELLS // (len(self.plain) + width + 1)))
        size = min(size, max(64, 8 * CHUNK_CELLS // (width + 1)))
        if self.n <= size:
            with blas_for_product(self.n * (len(self.plain) + width) ** 2):
                return iter([work(Chunk(self, slice(0, self.n)))])
        return ordered_map(lambda part: work(Chunk(self, part)), row_slices(self.n, size))

    def multiplier(self, matrix: Array) -> Callable[["Chunk"], Array]:
        """A function that gives a chunk's rows times a p-vector or a p x k matrix."""
        on_plain = np.ascontiguousarray(matrix[self.plain] if self.wide else matrix)
        tables = [
            (block.factors, product, block.coding.expand(matrix[columns]))
            for block in self.wide
            for product, columns in zip(block.products, block.columns)
        ]

        def times(chunk: Chunk) -> Array:
            # The columns lie in rows, and keeping them so is quicker unless tables are added.
            plain = chunk.plain
            result: Array = np.dot(plain.T, on_plain) if tables else np.dot(on_plain.T, plain).T
            for factors, product, table in tables:
                values = table.take(chunk.cells(factors), axis=0)
                if product:
                    np.multiply(values.T, chunk.product(product), out=values.T)
                result += values
            return result

        return times

    def map_rows(self, matrix: Array, reduce_rows: Callable[[Array], Any]) -> Array:
        """`reduce_rows(X @ matrix)`, computed a chunk of rows at a time."""
        times = self.multiplier(matrix)
        width = matrix.shape[1] if matrix.ndim == 2 else 1
        parts = list(self.map_chunks(lambda chunk: reduce_rows(times(chunk)), width))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def dot(self, matrix: Array) -> Array:
        """X times a p-vector or a p x k matrix."""
        return self.map_rows(matrix, lambda rows: rows)

    def row_norms(self, matrix: Array) -> Array:
        """The squared length of each row of `X @ matrix`."""
        return self.map_rows(matrix, lambda rows: column_squares(rows.T))

    def dot_and_norms(self, vector: Array, matrix: Array) -> tuple[Array, Array]:
        """`dot(vector)` and `row_norms(matrix)` from one pass over the rows."""
        products, norms = np.empty(self.n), np.empty(self.n)
        times_vector, times_matrix = self.multiplier(vector), self.multiplier(matrix)

        def fill(chunk: Chunk) -> None:
            products[chunk.part] = times_vector(chunk)
            norms[chunk.part] = column_squares(times_matrix(chunk).T)

        list(self.map_chunks(fill, 2 * matrix.shape[1]))  # smaller, as each is read three times
        return products, norms

    def cross(self, values: Array) -> Array:
        """X' times an n-vector or an n x k matrix."""
        width = values.shape[1] if values.ndim == 2 else 1
        return reduce(np.add, self.map_chunks(lambda chunk: chunk.cross(values[chunk.part]), width))


class Chunk:
    """A slice, `part`, of a design's rows, which are the `rows` of the source's columns."""

    def __init__(self, design: DesignMatrix, part: slice) -> None:
        self.design, self.part = design, part
        self.rows = part if design.rows is None else design.rows[part]
        self.size = len(range(design.n)[part])
        self._cells: dict[tuple[int, ...], Array] = {}
        self._plain: Array | None = None

    @cached_property
    def _starts(self) -> Array:
        return np.arange(self.size + 1)

    def _of(self, column: Array) -> Array:
        # take() is the quicker, but would first copy the whole of a column that has strides.
        if isinstance(self.rows, slice) or not column.flags.c_contiguous:
            return column[self.rows]
        return column.take(self.rows)

    def product(self, product: Product) -> Any:
        """These rows of a product, in whatever numeric dtype; the empty product is just 1."""
        if len(product) < 2:
            return self._of(product[0]) if product else 1.0
        result = np.multiply(self._of(product[0]), self._of(product[1]), dtype=float)
        for column in product[2:]:
            result *= self._of(column)
        return result

    def cells(self, factors: tuple[CodedFactor, ...]) -> Array:
        """Each row's cell in the crossing of the factors, the first varying fastest."""
        key = tuple([factor.variable for factor in factors])
        if key not in self._cells:
            codes = self._of(factors[0].codes).astype(np.intp, copy=False)
            if len(factors) > 1:
                codes = codes + factors[0].size * self.cells(factors[1:])
            self._cells[key] = codes
        return self._cells[key]

    def summing(self, factors: tuple[CodedFactor, ...], scale: Array) -> Any:
        """The sparse matrix that sums a column, times `scale`, within the factors' cells."""
        from scipy import sparse

        size = math.prod(factor.size for factor in factors)
        entries = scale.astype(float, copy=False), self.cells(factors), self._starts
        return sparse.csc_array(entries, shape=(size, self.size))

    @property
    def plain(self) -> Array:
        """The columns at `design.plain`, as the rows of an array."""
        if self._plain is None:
            self._plain = np.empty((len(self.design.plain), self.size))
            self.fill_plain(self._plain)
        return self._plain

    def fill_plain(self, out: Array) -> None:
        """Write the columns at `design.plain` into the rows of `out`."""
        design = self.design
        narrow = [block for block in design.coded if block.coding.width <= NARROW]
        places = (
            dict(zip(design.plain.tolist(), itertools.count())) if design.wide else range(design.p)
        )
        self.fill(out, narrow, places)

    def fill(self, out: Array, blocks: list[CodedBlock], places: range | dict[int, int]) -> None:
        """Write the numeric columns and these blocks, each column at its place in `out`."""
        design, shift = self.design, self.design.shift
        columns = [(j, self.product(product)) for j, product in design.numeric]
        for j, column in enumerate(design.appended, design.p - len(design.appended)):
            columns.append((j, column[self.part]))
        for j, values in columns:
            if shift is None:
                out[places[j]] = values
            else:
                np.subtract(values, shift[j], out=out[places[j]], dtype=float)
        for block in blocks:
            coded = block.coding.columns_of(self.cells(block.factors))
            for product, positions in zip(block.products, block.columns.tolist()):
                values = coded * self.product(product) if product else coded
                out[[places[j] for j in positions]] = values

    def cross(self, values: Array) -> Array:
        """This chunk's X' times a vector or matrix with a row for each of its rows."""
        design = self.design
        result = np.empty((design.p, *values.shape[1:]))
        result[design.plain] = np.dot(self.plain, values)
        by_column = np.ascontiguousarray(np.atleast_2d(values.T)) if design.wide else values
        for block in design.wide:
            codes, size = self.cells(block.factors), block.coding.size
            for product, columns in zip(block.products, block.columns):
                scaled = by_column * self.product(product) if product else by_column
                sums = np.array([np.bincount(codes, column, size) for column in scaled]).T
                result[columns] = block.coding.reduce(sums if values.ndim == 2 else sums[:, 0])
        return result


def design_of(spec: DesignSpec, frame: ModelFrame) -> DesignMatrix:
    """The design matrix of a frame's kept rows."""
    design = build_matrix(spec, frame.values, frame.rows, len(frame.y))
    design.lender = frame.source.lender
    return design


def build_matrix(spec: DesignSpec, values: list[Value], rows: Array | None, n: int) -> DesignMatrix:
    """The design for evaluated variables, on `n` of their rows."""
    numeric: list[tuple[int, Product]] = [(0, ())] if spec.terms.intercept else []
    factors: dict[int, CodedFactor] = {}
    for v, variable in spec.variables.items():
        if variable.levels:
            codes = as_labels(values[v]).recoded(variable.levels).codes
            factors[v] = CodedFactor(v, codes, len(variable.levels))
    coded = []
    for term, start in zip(spec.pieces, spec.starts):
        products: list[Product] = [()]
        used: tuple[CodedFactor, ...] = ()
        coding = None
        for piece in term:
            if piece.coding is None:
                array = cells(values[piece.variable])
                columns = (array,) if array.ndim == 1 else array.T
                products = [(*fast, slow) for slow in columns for fast in products]
            else:
                used += (factors[piece.variable],)
                coding = piece.coding if coding is None else coding.crossed(piece.coding)
        if coding is not None:
            coded.append(CodedBlock(used, coding, products, start + _layout(term, len(products))))
        else:
            numeric += enumerate(products, start)
    return DesignMatrix(n, spec.p, numeric, coded, rows)


def _layout(term: list[Piece], products: int) -> Array:
    """A term's columns in R's order, arranged by numeric product and then by coded column."""
    if products == 1:
        return np.arange(term_width(term))[None]
    slowest_first = term[::-1]
    shape = [len(piece.suffixes) for piece in slowest_first]
    axes = sorted(range(len(term)), key=lambda axis: slowest_first[axis].coding is not None)
    return np.arange(math.prod(shape)).reshape(shape).transpose(axes).reshape(products, -1)
