"""What the head and an actor say to each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from workers.bench import Case
from workers.loader import BenchCode
from workers.records import Status
from workers.settings import Identity, ModelSettings, Venue
from workers.usage import Usage


@dataclass(frozen=True)
class StayOrder:
    """All that an actor needs to play one job on one venue."""

    id: str
    venue_name: str
    venue: Venue
    model: ModelSettings
    code: BenchCode = field(repr=False)
    stamp: str
    max_calls: int
    max_idle: float
    reuse: bool = False
    budgeted: bool = False
    cap: int | None = None
    """Replaces the venue's cap, for as long as this job has the server to itself."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


class Item(NamedTuple):
    """One conversation to play."""

    number: int
    case: Case
    trial: int
    generation: int


@dataclass(frozen=True)
class Checked:
    """A venue that has just given a real completion."""

    identity: Identity
    warnings: list[str] = field(default_factory=list)
    """What the user should know before the run, a sentence each."""


@dataclass(frozen=True)
class Outage:
    """Why a venue cannot play."""

    cause: str
    for_good: bool = False


@dataclass(frozen=True)
class Report:
    """The running totals of one stay."""

    sequence: int = -1
    """Reports can overtake each other; the highest is the latest."""
    usage: Usage = field(default_factory=Usage)
    finished: Counter[Status] = field(default_factory=Counter)
    errors: Mapping[str, int] = field(default_factory=dict)
    latency: Sequence[int] = ()
    latency_seconds: float = 0.0
    reuse: str = "off"
    wanted_usd: Decimal = Decimal(0)
    starved_usd: Decimal | None = None


@dataclass(frozen=True)
class Pulse:
    """The answer to a renewal of the lease."""

    reports: Mapping[str, Report]
    in_flight: int
    frozen_seconds: float
    """How long something has kept the actor's event loop from turning."""


@dataclass(frozen=True)
class Played:
    """What became of a shard. Conversations that are not in `statuses` were not finished."""

    content: bytes | None
    statuses: Mapping[int, Status]
    raised: Counter[str]
    """Exceptions in the bench, by cause."""
    report: Report
    outage: Outage | None = None
    answered: int = 0
    """Conversations that asked the model and were scored."""
    refusal: str | None = None
    """The cause of one that was rejected."""
