"""What the runner and an actor send each other."""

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
class SessionSpec:
    """What an endpoint needs to send one job's requests to one venue."""

    venue: Venue
    model: ModelSettings
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By variable name. The node's own environment supplies the rest."""
    reuse: bool = False
    budgeted: bool = False
    """Requests wait until the runner has granted the money for them."""
    cap: int | None = None
    """Replaces the venue's cap, for as long as this job has the server to itself."""


@dataclass(frozen=True)
class BenchSpec:
    """What a player needs to play one job's conversations and record them."""

    code: BenchCode = field(repr=False)
    venue: str
    stamp: str
    """The venue's name and the cell's stamp, which are written into each shard."""
    max_calls: int
    max_idle: float


class Item(NamedTuple):
    """One conversation to play. Its `number` is its place in the job."""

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
    permanent: bool = False
    """Checking it again during this run would not help."""


@dataclass(frozen=True)
class Report:
    """The running totals of one session."""

    sequence: int = -1
    """Reports can overtake each other; the highest is the latest."""
    usage: Usage = field(default_factory=Usage)
    finished: Counter[Status] = field(default_factory=Counter)
    """Conversations that have ended, whether or not the runner has collected them."""
    errors: Mapping[str, int] = field(default_factory=dict)
    latency: Sequence[int] = ()
    latency_seconds: float = 0.0
    reuse: str = "off"
    wanted_usd: Decimal = Decimal(0)
    """The allowance that would let every waiting request go."""
    starved_usd: Decimal | None = None
    """While no request can go for lack of money, the allowance that would let the first."""


@dataclass(frozen=True)
class Heartbeat:
    """An actor's answer to a renewal of its lease."""

    reports: Mapping[str, Report]
    """By session id."""
    in_flight: int
    blocked_seconds: float
    """How long the actor's event loop has been kept from running."""


@dataclass(frozen=True)
class ShardResult:
    """The conversations of a shard that were played to an end. The rest are still pending."""

    content: bytes | None = None
    """Their Parquet file, if there are any."""
    statuses: Mapping[int, Status] = field(default_factory=dict)
    """By `Item.number`."""
    raised: int = 0
    """How many ended in an exception in the bench."""
    answered: int = 0
    """How many asked the model and were scored."""
    rejection: str | None = None
    """The cause of one that was rejected."""
    outage: Outage | None = None
    """Why the rest were not played."""
