"""Read a run folder. A file that cannot be read is named, and the rest are kept."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from workers import limits
from workers.bench import Case, Json
from workers.benches.clinic.measures import LEVELS
from workers.conversation import scored
from workers.records import Conversation, storable, to_json
from workers.runs import Reading, Run
from workers.settings import ModelSettings, Text
from workers.usage import Tokens, Usage

from . import layout
from .checkout import Freeze
from .grid import planned
from .sessions import as_result, case_of

VENUE, SUMMARY, FAILED = "venue.json", "summary.json", ".infra"
THINKING_ALIAS = "-think"
MOST_SESSIONS = 1_000_000
UNREADABLE = (OSError, ValueError, LookupError, RecursionError)

_SESSION_ID = re.compile(
    r"([\w:.-]+)\|(payment|schedule|doctor)\|c=({}),p=({}),r=({})\|(.+)".format(
        *("|".join(map(str, levels)) for levels in LEVELS.values())
    )
)
Count = Annotated[int, Field(ge=0, le=10**12)]
Span = Annotated[float, Field(ge=0, le=10**9)]
ModelT = TypeVar("ModelT", bound=BaseModel)


class _Card(BaseModel):
    id: Text


class _Models(BaseModel):
    data: list[_Card] = []
    model: Text | None = None


class _FromFleet(BaseModel):
    """What fleet adds to a folder that it writes, as the lab's keys have no place for it."""

    model: ModelSettings
    rehearsal: bool


class _Venue(BaseModel):
    arm: Text
    dim: Literal["payment", "schedule", "doctor"] | None = None
    prompt: Text = "zero"
    models: _Models
    venue_kind: str | None = None
    envelope: Count | None = None
    model_revision: str | None = None
    freeze: Freeze = Freeze(files={})
    fleet: _FromFleet | None = None


class _Summary(BaseModel):
    sessions: Annotated[int, Field(ge=0, le=MOST_SESSIONS)]
    skipped: Count = 0
    minutes: Span | None = None


class _Usage(BaseModel):
    llm_calls: Count = 0
    prompt_tokens: Count = 0
    output_tokens: Count = 0


class _End(BaseModel):
    reason: str
    error: str = "no cause was recorded"
    rejected: bool = False
    """Fleet's mark on an attempt that would end the same way again."""


class _Header(BaseModel):
    session_id: str
    stub: str
    usage: _Usage | None = None
    end: _End
    wall_clock_s: Span = 0.0


class _File(BaseModel):
    session: _Header


class FolderReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._venue = _load(folder / VENUE, _Venue)
        except UNREADABLE as error:
            raise ValueError(f"{VENUE} cannot be read ({_why(error)}). Copy it again.") from None
        self._agent = layout.NAMES.get(self._venue.arm)
        self._cases: dict[str, Case] = {}
        self._warnings: list[str] = []
        self._unread: set[str] = set()
        self._usage = Usage()

    def read(self, keep: Callable[[Conversation], None]) -> Reading:
        model = self._model()
        paths = [p for p in self._folder.glob("[!.]*.json") if p.name not in (VENUE, SUMMARY)]
        # A failed attempt counts only where no later one was scored.
        paths.sort(key=lambda path: (FAILED in path.name, path.name))
        for path in paths:
            try:
                conversation, usage = self._conversation(path)
            except UNREADABLE as error:
                self._warnings.append(f"{path.name} is left out: {_why(error)}.")
                self._unread.add(path.name.partition(FAILED)[0].removesuffix(".json"))
                continue
            if conversation.case.id not in self._cases:
                self._cases[conversation.case.id] = conversation.case
                keep(conversation)
            elif FAILED not in path.name:
                self._warnings.append(f"{path.name} is left out: another file has its session.")
                continue
            self._usage += usage
        if not self._cases:
            first = f" {self._warnings[0]}" if self._warnings else ""
            raise ValueError(
                f"it holds no conversation that can be read.{first} Copy the folder again."
            )
        return self._reading(model)

    def _conversation(self, path: Path) -> tuple[Conversation, Usage]:
        stored = _json(path)
        header = _File.model_validate(stored).session
        case = self._case(header)
        if FAILED in path.name or header.end.reason == "infra_error":
            cause = storable(header.end.error)
            ended = Conversation(case, 0, "rejected" if header.end.rejected else "failed", cause)
        else:
            ended = scored(case, 0, as_result(stored["session"], stored.get("score")))
        if self._agent not in (None, header.stub):
            raise ValueError(f"its agent is {header.stub!r:.60}, and the run's is {self._agent!r}")
        self._agent = header.stub
        used = header.usage or _Usage()
        tokens = Tokens(uncached=used.prompt_tokens, output=used.output_tokens)
        usage = Usage(requests=used.llm_calls, tokens=tokens)
        return replace(ended, seconds=header.wall_clock_s), usage

    def _case(self, header: _Header) -> Case:
        if not (parts := _SESSION_ID.fullmatch(header.session_id)):
            raise ValueError(f"{header.session_id!r:.100} is not a session id")
        patient, dimension, *setting, _ = parts.groups()
        if self._venue.dim not in (None, dimension):
            raise ValueError(f"its dimension is {dimension}, and the run's is {self._venue.dim}")
        return case_of(patient, dimension, tuple(setting))

    def _model(self) -> ModelSettings:
        if self._venue.fleet:
            return self._venue.fleet.model
        models = self._venue.models
        if not (alias := models.data[0].id if models.data else models.model):
            raise ValueError(
                f"{VENUE} names no model, at models.data[0].id or models.model. Add it."
            )
        name = alias.removesuffix(THINKING_ALIAS) or alias
        return ModelSettings(name=name, seed=1, thinking="off" if name == alias else "medium")

    def _summary(self) -> _Summary:
        try:
            return _load(self._folder / SUMMARY, _Summary)
        except UNREADABLE as error:
            self._warnings.append(
                f"{SUMMARY} cannot be read ({_why(error)}), so the run may not have finished."
            )
        # Nothing else tells the size of a slice, so it is taken to lack at least one.
        return _Summary(sessions=0 if self._venue.dim else len(self._cases) + 1)

    def _reading(self, model: ModelSettings) -> Reading:
        venue, summary = self._venue, self._summary()
        frozen = venue.freeze.files
        if unfrozen := [name for name in layout.INSTRUMENT if name not in frozen]:
            self._warnings.append(
                f"The freeze in {VENUE} lacks {len(unfrozen)} of the instrument's nine files, so "
                "this cell will not compare with one that fleet plays."
            )
        dimensions = {case_id.split("|")[1] for case_id in self._cases}
        dimension = dimensions.pop() if len(dimensions) == 1 else None
        unread = self._unread - {file_stem(f"{case}|{self._agent}") for case in self._cases}
        at_least = max(summary.sessions, 0 if venue.dim else len(self._cases) + len(unread))
        run = Run(
            params={"dimension": dimension, "arm": venue.arm, "prompt": venue.prompt},
            model=model,
            rehearsal=bool(venue.fleet and venue.fleet.rehearsal),
            cases=planned(self._cases.values(), venue.dim, at_least),
            files={VENUE: (self._folder / VENUE).read_bytes()},
            # After a resume the lab's figure covers the last stretch alone.
            minutes=None if summary.skipped else summary.minutes,
        )
        known = {
            "kind": venue.venue_kind,
            "model": model.name,
            "context": venue.envelope,
            "revision": venue.model_revision,
        }
        return Reading(
            run,
            instrument={name: frozen[name] for name in layout.INSTRUMENT if name in frozen},
            agent={name: frozen[name] for name in layout.AGENT if name in frozen},
            identity={key: v for key, v in known.items() if v not in (None, "not recorded")},
            usage=self._usage,
            warnings=self._warnings,
        )


def file_stem(session_id: str) -> str:
    """The lab's name for a session's file."""
    return re.sub(r"[^\w.-]", "_", session_id.replace("|", "__").replace("=", "-"))


def _json(path: Path) -> Json:
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > limits.REPLY_BYTES:
        raise ValueError(f"it is past the limit of {limits.REPLY_BYTES:,} bytes")
    return json.loads(path.read_bytes())


def _load(path: Path, model: type[ModelT]) -> ModelT:
    return model.model_validate_json(to_json(_json(path)))


def _why(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return storable(f"{'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}")
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError | RecursionError):
        return "it is torn, or not JSON"
    return "it is not a whole session" if isinstance(error, LookupError) else storable(str(error))
