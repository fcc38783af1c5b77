"""The memory that a design takes, checked before it is written out or fitted."""

from lmpy.design.layout import absorb_advice
from lmpy.design.spec import DesignSpec
from lmpy.support.memory import require_memory

# The solvers hold about this many arrays the size of the triangular factor at once.
_WORKING_COPIES = 5.5


def check_fit_memory(spec: DesignSpec, n_rows: int) -> None:
    """Refuse a fit whose factorization there is no room for, and name its widest term."""
    if spec.p > 100:
        cells = _WORKING_COPIES * min(n_rows, spec.p) * spec.p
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
