"""Two-stage least squares from one factorization.

The instruments, then the other regressors, are factored with the response. The first rows of that
triangle are the regressors' projections on the instruments, so both stages are small matrices.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import CodedBlock, DesignMatrix, design_of
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import build_spec
from lmpy.estimators.panel.factors import terms_of
from lmpy.formula.nodes import Call, Member, Name, Node, quote_name, quoted_column
from lmpy.formula.parser import parse
from lmpy.formula.parts import PartTerms
from lmpy.formula.terms import as_operand
from lmpy.linalg.factorization import Basis, Factorization, solve_upper
from lmpy.linalg.householder import factor_columns, factor_dense, orthogonal_complement
from lmpy.linalg.rank import RankRule
from lmpy.support.arrays import Array, column_squares
from lmpy.support.errors import LmpyError, listing


@dataclass(eq=False)
class Stack:
    """The instruments' columns followed by the regressors' other ones, which are at `places`."""

    instruments: DesignSpec
    design: DesignMatrix
    places: Array
    rule: RankRule

    @classmethod
    def of(
        cls, spec: DesignSpec, instruments: DesignSpec, frame: ModelFrame, tol: float
    ) -> "Stack":
        """A term that has the same columns in both designs is held once."""
        x, z = design_of(spec, frame), design_of(instruments, frame)
        known = {key: j for j, key in enumerate(_column_keys(instruments))}
        places, p = np.array([known.get(key, -1) for key in _column_keys(spec)], np.intp), z.p
        numeric, coded = list(z.numeric), list(z.coded)
        for j, product in x.numeric:
            if places[j] < 0:
                numeric.append((p, product))
                places[j], p = p, p + 1
        for block in x.coded:
            if (places[block.columns] < 0).any():
                columns = p + np.arange(block.columns.size).reshape(block.columns.shape)
                coded.append(CodedBlock(block.factors, block.coding, block.products, columns))
                places[block.columns], p = columns, p + columns.size
        rule = instruments.rank_rule(tol)
        rule.intercept &= spec.terms.intercept
        return cls(instruments, DesignMatrix(x.n, p, numeric, coded, x.rows), places, rule)


def _column_keys(spec: DesignSpec) -> list[Hashable]:
    """What identifies each column, since g2 may name a variable, a dummy or a contrast."""
    keys: list[Hashable] = ["intercept"] * spec.terms.intercept
    for t, term in enumerate(spec.terms.term_sets):
        names = frozenset(own := spec.names[spec.columns_of(t)])
        keys += [(term, names, name) for name in own]
    return keys


def instruments_spec(spec: DesignSpec, frame: ModelFrame) -> DesignSpec:
    """The instruments' columns. A factor that is also a regressor keeps its coding."""
    own = build_spec(terms_of(spec).of_instruments, frame, spec.learned)
    variables = {v: spec.variables.get(v, variable) for v, variable in own.variables.items()}
    return DesignSpec(own.terms, spec.learned, variables)


@dataclass(eq=False)
class FirstStage:
    """How the instruments explain the regressors.

    `coefficients` and `shift` give the `endogenous` columns' projections from the instruments'
    shifted columns. The other matrices hold combinations of the instruments' coefficients, one in
    each row. Those of `fitted` are the second stage's effects, those of `excluded` lie beyond the
    exogenous regressors, and those of `surplus` beyond the projections too.
    """

    spec: DesignSpec
    endogenous: Array
    coefficients: Array
    shift: Array
    fitted: Array
    excluded: Array
    surplus: Array
    correlations: Array
    """The correlation of the fit's residuals with those of each conditional first stage."""


def solve_stages(
    spec: DesignSpec, stack: Stack, whole: Factorization, tol: float, floors: Array | None = None
) -> tuple[FirstStage, Factorization, Array]:
    """Both stages, from the fit to the stack, and the columns dropped for a near dependence.

    The second stage has the triangle of the projected regressors, and the RSS of the real ones.
    `floors` are remainders that count as nothing.
    """
    p, width = spec.p, stack.instruments.p
    count = int(np.count_nonzero(whole.kept < width))
    rule, x = spec.rank_rule(tol), whole.r[:, stack.places]
    rule.intercept = stack.rule.intercept
    shift = np.append(whole.shift[stack.places], whole.y_shift)
    kept = factor_columns(whole, stack.places, rule).kept
    least = tol * np.sqrt(column_squares(x[int(rule.intercept) :]))
    least = least if floors is None else np.maximum(least, floors)
    endogenous = kept[(np.sqrt(column_squares(x[count:])) > least)[kept]]
    exogenous = np.setdiff1d(kept, endogenous)
    check_exogenous_terms(spec, endogenous)
    if count < len(kept):
        raise _too_few(spec, stack, whole, endogenous, count - len(exogenous))
    projected = np.zeros((count + 1, p + 1), order="F")
    projected[:count, :p], projected[:count, p] = x[:count], whole.effects[:count]
    (second,), approximate = factor_dense(projected, shift, p, rule)
    remainders = np.abs(second.pivots)
    if not np.array_equal(second.kept, kept) or (remainders <= least[kept] / 10).any():
        raise LmpyError(
            f"The instruments do not identify {listing(spec.names[endogenous])}: beside the "
            "exogenous regressors they explain nothing, or the same thing, of them."
        )
    left = whole.effects - x[:, kept] @ second.centred_coef
    rss = float(left @ left + whole.rss)
    z, errors = whole.r[:count, :width], x[count:, endogenous]

    def beyond(columns: Array) -> Array:
        rows = orthogonal_complement(x[:count, columns]).T @ z
        rows[:, : int(rule.intercept)] = 0.0
        return np.asarray(rows)

    coefficients = np.zeros((width, len(endogenous)))
    pivots = whole.kept[:count]
    coefficients[pivots] = solve_upper(z[:, pivots], x[:count, endogenous])
    fitted = (x[:count, kept] @ second.centred_inverse).T @ z
    if rule.intercept:
        fitted[1:, 0] = 0.0
        fitted[0] += fitted[0, 0] * whole.shift[:width]
    errors = errors @ conditional_weights(second, endogenous)
    first = FirstStage(
        stack.instruments,
        endogenous,
        coefficients,
        whole.shift[:width],
        fitted,
        beyond(exogenous),
        beyond(kept),
        left[count:] @ errors / (np.sqrt(rss * column_squares(errors)) if rss else np.inf),
    )
    return first, replace(second, rss=rss), approximate


