"""add1() and drop1(): tables of the models one term away."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import resolve_vcov
from lmpy.formula.tokens import wrap
from lmpy.inference.inference import infer_jointly, joint_cautions, singular_cautions
from lmpy.inference.nested import restriction
from lmpy.inference.wald import Hypothesis, columns_add_nothing
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import AnovaLayout
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, Model, needs, warn_if_degenerate
from lmpy.selection.changes import Changes, additions, deletions
from lmpy.selection.criteria import check_penalty
from lmpy.selection.refits import with_terms
from lmpy.selection.scope import (
    Scope,
    check_typed_scope,
    check_within,
    is_formula,
    labelled,
    read_terms,
)
from lmpy.selection.workspace import Located, Workspace
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.checks import check_choice
from lmpy.support.distributions import chisq_p_value, f_p_value
from lmpy.support.errors import LmpyError

_STATISTICS = ("F", "Chisq")


@needs(LeastSquares)
def drop1(
    model: LeastSquares,
    /,
    scope: Any = None,
    *,
    scale: float = 0.0,
    test: Literal["none", "F", "Chisq"] | None = None,
    k: float = 2.0,
    vcov: str | None = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """Compare a model with each that lacks the columns of one term.

    The rows of the data are not needed.

    Parameters
    ----------
    model : LmResult
    scope : str, list of str or model, optional
        The terms to try, as a formula or as labels. By default, each term that no other
        contains; ``". ~ ."`` tries them all.
    scale : float
        A known error variance. If positive, Cp takes the place of AIC.
    test : {None, "F", "Chisq"}
    k : float
        The penalty for each coefficient.
    vcov, cluster : optional
        A request as in `vcov`, by default the model's own. Under a sandwich the tests are Wald's.

    Returns
    -------
    DataFrame
        It prints as in R.

    Examples
    --------
    >>> from lmpy import datasets, drop1, lm
    >>> drop1(lm("Hwt ~ Sex + Bwt", data=datasets.load("cats")))
    Single term deletions
    <BLANKLINE>
    Model:
    Hwt ~ Sex + Bwt
           Df Sum of Sq    RSS    AIC
    <none>              299.38 111.39
    Sex     1      0.15 299.53 109.47
    Bwt     1    405.88 705.26 232.78
    """
    _check(model, scale, test, k)
    own = labelled(model.spec.terms)
    terms = Scope({}, own).droppable(own) if scope is None else read_terms(model, scope)
    check_within(terms, own, "scope has {}, which the model lacks.")
    design = Located.whole_of(model.spec, model.factorization, model.tol)
    changes = deletions(design, model.factorization, terms)
    labels = [own[term] for term in terms]
    wald = None
    if test in _STATISTICS and (found := resolve_vcov(model, vcov, cluster)).kind is not None:
        spans = (model.spec.columns_of(model.spec.terms.term_sets.index(term)) for term in terms)
        wald = ((found, columns_add_nothing(model, span, span[:0])) for span in spans)
    return _table("deletions", model, changes, labels, scale, test, k, (), wald)


@needs(LeastSquares)
def add1(
    model: LeastSquares,
    /,
    scope: Any,
    *,
    scale: float = 0.0,
    test: Literal["none", "F", "Chisq"] | None = None,
    k: float = 2.0,
    vcov: str | None = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """Compare a model with each that has the columns of one more term.

    All are fitted to the same rows. If a new variable has missing values, a warning names it.

    Parameters
    ----------
    model : LmResult
    scope : str, list of str or model
        A larger model or its formula, such as ``"~ . + x + z"`` or ``"~ .^2"``, from which each
        term is tried whose margins are present; or the labels of the terms to try.
    scale : float
        A known error variance. If positive, Cp takes the place of AIC.
    test : {None, "F", "Chisq"}
    k : float
        The penalty for each coefficient.
    vcov, cluster : optional
        A request as in `vcov`, by default the model's own. Under a sandwich the tests are Wald's.

    Returns
    -------
    DataFrame
        It prints as in R.

    Examples
    --------
    >>> from lmpy import add1, datasets, lm
    >>> add1(lm("Hwt ~ Sex + Bwt", data=datasets.load("cats")), "~ .^2")
    Single term additions
    <BLANKLINE>
    Model:
    Hwt ~ Sex + Bwt
            Df Sum of Sq    RSS    AIC
    <none>               299.38 111.39
    Sex:Bwt  1    8.3317 291.05 109.33
    """
    _check(model, scale, test, k)
    own = labelled(model.spec.terms)
    if isinstance(scope, Model) or is_formula(scope):
        terms = Scope.read(model, scope).addable(own)
    else:
        terms = read_terms(model, scope)
        if present := [label for term, label in terms.items() if term in own]:
            raise LmpyError(f"The model already has {present[0]}.")
    if not terms:
        raise LmpyError("The scope has no term to add to the model.")
    check_typed_scope(model, scope)
    space = Workspace(model, terms)
    changes = additions(space, list(own), space.model.factorization, list(terms))
    labels = list(terms.values())
    wald = None
    if test in _STATISTICS and resolve_vcov(model, vcov, cluster).kind is not None:
        larger = (with_terms(space.model, {term: label}) for term, label in terms.items())
        wald = ((resolve_vcov(m, vcov, cluster), restriction(space.model, m)) for m in larger)
    return _table("additions", space.model, changes, labels, scale, test, k, space.notes, wald)


def _check(model: LeastSquares, scale: float, test: str | None, k: float) -> None:
    check_penalty(scale, k)
    check_choice("test", test, (None, "none", *_STATISTICS))
    warn_if_degenerate(model)


def _table(
    kind: str,
    model: LeastSquares,
    changes: Changes,
    labels: list[str],
    scale: float,
    test: str | None,
    k: float,
    notes: Sequence[Note],
    wald: Iterable[tuple[Covariance, Hypothesis]] | None,
) -> ResultTable:
    base, n = changes.base, model.counts.n_obs
    ranks, rss, values = changes.scores(n, scale, k)
    df, squares = np.append(np.nan, abs(ranks[1:] - base.rank)), np.append(np.nan, changes.squares)
    columns = {"Df": df, "Sum of Sq": squares, "RSS": rss, "Cp" if scale else "AIC": values}
    larger_rss, larger_df = np.minimum(rss, base.rss), n - np.maximum(ranks, base.rank)
    with np.errstate(divide="ignore", invalid="ignore"):
        tested: Array = np.where(df > 0, squares, np.nan)
        if wald is not None:
            tests, said = _wald_columns(wald, labels, test == "F")
            columns |= tests
            notes = [*notes, *said]
        elif test == "F":
            f = tested / df / (larger_rss / larger_df)
            columns |= {"F value": f, "Pr(>F)": f_p_value(f, df, larger_df)}
        elif test == "Chisq":
            statistic = tested / scale if scale else n * np.log1p(tested / larger_rss)
            columns["Pr(>Chi)"] = chisq_p_value(statistic, df)
    heading = [f"Single term {kind}", "", "Model:", wrap(model.formula)]
    if scale:
        heading += ["", f"scale:  {format_number(scale)} ", ""]
    if test in _STATISTICS:
        notes = [*notes, *cautions_among(model.notes)]
    layout = AnovaLayout(heading=heading, n_obs=n)
    return ResultTable.of(columns, ["<none>", *labels], layout, notes)


def _wald_columns(
    wald: Iterable[tuple[Covariance, Hypothesis]], labels: list[str], as_f: bool
) -> tuple[dict[str, Array], list[Note]]:
    """The tests, below a blank row for the model itself, and their notes."""
    found, notes = [], []
    for covariance, hypothesis in wald:  # in turn, so that no larger fit outlives its test
        found.append(infer_jointly(covariance, hypothesis))
        notes += covariance.method_lines
    notes += joint_cautions([(), *(one.cautions for one in found)], ["<none>", *labels])
    notes += singular_cautions(found, labels)
    chisq, f, df, denominator = np.array([[np.nan] * 4, *(one.test for one in found)]).T
    if not as_f:
        return {"Pr(>Chi)": chisq_p_value(chisq, df)}, notes
    return {"Den Df": denominator, "F value": f, "Pr(>F)": f_p_value(f, df, denominator)}, notes
