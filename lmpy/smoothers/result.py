"""What every smoother's result has, and the functions of a model that take one too."""

from typing import Any

from lmpy.protocol import OwnMethods
from lmpy.smoothers.points import Observations


class Smoother(OwnMethods):
    """A curve that can `predict`, and the points that it was fitted to."""

    _observations: Observations

    def predict(self, x: Any = None) -> Any:
        """The curve at `x`."""
        raise NotImplementedError

    @property
    def fitted_values(self) -> Any:
        """The fit at each of the points given, in their order."""
        return self._observations.by_row(self.predict(self._observations.x))

    def fitted(self) -> Any:
        """The fit at each of the points given, as `fitted_values` has it."""
        return self.fitted_values

    @property
    def residuals(self) -> Any:
        """The response less the fit, at each of the points given."""
        return self._observations.y - self.fitted_values
