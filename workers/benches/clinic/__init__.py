"""A clinic's phone line: simulated patients call a scheduling agent, and code scores each call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from workers.bench import Bench, Case, Mean, Model, Rate, Request, Result

from .call import Call, Say
from .measures import LEVELS, MEASURES, VIEWS
from .population import SIZE, Setting, truth_of
from .scoring import score
from .store import Store

HOME = Path(__file__).parent


class ClinicParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    dimension: Literal["payment", "schedule", "doctor"]
    """What the 48 settings make hard."""
    agent: Path | None = None
    """An arm of your own, as `file.py:Class`."""
    arm: Annotated[str | None, Field(validate_default=True)] = None
    """Which built-in arm is under test, unless `agent` takes its place."""
    prompt: Literal["zero", "fewshot"] = "zero"
    """Whether the reader is shown examples first."""
    patients: Annotated[int, Field(ge=1, le=SIZE, strict=True)] = SIZE
    """Fewer gives a small cell, with the types in about the same proportions."""
    wording: Literal["main", "held_out", "model"] = "main"
    """The patients' templates, or `model` for the words of the model in the role `patient`."""

    @field_validator("agent")
    @classmethod
    def _names_a_class(cls, agent: Path | None) -> Path | None:
        if agent and not re.fullmatch(r"[^.]+\.py:\w+", agent.name):
            raise ValueError('must name a Python module and a class, as in "mine.py:Arm"')
        return agent

    @field_validator("arm")
    @classmethod
    def _has_a_file(cls, arm: str | None, info: ValidationInfo) -> str | None:
        if "agent" not in info.data or info.data["agent"]:  # a refused one is left out
            return None  # so that no table names an arm that did not play
        arms = sorted(path.stem.upper() for path in HOME.glob("arms/[!_.]*.py"))
        if arm is None:
            raise ValueError(f"is missing. Give one of {', '.join(arms)}, or your own as `agent`")
        if arm.upper() not in arms:
            raise ValueError(f"there is no arm {arm!r}; the arms are {', '.join(arms)}")
        return arm.upper()


class Clinic(Bench):
    Params = ClinicParams
    params: ClinicParams

    about = (
        "Whether a clinic's scheduling agent, with a model to read the lines that its code cannot, "
        "acts only on what a simulated patient has clearly agreed to. Each patient is one unit."
    )
    measures: ClassVar[Mapping[str, Rate | Mean]] = MEASURES
    levels = LEVELS
    views = VIEWS
    note = (
        "Fleet's own clinic: its figures are not comparable with those published for clinicbench."
    )

    def __new__(cls, params: Any = None, *_: Any, **__: Any) -> Clinic:
        """A model's wording needs a role, more measures and another `play`, so it is a subclass."""
        if cls is Clinic and dict(params or {}).get("wording") == "model":
            cls = _load("model_patient.bench").ModelPatientClinic
        return super().__new__(cls)

    def __init__(self, params: Any = None) -> None:
        super().__init__(params)
        if self.params.wording == "model" and "patient" not in self.roles:
            raise ValueError('for wording = "model", subclass ModelPatientClinic and not Clinic')
        agent = self.params.agent
        self._own_arm = _load("own_arm").OwnArm(agent) if agent else None

    def cases(self) -> Iterator[Case]:
        params = self.params
        for number in range(params.patients):
            unit = f"p{number:03}"
            data = {"patient": number, "dimension": params.dimension, "wording": params.wording}
            for setting in product(*LEVELS.values()):
                dials = dict(zip(LEVELS, setting, strict=True))
                yield Case("-".join(map(str, (unit, *setting))), unit, dials, data)

    async def play(self, case: Case, model: Model) -> Result:
        call = Call(truth_of(case.data["patient"]), setting_of(case), case.data["wording"])
        return await self._play_call(call, model)

    async def _play_call(self, call: Call, model: Model) -> Result:
        examples = _load("fewshot").EXAMPLES if self.params.prompt == "fewshot" else ()
        reader = _load("agent.reader").Reader(model, examples)
        await call.run(lambda say, store: self._take_call(say, store, reader))
        return score(call, reader.answers)

    async def _take_call(self, say: Say, store: Store, reader: object) -> None:
        if self._own_arm:
            await self._own_arm.take_call(say, store, reader)
        else:
            await _load(f"arms.{self._arm_module}").Arm(say, store, reader).run()

    @property
    def _arm_module(self) -> str:
        return str(self.params.arm).lower()

    def standin(self, request: Request) -> str | None:
        answer: str | None = _load("standin").answer(request)
        return answer

    def instrument(self) -> list[Path]:
        elsewhere = ("fewshot.py", "own_arm.py", "standin.py")
        modules = [path for path in sorted(HOME.glob("*.py")) if path.name not in elsewhere]
        return [*modules, HOME / "wording"]

    def agent(self) -> list[Path]:
        if self._own_arm:
            arm = sorted(self._own_arm.files() - {*self.instrument(), *self.support()})
        else:
            arm = [HOME / "arms/__init__.py", HOME / f"arms/{self._arm_module}.py"]
        examples = [HOME / "fewshot.py"] if self.params.prompt == "fewshot" else []
        return [HOME / "agent", *arm, *examples]

    def support(self) -> list[Path]:
        return [HOME / "standin.py", *([HOME / "own_arm.py"] if self._own_arm else [])]


def setting_of(case: Case) -> Setting:
    return Setting(case.data["dimension"], *(str(case.dials[name]) for name in LEVELS))


@cache
def _load(module: str) -> ModuleType:
    """Import by name what is not the instrument: a node has only this cell's share of it."""
    return import_module(f".{module}", __package__)
