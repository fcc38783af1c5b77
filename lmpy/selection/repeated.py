"""A search made again on other rows, so that cross-validation can count what choosing costs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.inference.update import refit_on_rows
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution
from lmpy.support.errors import collected_warnings
from lmpy.validation.folds import assign_folds

SELECTION_NOTE = Caution(
    "selection",
    "A search chose these terms on the same rows, so the p-values are too small and the "
    "intervals too narrow. select_then_infer() gives valid ones.",
)


@dataclass(frozen=True, eq=False)
class RepeatedSearch:
    """`choose` of the model `start`, whose `per_row` options may hold a value for each row."""

    start: LeastSquares
    choose: Callable[..., LeastSquares]
    per_row: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, start: LeastSquares, choose: Callable[..., LeastSquares], **per_row: Any
    ) -> "RepeatedSearch | None":
        """A search that can be repeated on resamples, or None if the model holds no rows."""
        if start.rows is None:
            return None
        return cls(
            start,
            choose,
            {name: _by_source_row(start.rows, given) for name, given in per_row.items()},
        )

    def __call__(self, positions: Array) -> LeastSquares:
        options = {
            name: given[positions] if isinstance(given, np.ndarray) else given
            for name, given in self.per_row.items()
        }
        with collected_warnings():  # the search on all the rows gave them
            return self.choose(refit_on_rows(self.start, positions), **options)


def _by_source_row(frame: ModelFrame, given: Any) -> Any:
    """Labels as a code for each row of the source. Text and numbers stay as they are."""
    if not pd.api.types.is_list_like(given):
        return given
    codes = np.zeros(len(frame.source.index), dtype=np.intp)
    codes[frame.positions] = assign_folds(frame, given).codes[0]
    return codes
