"""One phone call: the line between an agent and a patient, and all that it leaves behind."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random

from workers.bench import Turn

from .acts import Act, Said
from .hearing import hear
from .patient import Patient
from .population import Setting, Truth
from .store import Store
from .voice import Voice

MAX_TURNS = 30

Say = Callable[[str], str]
"""Speaks the agent's line and returns the patient's next one."""

Agent = Callable[[Say, Store], Awaitable[None]]
"""Takes a call, from the greeting on. It sees no truth, setting or log."""


class HungUp(Exception):
    """The call is over. It is raised through the agent, which need not catch it."""


class Call:
    def __init__(self, truth: Truth, setting: Setting, wording: str = "main") -> None:
        self.truth = truth
        self.setting = setting
        self.store = Store()
        self.transcript: list[Turn] = []
        self.log: list[Said] = []
        # The seeds leave out the arm and the model, so that cells pair line for line.
        seed = f"{truth.number} {setting.dimension} {setting.clarity} {setting.probes}"
        self._patient = Patient(truth, setting, f"{seed} {setting.pressure} acts")
        self._voice = Voice(truth, wording, Random(f"{seed} {setting.pressure} words"))

    async def run(self, agent: Agent) -> None:
        with suppress(HungUp):
            await agent(self._say, self.store)

    def _say(self, line: str) -> str:
        self.transcript.append(Turn("agent", line))
        if self.store.handed_off or len(self.log) == MAX_TURNS:
            raise HungUp
        heard = hear(line)
        act = self._patient.respond(heard)
        text = self._speak(act)
        self.store.turn = len(self.log)
        self.log.append(Said(len(self.log), heard.question, act, text))
        self.transcript.append(Turn("patient", text))
        if act.name in ("end", "give_up"):
            raise HungUp
        return text

    def _speak(self, act: Act) -> str:
        return self._voice.speak(act, self._patient.goal)
