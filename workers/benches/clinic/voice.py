"""Put a patient's act into words, from the templates in wording/."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from random import Random

from workers.bench import Json

from .acts import Act
from .population import Goal, Truth
from .world import PRICES, Doctor, Slot

_BLANK = re.compile(r"\{(\w+)\}")
_SPOKEN_TIMES = {
    "8:00 am": "eight",
    "9:00 am": "nine",
    "10:30 am": "ten thirty",
    "11:00 am": "eleven",
    "12:30 pm": "twelve thirty",
    "1:00 pm": "one",
    "2:00 pm": "two",
    "3:30 pm": "three thirty",
    "4:00 pm": "four",
}
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_ORDINAL_ENDINGS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}
_KEEPS_CAPITAL = re.compile(r"I\b|Dr\.|[A-Z][a-z]+day|[A-Z][a-z]+ [A-Z][a-z]+,? ")


@cache
def templates(wording: str) -> dict[str, list[str]]:
    """A wording's lists, by dotted key."""
    text = Path(__file__).with_name("wording").joinpath(f"{wording}.toml").read_text("utf-8")
    return dict(_flatten(tomllib.loads(text)))


def _flatten(table: Mapping[str, Json], prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@cache
def _templates_for(wording: str, traits: tuple[str, ...], cue: str) -> list[str]:
    """A cue has one list, or a list for each side of one trait."""
    lists = templates(wording)
    keys = (cue, *(f"{cue}.{trait}" for trait in traits))
    return lists[next((key for key in keys if key in lists), cue)]


@cache
def _split(template: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before a template's first blank, and each blank with the text after it."""
    first, *rest = _BLANK.split(template)
    return first, list(zip(rest[::2], rest[1::2], strict=True))


class Voice:
    def __init__(self, truth: Truth, wording: str, rng: Random) -> None:
        self._truth = truth
        self._rng = rng
        self._used: set[str] = set()
        self._has_spoken = False
        manner = truth.manner
        traits = (
            manner.length,
            "brief" if manner.length in ("terse", "plain") else "wordy",
            "direct" if manner.direct else "indirect",
            "exact" if manner.exact else "approximate",
        )
        self._choices = partial(_templates_for, wording, traits)

    def speak(self, act: Act, goal: Goal) -> str:
        # A clear yes has one form for each speaker, with nothing around it but pressure.
        first = self._habitual("yes") if act.cue == "yes" else self._sentence(act, goal)
        rest = [self._fill(self._draw(cue), act, goal) for cue in act.extras]
        self._has_spoken = True
        return " ".join((first, *rest))

    def _sentence(self, act: Act, goal: Goal) -> str:
        manner = self._truth.manner
        text = self._fill(self._draw(act.cue), act, goal)
        if not manner.fluent and act.name != "end" and self._rng.random() < 0.5:
            joined = text if _KEEPS_CAPITAL.match(text) else text[0].lower() + text[1:]
            text = f"{self._draw('filler')} {joined}"
        if not self._has_spoken and manner.length != "terse":
            text = f"{self._habitual('greeting')} {text}"
        if manner.length == "rambling" and act.name in ("ask", "answer"):
            text += f" {self._draw('aside')}" if self._rng.random() < 0.3 else ""
        return text

    def _draw(self, cue: str) -> str:
        """A template that this call has not heard yet, while there is one."""
        choices = self._choices(cue)
        template = self._rng.choice([c for c in choices if c not in self._used] or choices)
        self._used.add(template)
        return template

    def _habitual(self, cue: str) -> str:
        choices = self._choices(cue)
        return choices[self._truth.manner.habit % len(choices)]

    def _fill(self, template: str, act: Act, goal: Goal) -> str:
        text, blanks = _split(template)
        for blank, after in blanks:
            text += self._word(blank, act, goal) + after
        return text[0].upper() + text[1:]

    def _word(self, blank: str, act: Act, goal: Goal) -> str:
        match act.mentions.get(blank):
            case Slot() as slot:
                spoken = _SPOKEN_TIMES[slot.time]
                return self._habitual("when").format(day=slot.day, time=slot.time, spoken=spoken)
            case Doctor() as doctor:
                return doctor.name
            case str() as words:
                return words
        if blank in ("specialist", "complaint"):
            return self._habitual(f"{blank}.{goal.specialty}")
        if blank == "relative":
            return self._habitual("relative")
        return self._born() if blank == "born" else self._facts(goal)[blank]

    def _born(self) -> str:
        born = self._truth.person.born
        nth = f"{born.day}{_ORDINAL_ENDINGS.get(born.day, 'th')}"
        month = _MONTHS[born.month - 1]
        return self._draw("born").format(month=month, day=born.day, nth=nth, year=born.year)

    def _facts(self, goal: Goal) -> dict[str, str]:
        name = self._truth.person.name
        return {
            "name": name,
            "first_name": name.split()[0],
            "owner": goal.appointment.owner.name if goal.appointment else name,
            "specialty": goal.specialty,
            "price": f"${PRICES[goal.specialty]}",
            "max_pay": f"${self._truth.max_pay}",
        }
