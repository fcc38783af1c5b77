"""A design with several responses, as one design for each under R's name for it."""

from dataclasses import replace

from lmpy.data.values import Matrix, Value
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import make_unique
from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import Call, Node
from lmpy.formula.terms import expand_formula


def split_responses(
    spec: DesignSpec, frame: ModelFrame
) -> dict[str, tuple[DesignSpec, ModelFrame]]:
    """Each response's own specification and frame, with its column of any matrix of offsets."""
    whole, left = frame.values[0], spec.terms.variables[0]
    assert isinstance(whole, Matrix)
    right, offset = spec.terms.formula.removeprefix(left.text), frame.offset
    parts = {}
    for j, name in enumerate(_names(left, whole)):
        values: list[Value] = [whole.values[:, j], *frame.values[1:]]
        own = offset if offset is None or offset.ndim == 1 else offset[:, j]
        parts[name] = (
            replace(spec, terms=expand_formula(f"({left.text})[, {j + 1}]{right}")),
            replace(frame, values=values, y=frame.y[:, j], offset=own),
        )
    return parts


def _names(left: Node, whole: Matrix) -> list[str]:
    """The columns' names; if none has one, the arguments of cbind(); else Y1, Y2 and so on."""
    names = list(whole.names)
    if whole.names == Matrix.numbered(whole.values).names:
        is_bound = isinstance(left, Call) and left.function == "cbind"
        spelled = is_bound and len(left.children) == len(names)
        names = [part.text for part in left.children] if spelled else [""] * len(names)
    return make_unique([name or f"Y{j}" for j, name in enumerate(names, 1)])
