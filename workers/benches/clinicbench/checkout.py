"""The calls that fleet makes into a checkout."""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from workers.bench import Json
from workers.benches.clinic.measures import LEVELS
from workers.blame import blame
from workers.loader import import_from
from workers.members import split_member

from . import layout
from .sessions import Setting


class Freeze(BaseModel):
    files: dict[str, str]
    """The SHA-256 of each frozen file."""


class AgentError(Exception):
    """The agent raised, and `run_session` swallowed it."""


def check_freeze(root: Path) -> None:
    """Raises `ValueError` unless every frozen file is as it was."""
    path = root / layout.FREEZE
    try:
        frozen = Freeze.model_validate_json(path.read_bytes()).files
    except ValidationError:
        raise ValueError(f"{path} must be JSON with `files`, a hash for each path.") from None
    changed = [
        name
        for name in dict.fromkeys([*frozen, *layout.INSTRUMENT])
        if not (root / name).is_file()
        or hashlib.sha256((root / name).read_bytes()).hexdigest() != frozen.get(name)
    ]
    if changed:
        raise ValueError(
            f"these files do not match {path}: {', '.join(changed)}. Restore them or, if the "
            "change is meant, freeze the checkout again."
        )


class Checkout:
    """One checkout's code, imported apart from any other's, with one agent and one reader."""

    def __init__(self, root: Path, agent: layout.Arm | Path, prompt: str) -> None:
        self._root = root
        self._version = uuid4().hex
        self._records = self._module("records")
        self._session = self._module("session")
        self._hearing = self._module("hearing").DriverHearing
        self.score = self._module("scorer").score
        self.patients = {truth["id"]: truth for truth in self._module("truth").generate_set()}
        self.settings: dict[Setting, Json] = {
            tuple(str(setting[name]) for name in LEVELS): setting
            for setting in self._records.all_settings()
        }
        if prompt == "zero":
            self._reader = self._module("adapters.dcitl_port").Model
        else:
            self._reader = self._module("fewshot_model").model_class(prompt)
        self._homes = [root]
        if isinstance(agent, Path):
            self._homes.append(split_member(agent)[0])
            self.agent = self._own_agent(agent)
        else:
            self.agent = getattr(self._module("adapters.dcitl_f"), f"Dcitl{agent}")

    def run_session(
        self, patient: str, dimension: str, setting: Setting, session_id: str, url: str
    ) -> Json:
        raised: list[Exception] = []

        def make(api: object, log: object) -> _Watched:
            # The gateway puts the cell's model and seed in the place of these.
            return _Watched(self.agent(api, self._reader("openai/fleet", url, 1)), raised)

        dials = self._records.single_dimension_dials(dimension, self.settings[setting])
        try:
            session = self._session.run_session(
                self.patients[patient], dials, make, session_id, hearing=self._hearing()
            )
        except Exception as error:
            raise AgentError(blame(error, *self._homes)) from error
        # The scorer would give such a session an outcome like any other.
        if session["end"]["reason"] == "infra_error":
            raise AgentError(blame(raised[0], *self._homes) if raised else session["end"]["error"])
        return session

    def _module(self, name: str) -> ModuleType:
        return import_from(self._root, f"clinicbench.{name}", version=self._version)

    def _own_agent(self, reference: Path) -> Any:
        file, member = split_member(reference)
        if file.is_relative_to(self._root):
            name = ".".join(file.relative_to(self._root).with_suffix("").parts)
            module = import_from(self._root, name, version=self._version)
        else:
            module = sys.modules[f"agent_{self._version}"] = ModuleType(f"agent_{self._version}")
            # With the checkout's own builtins, `import clinicbench` means this checkout.
            vars(module).update(__file__=str(file), __builtins__=self._session.__builtins__)
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        agent = getattr(module, member[1:], None)
        if not isinstance(getattr(agent, "name", None), str) or not hasattr(agent, "turn"):
            raise ValueError(
                f"{file} has no class {member[1:]!r} with a `name` and a `turn`. "
                "Add them, or correct `agent`."
            )
        return agent


class _Watched:
    """An agent whose exception is kept, as `run_session` keeps only its message."""

    def __init__(self, agent: Any, raised: list[Exception]) -> None:
        self._agent = agent
        self._raised = raised

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def turn(self, text: str, act: object) -> Any:
        try:
            return self._agent.turn(text, act)
        except Exception as error:
            self._raised.append(error)
            raise
