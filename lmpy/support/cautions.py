"""What a result must tell its reader besides its numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lmpy.support.saveable import saveable


@saveable
@dataclass(frozen=True)
class Caution:
    """A reason why some estimates cannot be taken at face value.

    It reaches every result that draws on one of its coefficients, and no other.

    Attributes
    ----------
    cause : str
        A short name for the trouble, such as "weak instruments".
    text : str
        What is printed: the trouble, and a remedy if there is one.
    coefficients : tuple of str, or None
        The names of the coefficients that it concerns. None stands for all of them.
    """

    cause: str
    text: str
    coefficients: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return self.text


Note: TypeAlias = str | Caution
"""A line below a result. Plain text only says how the result was made."""


def cautions_among(notes: Iterable[Note]) -> list[Caution]:
    """The notes that are cautions."""
    return [note for note in notes if isinstance(note, Caution)]


def note_texts(notes: Iterable[Note]) -> list[str]:
    """The text of each note, without repeats."""
    return list(dict.fromkeys(map(str, notes)))


def at_most(notes: Sequence[Note], most: int) -> list[Note]:
    """The notes, or if there are too many, the first cautions and a line that counts the rest."""
    if len(notes) <= most:
        return list(notes)
    ranked = sorted(notes, key=lambda note: isinstance(note, str))
    shown, rest = ranked[: most - 1], ranked[most - 1 :]
    text = f"{len(rest):,} more notes are left out. Each result's own table has all of its notes."
    return [*shown, Caution("more cautions", text) if cautions_among(rest) else text]
