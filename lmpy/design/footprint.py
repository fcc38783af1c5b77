"""The memory that a design takes, checked before it is written out or fitted."""

from lmpy.design.layout import absorb_advice
from lmpy.design.spec import DesignSpec
from lmpy.support.memory import require_memory

# The solvers hold about this many arrays the size of the triangular factor at once. They take
# more when columns are aliased, as those of nested or crossed factors often are.
_COPIES, _COPIES_IF_ALIASED = 5.5, 8.0
_FEW_COLUMNS = 100


def check_fit_memory(spec: DesignSpec, n_rows: int) -> None:
    """Refuse a fit whose factorization there is no room for, and name its widest term."""
    if spec.p > _FEW_COLUMNS:
        codings = sum(piece.coding is not None for term in spec.pieces for piece in term)
        cells = (_COPIES_IF_ALIASED if codings > 1 else _COPIES) * min(n_rows, spec.p) * spec.p
        remedy = absorb_advice(spec.layout.factors_of(spec.layout.widest))
        what = f"A fit of {_columns(spec)}"
        require_memory(cells, what, remedy or "Use fewer terms or fewer columns.")


def check_dense_memory(spec: DesignSpec, n_rows: int, copies: float = 1.0) -> None:
    """Refuse to write out a design that there is no room for."""
    require_memory(
        copies * n_rows * spec.p,
        lambda: f"Writing out {n_rows:,} rows of {_columns(spec)}",
        "Take fewer rows; fitting and predicting do not need this matrix.",
    )


def _columns(spec: DesignSpec) -> str:
    if not spec.pieces:
        return "1 column"
    t = spec.layout.widest
    width = spec.starts[t + 1] - spec.starts[t]
    share = f", {width:,} of them for {spec.terms.labels[t]}," if width > 1 else ""
    return f"{spec.p:,} columns{share}"
