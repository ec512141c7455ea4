"""The scheduler's state, and how each event changes it."""

from __future__ import annotations

import heapq
import math
from bisect import insort
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from fleet.scheduler.backlog import Backlog
from fleet.scheduler.messages import (
    Cancel,
    Event,
    Finish,
    Instruction,
    JobAdded,
    JobWithdrawn,
    Outcome,
    Probe,
    Seat,
    SeatLost,
    SeatReady,
    ShardDrained,
    ShardEnded,
    Start,
    Tick,
)

LONGEST_PROBE_PAUSE = 8.0
MOST_PARTS_OF_A_SHARE = 8

Health = Literal["new", "ready", "down", "probing", "out"]


@dataclass(eq=False)
class _Server:
    seats: list[_Seat] = field(default_factory=list)
    """In the order of their jobs."""
    shards: int = 0
    draining: int | None = None
    """The shard that must drain before the server is given another."""
    isolating: bool = False


@dataclass(eq=False)
class _Seat:
    name: Seat
    job: _Job
    server: _Server
    cap: int
    health: Health = "new"
    played: int = 0
    losses: int = 0

    @property
    def weight(self) -> int:
        """Its claim on what is left: its cap at first, and then its proven speed."""
        return self.cap + self.played if self.health == "ready" else 0


@dataclass(eq=False)
class _Job:
    spec: JobAdded
    backlog: Backlog
    alone_since: float
    """When it last had a venue."""
    seats: dict[str, _Seat] = field(default_factory=dict)
    tally: dict[Health, int] = field(default_factory=dict)
    weight: int = 0
    shards: int = 0
    first_ready_at: float | None = None
    started: bool = False
    withdrawn: bool = False


