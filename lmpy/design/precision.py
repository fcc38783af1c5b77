"""Which of a design's columns come from data that was stored in less than float64."""

from collections.abc import Mapping

from lmpy.data.columns import ColumnType
from lmpy.design.layout import Layout
from lmpy.formula.nodes import Member, Name, names_in
from lmpy.linalg.rank import Rounding


def coarse_columns(layout: Layout, types: Mapping[str, ColumnType]) -> dict[int, Rounding]:
    """For each such column, the coarsest of those data columns' spacings, and their names."""
    epsilons = {name: column.epsilon for name, column in types.items() if column.epsilon}
    if not epsilons:
        return {}
    found = {}
    for term, start, end in zip(layout.pieces, layout.starts, layout.starts[1:]):
        nodes = [layout.terms.variables[p.variable] for p in term if p.coding is None]
        members = [part.text for node in nodes for part in node.walk() if isinstance(part, Member)]
        used = [*members, *(name for node in nodes for name in names_in(node))]
        if names := frozenset(name for name in used if name in epsilons):
            # The columns of a matrix were rounded one by one, unlike those of poly(x, 3).
            apart = len(term) == 1 and isinstance(nodes[0], Name) and end > start + 1
            for column in range(start, end):
                origins = frozenset([f"{nodes[0].text}[{column}]"]) if apart else names
                found[column] = Rounding(max(epsilons[name] for name in names), origins)
    return found
