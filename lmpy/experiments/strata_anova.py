"""anova() of a fit with Error(): one table, with each term beside its own error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import whiten
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.covariance.satterthwaite import Satterthwaite
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata, stratum_bases
from lmpy.inference.anova import anova, response_line, wald_table
from lmpy.inference.term_tests import INTERCEPT, AnovaType, TermTests, term_tests, untestable
from lmpy.inference.wald import Hypothesis, tested_effects
from lmpy.printing.r_tables import AnovaLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import Model, usual
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError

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
        _CORRECTED_REML if epsilons and n in covariance.method_lines else n for n in table.notes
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
