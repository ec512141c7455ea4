"""What the runner and the actors send each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from workers.bench import Case, Request
from workers.client.draws import Draws
from workers.client.errors import Fault
from workers.judges import Judge
from workers.loader import BenchCode
from workers.records import Completion, Status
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
    for_judges: bool = False
    """Its check also finds out whether the venue takes a schema, which a judge can do without."""
    rehearsal: bool = False
    """The venue is a stand-in, so the actor will be bound by its CPU."""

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
    roles: Sequence[str] = ()
    """Those that the bench may call, beside the one under test."""
    judges: Mapping[str, Judge] = field(default_factory=dict)


class Peer(Protocol):
    """An actor, as another actor calls it. A call that does not get through raises."""

    async def call(self, method: str, *arguments: object) -> Any: ...


@dataclass(frozen=True)
class RayPeer:
    """A `Peer` that is Ray's handle to an actor."""

    handle: Any

    async def call(self, method: str, *arguments: object) -> Any:
        return await getattr(self.handle, method).remote(*arguments)


@dataclass(frozen=True)
class Route:
    """Where one venue answers for one role."""

    role: str
    venue: str
    cap: int
    peer: Peer
    is_up: bool
    """Calls wait on one that is down, for as long as it is listed."""


@dataclass(frozen=True)
class Routes:
    """The venues of a job's other roles, by session id."""

    sequence: int = 0
    """These can overtake each other; the highest is the latest."""
    routes: Mapping[str, Route] = field(default_factory=dict)
    changes: int = 0
    """How often one of the venues has been found to be other than it was."""


@dataclass(frozen=True)
class RoleCall:
    """A conversation's request to the endpoint of another role."""

    id: str
    request: Request
    trial: int
    unit: str
    age: float
    """The seconds since its conversation began, as nodes' clocks need not agree."""


class RoleAnswer(NamedTuple):
    result: Completion | Fault
    outages: int = 0
    """If it ended for an outage, how often the venue went down on it."""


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
    """The cause of one that was rejected, and not by the venue of another role."""
    stop: str | None = None
    """The message of a `StopCell` that ended one."""
    returned: Sequence[int] = ()
    """Those that the actor has let go of, unplayed."""
    suspects: Mapping[int, int] = field(default_factory=dict)
    """Of those, the ones whose request the venue went down on, and how many times it did."""
    outage: Outage | None = None
    """The venue has gone down."""
    is_last: bool = True
