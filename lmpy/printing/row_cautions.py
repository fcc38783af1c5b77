"""Cautions that concern only some rows of a table, and leave when those rows do.

Rows are known by their labels and never by position, since pandas can reorder and renumber them
in many ways. Whenever the labels cannot be recognized, the caution stays.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import pandas as pd

from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution


@dataclass(frozen=True, kw_only=True)
class RowCaution(Caution):
    """A caution with the labels of the rows that it spares, in the column `key` or the index."""

    key: Hashable
    spared: frozenset[Hashable]

    def applies_to(self, table: pd.DataFrame) -> bool:
        """Whether the table may still hold a row that this concerns."""
        columns = [values for name, values in table.items() if name == self.key]
        if self.key in table.index.names:
            columns.append(table.index.get_level_values(table.index.names.index(self.key)))
        elif self.key is None:
            columns.append(table.index)
        return len(columns) != 1 or not len(table) or not columns[0].isin(self.spared).all()


def on_rows(caution: Caution, concerned: Array, labels: Sequence[Any], key: Hashable) -> Caution:
    """The caution as a table holds it, given a mask of the rows that it concerns."""
    spared = frozenset(labels) - frozenset(compress(labels, concerned))
    if not spared:
        return caution
    return RowCaution(caution.cause, caution.text, caution.coefficients, key=key, spared=spared)