class Scheduler:
    """Venues pull: a server gets its next shard when the last one has drained."""

    def __init__(self) -> None:
        self._now = 0.0
        self._jobs: dict[str, _Job] = {}
        self._servers: dict[str, _Server] = {}
        self._shards: dict[int, tuple[_Seat, Start]] = {}
        self._idle: dict[_Server, None] = {}  # a set that keeps its order
        self._probes: list[tuple[float, int, _Seat]] = []
        self._numbers = count()
        self._out: list[Instruction] = []

    def handle(self, event: Event) -> list[Instruction]:
        match event:
            case ShardDrained(shard):
                self._drained(shard)
            case ShardEnded():
                self._ended(event)
            case Tick(now):
                self._tick(now)
            case JobAdded():
                self._add(event)
            case JobWithdrawn(job) if job in self._jobs:
                self._withdraw(self._jobs[job])
            case SeatReady(Seat(job, venue)) if job in self._jobs:
                self._admit(self._jobs[job].seats[venue])
            case SeatLost(Seat(job, venue), for_good) if job in self._jobs:
                self._lose(self._jobs[job].seats[venue], for_good)
        instructions, self._out = self._out, []
        return instructions

    def _add(self, spec: JobAdded) -> None:
        job = self._jobs[spec.job] = _Job(spec, Backlog(spec.pending, spec.unit_starts), self._now)
        job.tally = {"new": len(spec.places), "ready": 0, "down": 0, "probing": 0, "out": 0}
        for place in spec.places:
            server = self._servers.setdefault(place.server, _Server())
            seat = _Seat(Seat(spec.job, place.venue), job, server, place.cap)
            job.seats[place.venue] = seat
            insort(server.seats, seat, key=lambda other: other.job.spec.rank)
            self._idle[server] = None
            if job.backlog:
                self._out.append(Probe(seat.name))
        self._review(job)

    def _withdraw(self, job: _Job) -> None:
        if not job.withdrawn:
            job.withdrawn = True
            self._out += [Cancel(s.name) for s in job.seats.values() if s.health == "ready"]
            self._review(job)
            self._feed_idle()

    def _admit(self, seat: _Seat) -> None:
        if seat.health in ("new", "probing"):
            self._set(seat, "ready")
            if seat.job.first_ready_at is None:
                seat.job.first_ready_at = self._now
            self._review(seat.job)
            self._feed(seat.server)

    def _lose(self, seat: _Seat, for_good: bool) -> None:
        if seat.health == "out" or (seat.health == "down" and not for_good):
            return
        if seat.health == "ready":
            seat.job.alone_since = self._now
            self._out.append(Cancel(seat.name))
        self._set(seat, "out" if for_good else "down")
        if not for_good:
            pause = min(2.0 ** min(seat.losses, 10), LONGEST_PROBE_PAUSE)
            heapq.heappush(self._probes, (self._now + pause, next(self._numbers), seat))
            seat.losses += 1
        self._review(seat.job)
        self._feed(seat.server)

    def _drained(self, shard: int) -> None:
        if shard in self._shards and (server := self._shards[shard][0].server).draining == shard:
            server.draining = None
            self._feed(server)

    def _ended(self, event: ShardEnded) -> None:
        seat, start = self._shards.pop(event.shard)
        job, server = seat.job, seat.server
        unplayed = set(start.items).difference(event.finished)
        job.backlog.give_back(unplayed, crashed=event.crashed)
        job.shards -= 1
        server.shards -= 1
        server.isolating = False
        if server.draining == event.shard:
            server.draining = None
        if played := len(start.items) - len(unplayed):
            seat.played += played
            seat.losses = 0
            job.weight += played if seat.health == "ready" else 0
        self._review(job)
        self._feed(server)
        if unplayed:
            self._feed_idle()

    def _tick(self, now: float) -> None:
        self._now = now
        for job in list(self._jobs.values()):
            self._review(job)
        while self._probes and self._probes[0][0] <= now:
            seat = heapq.heappop(self._probes)[2]
            if seat.health == "down" and not seat.job.withdrawn:
                self._set(seat, "probing")
                self._out.append(Probe(seat.name))

    def _set(self, seat: _Seat, health: Health) -> None:
        job = seat.job
        job.tally[seat.health] -= 1
        job.weight -= seat.weight
        seat.health = health
        job.tally[health] += 1
        job.weight += seat.weight

    def _review(self, job: _Job) -> None:
        """End the job if it is over, or start it if its venues have gathered."""
        if outcome := self._outcome(job):
            job.withdrawn = True
            del self._jobs[job.spec.job]
            for seat in job.seats.values():
                seat.server.seats.remove(seat)
            self._out.append(Finish(job.spec.job, outcome))
            self._feed_idle()
        elif not job.started and job.first_ready_at is not None:
            job.started = not job.tally["new"] or self._now >= job.first_ready_at + job.spec.gather
            if job.started:
                self._feed_idle()

    def _outcome(self, job: _Job) -> Outcome | None:
        if job.shards:
            return None
        if not job.backlog:
            return "done"
        if job.withdrawn:
            return "withdrawn"
        if job.tally["ready"] or job.tally["new"]:
            return None
        never_admitted = job.first_ready_at is None
        hopeless = job.tally["out"] == len(job.seats)
        waited = self._now >= job.alone_since + job.spec.patience
        if hopeless or waited or (never_admitted and job.spec.needs_venue_now):
            return "unreachable" if never_admitted else "stranded"
        return None

    def _feed_idle(self) -> None:
        for server in list(self._idle):
            self._feed(server)

    def _feed(self, server: _Server) -> None:
        if server.draining is not None or server.isolating:
            return
        seat = self._next_seat(server)
        # A suspect is played on an empty server, so that a crash can only be its own.
        if seat is None or (seat.job.backlog.has_suspects and server.shards):
            if server.seats:
                self._idle[server] = None
            else:
                self._idle.pop(server, None)
            return
        job, last_chance = seat.job, False
        if job.backlog.has_suspects:
            suspect, last_chance = job.backlog.take_suspect()
            items, server.isolating = [suspect], True
        else:
            items = job.backlog.take(_shard_size(seat))
        start = Start(next(self._numbers), seat.name, items, last_chance)
        self._shards[start.shard] = seat, start
        self._idle.pop(server, None)
        server.draining = start.shard
        server.shards += 1
        job.shards += 1
        self._out.append(start)

    def _next_seat(self, server: _Server) -> _Seat | None:
        """The earliest job that can use the server. One that is still arriving keeps its turn."""
        for seat in server.seats:
            if seat.job.backlog and not seat.job.withdrawn and seat.health in ("new", "ready"):
                return seat if seat.health == "ready" and seat.job.started else None
        return None


def _shard_size(seat: _Seat) -> int:
    """A part of the seat's share of what is left, so shards shrink and venues finish together.

    One unit may cost ten times the mean. The more venues would wait for it, the smaller the part.
    """
    job = seat.job
    parts = min(2 * job.tally["ready"], MOST_PARTS_OF_A_SHARE)
    part = math.ceil(len(job.backlog) * seat.weight / job.weight / parts)
    return min(job.spec.shard_size, max(part, seat.cap // 4))
