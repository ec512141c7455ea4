"""What a command and the runner say to each other, over a socket that only their user can open."""

from __future__ import annotations

import asyncio
import pickle
import socket
import struct
import sys
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, Field

from fleet.home import runtime_folder, short_hash, state_folder
from workers import __version__
from workers.settings import Venue
from workers.usage import Usage

_LENGTH = struct.Struct("!Q")


VenueState = Literal["checking", "up", "down", "out"]


class VenueProgress(BaseModel):
    """One venue's totals since this runner took the cell."""

    state: VenueState = "checking"
    cause: str | None = None
    node: str | None = None
    cap: int
    in_flight: int = 0
    """On its server, from any cell."""
    conversations: dict[str, int] = Field(default_factory=dict)
    """By status. One that was lost before its commit and played again counts twice."""
    per_minute: float = 0.0
    usage: Usage = Usage()
    errors: dict[str, int] = Field(default_factory=dict)
    latency: list[int] = Field(default_factory=list)
    """Answered requests in each of `workers.client.meter.LATENCY_BUCKETS`."""
    latency_seconds: float = 0.0
    reuse: str = "off"


class Progress(BaseModel):
    name: str
    rehearsal: bool
    runner_pid: int
    playing: bool
    """A venue holds some of its conversations; otherwise it is waiting for one."""
    goal: int
    """The conversations that this run aims at: the plan, up to the limit."""
    finished: int
    """Of those, in this run or before it, committed or not."""
    committed: int
    seconds_left: float | None = None
    budget_usd: Decimal | None = None
    charged_usd: Decimal = Decimal(0)
    venues: dict[str, VenueProgress]


@dataclass(frozen=True)
class Job:
    """A stored cell or slice to play. With its folder it is complete, so any runner can take it."""

    folder: Path
    venues: Mapping[str, Venue]
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Keys from the submitting shell. They never reach the disk."""
    rank: float = 0.0
    """Its place in the queue; lower goes first."""
    limit: int | None = None
    reuse: bool = False
    needs_venue_now: bool = False
    """Give up at once, not after `patience`, if no venue passes its first check."""
    account: Path | None = None
    """For a slice, the cell whose budget pays for it."""
    cap: int | None = None
    """Replaces the venues' caps. Only `fleet speed` sets it."""
    metrics: tuple[str, int] = ("", 0)
    """Where its command wants metrics served. Port 0 is nowhere."""

    @property
    def key(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Withdraw:
    """Commit what is finished, and end the job."""

    key: str
    why: Ending = "interrupted"


@dataclass(frozen=True)
class Notice:
    """Something that the user should hear now."""

    key: str
    text: str
    kind: Literal["info", "warning", "venue_lost"] = "info"
    venue: str | None = None


Ending = Literal[
    "done",  # nothing is pending, up to the limit
    "unreachable",  # no venue let it in
    "changed",  # as that, and a venue was refused for its identity
    "stranded",  # every venue was lost
    "budget",
    "bench",  # the bench raises on everything, or a fact changes type
    "stopped",  # by a watch rule
    "cancelled",
    "interrupted",
    "broken",  # the disk is full, or the stored cell cannot be read
]


@dataclass(frozen=True)
class Ended:
    """The runner has let go of a job, and all that it finished is committed."""

    key: str
    ending: Ending
    why: str = ""
    troubles: Mapping[str, str] = field(default_factory=dict)
    """Each venue that was not playing at the end, with the cause."""


@dataclass(frozen=True)
class Hello:
    """The runner's first word: it is ready, or `trouble` says why it cannot reach its cluster."""

    pid: int
    trouble: str | None = None


Message = Job | Withdraw | Notice | Ended | Hello

T = TypeVar("T")
Script = Generator[Job, Ended, T]
"""Yields jobs one at a time, and is told how each ended."""


@dataclass(frozen=True)
class RunnerPlace:
    """Where the runner of one user, installation and cluster is found."""

    cluster: str | None

    @property
    def _name(self) -> str:
        return short_hash(state_folder(), sys.prefix, __version__, self.cluster)

    @property
    def socket(self) -> Path:
        return runtime_folder() / f"{self._name}.sock"

    @property
    def lock(self) -> Path:
        return state_folder("runners") / f"{self._name}.lock"

    @property
    def log(self) -> Path:
        return self.lock.with_suffix(".log")


def encode(message: Message) -> bytes:
    body = pickle.dumps(message)
    return _LENGTH.pack(len(body)) + body


def receive(connection: socket.socket) -> Message:
    """Raises `EOFError` when the other side has gone."""

    def read(size: int) -> bytes:
        content = b""
        while len(content) < size:
            if not (more := connection.recv(size - len(content))):
                raise EOFError
            content += more
        return content

    message: Message = pickle.loads(read(*_LENGTH.unpack(read(_LENGTH.size))))
    return message


async def receive_from(stream: asyncio.StreamReader) -> Message:
    """Raises `EOFError` when the other side has gone."""
    size = _LENGTH.unpack(await stream.readexactly(_LENGTH.size))
    message: Message = pickle.loads(await stream.readexactly(*size))
    return message
