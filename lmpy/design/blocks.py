"""The two kinds of block that a design matrix is made of, and a window on some of its rows."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lmpy.data.contrasts import Coding
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property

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


class Window:
    """Some rows of the source's columns, gathered once each."""

    def __init__(self, rows: slice | Array, size: int) -> None:
        self.rows = rows
        self.size = size
        self._cells: dict[tuple[int, ...], Array] = {}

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
