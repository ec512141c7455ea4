"""The scheduler's state, and how each event changes it."""

from __future__ import annotations

import heapq
import math
from bisect import insort
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from fleet.scheduler import messages as m
from fleet.scheduler.backlog import Backlog
from fleet.scheduler.messages import Assignment, Ending, VenueState

LONGEST_CHECK_PAUSE = 8.0
MOST_PARTS_OF_A_SHARE = 8


@dataclass(eq=False)
class _Server:
    assignments: list[Assignment] = field(default_factory=list)
    """In the order of their jobs."""
    shards: int = 0
    draining: int | None = None
    """The shard that must drain before the server is given another."""
    isolating: bool = False
    """It is playing a suspect, and takes nothing else."""


@dataclass(eq=False)
class _QueuedJob:
    spec: m.JobAdded
    backlog: Backlog
    last_had_venue: float
    assignments: list[Assignment] = field(default_factory=list)
    states: Counter[VenueState] = field(default_factory=Counter)
    weight: int = 0
    """Like `states`, a sum over its assignments, kept so that no event has to visit them all."""
    shards: int = 0
    first_up_at: float | None = None
    started: bool = False
    stopped: Ending | None = None


class Scheduler:
    """Decides which venue plays which conversations, and when a job is over.

    It has no clock and does no I/O. Venues pull work: a server is given its next shard when the
    last one has drained, from the earliest job that can use it.
    """

    def __init__(self) -> None:
        self._now = 0.0
        self._jobs: dict[str, _QueuedJob] = {}
        self._servers: dict[str, _Server] = {}
        self._shards: dict[int, m.StartShard] = {}
        self._idle: dict[_Server, None] = {}  # a set that keeps its order
        self._checks_due: list[tuple[float, int, Assignment]] = []
        self._numbers = count()
        self._instructions: list[m.Instruction] = []

    def handle(self, event: m.Event) -> list[m.Instruction]:
        """Apply an event, and return what the runner must now do, in order."""
        match event:
            case m.ShardDrained(shard):
                self._shard_drained(shard)
            case m.ShardEnded():
                self._shard_ended(event)
            case m.Tick(now):
                self._tick(now)
            case m.JobAdded():
                self._add_job(event)
            case m.JobStopped(job, ending) if job in self._jobs:
                self._stop_job(self._jobs[job], ending)
            case m.VenueAdded(assignment) if self._is_active(assignment):
                self._add_venue(assignment)
            case m.CheckPassed(assignment) if self._is_active(assignment):
                self._bring_up(assignment)
            case m.CheckFailed(assignment, cause, permanent) if self._is_active(assignment):
                self._take_down(assignment, cause, permanent)
            # For a venue that is not up, a check is under way or due, and will decide.
            case m.VenueLost(assignment, cause, permanent) if self._is_active(assignment) and (
                permanent or assignment.state == "up"
            ):
                self._take_down(assignment, cause, permanent)
        instructions, self._instructions = self._instructions, []
        return instructions

    def _is_active(self, assignment: Assignment) -> bool:
        job = self._jobs.get(assignment.job)
        return job is not None and not job.stopped and assignment.state != "out"

    def _add_job(self, spec: m.JobAdded) -> None:
        backlog = Backlog(spec.pending, spec.unit_starts)
        job = self._jobs[spec.job] = _QueuedJob(spec, backlog, self._now)
        for assignment in spec.assignments:
            self._add_venue(assignment)
        self._advance(job)

    def _add_venue(self, assignment: Assignment) -> None:
        job = self._jobs[assignment.job]
        job.assignments.append(assignment)
        job.states[assignment.state] += 1
        server = self._servers.setdefault(assignment.server, _Server())
        insort(server.assignments, assignment, key=lambda each: self._jobs[each.job].spec.rank)
        self._idle[server] = None
        if job.backlog or job.shards:
            self._instructions.append(m.CheckVenue(assignment))

    def _stop_job(self, job: _QueuedJob, ending: Ending) -> None:
        if not job.stopped:
            job.stopped = ending
            self._instructions += [m.HaltShards(a) for a in job.assignments if a.state == "up"]
            self._advance(job)
            self._feed_idle()

    def _bring_up(self, assignment: Assignment) -> None:
        job = self._jobs[assignment.job]
        if assignment.state == "down":
            self._instructions.append(m.Announce(assignment))
        _set_state(job, assignment, "up", None)
        if job.first_up_at is None:
            job.first_up_at = self._now
        self._advance(job)
        self._feed(self._servers[assignment.server])

    def _take_down(self, assignment: Assignment, cause: str, permanent: bool) -> None:
        job = self._jobs[assignment.job]
        state: VenueState = "out" if permanent else "down"
        if assignment.state == "up":
            job.last_had_venue = self._now
            self._instructions.append(m.HaltShards(assignment))
        if assignment.state != state:
            self._instructions.append(m.Announce(assignment))
        _set_state(job, assignment, state, cause)
        if not permanent:
            pause = min(2.0 ** min(assignment.losses, 10), LONGEST_CHECK_PAUSE)
            heapq.heappush(self._checks_due, (self._now + pause, next(self._numbers), assignment))
            assignment.losses += 1
        self._advance(job)
        self._feed(self._servers[assignment.server])

    def _shard_drained(self, shard: int) -> None:
        if start := self._shards.get(shard):
            server = self._servers[start.assignment.server]
            if server.draining == shard:
                server.draining = None
                self._feed(server)

    def _shard_ended(self, event: m.ShardEnded) -> None:
        start = self._shards.pop(event.shard)
        assignment = start.assignment
        job, server = self._jobs[assignment.job], self._servers[assignment.server]
        unplayed = set(start.items).difference(event.finished)
        job.backlog.give_back(unplayed, crashed=event.crashed)
        for holder in (job, server, assignment):
            holder.shards -= 1
        server.isolating = False
        if server.draining == event.shard:
            server.draining = None
        if played := len(start.items) - len(unplayed):
            assignment.played += played
            assignment.losses = 0
            job.weight += played if assignment.state == "up" else 0
        self._advance(job)
        self._feed(server)
        if unplayed:
            self._feed_idle()

    def _tick(self, now: float) -> None:
        self._now = now
        for job in list(self._jobs.values()):
            self._advance(job)
        while self._checks_due and self._checks_due[0][0] <= now:
            assignment = heapq.heappop(self._checks_due)[2]
            if self._is_active(assignment):
                self._instructions.append(m.CheckVenue(assignment))

    def _advance(self, job: _QueuedJob) -> None:
        """Finish the job if it is over, or start it if it has waited enough for its venues."""
        if ending := self._ending(job):
            del self._jobs[job.spec.job]
            for assignment in job.assignments:
                self._servers[assignment.server].assignments.remove(assignment)
            # A later job may have the same name, and must not inherit these.
            self._checks_due = [due for due in self._checks_due if due[2].job != job.spec.job]
            heapq.heapify(self._checks_due)
            self._instructions.append(m.FinishJob(job.spec.job, ending))
            self._feed_idle()
        elif not job.started and job.first_up_at is not None:
            waited = self._now >= job.first_up_at + job.spec.gather
            job.started = waited or not job.states["checking"]
            if job.started:
                self._feed_idle()

    def _ending(self, job: _QueuedJob) -> Ending | None:
        if job.shards:
            return None
        if not job.backlog:
            return "done"
        if job.stopped:
            return job.stopped
        if job.states["up"] or job.states["checking"]:
            return None
        never_up = job.first_up_at is None
        waited = self._now >= job.last_had_venue + job.spec.patience
        if waited or not job.states["down"] or (never_up and job.spec.needs_venue_now):
            return "unreachable" if never_up else "stranded"
        return None

    def _feed_idle(self) -> None:
        for server in list(self._idle):
            self._feed(server)

    def _feed(self, server: _Server) -> None:
        """Give the server a shard, if it is ready for one and a job has one for it."""
        if server.draining is not None or server.isolating:
            return
        assignment = self._next_assignment(server)
        # A suspect is played on an empty server, so that a crash can only be its own.
        if not assignment or (self._jobs[assignment.job].backlog.has_suspects and server.shards):
            if server.assignments:
                self._idle[server] = None
            else:
                self._idle.pop(server, None)
            return
        job, last_chance = self._jobs[assignment.job], False
        if job.backlog.has_suspects:
            suspect, last_chance = job.backlog.take_suspect()
            items, server.isolating = [suspect], True
        else:
            items = job.backlog.take(_shard_size(job, assignment))
        start = m.StartShard(assignment, next(self._numbers), items, last_chance)
        self._shards[start.shard] = start
        self._idle.pop(server, None)
        server.draining = start.shard
        for holder in (job, server, assignment):
            holder.shards += 1
        self._instructions.append(start)

    def _next_assignment(self, server: _Server) -> Assignment | None:
        """The earliest job that can use the server. One that has yet to start keeps its turn."""
        for assignment in server.assignments:
            job = self._jobs[assignment.job]
            if job.backlog and not job.stopped and assignment.state in ("checking", "up"):
                return assignment if assignment.state == "up" and job.started else None
        return None


def _weight(assignment: Assignment) -> int:
    """Its claim on what is left of its job: its cap at first, and then its proven speed."""
    return assignment.cap + assignment.played if assignment.state == "up" else 0


def _set_state(
    job: _QueuedJob, assignment: Assignment, state: VenueState, cause: str | None
) -> None:
    job.states[assignment.state] -= 1
    job.weight -= _weight(assignment)
    assignment.state, assignment.cause = state, cause
    job.states[state] += 1
    job.weight += _weight(assignment)


def _shard_size(job: _QueuedJob, assignment: Assignment) -> int:
    """A part of the venue's share of what is left, so shards shrink and venues finish together.

    One unit may cost ten times the mean. The more venues would wait for it, the smaller the part.
    """
    parts = min(2 * job.states["up"], MOST_PARTS_OF_A_SHARE)
    part = math.ceil(len(job.backlog) * _weight(assignment) / job.weight / parts)
    return min(job.spec.shard_size, max(part, assignment.cap // 4))
