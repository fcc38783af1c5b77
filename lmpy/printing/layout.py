"""How a table is set out: its heading, the format of its columns, and broom's names for them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from lmpy.printing.document import Part
from lmpy.support.errors import LmpyError

_TIDY_NAMES = {
    **dict.fromkeys(("Sum Sq", "Sum of Sq"), "sumsq"),
    **dict.fromkeys(("F value", "F-value", "F", "Chisq", "L.Ratio", "t value"), "statistic"),
    **dict.fromkeys(("t.ratio", "F.ratio", "rstudent"), "statistic"),
    **dict.fromkeys(("LogLik", "logLik"), "log_lik"),
    **dict.fromkeys(("p adj", "Bonferroni p"), "adj_p_value"),
    **dict.fromkeys(("null", "Hypothesis"), "null_value"),
    **dict.fromkeys(("emmean", "diff"), "estimate"),
    **dict.fromkeys(("lower.CL", "lwr"), "conf_low"),
    **dict.fromkeys(("upper.CL", "upr"), "conf_high"),
    "Mean Sq": "meansq",
    "Res.Df": "df_residual",
    "#Df": "n_parameters",
    "numDF": "df",
    "unadjusted p-value": "p_value",
    "SE": "std_error",
}


class IntervalPlot(NamedTuple):
    """How a table is drawn as a column of intervals.

    `columns` hold the estimate and its two limits. The rows are named by the `labels` columns, or
    by the index if there are none. `guide` is the value that means no difference.
    """

    columns: tuple[str, str, str]
    labels: Sequence[str]
    axis: str
    title: str | None = None
    guide: float | None = None


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """The layout of a table that displays as in pandas. A subclass gives one of R's in `body`.

    A layout holds nothing by the position of a row, so it suits any selection of the rows.
    """

    heading: Sequence[Part] = ()
    footer: Sequence[str] = ()
    by_row: bool = False
    """Whether there is a row for each row of the data, so that a long table shows only its ends."""
    label: str | None = None
    """What `tidy` calls the row labels. Without it, the table has no tidy form."""
    tidy_names: Mapping[str, str | None] = field(default_factory=dict)
    """The names in `tidy` that are not the usual ones, by header. None leaves a column out."""
    intervals: IntervalPlot | None = None
    digits: int = 7
    empty: str | None = None
    """What R prints in place of a table that has no rows."""
    origin: Any = None
    """The `Provenance` of a table of estimates, which lets `model_table` set it as a column."""

    follows_r: ClassVar[bool] = False

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        """The grids of a table that has the columns and the values which it was built with."""
        raise NotImplementedError

    def keys(self, table: pd.DataFrame) -> dict[str, Any]:
        """The columns that say what each row of the tidy form is about."""
        return {} if not self.label else {self.label: table.index.to_flat_index().array}

    def tidy(self, table: pd.DataFrame, level: float | None) -> pd.DataFrame:
        """The table with its labels as columns, and under broom's names."""
        if self.label is None:
            raise LmpyError("tidy() has nothing to change in this table, which is a plain one.")
        if level is not None:
            raise LmpyError("conf_int= is for models, bootstraps and means, not for this table.")
        kept = table.loc[:, [self.tidy_names.get(name, "") is not None for name in table.columns]]
        columns = kept.set_axis(self._tidy_headers(kept.columns), axis=1).reset_index(drop=True)
        return pd.concat([pd.DataFrame(self.keys(table), columns.index), columns], axis=1)

    def _tidy_headers(self, headers: pd.Index) -> list[str]:
        names = list[str]()
        for header in map(str, headers):
            if known := self.tidy_names.get(header) or _TIDY_NAMES.get(header):
                names.append(known)
            elif header.startswith("Pr("):
                names.append("p_value")
            elif percent := re.fullmatch(r"([\d.]+) %", header):
                names.append("conf_low" if float(percent[1]) < 50 else "conf_high")
            else:
                names.append(re.sub(r"\W+", "_", header).strip("_").lower())
        return names
