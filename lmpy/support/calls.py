"""A memory that lasts for one call from the user's code into lmpy.

The user cannot edit their data while such a call runs, so what was checked early in the call
need not be checked again. The memory lies among the locals of the outermost of lmpy's stack
frames: it needs no entry point to set it up, and it goes when that frame does.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_inherited: ContextVar[dict[Any, Any] | None] = ContextVar("call_memory", default=None)


def call_memory() -> dict[Any, Any]:
    """The dict of the running call."""
    if (inherited := _inherited.get()) is not None:
        return inherited
    outermost = frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        ours = frame.f_globals.get("__name__", "").startswith("lmpy.")
        if ours and not frame.f_code.co_filename.startswith("<doctest"):
            outermost = frame
    memory: dict[Any, Any] = outermost.f_locals.setdefault("__call_memory__", {})
    return memory


def within_this_call(work: Callable[[T], R]) -> Callable[[T], R]:
    """`work` as a part of the running call, with its context, whichever thread it runs on."""
    context = copy_context()
    context.run(_inherited.set, call_memory())
    return lambda task: context.copy().run(work, task)
