"""The one way from a result up to its plot. Plots lie in a later layer, so it is found on use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_result(result: Any, *arguments: Any, **options: Any) -> Figure:
    """What `lmpy.plot` draws for the result."""
    figure: Figure = import_module("lmpy.plots").plot(result, *arguments, **options)
    return figure
