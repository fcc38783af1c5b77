"""What one check of `diagnose` found, and when that is worth the user's attention."""

import math
from dataclasses import dataclass

# Six checks are made at once, so each is held to more than the usual 5%.
SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Finding:
    """The `size` of an effect in numbers and in words (`effect`), and what to do about it.

    `remedies` are calls, in which ``{m}`` stands for the model. `flagged` is None when the
    check could not be made.
    """

    flagged: bool | None
    effect: str
    size: float = math.nan
    p_value: float = math.nan
    detail: str = ""
    remedies: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        """One word: minor is significant but small, and unsure is significant only at 5%."""
        if self.flagged is None:
            return "n/a"
        if self.flagged:
            return "LOOK"
        return "minor" if self.p_value < SIGNIFICANCE else "unsure" if self.p_value < 0.05 else "ok"

    @classmethod
    def unchecked(cls, why: str) -> "Finding":
        """A check that does not apply to this model."""
        return cls(None, why)
