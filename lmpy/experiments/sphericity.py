"""sphericity(): the tests of repeated measures, corrected for unequal variances of contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.diagnostics.hypothesis_test import p_relation
from lmpy.experiments.experiment import HasStrata
from lmpy.experiments.repeated import WithinTerm
from lmpy.experiments.strata_anova import strata_table
from lmpy.inference.term_tests import AnovaType, TermTests, term_tests
from lmpy.inference.wald import tested_effects
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.r_tables import anova_parts, matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import Model, needs, require
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing


@dataclass(frozen=True, eq=False, repr=False)
class Sphericity(Printed):
    """What `sphericity` returns. Each table has a row for each within-subject term.

    Attributes
    ----------
    tests : DataFrame
        The F tests that assume sphericity.
    mauchly : DataFrame
        Mauchly's W and its p-value.
    corrections : DataFrame
        The Greenhouse-Geisser and Huynh-Feldt epsilons, each with its p-value for the F test.
    """

    tests: ResultTable
    mauchly: pd.DataFrame
    corrections: pd.DataFrame
    notes: Sequence[str]

    def _parts(self) -> list[Part]:
        corrections = self.corrections
        return [
            *self.tests._parts(),
            *("", "Mauchly Tests for Sphericity", ""),
            matrix_grid(self.mauchly, 5),
            *("", "Greenhouse-Geisser and Huynh-Feldt Corrections", ""),
            *anova_parts(corrections.iloc[:, :2]),
            "",
            *anova_parts(corrections.iloc[:, 2:]),
            *note_lines(self.notes),
        ]

    def _tidy(self, level: float | None) -> ResultTable:
        names = ("mauchly", "mauchly_p_value", "gg_eps", "gg_p_value", "hf_eps", "hf_p_value")
        figures = dict(zip(names, np.hstack([self.mauchly, self.corrections]).T))
        table = self.tests._tidy(level).drop(columns="stratum").assign(**figures)
        return result_table(table, notes=self.notes)


@needs(HasStrata)
def sphericity(model: Model, /, type: AnovaType = 2, *, at: Any = None) -> Sphericity:
    """Mauchly's test, and the Greenhouse-Geisser and Huynh-Feldt p-values, as R's car gives them.

    Parameters
    ----------
    model : result of `aov` with Error()
        Each subject must have each combination of the within-subject factors equally often.
    type : {2, 1, 3}
        The sums of squares, as in `anova`. They differ where groups of subjects differ in size.
    at : dict or 0, optional
        As in `anova`.

    Returns
    -------
    Sphericity
        It has the tables ``tests``, ``mauchly`` and ``corrections``. Terms whose within-subject
        factors have two levels need no correction, and are left out.

    Examples
    --------
    >>> from lmpy import aov, datasets, sphericity
    >>> d = datasets.load("OBrienKaiserLong")
    >>> m = aov("score ~ treatment * gender * phase + Error(id/phase)", d)
    >>> sphericity(m).corrections.loc["treatment:phase"].round(4).tolist()
    [0.7995, 0.0122, 0.9279, 0.0081]
    """
    model = require(model, HasStrata, "sphericity()").least_squares
    if isinstance(within := model.experiment.within, str):
        raise LmpyError(f"There is no sphericity to test: {within}.")
    tests, within = term_tests(model, type, at), [one for one in within if one.size > 1]
    table, terms = _within_tests(model, within, tests)
    figures = np.reshape([(w.mauchly, w.mauchly_p_value) for w in terms], (-1, 2))
    notes = list(tests.notes)
    if any(np.isnan(w.mauchly) for w in within):
        notes.append("Mauchly's test needs at least as many residual subjects as contrasts.")
    if any(w.huynh_feldt > 1 for w in within):
        notes.append("A Huynh-Feldt epsilon above 1 counts as 1.")
    headers = ["GG eps", "Pr(>F[GG])", "HF eps", "Pr(>F[HF])"]
    return Sphericity(
        table,
        result_table(figures, table.index, ["Test statistic", "p-value"]),
        result_table(_corrected(table, terms).T, table.index, headers),
        notes,
    )


def _within_tests(
    model: HasStrata, within: list[WithinTerm], tests: TermTests
) -> tuple[ResultTable, list[WithinTerm]]:
    """The F test of each term against its own contrasts' error, and the within term of each."""
    homes, rows = {label: one for one in within for label in one.terms}, []
    for label, hypothesis in tests.hypotheses:
        if label in homes and hypothesis.df:
            squares = float((tested_effects([model.factorization], hypothesis)[1] ** 2).sum())
            rows.append((label, homes[label].label, squares, float(hypothesis.df)))
    rows.sort(key=lambda row: within.index(homes[row[0]]))
    errors = {one.label: (one.rss, one.df * one.size) for one in within}
    heading = [f"Univariate Type {tests.numeral} Repeated-Measures ANOVA Assuming Sphericity", ""]
    return strata_table(rows, errors, heading), [homes[row[0]] for row in rows]


def _corrected(table: ResultTable, terms: list[WithinTerm]) -> Array:
    """Rows of the Greenhouse-Geisser epsilon and p-value, and then of Huynh and Feldt's."""
    f, df, left = (table[name].to_numpy() for name in ("F value", "num Df", "den Df"))
    found = []
    for epsilon in np.reshape([(w.greenhouse_geisser, w.huynh_feldt) for w in terms], (-1, 2)).T:
        used = np.minimum(epsilon, 1)
        found += [epsilon, f_p_value(f, used * df, used * left)]
    return np.array(found)


def sphericity_notes(model: HasStrata) -> list[str]:
    """The line below a summary whose tests assume a sphericity that is in doubt."""
    experiment = model.experiment
    if not (doubted := experiment.in_doubt):
        return []
    tests = {
        one.label: f" (Mauchly's p {p_relation(one.p_value, 2)})"
        for one in experiment.within_terms
        if not np.isnan(one.mauchly)
    }
    terms = listing([label + tests.get(label, "") for label in doubted])
    return [
        f"These tests assume sphericity, which is in doubt for {terms}. anova() allows for that."
    ]
