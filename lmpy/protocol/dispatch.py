"""How a feature says what it needs, and the one refusal of a model that lacks it."""

from collections.abc import Callable, Mapping
from functools import singledispatch, wraps
from typing import Any, TypeGuard, TypeVar, cast

from lmpy.protocol.model import Model
from lmpy.support.errors import LmpyError

M = TypeVar("M", bound=Model)
F = TypeVar("F", bound=Callable[..., Any])


def offers(x: Any, capability: type[M]) -> TypeGuard[M]:
    """Whether this is a model with the capability."""
    return isinstance(x, Model) and capability.offered_by(x)


def require(x: Any, capability: type[M], asker: str) -> M:
    """The model, or an error that says what it lacks and what to use. `asker` starts that."""
    if offers(x, capability):
        return x
    if not isinstance(x, Model):
        hint = " Take one of its fits by its label." if isinstance(x, Mapping) else ""
        raise LmpyError(f"{asker} needs a fitted model, not {type(x).__name__}.{hint}")
    if x.coef_array.ndim == 2:
        raise LmpyError(f"{asker} needs a model of one response. Take one from its .responses.")
    raise LmpyError(
        f"{asker} needs {capability.meaning}, which a fit by {x.call.name}() lacks. "
        f"{capability.instead}"
    )


def needs(
    *capabilities: type[Model], each: Callable[[dict[str, Any]], Any] | None = None
) -> Callable[[F], F]:
    """Make a function of a model refuse one that lacks any of the capabilities.

    With `each`, a model of several responses gets `each` of their results, by response.
    """

    def decorate(function: F) -> F:
        asker = f"{function.__name__}()"

        @singledispatch
        @wraps(function)
        def checked(model: Any, /, *arguments: Any, **options: Any) -> Any:
            if each is not None and isinstance(model, Model) and model.coef_array.ndim == 2:
                fits = cast(Any, model).responses.items()
                return each({y: checked(one, *arguments, **options) for y, one in fits})
            for capability in capabilities:
                require(model, capability, asker)
            return function(model, *arguments, **options)

        _NEEDS[checked] = capabilities, each is not None
        return cast(F, checked)

    return decorate


_NEEDS: dict[Any, tuple[tuple[type[Model], ...], bool]] = {}


def extend(function: Callable[..., Any], kind: type, answer: Callable[..., Any]) -> None:
    """Let a function that `needs` a model also take another kind of result, such as a bootstrap."""
    cast(Any, function).register(kind, answer)


def applies(function: Any, model: Model) -> bool:
    """Whether a function of a model accepts this one."""
    if function not in _NEEDS or function.dispatch(type(model)) is not function.dispatch(object):
        return True
    capabilities, maps = _NEEDS[function]
    return (maps and model.coef_array.ndim == 2) or all(offers(model, c) for c in capabilities)