def conditional_weights(solved: Basis, endogenous: Array) -> Array:
    """The combinations of the endogenous regressors that leave each one less its two-stage fit on
    the others, one in each column."""
    rows = solved.to_orthonormal[endogenous]
    return np.asarray(rows @ rows.T / column_squares(rows.T))


def _too_few(
    spec: DesignSpec, stack: Stack, whole: Basis, endogenous: Array, excluded: int
) -> LmpyError:
    def counted(count: int, noun: str) -> str:
        return f"{count} {noun}{'' if count == 1 else 's'}"

    names = stack.instruments.names
    idle = [n for n, lost in zip(names, whole.aliased) if lost and n not in spec.names]
    why = f" {listing(idle)} adds nothing to the other instruments and factors." if idle else ""
    if terms_of(spec).parts.endogenous is None:
        why += " Exogenous regressors must be listed on both sides of the bar."
    return LmpyError(
        f"There are too few instruments: {counted(len(endogenous), 'endogenous regressor')} "
        f"({listing(spec.names[endogenous])}), but {counted(excluded, 'excluded instrument')}.{why}"
    )


# Which terms are endogenous, and the check that no other term hides one


def endogenous_terms(spec: DesignSpec, columns: Sequence[int] | Array) -> list[int]:
    """The positions of the terms that hold any of the endogenous `columns`."""
    return [t - 1 for t in np.unique(spec.assign[list(columns)]).tolist() if t]


def excluded_instruments(spec: DesignSpec) -> list[str]:
    """The instruments that are no regressor, as a formula writes them."""
    terms = terms_of(spec)
    instruments = terms.of_instruments
    pairs = zip(instruments.written, instruments.term_sets)
    return [text for text, term in pairs if term not in terms.term_sets]


def check_exogenous_terms(spec: DesignSpec, columns: Array) -> None:
    """Refuse a term that is its own instrument, though it holds all of an endogenous one.

    Sharing only some variables is no fault: log(income/cpi) may stand beside log(price/cpi).
    """
    terms, endogenous = terms_of(spec), endogenous_terms(spec, columns)
    constants = set(map(quote_name, spec.learned.constants))
    inputs = [
        {name for v in term for name in _inputs(terms.variables[v])} - constants
        for term in terms.terms
    ]
    listed = terms.of_instruments.term_sets
    hidden = {
        t: e
        for t, term in enumerate(terms.term_sets)
        for e in endogenous
        if term in listed and t not in endogenous and inputs[e] and inputs[e] <= inputs[t]
    }
    if not hidden:
        return
    others = {t: _other_variables(terms, t, inputs[e], constants) for t, e in hidden.items()}
    holds = listing(list(dict.fromkeys(terms.labels[e] for e in hidden.values())))
    raise LmpyError(
        f"{listing([terms.labels[t] for t in hidden])} cannot be exogenous, since {holds} is "
        "endogenous: such a term would be its own instrument. Instrument it too, as in "
        f'"{_mended(spec, endogenous, others)}".'
    )


def _inputs(node: Node) -> list[str]:
    """The variables in an expression. A lag is one of its own, since it may be predetermined."""
    is_lag = isinstance(node, Call) and node.function in ("l", "f", "d")
    if is_lag or isinstance(node, Name | Member):
        return [node.text]
    if (name := quoted_column(node)) is not None:
        return [quote_name(name)]
    return [name for child in node.children for name in _inputs(child)]


def _other_variables(terms: PartTerms, t: int, own: set[str], constants: set[str]) -> list[str]:
    """What a term crosses with the variables `own`."""
    found = []
    for node in (terms.variables[v] for v in terms.terms[t]):
        inputs = _inputs(node)
        found += [as_operand(node.text)] if own.isdisjoint(inputs) else inputs
    return [name for name in dict.fromkeys(found) if name not in own | constants]


def _mended(spec: DesignSpec, endogenous: list[int], others: dict[int, list[str]]) -> str:
    """The formula in which the terms of `others` are endogenous, with an instrument for each: an
    old one crossed with the term's other variables, or else a power of it."""
    terms, instruments = terms_of(spec), excluded_instruments(spec)
    moved, first = [*endogenous, *others], (instruments or ["z"])[0]
    for crossed in others.values():
        if crossed:
            instruments.append(":".join([first, *crossed]))
    for power in range(2, 2 + len(moved) - len(set(instruments))):
        instruments.append(
            f"I(({first.replace(':', ' * ')})^{power})" if ":" in first else f"I({first}^{power})"
        )
    kept = [text for t, text in enumerate(terms.written) if t not in moved]
    kept += [terms.variables[v].text for v in terms.offsets]
    constant = [] if terms.intercept or terms.absorbs else ["0"]
    sides = (constant + kept, [terms.written[t] for t in moved], dict.fromkeys(instruments))
    nodes = [parse(" + ".join(side) or "1") for side in sides]
    return replace(terms.parts, regressors=nodes[0], endogenous=nodes[1], instruments=nodes[2]).text
