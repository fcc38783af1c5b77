"""The notes below a table of models: what a reader must know about some of its columns."""

import math

from lmpy.inference.summary import Summary
from lmpy.protocol import UNMEASURED, is_ordinary_fit
from lmpy.reporting.estimates import coefficient_notes


def cautions(
    headings: list[str], fits: list[Summary], places: list[list[int | None]], measures: list[str]
) -> list[str]:
    """Each note once, with the columns that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    for heading, fit, place in zip(headings, fits, places):
        for text in _of_fit(fit, [i for i in place if i is not None], measures):
            concerned.setdefault(text, []).append(heading)
    return [
        text if len(some) == len(fits) else f"For {', '.join(dict.fromkeys(some))}: {text}"
        for text, some in concerned.items()
    ]


def _of_fit(fit: Summary, shown: list[int], measures: list[str]) -> list[str]:
    model, said = fit.model, coefficient_notes(fit, shown)
    if not is_ordinary_fit(model):
        said.append(f"Fitted by {model.call.name}.")
    has_r_squared = model.goodness is not UNMEASURED and any("r_squared" in m for m in measures)
    if has_r_squared and model.is_uncentred:
        said.append("With no intercept, R-squared is uncentred.")
    if any(math.isnan(fit.table.estimates[i]) for i in shown):
        said.append("NA marks an aliased coefficient.")
    return said
