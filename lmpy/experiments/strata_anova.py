"""anova() and sphericity() of a fit with Error(): each term's F test beside its own error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import whiten
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.covariance.satterthwaite import Satterthwaite
from lmpy.diagnostics.hypothesis_test import p_relation
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata, stratum_bases
from lmpy.experiments.repeated import WithinTerm
from lmpy.inference.anova import anova, response_line, wald_table
from lmpy.inference.term_tests import INTERCEPT, AnovaType, TermTests, term_tests, untestable
from lmpy.inference.wald import Hypothesis, tested_effects
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.r_tables import AnovaLayout, anova_parts, matrix_grid
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import Model, needs, require, usual
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing

EPSILON = "GG eps"
_CORRECTED_REML = (
    "The tests rest on variance components by REML, and their degrees of freedom have Greenhouse "
    "and Geisser's correction for sphericity."
)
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
    epsilons: Mapping[str, float] | None = None,
) -> ResultTable:
    """Each row is a term, its stratum, its sum of squares and its degrees of freedom.

    A stratum's entry in `epsilons` multiplies both degrees of freedom of its tests.
    """
    figures = [(ss, df, *errors[name], (epsilons or {}).get(name, 1.0)) for _, name, ss, df in rows]
    squares, df, rss, left, epsilon = np.reshape(figures, (-1, 5)).T
    with np.errstate(divide="ignore", invalid="ignore"):
        f = squares / df / (rss / left)
    df, left = df * epsilon, left * epsilon
    columns = {"Sum Sq": squares, "num Df": df, "Error SS": rss, "den Df": left}
    columns |= {EPSILON: epsilon} if epsilons else {}
    columns |= {"F value": f, "Pr(>F)": f_p_value(f, df, left)}
    strata = {
        (row[0], n, error): row[1] for row, n, error in zip(rows, left.tolist(), rss.tolist())
    }
    layout = StrataLayout(heading=heading, tidy_names=_TIDY, errors=errors, strata=strata)
    return ResultTable.of(columns, [row[0] for row in rows], layout, notes)


def strata_anova(
    model: HasStrata,
    /,
    *others: Model,
    test: str | None = "F",
    type: AnovaType = 1,
    at: Mapping[str, Any] | float | None = None,
    vcov: Vcov = None,
    cluster: Any = None,
) -> ResultTable:
    """One table of all the terms of a fit with Error(), between and within its units.

    Where sphericity is in doubt, the degrees of freedom have Greenhouse and Geisser's correction.
    Unbalanced designs, comparisons of fits and other covariances get Wald tests. The arguments are
    those of the function `anova`.
    """
    if others or test != "F" or vcov is not None or cluster is not None:
        asked: Any = {"test": test, "type": type, "at": at, "vcov": vcov, "cluster": cluster}
        return usual(anova)(model, *others, **asked)
    experiment = model.experiment
    tests, strata = term_tests(model.least_squares, type, at), experiment.strata
    is_unpooled = experiment.own is not None
    if experiment.components or experiment.refusal or (is_unpooled and not experiment.within_terms):
        return _wald_tests(model, tests)
    notes: list[Note] = [*cautions_among(experiment.notes), *tests.notes]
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
    if not (is_unpooled or experiment.in_doubt):
        return strata_table(rows, errors, heading, notes)
    homes, epsilons = dict[str, str](), dict[str, float]()
    for term in experiment.within_terms:
        name = stratum.name if (stratum := experiment.stratum_of(term)) else term.label
        errors[name], epsilons[name] = (term.rss, term.df * term.size), term.greenhouse_geisser
        homes |= dict.fromkeys(term.terms, name)
    before = {name for _, name, _, _ in rows}
    rows = [(label, homes.get(label, name), squares, df) for label, name, squares, df in rows]
    for name in before - {name for _, name, _, _ in rows}:  # its error is now divided among others
        del errors[name]
    notes.append("The degrees of freedom have Greenhouse and Geisser's correction for sphericity.")
    return strata_table(rows, errors, heading, notes, epsilons)


def _wald_tests(model: HasStrata, tests: TermTests) -> ResultTable:
    """The tests of an unbalanced design, whose hypotheses are those of least squares."""
    epsilons = {}
    if (pooled := model.experiment.pooled) is not None:
        experiment = replace(model.experiment, components=pooled.components, own=None, doubted=[])
        model = replace(model, factorization=pooled.factorization, experiment=experiment)
        epsilons = pooled.epsilons
    covariance, ordinary = resolve_vcov(model), model.least_squares
    asked = [
        (label, Hypothesis.zero(_restrictions(ordinary, label, hypothesis, tests.numeral)))
        for label, hypothesis in tests.hypotheses
        if label != INTERCEPT or not model.spec.terms.terms
    ]
    table = wald_table(covariance, tests._replace(hypotheses=iter(asked)))
    labels, f = list(table.index[:-1]), table["F value"].to_numpy()[:-1]
    df, left = (
        table.reindex(columns=["Df", "Den Df"], fill_value=covariance.freedom.df)
        .to_numpy(float)[:-1]
        .T
    )
    if isinstance(freedom := covariance.freedom, Satterthwaite):
        left = [freedom.on_principal_axes(whiten(model.factorization, h.matrix)) for _, h in asked]
    epsilon = np.array([epsilons.get(label, 1.0) for label in labels])
    df, left = df * epsilon, left * epsilon
    columns = {"num Df": df, "den Df": np.where(np.isnan(f), np.nan, left)}
    columns |= {EPSILON: epsilon} if epsilons else {}
    columns |= {"F value": f, "Pr(>F)": f_p_value(f, df, left)}
    notes = [
        _CORRECTED_REML if epsilons and n in covariance.method_lines else n for n in notes_of(table)
    ]
    heading = [f"Anova Table (Type {tests.numeral} tests)", "", response_line(model)]
    return ResultTable.of(columns, labels, AnovaLayout(heading=heading, tidy_names=_TIDY), notes)


def _restrictions(ordinary: HasStrata, label: str, hypothesis: Hypothesis, numeral: str) -> Array:
    """What a hypothesis tests, with nothing taken as true, written as lmerTest writes it.

    A term that is tested before some others has a unit upper triangle in its own columns.
    """
    if not hypothesis.df or (numeral != "I" and hypothesis.df == len(hypothesis.matrix)):
        return hypothesis.matrix[: hypothesis.df]
    solved, spec = ordinary.factorization, ordinary.spec
    matrix = tested_effects([solved], hypothesis)[0].T @ solved.raw_r
    own = spec.columns_of(spec.terms.labels.index(label))
    if len(own) != hypothesis.df:  # some are aliased
        return np.asarray(matrix)
    turn, triangle = np.linalg.qr(matrix[:, own])
    return np.asarray(turn.T @ matrix / triangle.diagonal()[:, None])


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
