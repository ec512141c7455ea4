"""The runner, apart from its socket and its process."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from fleet.cluster import Cluster
from fleet.errors import FleetError
from fleet.plan.work import Work
from fleet.protocol import Change, Changed, Ended, Job, LockHolder, Progress, Progressed, Task
from fleet.runner.actors import ActorPool
from fleet.runner.admission import admit_by_parity
from fleet.runner.budget import Accounts
from fleet.runner.identity import identify
from fleet.runner.jobs import RunningJob, explain
from fleet.runner.metrics.live import LiveMetrics
from fleet.runner.notices import Emit
from fleet.runner.rules import watch_rules
from fleet.runner.tasks import cancel_all
from fleet.scheduler import Scheduler
from fleet.scheduler import messages as m
from fleet.scheduler.messages import Ending
from fleet.store import locks
from fleet.store.cell import StoredCell
from workers.clock import now

TICK_SECONDS = 1.0
WRITER_WAIT_SECONDS = 30.0
IDLE_ACTOR_SECONDS = 15.0
"""One job often follows another on the same servers, and an actor takes seconds to start."""


class _HeldJob(NamedTuple):
    running: RunningJob
    emit: Emit
    submitted: Job
    """As it was before any change. Its metrics go by this object."""


class Runner:
    """Plays every client's jobs through one scheduler, so that they share each server's cap."""

    def __init__(self, cluster: Cluster, metrics: LiveMetrics, socket: str) -> None:
        """`socket` is the name under which other commands can reach this runner."""
        self._scheduler = Scheduler()
        self._actors = ActorPool(cluster)
        self._metrics = metrics
        self._socket = socket
        self._jobs: dict[str, _HeldJob] = {}
        self._paused_until: dict[str, float] = {}
        self._accounts = Accounts()

    async def run(self) -> None:
        """Keep time, send progress and release idle actors, until cancelled."""
        await asyncio.gather(self._tick(), self._release_idle_actors())

    async def close(self) -> None:
        """Let go of every actor. No task may be running."""
        await self._actors.close_idle()

    async def run_task(
        self,
        task: Task,
        emit: Emit,
        stop: asyncio.Future[Ending],
        loading: asyncio.Lock | None = None,
    ) -> Ended:
        """Run a task until it ends, or until `stop` is given an ending. Its last event is `Ended`.

        Jobs that share `loading` are read from disk in turn, so that a small one cannot get to
        the venues ahead of a large one that was submitted before it.
        """
        try:
            if isinstance(task, Job):
                ended = await self._play(task, emit, stop, loading or asyncio.Lock())
            else:
                with self._actors.reserved(task.venue), self._accounts.of(task.parent) as account:
                    ended = await identify(task, self._actors, account, self._metrics, emit, stop)
        except (FleetError, OSError) as error:
            ended = Ended(key=task.key, ending="broken", why=explain(error))
        self._metrics.end(task, ended.ending)
        emit(ended)
        return ended

    def progress(self) -> dict[str, Progress]:
        """Of the jobs that are in the scheduler's queue, by key."""
        return {
            key: job.venues.progress() for key, (job, *_) in self._jobs.items() if job.is_queued
        }

    def pause(self, seconds: Mapping[str, float]) -> None:
        """Send nothing to these servers, each for so long, and end all other pauses."""
        self._paused_until = {server: now() + left for server, left in seconds.items()}
        self._apply_pauses()

    def change(self, change: Change) -> bool:
        """Whether it holds the job. Its client is told, so that a later runner gets the change."""
        if not (held := self._jobs.get(change.key)):
            return False
        running = held.running
        job = change.applied_to(running.job)
        if change.venues is not None and running.work.manifest.run.require_parity:
            has_rival = len(job.venues) > 1 or running.is_queued
            job = job.model_copy(update={"require_parity": job.require_parity or has_rival})
        if not running.finished.done():
            with running.tasks.guard():
                running.change(job)
            held.emit(Changed(key=job.key, job=job))
        return True

    def _apply_pauses(self) -> None:
        servers = frozenset(name for name, until in self._paused_until.items() if until > now())
        if servers != self._actors.paused:
            self._actors.set_paused(servers)
            self._schedule(m.ServersPaused(servers))

    async def _play(
        self, job: Job, emit: Emit, stop: asyncio.Future[Ending], loading: asyncio.Lock
    ) -> Ended:
        async with loading:
            held, work = await asyncio.to_thread(self._load, job)
        with held:
            account = held.enter_context(self._accounts.of(job.parent or job.folder))
            running = RunningJob(job, work, account, self._actors, self._schedule, emit)
            self._jobs[job.key] = _HeldJob(running, emit, job)
            held.callback(self._jobs.pop, job.key)
            stop.add_done_callback(lambda _: running.stop(stop.result()))
            self._begin(running, emit)
            ended = await running.end()
            self._publish(self._jobs[job.key])
            return ended

    def _load(self, job: Job) -> tuple[ExitStack, Work]:
        """The lock that lets this runner alone write the cell, and what is left to play."""
        cell = StoredCell(job.folder)
        if not (lock := locks.acquire(cell.lock_path("writer"), wait=WRITER_WAIT_SECONDS)):
            raise FleetError("another runner is still writing to it.")
        with ExitStack() as held:
            locks.write_holder(
                held.enter_context(lock), LockHolder(socket=self._socket, key=job.key).encode()
            )
            work = Work(cell, job.limit)
            return held.pop_all(), work

    def _begin(self, running: RunningJob, emit: Emit) -> None:
        # A cancel that came before the lock named this runner could not reach it.
        if running.work.manifest.order.state == "cancelled":
            running.stop("cancelled")
        else:
            running.tasks.spawn(self._admit(running, emit), cancellable=True)
        if not running.job.parent:
            running.tasks.spawn(watch_rules(running))

    async def _admit(self, running: RunningJob, emit: Emit) -> None:
        await running.venues.draws.open()
        while True:
            running.venues_changed.clear()
            admissions = []
            if running.job.require_parity:
                admitting = admit_by_parity(running, self.run_task, emit)
                admissions.append(running.tasks.spawn(admitting, cancellable=True))
            else:
                running.add_venues(running.job.venues)
            await running.venues_changed.wait()
            await cancel_all(admissions)

    def _schedule(self, event: m.Event) -> None:
        for instruction in self._scheduler.handle(event):
            if isinstance(instruction, m.FinishJob):
                self._jobs[instruction.job].running.finished.set_result(instruction.ending)
            else:
                self._jobs[instruction.assignment.job].running.carry_out(instruction)

    async def _tick(self) -> None:
        while True:
            self._schedule(m.Tick(now()))
            self._apply_pauses()
            for held in list(self._jobs.values()):
                self._publish(held)
            await asyncio.sleep(TICK_SECONDS)

    def _publish(self, held: _HeldJob) -> None:
        running, emit, submitted = held
        if running.is_queued:
            with running.tasks.guard():
                running.venues.sample()
                progress = running.venues.progress()
                self._metrics.update(submitted, progress)
                emit(Progressed(key=running.job.key, progress=progress))

    async def _release_idle_actors(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await self._actors.close_idle(IDLE_ACTOR_SECONDS)
