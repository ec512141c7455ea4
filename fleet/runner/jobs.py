"""A job while the runner holds it: the scheduler's instructions for it, carried out."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import structlog

from fleet.errors import FleetError, remedy
from fleet.plan.work import Work
from fleet.protocol import Ended, Job
from fleet.runner.actors import ActorLost, ActorPool
from fleet.runner.budget import Account
from fleet.runner.notices import Emit, Notices, labelled
from fleet.runner.sessions import BUDGET_SPENT, RemoteSession
from fleet.runner.tasks import JobTasks
from fleet.runner.venues import JobVenues
from fleet.scheduler import messages as m
from fleet.scheduler.messages import Assignment, Ending
from workers.bench import UNDER_TEST
from workers.client.errors import REPORT_IT
from workers.clock import now
from workers.node.messages import Outage, ShardResult
from workers.records import Status

log = structlog.get_logger()


class RunningJob:
    """Sends one job's shards to its `venues`, commits what comes back, and says how it ended.

    It decides none of that: the scheduler's instructions come in through `carry_out`, and what
    happened goes back through `schedule`. An error in its `tasks` stops this job and no other.
    """

    def __init__(
        self,
        job: Job,
        work: Work,
        account: Account,
        actors: ActorPool,
        schedule: Callable[[m.Event], None],
        emit: Emit,
    ) -> None:
        self.work = work
        self.notices = Notices(job.key, work.cell, emit)
        self.tasks = JobTasks(self._break)
        self.finished: asyncio.Future[Ending] = asyncio.Future()
        """Resolves when the job holds no shard and will start no more."""
        self.venues = JobVenues(
            job, work, account, actors, schedule, self.notices, self.tasks, self.finished
        )
        self.venues_changed = asyncio.Event()
        """Set when `change` brings venues that have yet to be admitted, or alters their slices."""
        self._schedule = schedule
        self._storing = asyncio.Lock()
        self._stopped: Ended | None = None
        self.notices.log("taken by a runner", pid=os.getpid(), goal=work.goal, done=work.committed)
        for warning in work.warnings:
            self.notices.send(warning, "warning")

    @property
    def job(self) -> Job:
        return self.venues.job

    @property
    def is_queued(self) -> bool:
        """Whether the scheduler has been given it, which takes a venue that may play."""
        return bool(self.venues.assignments)

    def add_venues(self, names: Iterable[str]) -> None:
        """Let these venues play. The first call puts the job in the scheduler's queue."""
        if self._stopped or self.finished.done():
            return
        was_queued, added = self.is_queued, self.venues.assign(names)
        self._schedule(m.Tick(now()))
        for event in map(m.VenueAdded, added) if was_queued else [self._as_added(added)]:
            self._schedule(event)

    def change(self, job: Job) -> None:
        """Go on as this job, which may have another rank, and other venues and keys.

        A venue that differs in more than its cap is removed, and added as a new one.
        """
        before, admitted = self.job, self.venues.still_served(job)
        removed = self.venues.change(job)
        if self.is_queued:
            self._schedule(m.JobMoved(job.key, job.rank))
            self.add_venues(admitted if job.require_parity else job.venues)
        for assignment in removed:
            self._schedule(m.VenueRemoved(assignment))
        if not all(records.venues for records in self.venues.records.values()):
            self.stop(
                "stranded", causes=dict.fromkeys(before.every_venue - job.every_venue, m.REMOVED)
            )
        elif removed or job.venues != before.venues or (job != before and not self.is_queued):
            self.venues_changed.set()

    def stop(self, ending: Ending, why: str = "", causes: Mapping[str, str] | None = None) -> None:
        """Commit what is finished and end the job. The first reason given holds."""
        if self._stopped:
            return
        self._stopped = Ended(key=self.job.key, ending=ending, why=why, causes=dict(causes or {}))
        if self.finished.done():
            return
        if self.is_queued:
            self._schedule(m.JobStopped(self.job.key, ending))
        else:
            self.finished.set_result(ending)

    def carry_out(self, instruction: m.VenueInstruction) -> None:
        assignment = instruction.assignment
        match instruction:
            case m.CheckVenue():
                self.tasks.spawn(self.venues.check(assignment), cancellable=True)
            case m.StartShard():
                self.tasks.spawn(self._play(instruction, self.venues.session(assignment)))
            case m.Recall():
                self.tasks.spawn(self.venues.session(assignment).recall())
            case m.HaltShards(gently=gently):
                self.venues.halt(assignment, gently=gently)
            case m.Announce():
                self.venues.announce(assignment)

    async def end(self) -> Ended:
        """Wait for the job to finish, close its sessions and say how it ended."""
        with self.venues.reservations:
            ending = await self.finished
            await self.tasks.finish()
            self.venues.close()
            self.tasks.spawn(self._merge_parts(final=True))
            await self.tasks.finish()
            with self.tasks.guard():  # another role's last report comes only as its session closes
                await self.venues.end_broken_reuse()
        ended = self._ended(ending)
        if ended.ending == "done" and ended.identities:
            self.notices.name_latecomers(self.venues.assignments.values())
        self.notices.log(
            "ended", ending=ended.ending, why=ended.why or None, done=self.work.committed
        )
        return ended

    def _as_added(self, assignments: list[Assignment]) -> m.JobAdded:
        job, run = self.job, self.work.manifest.run
        return m.JobAdded(
            job.key,
            assignments,
            self.work.pending(),
            self.work.unit_starts(),
            shard_size=run.shard_size,
            rank=job.rank,
            gather=run.gather,
            patience=run.patience if job.patience is None else job.patience,
            fail_fast=job.fail_fast,
            whole_units=job.share_draws,
            waits_for_paused=not job.parent,
        )

    async def _play(self, start: m.StartShard, session: RemoteSession) -> None:
        on_drained = partial(self._schedule, m.ShardDrained(start.shard))
        on_result = partial(self._on_result, start, session)
        with self.tasks.guard():
            planned = await asyncio.to_thread(self.work.items, start.items)
            items = await self.venues.draws.attach(planned)
            await self.venues.send_routes(session)
            reaches_actor = session.actor.usable
            try:
                await session.play(start.shard, items, on_drained, on_result)
            except ActorLost as loss:
                begun = start.items[: session.actor.may_begin.get(start.shard)]
                suspects = dict.fromkeys(begun if loss.crashed and reaches_actor else (), 1)
                lost = ShardResult(
                    returned=start.items, suspects=suspects, outage=Outage(str(loss))
                )
                await self._on_result(start, session, lost, blame="rejected")
        self._schedule(m.ShardEnded(start.shard))
        self.venues.close_if_out(start.assignment)

    async def _on_result(
        self,
        start: m.StartShard,
        session: RemoteSession,
        result: ShardResult,
        blame: Status = "failed",
    ) -> None:
        """Commit a result. `blame` is the status of a suspect that it proves to be at fault."""
        assignment, left = start.assignment, start.crashes_left
        if outage := result.outage:
            if (
                left is not None
                and sum(result.suspects.values()) >= max(left, 1)
                and not self._stopped
            ):
                result = self.work.give_up_on(start.items[0], assignment.venue, blame, outage)
            if session is self.venues.session(assignment):
                self.venues.lose(assignment, outage)
        await self._commit(start, session, result)
        self._schedule(
            m.ShardAdvanced(start.shard, result.statuses, result.returned, result.suspects)
        )

    async def _commit(
        self, start: m.StartShard, session: RemoteSession, result: ShardResult
    ) -> None:
        assignment = start.assignment
        await self.venues.end_broken_reuse()
        if not result.content:
            return
        await self._store(result.content, is_whole=len(result.statuses) == len(start.items))
        session.count(result)
        self.work.count(result)
        if fault := self.work.bench_fault():
            self.stop("bench", fault)
        elif result.rejection and self.venues.rejects_everything(assignment):
            cause = f"it rejects all that it is asked ({result.rejection}). See --redo rejected"
            self.venues.lose(assignment, Outage(cause, permanent=True))

    async def _store(self, content: bytes, *, is_whole: bool) -> None:
        """Write a shard, or a part of one."""
        cell = self.work.cell
        async with self._storing:
            await asyncio.to_thread(cell.commit if is_whole else cell.commit_part, content)
        if not is_whole:
            with self.tasks.guard():  # the part counts, even if this fails
                await self._merge_parts(final=False)

    async def _merge_parts(self, *, final: bool) -> None:
        cell, shard_size = self.work.cell, self.work.manifest.run.shard_size
        async with self._storing:
            await asyncio.to_thread(cell.merge_parts, shard_size, final=final)

    def _break(self, error: Exception) -> None:
        log.error("job broken", job=self.job.key, exc_info=error)
        self.stop("broken", explain(error))

    def _ended(self, ending: Ending) -> Ended:
        assignments = self.venues.latest
        causes = {labelled(each): each.cause for each in assignments if each.cause}
        why = self.venues.lacking_role() if ending in ("unreachable", "stranded") else ""
        # A job whose last shard came in as it was stopped is done, unless its results are unsound.
        if self._stopped and (ending != "done" or self._stopped.ending in ("bench", "broken")):
            ending, why = self._stopped.ending, self._stopped.why
            causes |= self._stopped.causes
        elif ending != "done" and BUDGET_SPENT.cause in causes.values():
            ending = "budget"
        elif ending == "unreachable" and self.venues.any_changed:
            ending = "changed"
        return Ended(
            key=self.job.key,
            ending=ending,
            why=why,
            causes=causes,
            can_recover=any(each.state in ("down", "paused") for each in assignments),
            identities=self.venues.records[UNDER_TEST].identities,
        )


def explain(error: Exception) -> str:
    """Why a job is broken, for its user."""
    if isinstance(error, OSError):
        what = f"its results cannot be written ({error.strerror}). What was committed is whole."
        return f"{what} {remedy(error)}"
    if isinstance(error, FleetError):
        return str(error)
    return f"the runner met {error!r}. {REPORT_IT}."
