"""Factors whose levels occur only within the levels of others, such as towns within states."""

from lmpy.data.values import take
from lmpy.expressions.functions.labels import as_labels
from lmpy.marginal.grid import ReferenceGrid
from lmpy.support.arrays import Array
from lmpy.support.groups import Groups


def find_nesting(grid: ReferenceGrid) -> dict[str, list[str]]:
    """For each nested factor, the factors that it lies within, by the formula or by the data."""
    factors = [name for name in grid.axes if _is_factor(grid, name)]
    if len(factors) < 2:
        return {}
    model = grid.model
    used = [{name for v in term for name in grid.reads[v]} for term in model.spec.terms.terms]
    terms = {name: {t for t, names in enumerate(used) if name in names} for name in factors}
    # Data that nests one main effect in another always leaves some columns aliased.
    rows = model.rows if model.rank < model.spec.p else None
    codes = {} if rows is None else {name: _all_codes(grid, name) for name in factors}

    def within(inner: str, outer: str) -> bool:
        if codes and Groups(codes[outer]).is_within(codes[inner]):
            return False
        return terms[inner] < terms[outer] or bool(
            codes and Groups(codes[inner]).is_within(codes[outer])
        )

    found = {inner: [outer for outer in factors if within(inner, outer)] for inner in factors}
    return {
        inner: outers
        for inner, outers in found.items()
        if outers and not any(inner in found[outer] for outer in outers)
    }


def _is_factor(grid: ReferenceGrid, name: str) -> bool:
    variables = grid.model.spec.variables
    return grid.axes[name].discrete and any(
        name in grid.reads[v] for v in variables if variables[v].levels
    )


def _all_codes(grid: ReferenceGrid, name: str) -> Array:
    """Each row's level, whichever levels the grid has been cut down to."""
    return as_labels(take(grid.axes[name].observed, grid.model.frame.positions)).codes
