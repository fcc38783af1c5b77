"""matplotlib's tight layout, which gives way once the user sets the margins."""

from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

_SETTINGS = ("left", "bottom", "right", "top", "wspace", "hspace")


class Margins(TightLayoutEngine):
    """Fits a figure's margins to its text at each drawing, until `subplots_adjust` is called."""

    def __init__(self, figure: Figure) -> None:
        # Given any rectangle, even the whole figure, matplotlib measures all the text twice.
        super().__init__(pad=0.5, h_pad=0.9, w_pad=0.9, rect=None)  # type: ignore[arg-type]
        self._chosen = _margins(figure)

    def execute(self, fig: Figure) -> None:
        if _margins(fig) == self._chosen:
            super().execute(fig)
            self._chosen = _margins(fig)


def _margins(figure: Figure) -> list[float]:
    return [getattr(figure.subplotpars, name) for name in _SETTINGS]
