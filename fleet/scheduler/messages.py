"""What the scheduler hears, and what it orders.

A job's conversations are numbered in the order of its plan. The runner owes the scheduler one
`SeatReady` or `SeatLost` for each `Probe`, and one `ShardEnded` for each `Start`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Seat(NamedTuple):
    """One job on one venue."""

    job: str
    venue: str


class Place(NamedTuple):
    """A venue that a job may use. Venues on one server take turns at it."""

    venue: str
    server: str
    cap: int


@dataclass(frozen=True, slots=True)
class JobAdded:
    job: str
    places: Sequence[Place]
    pending: Sequence[range]
    unit_starts: Sequence[int] = ()
    """The number of each unit's first conversation, ascending."""
    shard_size: int = 96
    rank: float = 0.0
    """Lower goes first."""
    gather: float = 10.0
    """How long the first venue waits for the others, so that a small job is shared too."""
    patience: float = 600.0
    needs_venue_now: bool = False
    """Give up at once if no venue passes its first check."""


@dataclass(frozen=True, slots=True)
class JobWithdrawn:
    job: str


@dataclass(frozen=True, slots=True)
class SeatReady:
    seat: Seat


@dataclass(frozen=True, slots=True)
class SeatLost:
    seat: Seat
    for_good: bool = False


@dataclass(frozen=True, slots=True)
class ShardDrained:
    """The server has begun nearly all of this shard, and its slots will soon empty."""

    shard: int


@dataclass(frozen=True, slots=True)
class ShardEnded:
    shard: int
    finished: Collection[int] = ()
    """Those of its conversations that are now committed."""
    crashed: bool = False
    """The actor or the server went down while it held the shard."""


@dataclass(frozen=True, slots=True)
class Tick:
    now: float


Event = JobAdded | JobWithdrawn | SeatReady | SeatLost | ShardDrained | ShardEnded | Tick


@dataclass(frozen=True, slots=True)
class Probe:
    seat: Seat


@dataclass(frozen=True, slots=True)
class Start:
    shard: int
    seat: Seat
    items: Sequence[int]
    last_chance: bool = False
    """It holds one conversation, which has crashed alone before. If it does so again, the runner
    gives up on it and reports it finished."""


@dataclass(frozen=True, slots=True)
class Cancel:
    """Stop this seat's shards, which end with what they have finished."""

    seat: Seat


Outcome = Literal["done", "withdrawn", "unreachable", "stranded"]


@dataclass(frozen=True, slots=True)
class Finish:
    """The job is forgotten. `unreachable`: no venue ever let it in. `stranded`: none is left."""

    job: str
    outcome: Outcome


Instruction = Probe | Start | Cancel | Finish
