"""Exceptions and warnings, and the phrases that make their messages name the cause."""

import difflib
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from types import FrameType
from typing import Any

import pandas as pd
from patsy.origin import Origin

_CARET_CONTEXT = 60
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class LmpyError(ValueError):
    """Input that lmpy cannot turn into a right answer. The message names the cause."""

    @property
    def _render_traceback_(self) -> Callable[[], list[str]]:
        """IPython's hook for a traceback. Under `%xmode Verbose` it is absent, to show them all."""
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        if shell is not None and shell.InteractiveTB.mode == "Verbose":
            raise AttributeError("_render_traceback_")
        return lambda: [*_outside_lines(self, shell), f"{type(self).__name__}: {self}"]


class MissingExtraError(LmpyError, ModuleNotFoundError):
    """A module of lmpy was imported without the optional library that it needs."""


class FormulaError(LmpyError):
    """An error at a known place in a formula, shown with a caret."""


class NewLevelError(LmpyError):
    """New data holds a factor level that the fit never saw."""


class LmpyWarning(UserWarning):
    """A result that is right but may not be what was meant."""


def with_caret(message: str, source: str, start: int, end: int) -> str:
    """The message, then the neighbourhood of `source[start:end]` with that span underlined."""
    end = min(max(end, start + 1), start + 2 * _CARET_CONTEXT)
    left = max(0, start - _CARET_CONTEXT)
    shown = source[left : end + _CARET_CONTEXT].replace("\n", " ").replace("\t", " ")
    return f"{message}\n{Origin(shown, start - left, end - left).caretize(indent=4)}"


def calling_frame() -> tuple[FrameType, int]:
    """The nearest stack frame outside lmpy, and how far it is from the function that asks."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and _is_internal(frame):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def _is_internal(frame: FrameType) -> bool:
    # Lazy attributes are reached through functools. Doctests borrow their module's globals.
    module = frame.f_globals.get("__name__", "")
    ours = module.startswith("lmpy.") and not frame.f_code.co_filename.startswith("<doctest")
    return ours or module == "functools"


def _outside_lines(error: BaseException, shell: Any) -> Iterator[str]:
    """The lines outside lmpy that led to an error, and to any in a user's function behind it."""
    for frame, number in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not (_is_internal(frame) or package in ("IPython", "contextlib", "concurrent")):
            code = frame.f_code
            line = traceback.FrameSummary(code.co_filename, number, code.co_name).line
            cell = None if shell is None else shell.compile.format_code_name(code.co_filename)
            place = " ".join(cell or ("File", code.co_filename))
            inside = "" if code.co_name == "<module>" else f", in {code.co_name}"
            yield f"{place}, line {number}{inside}\n    {line}"
    if error.__cause__ is not None:
        yield from islice(_outside_lines(error.__cause__, shell), 1)


def warn(message: str) -> None:
    """Raise an LmpyWarning that points at the user's own line."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
    else:
        warnings.warn(message, LmpyWarning, stacklevel=calling_frame()[1])


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings in a list. `warnings.catch_warnings` is not thread-safe."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or nothing when none is near."""
    folded = {candidate.strip().casefold(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def listing(items: Any, limit: int = 8, *, quote: bool = False) -> str:
    """The first few items and a count of the others. Semicolons part items that hold commas."""
    texts = [f'"{item}"' if quote else str(item) for item in items[:limit]]
    shown = ("; " if not quote and any(", " in text for text in texts) else ", ").join(texts)
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def name_rows(index: pd.Index, positions: Any) -> str:
    """The rows at `positions`, by their labels."""
    noun = "row" if len(positions) == 1 else "rows"
    return f"{noun} {listing(index[positions])}"
