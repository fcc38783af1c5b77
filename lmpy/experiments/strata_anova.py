"""anova() of a fit with Error(): one table, with each term beside its own error."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata, stratum_bases
from lmpy.inference.anova import anova, response_line, usual_anova
from lmpy.inference.term_tests import (
    INTERCEPT,
    AnovaType,
    TermTests,
    term_tests,
    tested_effects,
    untestable,
)
from lmpy.printing.tables import AnovaTable
from lmpy.protocol import extend
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError

_TIDY = {"num Df": "df", "Error SS": "sumsq_error", "den Df": "df_error"}


class StrataTable(AnovaTable):
    """Each term beside its own error. `strata` names each row's, and `errors` has all of them."""

    _metadata = [*AnovaTable._metadata, "strata", "errors"]
    strata: Sequence[str] = ()
    errors: Mapping[str, tuple[float, int]]
    """Each stratum's residual sum of squares and degrees of freedom."""

    @classmethod
    def of(
        cls,
        rows: Sequence[tuple[str, str, float, float]],
        errors: Mapping[str, tuple[float, int]],
        heading: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> "StrataTable":
        """Each row is a term, its stratum, its sum of squares and its degrees of freedom."""
        figures = [(squares, df, *errors[stratum]) for _, stratum, squares, df in rows]
        squares, df, rss, left = np.reshape(figures, (-1, 4)).T
        with np.errstate(divide="ignore", invalid="ignore"):
            f = squares / df / (rss / left)
        columns = {"Sum Sq": squares, "num Df": df, "Error SS": rss, "den Df": left}
        columns |= {"F value": f, "Pr(>F)": f_p_value(f, df, left)}
        table = cls.build(columns, [row[0] for row in rows], heading, notes)
        table.strata, table.errors, table.tidy_names = [row[1] for row in rows], errors, _TIDY
        return table

    def _tidy(self, level: float | None) -> pd.DataFrame:
        table = super()._tidy(level)
        table.insert(0, "stratum", list(self.strata))
        return table


def strata_anova(
    model: HasStrata,
    /,
    *others: Any,
    test: str | None = "F",
    type: AnovaType = 1,
    at: Any = None,
    vcov: Vcov = None,
    cluster: Any = None,
) -> AnovaTable:
    """`anova` of a fit with Error(). Comparisons and other covariances get Wald tests."""
    if others or test != "F" or vcov is not None or cluster is not None:
        return usual_anova(model, others, test, type, at, vcov, cluster)
    tests, strata = term_tests(model, type, at), model.experiment.strata
    notes = [*model.experiment.notes, *tests.notes]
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
    return StrataTable.of(rows, errors, heading, notes)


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


extend(anova, HasStrata, strata_anova)
