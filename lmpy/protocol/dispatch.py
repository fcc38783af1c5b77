"""How a feature says what it needs, and the one refusal of a model that lacks it."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import unwrap
from typing import Any, TypeGuard, TypeVar, cast

from lmpy.protocol.model import Model
from lmpy.support.calls import one_call
from lmpy.support.errors import LmpyError
from lmpy.support.guesses import argument_guess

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
        has_fits = isinstance(x, Mapping) and any(isinstance(one, Model) for one in x.values())
        hint = " Take one of its fits by its label." if has_fits else argument_guess(asker, x)
        raise LmpyError(f"{asker} needs a fitted model, not {type(x).__name__}.{hint}")
    if x.coef_array.ndim == 2:
        raise LmpyError(f"{asker} needs a model of one response. Take one from its .responses.")
    raise LmpyError(
        f"{asker} needs {capability.meaning}, which a fit by {x.call.name}() lacks. "
        f"{capability.remedy_for(x)}".rstrip()
    )


class OwnMethods:
    """A result that declares its own version of some functions of a model, as methods.

    A function that `needs` a model hands such a result to its method of the same name. The method
    reaches the general version through `usual`.
    """


def needs(*capabilities: type[Model], also: type | tuple[type, ...] = ()) -> Callable[[F], F]:
    """Make a function of a model refuse one that lacks any of the capabilities.

    `also` is a type that the function takes in place of a model, such as the text of a formula.
    """

    def decorate(function: F) -> F:
        name = function.__name__

        @one_call
        @wraps(function)
        def checked(model: Any, /, *arguments: Any, **options: Any) -> Any:
            if callable(own := _own_version(model, name)):
                return own(model, *arguments, **options)
            if own is not None and not (arguments or options):  # such as `residuals`
                return getattr(model, name)
            for capability in () if isinstance(model, also) else capabilities:
                require(model, capability, f"{name}()")
            return function(model, *arguments, **options)

        _NEEDS[unwrap(function)] = capabilities
        return cast(F, checked)

    return decorate


_NEEDS: dict[Any, tuple[type[Model], ...]] = {}


def _own_version(result: Any, name: str) -> Any:
    own = getattr(type(result), name, None) if isinstance(result, OwnMethods) else None
    return None if callable(own) and unwrap(own) in _NEEDS else own  # the general version


def usual(function: F) -> F:
    """The general version of a function of a model, for a result's own version to call."""
    return cast(F, unwrap(function))


def applies(function: Any, model: Model) -> bool:
    """Whether a function of a model accepts this one."""
    if _own_version(model, function.__name__) is not None:
        return True
    return all(offers(model, capability) for capability in _NEEDS.get(unwrap(function), ()))
