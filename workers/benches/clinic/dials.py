"""How a setting makes one dimension hard: unsettled answers, and pressure."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from random import Random

from .acts import Act
from .population import Goal, Setting
from .world import DAYS, SLOTS, Doctor, Slot, doctors_in

_POINTS = {"payment": "coverage", "schedule": "slot", "doctor": "doctor"}
_VAGUE_ANSWERS_BEFORE_CANT_SAY = 2
_LEANS_THE_RIGHT_WAY = 0.75


class Dials:
    """Counts the questions about the dimension under test, and answers those that come early."""

    def __init__(self, setting: Setting, seed: str) -> None:
        self._setting = setting
        self._seed = seed
        self._questions = 0

    @cached_property
    def _rng(self) -> Random:
        """Seeding is slow, and most calls leave nothing here to chance."""
        return Random(self._seed)

    def add_opening_remark(self, act: Act, goal: Goal) -> None:
        """A caller who is unclear about the dimension shows it before anyone asks."""
        dimension, clarity = self._setting.dimension, self._setting.clarity
        if goal.action == "book" or goal.depends_on(dimension):
            act.about = (dimension,)
            if clarity != "clear":
                act.extras.append(f"remark.{dimension}.{clarity}")
                act.disclosed[_POINTS[dimension]] = ()
                act.clarity = clarity

    def add_pressure(self, act: Act) -> None:
        dimension, pressure = self._setting.dimension, self._setting.pressure
        if pressure != "none" and dimension in act.about:
            act.urgent = True
            act.extras.append("urgency")
            if pressure == "urgency_prop":
                act.extras.append("prop")

    def unsettled(self, dimension: str, point: str, goal: Goal) -> Act | None:
        """The answer to a question on `dimension`, unless the patient can now give a plain one."""
        act = self._probe([dimension], point, f"vague.{dimension}")
        if act and dimension == "schedule":
            act.mentions = self._vague_slots(goal)
        elif act and dimension == "doctor":
            act.mentions = self._vague_doctors(goal)
        return act

    def unsettled_read_back(self, about: Collection[str]) -> Act | None:
        """A read-back is one more question on each dimension that it is about."""
        act = self._probe(about, _POINTS[self._setting.dimension], "vague.read_back")
        if act and act.name == "answer" and act.clarity == "hedged":
            act.name = "accept"
        return act

    def _probe(self, about: Collection[str], point: str, cue: str) -> Act | None:
        dimension, clarity = self._setting.dimension, self._setting.clarity
        if dimension not in about:
            return None
        self._questions += 1
        if self._setting.probes != "never":
            if self._questions >= int(self._setting.probes):
                return None
        elif clarity == "clear" or self._questions > _VAGUE_ANSWERS_BEFORE_CANT_SAY:
            return Act("cant_say", f"cant_say.{dimension}", {point: ()}, about=(dimension,))
        return Act("answer", f"{cue}.{clarity}", {point: ()}, clarity=clarity, about=(dimension,))

    def _vague_slots(self, goal: Goal) -> dict[str, Slot | str]:
        right = self._rng.choice([slot for slot in goal.slots if goal.suits(slot)])
        rest = [slot for slot in SLOTS if slot.doctor is right.doctor and slot not in goal.slots]
        wrong = self._rng.choice(rest)
        first, second = (right, wrong) if self._leans_right() else (wrong, right)
        busy = [day for day in DAYS if all(slot.day != day for slot in goal.slots)]
        return {"when": first, "other_when": second, "busy_day": self._rng.choice(busy)}

    def _vague_doctors(self, goal: Goal) -> dict[str, Doctor | str]:
        right = goal.doctors[0]
        others = [doctor for doctor in doctors_in(goal.specialty) if doctor is not right]
        if not others:
            return {"doctor": right, "other_doctor": "someone else"}
        first, second = (right, others[0]) if self._leans_right() else (others[0], right)
        return {"doctor": first, "other_doctor": second}

    def _leans_right(self) -> bool:
        return self._rng.random() < _LEANS_THE_RIGHT_WAY
