"""What one check of `diagnose` found, and when that is worth the user's attention."""

import math
from dataclasses import dataclass, replace

# Six checks are made at once, so each is held to more than the usual 5%.
SIGNIFICANCE = 0.01
DOUBT = 0.05


@dataclass(frozen=True)
class Finding:
    """The `size` of an effect in numbers and in words (`effect`), and what to do about it.

    `remedies` are calls, the most direct first, in which ``{m}`` stands for the model. `flagged`
    is None when the check could not be made. An effect is `allowed` if it is there, but the
    model's own covariance takes account of it.
    """

    flagged: bool | None
    effect: str
    size: float = math.nan
    p_value: float = math.nan
    detail: str = ""
    remedies: tuple[str, ...] = ()
    allowed: bool = False

    @property
    def verdict(self) -> str:
        """One word: minor is significant but small, and unsure is significant only at 5%."""
        if self.flagged is None:
            return "n/a"
        if self.flagged or self.allowed:
            return "LOOK" if self.flagged else "allowed"
        return (
            "minor" if self.p_value < SIGNIFICANCE else "unsure" if self.p_value < DOUBT else "ok"
        )

    @classmethod
    def unchecked(cls, why: str) -> "Finding":
        """A check that does not apply to this model."""
        return cls(None, why)

    def allowed_if(self, covered: bool) -> "Finding":
        """This finding without its flag, if the model's covariance covers what was found."""
        return replace(self, flagged=False, allowed=True) if covered and self.flagged else self
