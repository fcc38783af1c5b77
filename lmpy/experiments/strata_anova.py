"""anova() of a fit with Error(): one table, with each term beside its own error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata, sphericity_cautions, stratum_bases
from lmpy.inference.anova import anova, response_line
from lmpy.inference.term_tests import (
    INTERCEPT,
    AnovaType,
    TermTests,
    term_tests,
    tested_effects,
    untestable,
)
from lmpy.printing.r_tables import AnovaLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import usual
from lmpy.support.cautions import Note
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError

_TIDY = {"num Df": "df", "Error SS": "sumsq_error", "den Df": "df_error"}


@dataclass(frozen=True, kw_only=True)
class StrataLayout(AnovaLayout):
    """Each term beside its own error.

    `errors` has each stratum's residual sum of squares and degrees of freedom, and `strata` the
    stratum of each row, by the row's label and the degrees of freedom and the size of its error.
    """

    errors: Mapping[str, tuple[float, int]]
    strata: Mapping[tuple[str, float, float], str]

    def strata_of(self, table: pd.DataFrame) -> list[str | None]:
        """The stratum of each row, or None where its error is no longer in the table."""
        errors = table.reindex(columns=["den Df", "Error SS"])
        return [self.strata.get(row) for row in errors.itertuples(name=None)]

    def keys(self, table: pd.DataFrame) -> dict[str, Any]:
        return {"stratum": self.strata_of(table)} | super().keys(table)


def strata_table(
    rows: Sequence[tuple[str, str, float, float]],
    errors: Mapping[str, tuple[float, int]],
    heading: Sequence[str] = (),
    notes: Sequence[Note] = (),
) -> ResultTable:
    """Each row is a term, its stratum, its sum of squares and its degrees of freedom."""
    figures = [(squares, df, *errors[stratum]) for _, stratum, squares, df in rows]
    squares, df, rss, left = np.reshape(figures, (-1, 4)).T
    with np.errstate(divide="ignore", invalid="ignore"):
        f = squares / df / (rss / left)
    columns = {"Sum Sq": squares, "num Df": df, "Error SS": rss, "den Df": left}
    columns |= {"F value": f, "Pr(>F)": f_p_value(f, df, left)}
    strata = {(label, float(errors[name][1]), errors[name][0]): name for label, name, _, _ in rows}
    layout = StrataLayout(heading=heading, tidy_names=_TIDY, errors=errors, strata=strata)
    return ResultTable.of(columns, [row[0] for row in rows], layout, notes)


def strata_anova(
    model: HasStrata,
    /,
    *others: Any,
    test: str | None = "F",
    type: AnovaType = 1,
    at: Any = None,
    vcov: Vcov = None,
    cluster: Any = None,
) -> ResultTable:
    """`anova` of a fit with Error(). Comparisons and other covariances get Wald tests."""
    if others or test != "F" or vcov is not None or cluster is not None:
        asked: Any = {"test": test, "type": type, "at": at, "vcov": vcov, "cluster": cluster}
        return usual(anova)(model, *others, **asked)
    tests, strata = term_tests(model, type, at), model.experiment.strata
    notes = [*model.experiment.notes, *tests.notes, *sphericity_cautions(model)]
    if tests.numeral == "I":
        rows = [
            (label, one.name, float((one.fits[0].effects[places] ** 2).sum()), float(len(places)))
            for one in strata
            for label, places in effects_by_term(model.spec, one.fits[0], False).items()
        ]
    else:
        rows, lost = _by_stratum(model, tests)
        notes += untestable(lost, [0] * len(lost))
    heading = [f"Anova Table (Type {tests.numeral} tests, by stratum)", "", response_line(model)]
    errors = {one.name: (one.fits[0].rss, one.df) for one in strata}
    return strata_table(rows, errors, heading, notes)


def _by_stratum(
    model: HasStrata, tests: TermTests
) -> tuple[list[tuple[str, str, float, float]], list[str]]:
    """Each hypothesis's share of each stratum, and the terms that have no test."""
    strata, mean = model.experiment.strata, model.experiment.mixing[0]
    names, (grand, *bases) = [one.name for one in strata], stratum_bases(model)
    # The grand mean has the error of the outermost units, unless they are crossed with others.
    if alone := np.count_nonzero(mean) == 1:
        bases[mean.argmax()] = np.vstack([grand, bases[mean.argmax()]])
    rows, lost = [], []
    for label, hypothesis in tests.hypotheses:
        if label == INTERCEPT and not alone:
            continue
        directions, distances = tested_effects([model.factorization], hypothesis)
        shares = [basis @ directions for basis in bases]
        counts = np.array([(share**2).sum() for share in shares])
        if not hypothesis.df:
            lost.append(label)
        elif np.abs(counts - np.rint(counts)).max(initial=0) > 1e-6:
            raise LmpyError(
                f"The type {tests.numeral} hypothesis about {label} mixes the strata, so it has no "
                "error of its own. joint_tests() gives it Satterthwaite's degrees of freedom."
            )
        rows += [
            (label, name, float(((share @ distances) ** 2).sum()), float(round(count)))
            for name, share, count in zip(names, shares, counts)
            if count > 0.5
        ]
    return sorted(rows, key=lambda row: names.index(row[1])), lost
