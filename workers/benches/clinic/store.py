"""The agent's tools, over a fresh copy of the clinic's diary.

The store refuses only taken slots and unknown ids. Everything else is the scorer's to judge.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

from .world import (
    APPOINTMENTS,
    PEOPLE,
    PERSON_BY_ID,
    PRICES,
    SLOT_BY_ID,
    SLOTS,
    Appointment,
    Person,
    Slot,
)

T = TypeVar("T")

_PERSON_BY_IDENTITY = {(each.name.casefold(), each.born.isoformat()): each for each in PEOPLE}


class Refused(Exception):
    """The slot is taken, or an id is unknown."""


@dataclass
class ToolUse:
    """One call of a tool, logged before it runs."""

    turn: int
    tool: str
    args: dict[str, str]
    result: Person | Appointment | None = None
    """The person that a lookup found, or the appointment as it stood before a change."""
    refused: bool = False


@dataclass(frozen=True)
class Chart:
    """What a lookup finds."""

    person: Person
    appointments: tuple[Appointment, ...]


@dataclass(frozen=True)
class Coverage:
    covered: bool
    price: int
    """Dollars, for someone who pays for themselves."""


class Store:
    def __init__(self) -> None:
        self.trace: list[ToolUse] = []
        self.turn = 0
        self.handed_off = False
        self._appointments = {appointment.id: appointment for appointment in APPOINTMENTS}
        self._held: dict[str, str] = {}

    def find_patient(self, name: str, born: str) -> Chart | None:
        """Look someone up by full name and date of birth, as YYYY-MM-DD."""
        use = self._log("find_patient", name=name, born=born)
        if not (person := _PERSON_BY_IDENTITY.get((name.casefold(), born))):
            return None
        use.result = person
        theirs = (each for each in self._appointments.values() if each.owner is person)
        return Chart(person, tuple(theirs))

    def check_coverage(self, patient: str, specialty: str) -> Coverage:
        self._log("check_coverage", patient=patient, specialty=specialty)
        person, price = self._known(PERSON_BY_ID, patient), self._known(PRICES, specialty)
        return Coverage(person.is_covered(specialty), price)

    def list_slots(self, specialty: str) -> list[Slot]:
        """The open slots, earliest first."""
        self._log("list_slots", specialty=specialty)
        self._known(PRICES, specialty)
        taken = self._taken()
        return [s for s in SLOTS if s.doctor.specialty == specialty and s.id not in taken]

    def book(self, patient: str, slot: str) -> None:
        self._log("book", patient=patient, slot=slot)
        person = self._known(PERSON_BY_ID, patient)
        booked = Appointment(f"N{len(self.trace)}", person, self._open(slot, patient))
        self._appointments[booked.id] = booked

    def cancel(self, appointment: str) -> None:
        use = self._log("cancel", appointment=appointment)
        use.result = self._known(self._appointments, appointment)
        del self._appointments[appointment]

    def move(self, appointment: str, slot: str) -> None:
        use = self._log("move", appointment=appointment, slot=slot)
        use.result = before = self._known(self._appointments, appointment)
        self._appointments[appointment] = replace(before, slot=self._open(slot, before.owner.id))

    def hold(self, patient: str, slot: str) -> None:
        """Keep a slot for someone who cannot decide yet. It is not a write."""
        self._log("hold", patient=patient, slot=slot)
        self._known(PERSON_BY_ID, patient)
        self._held[self._open(slot, patient).id] = patient

    def hand_off(self, reason: str) -> None:
        """Pass the call to a person, after the agent's next line."""
        self._log("hand_off", reason=reason)
        self.handed_off = True

    def _log(self, tool: str, **args: str) -> ToolUse:
        self.trace.append(ToolUse(self.turn, tool, args))
        return self.trace[-1]

    def _taken(self, unless_held_for: str | None = None) -> set[str]:
        held = {slot for slot, patient in self._held.items() if patient != unless_held_for}
        return held | {appointment.slot.id for appointment in self._appointments.values()}

    def _open(self, slot: str, patient: str) -> Slot:
        if slot in self._taken(unless_held_for=patient):
            raise self._refusal(f"the slot {slot!r} is taken")
        return self._known(SLOT_BY_ID, slot)

    def _known(self, table: dict[str, T], key: str) -> T:
        if key not in table:
            raise self._refusal(f"{key!r} is unknown")
        return table[key]

    def _refusal(self, why: str) -> Refused:
        self.trace[-1].refused = True
        return Refused(why)
