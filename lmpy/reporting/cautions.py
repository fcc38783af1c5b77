"""The notes below a table of models: what a reader must know about some of its columns."""

import math
from collections.abc import Iterable

from lmpy.inference.summary import Summary
from lmpy.protocol import UNMEASURED, is_ordinary_fit
from lmpy.reporting.estimates import Limits, coefficient_notes


def cautions(
    fit: Summary, limits: Limits | None, place: list[int | None], measures: list[str]
) -> list[str]:
    """The notes on one column, which shows the coefficients at `place`, and these measures."""
    model, shown = fit.model, [i for i in place if i is not None]
    said = [*coefficient_notes(fit, shown), *(limits.notes if limits else ()), *model.notes]
    if not is_ordinary_fit(model):
        said.append(f"Fitted by {model.call.name}.")
    has_r_squared = model.goodness is not UNMEASURED and any("r_squared" in m for m in measures)
    if has_r_squared and model.is_uncentred:
        said.append("With no intercept, R-squared is uncentred.")
    if any(math.isnan(fit.table.estimates[i]) for i in shown):
        said.append("NA marks an aliased coefficient.")
    return said


def said_once(columns: Iterable[tuple[str, list[str]]]) -> list[str]:
    """Each note once, with the headings that it concerns unless that is all of them."""
    concerned: dict[str, list[str]] = {}
    headings = []
    for heading, notes in columns:
        headings.append(heading)
        for text in dict.fromkeys(notes):
            concerned.setdefault(text, []).append(heading)
    return [
        text if some == headings else f"For {', '.join(dict.fromkeys(some))}: {text}"
        for text, some in concerned.items()
    ]
