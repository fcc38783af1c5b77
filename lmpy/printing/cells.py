"""Formatted text that remembers its value, so that a spreadsheet gets the value itself."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

from lmpy.printing.tex import TeX
from lmpy.support.arrays import Array


class Cell(str):
    """The text of a cell. Its `value` is a number, a pair of limits, or whatever the user gave."""

    __slots__ = ("value",)
    value: Any

    def __new__(cls, text: str, value: Any = None) -> "Cell":
        cell = str.__new__(cls, text)
        cell.value = value
        return cell

    def rjust(self, width: SupportsIndex, fillchar: str = " ", /) -> "Cell":
        return Cell(super().rjust(width, fillchar), self.value)

    def ljust(self, width: SupportsIndex, fillchar: str = " ", /) -> "Cell":
        return Cell(super().ljust(width, fillchar), self.value)


def text_cell(text: str) -> str:
    """A cell that a spreadsheet holds as text, even if it looks like a number."""
    return text if isinstance(text, TeX) else Cell(text, text)


class Rounded(np.ndarray):
    """Numbers rounded for show. `exact` has them as they were, until the array is derived from."""

    exact: Array | None = None

    @classmethod
    def of(cls, shown: Array, values: Array) -> "Rounded":
        """The numbers to be shown, standing for these values."""
        rounded = np.asarray(shown).view(cls)
        rounded.exact = exact_values(values)
        return rounded


def exact_values(values: Any) -> Any:
    """Numbers as they were before any rounding for show."""
    return values.exact if isinstance(values, Rounded) and values.exact is not None else values


def remembering(texts: Iterable[str], values: Iterable[Any]) -> list[str]:
    """The texts, each as a cell that stands for its value."""
    return [Cell(text, value) for text, value in zip(texts, values)]
