"""What a fit with Error() must say about its design."""

from collections.abc import Sequence

from lmpy.design.spec import DesignSpec
from lmpy.experiments.experiment import is_orthogonal, split_terms
from lmpy.experiments.projection import Units
from lmpy.experiments.strata import Stratum
from lmpy.support.errors import listing


def balance_notes(
    spec: DesignSpec, rank: int, strata: list[Stratum], units: Sequence[Units]
) -> list[str]:
    """Which terms fall in several strata, or else which units differ in size."""
    if several := split_terms(spec, strata):
        why = "" if is_orthogonal(spec, rank, strata) else "The design is unbalanced. "
        return [
            f"{why}These terms fall in several strata, and each of their tests uses only part of "
            f"the data on them: {listing(several, 20)}."
        ]
    if uneven := [one.label for one in units if one.sizes.min() != one.sizes.max()]:
        return [f"The levels of {listing(uneven)} differ in size, so the tests are approximate."]
    return []
