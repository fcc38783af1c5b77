"""The fit of one design from the factorization of another, without the rows.

Dropping a term can change how the rest are coded: without g, the h of `0 + g + h` gets all its
dummies. Such columns are usually combinations of the old ones whatever the data, and the
combination can be read from a few made-up rows. A column is linear in each of its variables,
so a relation that holds wherever one term's variables vary, with all others at their first
level or zero, holds everywhere.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lmpy.data.values import Factor, Matrix, Value
from lmpy.design.layout import Variable
from lmpy.design.matrix import build_matrix
from lmpy.design.spec import DesignSpec
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import names_in
from lmpy.formula.terms import Terms, expand_formula
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.householder import factor_dense
from lmpy.protocol import LeastSquares
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing

_ROUNDING = 1e-9


def terms_on_same_rows(model: LeastSquares, formula: str) -> Terms:
    """The terms of a smaller formula, such that a later pass over the source finds the same rows.

    A variable that is subtracted from a formula still drops the rows where it is missing.
    """
    terms = expand_formula(formula)
    staying = {node.text for node in terms.variables}
    gone = [node.text for node in model.spec.terms.variables if node.text not in staying]
    if not (gone and model.counts.n_dropped):
        return terms
    return replace(expand_formula(" - ".join([formula, *gone])), formula=formula)


def submodel(model: LeastSquares, spec: DesignSpec, solved: Factorization) -> LeastSquares:
    """A model without rows, given another design and its factorization."""
    used, had = (
        {name for node in s.terms.variables for name in names_in(node)} for s in (spec, model.spec)
    )
    # A date that has left the model must not leave its note behind.
    columns = {
        name: kind
        for name, kind in spec.learned.columns.items()
        if kind.unit is None or name not in had - used
    }
    spec = replace(spec, learned=replace(spec.learned, columns=columns))
    options = dict(model.call.options)
    if isinstance(options.get("contrasts"), Mapping):
        contrasts = options.pop("contrasts")
        texts = [node.text for node in spec.terms.variables]
        if still_used := {k: v for k, v in contrasts.items() if find_variable(k, texts)}:
            options["contrasts"] = still_used
    call = replace(model.call.with_formula(spec.terms.formula), options=options)
    counts = replace(model.counts, residual_spread=None)
    return replace(model, call=call, spec=spec, factorization=solved, counts=counts)


def recoded(model: LeastSquares, spec: DesignSpec) -> Factorization:
    """The factorization of `spec`, whose variables must all be the model's."""
    solved, mix = model.factorization, _combinations(model.spec, spec)
    # A column that is one of the old ones keeps its shift, and so its digits.
    copied = (np.count_nonzero(mix, axis=0) == 1) & (mix.sum(axis=0) == 1)
    numeric = [all(piece.coding is None for piece in term) for term in spec.pieces]
    shift = np.where(copied & np.array([False, *numeric])[spec.assign], solved.shift @ mix, 0.0)
    stacked = np.zeros((solved.rank + 1, spec.p + 1), order="F")
    stacked[:-1, :-1], stacked[:-1, -1] = solved.r @ mix, solved.effects
    stacked[0, :-1] += stacked[0, 0] * (solved.shift @ mix - shift)
    stacked[-1, -1] = np.sqrt(solved.rss)
    shift = np.append(shift, solved.y_shift)
    return factor_dense(stacked, shift, spec.p, spec.rank_rule(model.tol))[0][0]


def _combinations(old: DesignSpec, new: DesignSpec) -> Array:
    """The matrix that turns the old columns into the new."""
    settings = _settings(old, new)
    have, want = _columns(old, settings), _columns(new, settings)
    mix: Array = np.linalg.lstsq(have, want, rcond=None)[0]
    if (lost := np.abs(have @ mix - want).max(axis=0) > _ROUNDING).any():
        labels = [new.terms.labels[t - 1] for t in np.unique(new.assign[lost])]
        raise LmpyError(
            f"{listing(labels)} needs columns that the fitted model lacks. That takes the rows "
            "of the data, which a model loaded from a file or fitted in chunks does not hold."
        )
    return np.where(np.abs(mix - np.rint(mix)) < _ROUNDING, np.rint(mix), mix)


def _size(variable: Variable) -> int:
    """A factor takes each level; a numeric variable is zero, or one in a single column."""
    return len(variable.levels) or len(variable.suffixes) + 1


def _settings(*specs: DesignSpec) -> dict[str, Array]:
    """For each variable, which of its values it takes in each made-up row."""
    sizes = {s.terms.variables[v].text: _size(x) for s in specs for v, x in s.variables.items()}
    blocks = [np.zeros((len(sizes), 1), dtype=int)]
    for term in dict.fromkeys(term for spec in specs for term in spec.terms.term_sets):
        places = [i for i, name in enumerate(sizes) if name in term]
        grid = np.indices([size for name, size in sizes.items() if name in term])
        blocks.append(np.zeros((len(sizes), grid[0].size), dtype=int))
        blocks[-1][places] = grid.reshape(len(places), -1)
    return dict(zip(sizes, np.concatenate(blocks, axis=1)))


def _columns(spec: DesignSpec, settings: dict[str, Array]) -> Array:
    values: list[Value] = [None] * len(spec.terms.variables)
    for v, variable in spec.variables.items():
        codes = settings[spec.terms.variables[v].text]
        if variable.levels:
            values[v] = Factor(codes, variable.levels)
        else:
            values[v] = Matrix(np.eye(_size(variable))[codes, 1:], variable.suffixes)
    return build_matrix(spec, values, None, len(next(iter(settings.values())))).dense()
