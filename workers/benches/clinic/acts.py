"""What a patient does with one line, before it is put into words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from .world import Doctor, Slot


@dataclass(slots=True)
class Act:
    name: str
    """answer, accept, refuse, counter, correct, ask, insist, cant_say, give_up or end."""
    cue: str
    """The wording's key for the sentence that carries it."""
    disclosed: dict[str, tuple[object, ...]] = field(default_factory=dict)
    """Each point spoken to, with the values that settle it. A hedge or a retraction has none."""
    mentions: Mapping[str, Slot | Doctor | str] = field(default_factory=dict)
    """What fills the sentence's blanks."""
    clarity: str = "clear"
    about: tuple[str, ...] = ()
    """The dimensions that the line bears on."""
    extras: list[str] = field(default_factory=list)
    """Cues for sentences that follow the first."""
    urgent: bool = False
    changes_mind: bool = False


@dataclass(slots=True)
class Said:
    """An entry in the disclosure log."""

    turn: int
    asked: str
    act: Act
    text: str
