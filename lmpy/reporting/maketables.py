"""The attributes by which the package maketables reads a fit. Neither imports the other."""

from typing import Any

import pandas as pd

from lmpy.reporting.columns import FitEntry, fit_entry
from lmpy.reporting.foot import StandardErrors
from lmpy.support.caching import cached_property
from lmpy.support.cautions import cautions_among, note_texts
from lmpy.support.errors import warn

_COLUMNS = {"b": "estimate", "se": "std_error", "t": "statistic", "p": "p_value"}
# maketables' name for each column of `glance`. It may also ask by glance's own name.
_MEASURES = {
    "N": "nobs",
    "r2": "r_squared",
    "adj_r2": "adj_r_squared",
    "r2_within": "within_r_squared",
    "ll": "log_lik",
    "df_model": "df",
    "df_resid": "df_residual",
    "fvalue": "statistic",
    "f_pvalue": "p_value",
    "rmse": "sigma",
    "fstat_1st": "first_stage_f",
}


class MaketablesPlugIn:
    """Lets ``maketables.ETable`` take a fit, with the fit's default covariance.

    maketables has no place for cautions, so each is raised as a warning when the fit is first read.
    """

    @cached_property
    def _maketables_entry(self) -> FitEntry:
        entry = fit_entry(self, 0, "for maketables", None, None, 0.95)
        notes = entry.notes(list(range(len(entry.meanings))), set(), [])
        for text in note_texts(cautions_among(notes)):
            warn(f"maketables will not show this caution. {text}")
        return entry

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        entry = self._maketables_entry
        figures = entry.figures({"conf_int"})
        names = ["Intercept" if m.name == "(Intercept)" else m.name for m in entry.meanings]
        table = pd.DataFrame({key: figures[name] for key, name in _COLUMNS.items()}, index=names)
        table[["ci95l", "ci95u"]] = pd.DataFrame(figures["conf_int"], names, columns=range(2))
        return table.rename_axis("Coefficient")

    def __maketables_stat__(self, key: str) -> Any:
        entry, name = self._maketables_entry, _MEASURES.get(key, key)
        if key == "se_type":
            errors = StandardErrors.of(entry)
            ways = " + ".join(way for way, _ in errors.ways)
            return f"{errors.type} by {ways}" if ways else errors.type
        return entry.measures([name]).get(name)

    @property
    def __maketables_depvar__(self) -> str:
        return self._maketables_entry.origin.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self._maketables_entry.origin.absorbed) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        errors = StandardErrors.of(self._maketables_entry)
        return {"vcov_type": errors.type, "clustervar": [way for way, _ in errors.ways] or None}
