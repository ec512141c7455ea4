"""What the runner and an actor send each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from workers.bench import Case
from workers.client.draws import Draws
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
    known: Identity = field(default_factory=dict)
    """The venue as the cell's results record it, so that it is asked in the same way again."""

    def __post_init__(self) -> None:
        # A node is sent the keys of its own venue, and of no other.
        own = {name: key for name, key in self.secrets.items() if name in self.venue.secret_names}
        object.__setattr__(self, "secrets", own)


@dataclass(frozen=True)
class BenchSpec:
    """What a player needs to play one job's conversations and record them."""

    code: BenchCode = field(repr=False)
    venue: str
    stamp: str
    """The venue's name and the cell's stamp, which are written into each shard."""
    max_calls: int
    max_idle: float
    share_draws: bool = False
    """The conversations of one unit and trial share their draws."""


class Item(NamedTuple):
    """One conversation to play. Its `number` is its place in the job."""

    number: int
    case: Case
    trial: int
    generation: int
    draws: Sequence[Draws] = ()
    """Stored replies for it to take before it asks, in the order in which to look."""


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
    sent_at: float
    """By the actor's clock. The next renewal gives it back; see `Lease`."""
    lease_valid: bool
    may_begin: Mapping[int, int]
    """For each shard, how many of its conversations are likely to have begun by the next one."""


@dataclass(frozen=True)
class ShardResult:
    """What has become of some of a shard's conversations since its last result."""

    content: bytes | None = None
    """The Parquet file of those that were played to an end, if there are any."""
    statuses: Mapping[int, Status] = field(default_factory=dict)
    """By `Item.number`."""
    raised: int = 0
    """How many ended in an exception in the bench."""
    answered: int = 0
    """How many asked the model and were scored."""
    rejection: str | None = None
    """The cause of one that was rejected."""
    returned: Sequence[int] = ()
    """Those that the actor has let go of, unplayed."""
    suspects: Mapping[int, int] = field(default_factory=dict)
    """Of those, the ones whose request the venue went down on, and how many times it did."""
    outage: Outage | None = None
    """The venue has gone down."""
    is_last: bool = True
