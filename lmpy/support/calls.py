"""The span of one call from the user's code into lmpy.

The user cannot edit their data while such a call runs, so what was read or checked early in the
call need not be read or checked again. A function declares such a span with `@one_call`. Outside
any span nothing is remembered, which is safe but slower.
"""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_memory: ContextVar[dict[Any, Any] | None] = ContextVar("call_memory", default=None)


def one_call(function: F) -> F:
    """Give each call of the function a memory, unless it runs within a call that has one."""

    @wraps(function)
    def with_memory(*arguments: Any, **options: Any) -> Any:
        if _memory.get() is not None:
            return function(*arguments, **options)
        memory: dict[Any, Any] = {}
        token = _memory.set(memory)
        try:
            return function(*arguments, **options)
        finally:
            _memory.reset(token)
            memory.clear()

    marked = cast(F, with_memory)
    marked.__kwdefaults__ = function.__kwdefaults__  # from which a fit's call is echoed
    return marked


def call_memory() -> dict[Any, Any]:
    """The memory of the running call. Outside any, it is a new one each time."""
    memory = _memory.get()
    return {} if memory is None else memory


def is_in_call() -> bool:
    """Whether a function marked with `one_call` is running."""
    return _memory.get() is not None


def within_this_call(work: Callable[[T], R]) -> Callable[[T], R]:
    """`work` as a part of the running call, with its context, whichever thread it runs on."""
    context = copy_context()
    context.run(_memory.set, call_memory())
    return lambda task: context.copy().run(work, task)
