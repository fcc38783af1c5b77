"""The heteroskedasticity-consistent covariance that suits a fit's leverages."""

from lmpy.design.sandwich_request import VcovType
from lmpy.protocol import HasScores

_NEARLY_EXACT = 0.99
_HIGH, _TIMES_THE_MEAN = 0.1, 3


def suitable_sandwich(model: HasScores) -> VcovType:
    """HC3, unless some rows stand out in leverage, for which it corrects too little.

    HC4 was made for those (Cribari-Neto, 2004). Neither is defined at a leverage of 1.
    """
    highest = model.leverage.max()
    if highest > _NEARLY_EXACT:
        return "CR2"
    return (
        "HC4" if highest > max(_HIGH, _TIMES_THE_MEAN * model.rank / model.counts.n_obs) else "HC3"
    )
