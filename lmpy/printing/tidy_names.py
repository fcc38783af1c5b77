"""broom's names, in snake_case, for the headers that R prints."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_NAMES = {
    **dict.fromkeys(("Sum Sq", "Sum of Sq"), "sumsq"),
    **dict.fromkeys(("F value", "F-value", "F", "Chisq", "L.Ratio", "t value"), "statistic"),
    **dict.fromkeys(("t.ratio", "rstudent"), "statistic"),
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


def tidy_names(headers: Iterable[Any], own: Mapping[str, str] | None = None) -> list[str]:
    """The name of each header in a tidy table. A table's `own` names come before the usual."""
    known, names = _NAMES | dict(own or {}), list[str]()
    for header in map(str, headers):
        if header in known:
            names.append(known[header])
        elif header.startswith("Pr("):
            names.append("p_value")
        elif header.endswith(" %"):
            names.append("conf_high" if "conf_low" in names else "conf_low")
        else:
            names.append(re.sub(r"\W+", "_", header).strip("_").lower())
    return names
