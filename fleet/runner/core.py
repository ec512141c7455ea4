"""The runner, apart from its socket and its process."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fleet.cluster import Cluster
from fleet.errors import FleetError
from fleet.plan.work import Work
from fleet.protocol import Ended, Job, LockHolder, Progress, Progressed, Task
from fleet.runner.actors import ActorPool
from fleet.runner.admission import admit_by_parity
from fleet.runner.budget import Account
from fleet.runner.identity import identify
from fleet.runner.jobs import RunningJob, explain
from fleet.runner.metrics.live import LiveMetrics
from fleet.runner.notices import Emit
from fleet.runner.rules import watch_rules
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


class Runner:
    """Plays every client's jobs through one scheduler, so that they share each server's cap."""

    def __init__(self, cluster: Cluster, metrics: LiveMetrics, socket: str) -> None:
        """`socket` is the name under which other commands can reach this runner."""
        self._scheduler = Scheduler()
        self._actors = ActorPool(cluster)
        self._metrics = metrics
        self._socket = socket
        self._jobs: dict[str, tuple[RunningJob, Emit]] = {}
        self._accounts: dict[Path | None, Account] = {}
        self._account_users: Counter[Path | None] = Counter()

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
                with self._actors.reserved(task.venue), self._account(task.parent) as account:
                    ended = await identify(task, self._actors, account, self._metrics, emit, stop)
        except (FleetError, OSError) as error:
            ended = Ended(key=task.key, ending="broken", why=explain(error))
        self._metrics.end(task, ended.ending)
        emit(ended)
        return ended

    def progress(self) -> dict[str, Progress]:
        """Of the jobs that are in the scheduler's queue, by key."""
        return {key: job.progress() for key, (job, _) in self._jobs.items() if job.assignments}

    async def _play(
        self, job: Job, emit: Emit, stop: asyncio.Future[Ending], loading: asyncio.Lock
    ) -> Ended:
        async with loading:
            held, work = await asyncio.to_thread(self._load, job)
        with held:
            account = held.enter_context(self._account(job.parent or job.folder))
            running = RunningJob(job, work, account, self._actors, self._schedule, emit)
            self._jobs[job.key] = running, emit
            held.callback(self._jobs.pop, job.key)
            stop.add_done_callback(lambda _: running.stop(stop.result()))
            self._begin(running, emit)
            ended = await running.end()
            self._publish(running, emit)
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
            running.spawn(self._admit(running, emit), cancellable=True)
        if not running.job.parent:
            running.spawn(watch_rules(running))

    async def _admit(self, running: RunningJob, emit: Emit) -> None:
        await running.draws.open()
        if running.job.require_parity:
            await admit_by_parity(running, self.run_task, emit)
        else:
            running.add_venues(running.job.venues)

    @contextmanager
    def _account(self, folder: Path | None) -> Iterator[Account]:
        """A cell and its slices share one account while any of them is running."""
        if self._account_users[folder]:
            self._accounts[folder].read_budget()
        else:
            self._accounts[folder] = Account(StoredCell(folder) if folder else None)
        self._account_users[folder] += 1
        try:
            yield self._accounts[folder]
        finally:
            self._account_users[folder] -= 1
            if not self._account_users[folder]:
                del self._accounts[folder], self._account_users[folder]

    def _schedule(self, event: m.Event) -> None:
        for instruction in self._scheduler.handle(event):
            if isinstance(instruction, m.FinishJob):
                self._jobs[instruction.job][0].finished.set_result(instruction.ending)
            else:
                self._jobs[instruction.assignment.job][0].carry_out(instruction)

    async def _tick(self) -> None:
        while True:
            self._schedule(m.Tick(now()))
            for running, emit in list(self._jobs.values()):
                self._publish(running, emit)
            await asyncio.sleep(TICK_SECONDS)

    def _publish(self, running: RunningJob, emit: Emit) -> None:
        if running.assignments:
            with running.guard():
                running.sample()
                progress = running.progress()
                self._metrics.update(running.job, progress)
                emit(Progressed(key=running.job.key, progress=progress))

    async def _release_idle_actors(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await self._actors.close_idle(IDLE_ACTOR_SECONDS)
