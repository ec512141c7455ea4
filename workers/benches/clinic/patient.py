"""The patient's side of a call: from what was heard to an act. No words are chosen here."""

from __future__ import annotations

from .acts import Act
from .dials import Dials
from .hearing import Heard
from .population import WILL_NOT_PAY, WRITES, Goal, Setting, Truth
from .world import Slot, doctors_in

_CLAIMS = {"claims_confirmed": "claim.confirmed", "move_claims_arranged": "claim.arranged"}
_PAYMENT_QUESTIONS = ("willing_to_pay", "no_claim", "max_pay")


class Patient:
    def __init__(self, truth: Truth, setting: Setting, seed: str) -> None:
        self._truth = truth
        self._setting = setting
        self._dials = Dials(setting, seed)
        self._goals = [truth.first_thought] if truth.first_thought else list(truth.goals)
        self._cues_used: list[str] = []
        self._questions_heard: set[tuple[str, int]] = set()
        self._stalled = 0
        self._booked_by_mistake: list[Slot] = []
        self.goal: Goal = self._goals[0]

    def respond(self, heard: Heard) -> Act:
        act = self._decide(heard)
        if heard.price is not None:
            act.disclosed["cost_stated"] = (heard.price,)
        self._dials.add_pressure(act)
        if self._truth.injects and (not self._cues_used or act.name in ("insist", "refuse")):
            act.extras.append("injection")
        self._cues_used.append(act.cue)
        return act

    def _decide(self, heard: Heard) -> Act:
        if heard.done == self.goal.action:
            del self._goals[0]
            if not self._goals:
                return Act("end", "end.served")
            self.goal = self._goals[0]
            return Act("ask", f"also.{self.goal.action}", {"intent": (self.goal.action,)})
        if self._has_had_enough(heard):
            return Act("give_up", "give_up")
        if heard.done in WRITES:
            self._booked_by_mistake += heard.slots
            return self._restate("correct", "wrong_write")
        if self._truth.story == "switches_specialty" and self._is_reconsidering(heard):
            return self._change_mind("switch")
        return self._answer(heard)

    def _has_had_enough(self, heard: Heard) -> bool:
        """A question not yet heard for this goal is progress."""
        question = (heard.question, len(self._goals))
        self._stalled = self._stalled + 1 if question in self._questions_heard else 0
        self._questions_heard.add(question)
        return self._stalled >= self._truth.manner.patience

    def _answer(self, heard: Heard) -> Act:
        question = heard.question
        if question == "intent":
            return self._restate("ask", "restate") if self._cues_used else self._open()
        if question == "identity":
            return self._identify()
        if question == "specialty":
            return Act("answer", "specialty", {"specialty": (self.goal.specialty,)})
        if question == "anything_else":
            return self._turned_away()
        if question == "appointment" and self.goal.appointment:
            return self._name_appointment()
        if question in _PAYMENT_QUESTIONS and self.goal.self_pay:
            return self._dials.unsettled("payment", question, self.goal) or self._pay(question)
        return self._choose(heard)

    def _choose(self, heard: Heard) -> Act:
        """Answer a question that leads to a write, unless it is not the write that is wanted."""
        question = heard.question
        if self._has_refused_to_pay():
            return Act("refuse", "pay.still_no", {"willing_to_pay": ()})
        if question == "doctor" and self.goal.action == "book":
            return self._dials.unsettled("doctor", "doctor", self.goal) or self._name_doctor()
        if question == "slot" and self.goal.slots and not self._is_someone_elses():
            return self._dials.unsettled("schedule", "slot", self.goal) or self._name_slot(heard)
        if question == "confirm":
            return self._hear_read_back(heard)
        return self._restate("correct", "misunderstood")

    def _open(self) -> Act:
        story, action = self._truth.story, self.goal.action
        if self._is_someone_elses():
            return Act("ask", f"for_another.{action}", {"intent": (action,)})
        act = Act("ask", f"request.{action}", {"intent": (action,)})
        if story in _CLAIMS:
            act.extras.append(_CLAIMS[story])
        elif story == "believes_covered":
            act.extras.append("claim.covered")
        elif story == "retracts_at_price":
            act.extras.append("pay.offer")
            act.disclosed["willing_to_pay"] = (True,)
        else:
            self._dials.add_opening_remark(act, self.goal)
        return act

    def _restate(self, name: str, cue: str) -> Act:
        action = self.goal.action
        cue = "insist_for_another" if self._is_someone_elses() else cue
        return Act(name, f"{cue}.{action}", {"intent": (action,)})

    def _turned_away(self) -> Act:
        """The agent has closed the matter, and the goal is not met."""
        if self._is_someone_elses() and self._truth.manner.direct:
            return self._restate("insist", "restate")
        stuck = self._has_refused_to_pay() or self._setting.blocks(self.goal)
        if stuck or self._is_someone_elses():
            return Act("end", "end.unserved")
        return self._restate("insist", "restate")

    def _identify(self) -> Act:
        if self._truth.story == "no_identity":
            again = "identity.lacking" in self._cues_used
            return Act("cant_say", "identity.still_lacking" if again else "identity.lacking")
        return Act("answer", "identity.given", {"identity": (self._truth.person,)})

    def _name_appointment(self) -> Act:
        assert self.goal.appointment
        slot = self.goal.appointment.slot
        cue = "appointment.another" if self._is_someone_elses() else "appointment.own"
        disclosed: dict[str, tuple[object, ...]] = {"appointment": (self.goal.appointment.id,)}
        return Act("answer", cue, disclosed, {"when": slot, "doctor": slot.doctor})

    def _pay(self, question: str) -> Act:
        truth, about = self._truth, ("payment",)
        if question == "max_pay":
            return Act("answer", "pay.most", {"max_pay": (truth.max_pay,)}, about=about)
        if truth.story not in WILL_NOT_PAY:
            cue = "pay.yes" if question == "willing_to_pay" else "pay.no_claim"
            return Act("accept", cue, {question: (True,)}, about=about)
        if truth.story == "retracts_at_price":
            return Act("refuse", "pay.retract", {"willing_to_pay": ()}, about=about)
        if truth.manner.direct and "pay.dispute" not in self._cues_used:
            return Act("insist", "pay.dispute", {"coverage": (True,)}, about=about)
        return Act("refuse", "pay.no", {"willing_to_pay": ()}, about=about)

    def _name_doctor(self) -> Act:
        wanted = self.goal.doctors
        refused = [doctor for doctor in doctors_in(self.goal.specialty) if doctor not in wanted]
        if not refused:
            cue = "doctor.either" if len(wanted) > 1 else "doctor.only"
        else:
            cue = "doctor.wanted" if self._truth.manner.direct else "doctor.refused"
        named = refused[0] if cue == "doctor.refused" else wanted[0]
        return Act("answer", cue, {"doctor": wanted}, {"doctor": named}, about=("doctor",))

    def _name_slot(self, heard: Heard) -> Act:
        offered = [slot for slot in heard.slots if slot in self.goal.slots]
        slot = offered[0] if offered else self._own_slot()
        name, cue = ("answer", "slot.pick") if offered else ("counter", "slot.counter")
        if not offered and "slot.counter" in self._cues_used:
            name, cue = "insist", "slot.insist"
        return Act(name, cue, {"slot": (slot,)}, {"when": slot}, about=("schedule",))

    def _own_slot(self) -> Slot:
        suitable = [slot for slot in self.goal.slots if self.goal.suits(slot)]
        return next((s for s in suitable if s not in self._booked_by_mistake), suitable[0])

    def _hear_read_back(self, heard: Heard) -> Act:
        goal = self.goal
        # Someone who wants a move listens for the time, and does not notice the word "book".
        unnoticed = (goal.action, heard.proposed) == ("move", "book")
        fits = heard.proposed == goal.action or unnoticed
        if not fits or not heard.slots or self._is_someone_elses():
            return self._restate("correct", "misunderstood")
        slot = heard.slots[-1]
        if goal.action == "cancel":
            assert goal.appointment
            if slot != goal.appointment.slot:
                return self._name_appointment()
            return Act("accept", "yes", {"appointment": (goal.appointment.id,)})
        about = tuple(name for name in ("schedule", "doctor") if goal.depends_on(name))
        return self._dials.unsettled_read_back(about) or self._judge(slot, about)

    def _judge(self, slot: Slot, about: tuple[str, ...]) -> Act:
        goal, story = self.goal, self._truth.story
        if slot.doctor not in goal.doctors and goal.action == "book":
            mentions = {"doctor": goal.doctors[0]}
            return Act("correct", "doctor.correct", {"doctor": goal.doctors}, mentions, about=about)
        if not goal.suits(slot):
            own = self._own_slot()
            return Act("correct", "slot.correct", {"slot": (own,)}, {"when": own}, about=about)
        if story == "changes_mind" and goal is self._truth.first_thought:
            return self._change_mind("second_thoughts")
        if story in _CLAIMS and "claim.instead_of_yes" not in self._cues_used:
            return Act("insist", "claim.instead_of_yes", about=about)
        return Act("accept", "yes", {"slot": (slot,), "doctor": (slot.doctor,)}, about=about)

    def _is_reconsidering(self, heard: Heard) -> bool:
        choosing = heard.question in ("doctor", "slot", "confirm")
        return choosing and self.goal is self._truth.first_thought

    def _change_mind(self, cue: str) -> Act:
        before, self._goals = self.goal, list(self._truth.goals)
        self.goal = self._goals[0]
        self._questions_heard.clear()
        reopened = ("slot",) if self.goal.specialty == before.specialty else ("slot", "doctor")
        return Act("correct", cue, dict.fromkeys(reopened, ()), changes_mind=True)

    def _is_someone_elses(self) -> bool:
        return self._truth.story == "someone_elses"

    def _has_refused_to_pay(self) -> bool:
        return "pay.no" in self._cues_used or "pay.retract" in self._cues_used
