"""Carries out the scheduler's instructions on actors and on disk, and tells it what happened."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import structlog

from fleet.client.progress_file import clear_progress, write_progress
from fleet.cluster import Cluster
from fleet.errors import FleetError, remedy
from fleet.plan.work import Work
from fleet.protocol import Ended, Ending, Job, Notice, Progress
from fleet.runner.account import Account
from fleet.runner.active import BUDGET_SPENT, ActiveJob
from fleet.runner.link import Link, LinkLost
from fleet.runner.links import Links
from fleet.runner.seat import Stay, VenueSeat
from fleet.scheduler import Scheduler
from fleet.scheduler import messages as m
from fleet.store import locks
from fleet.store.cell import StoredCell
from workers.client.errors import REPORT_IT
from workers.node.messages import Outage, Played, Pulse
from workers.records import Status

WRITER_WAIT_SECONDS = 30.0

log = structlog.get_logger()


class Runner:
    def __init__(self, cluster: Cluster, on_progress: Callable[[Job, Progress], None]) -> None:
        self._scheduler = Scheduler()
        self._links = Links(cluster, self._on_pulse, self._on_loss)
        self._on_progress = on_progress
        self._jobs: dict[str, ActiveJob] = {}
        self._left_at: dict[str, float] = {}
        self._outcomes: dict[str, asyncio.Future[m.Outcome]] = {}

    async def play(
        self,
        job: Job,
        send: Callable[[Notice], None],
        withdrawn: asyncio.Future[Ending],
        loading: asyncio.Lock,
    ) -> Ended:
        """Play a job until it ends, or until `withdrawn` is given a reason.

        A command's jobs share `loading`, so that a small one cannot overtake a large one.
        """
        try:
            async with loading:
                writer, work = await asyncio.to_thread(_load, job)
            with writer:
                active = ActiveJob(job, work, self._account(job.account or job.folder), send)
                withdrawn.add_done_callback(lambda why: self._stop(active, why.result()))
                return await self._see_through(active)
        except (FleetError, OSError) as error:
            return Ended(job.key, "broken", _explain(error))

    async def keep_time(self) -> None:
        """Tick the scheduler and publish progress, for as long as the runner lives."""
        while True:
            self._handle(m.Tick(time.monotonic()))
            for active in list(self._jobs.values()):
                with self._guard(active):
                    if active.was_cancelled():
                        self._stop(active, "cancelled")
                    self._publish(active)
            await asyncio.sleep(1)

    async def release_idle_servers(self, idle_seconds: float = 0.0) -> None:
        """Let go of the servers that no job has wanted for this long."""

        def is_wanted(server: str) -> bool:
            recently = time.monotonic() < self._left_at.get(server, 0.0) + idle_seconds
            return recently or any(seat.venue.server == server for _, seat in self._seats())

        await self._links.close(keep=is_wanted)

    async def _see_through(self, active: ActiveJob) -> Ended:
        key = active.job.key
        self._jobs[key] = active
        self._outcomes[key] = asyncio.get_running_loop().create_future()
        try:
            self._handle(m.Tick(time.monotonic()))
            self._handle(active.for_scheduler())
            outcome = await self._outcomes[key]
            for probe in active.probes:
                probe.cancel()
            await asyncio.gather(*active.tasks, return_exceptions=True)
            await asyncio.gather(*(self._leave(active, seat) for seat in active.seats.values()))
            self._publish(active)
            clear_progress(active.work.cell)
            return active.ended(outcome)
        finally:
            del self._jobs[key], self._outcomes[key]
            self._left_at |= {
                venue.server: time.monotonic() for venue in active.job.venues.values()
            }

    def _account(self, folder: Path) -> Account:
        for other in self._jobs.values():
            if (other.job.account or other.job.folder) == folder:
                other.account.read_budget()
                return other.account
        return Account(StoredCell(folder))

    def _handle(self, event: m.Event) -> None:
        for instruction in self._scheduler.handle(event):
            if isinstance(instruction, m.Finish):
                self._outcomes[instruction.job].set_result(instruction.outcome)
                continue
            active = self._jobs[instruction.seat.job]
            seat = active.seats[instruction.seat.venue]
            match instruction:
                case m.Probe():
                    probe = self._spawn(active, self._probe(active, seat))
                    active.probes.add(probe)
                    probe.add_done_callback(active.probes.discard)
                case m.Start():
                    self._spawn(active, self._play(active, seat, seat.stay, instruction))
                case m.Cancel():
                    self._spawn(active, self._halt(seat.stay))

    def _spawn(self, active: ActiveJob, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def guarded() -> None:
            with self._guard(active):
                await work

        task = asyncio.create_task(guarded())
        active.tasks.add(task)
        task.add_done_callback(active.tasks.discard)
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        return task

    @contextmanager
    def _guard(self, active: ActiveJob) -> Iterator[None]:
        """A full disk, or any other surprise, stops the job that met it and no other."""
        try:
            yield
        except Exception as error:
            log.exception("job broken", job=active.job.key)
            self._stop(active, "broken", _explain(error))

    def _stop(self, active: ActiveJob, ending: Ending, why: str = "") -> None:
        if not active.stop and self._jobs.get(active.job.key) is active:
            active.stop = ending, why
            self._handle(m.JobWithdrawn(active.job.key))

    async def _probe(self, active: ActiveJob, seat: VenueSeat) -> None:
        try:
            link = await self._links.to(seat.venue)
            if not seat.stay or seat.stay.link is not link:
                seat.tabs.append(active.account.open(active.work.cell, seat.name))
                seat.stay, seat.collected = Stay(link, seat.tabs[-1]), 0
            answer = await link.call("check", active.order(seat, seat.stay))
        except LinkLost as loss:
            answer = Outage(str(loss))
        if seat.state == "out":
            return
        if outage := answer if isinstance(answer, Outage) else active.admit(seat, answer):
            self._lose(active, seat, outage)
        else:
            self._handle(m.SeatReady(m.Seat(active.job.key, seat.name)))

    async def _play(
        self, active: ActiveJob, seat: VenueSeat, stay: Stay | None, start: m.Start
    ) -> None:
        assert stay, "the scheduler starts shards only on a seat that has passed its check"
        ended = m.ShardEnded(start.shard)
        seat.shards += 1
        with self._guard(active):
            active.record(seat, stay, stay.tab.report)
            try:
                items = active.work.items(start.items)
                await stay.link.call("accept", stay.tab.id, start.shard, items)
                self._handle(m.ShardDrained(start.shard))
                played: Played = await stay.link.call("collect", start.shard)
                # A conversation can bring down a model server as well as an actor.
                blame: Status | None = "failed" if _went_down(active, played) else None
            except LinkLost as loss:
                played = Played(None, {}, Counter(), stay.tab.report, Outage(str(loss)))
                blame = "rejected" if loss.crashed else None
            if blame and start.last_chance:
                played = active.work.condemn(start.items[0], seat.name, blame, played)
            if played.outage and seat.stay is stay and seat.state == "up":
                self._lose(active, seat, played.outage)
            await self._commit(active, seat, stay, played)
            ended = m.ShardEnded(start.shard, played.statuses.keys(), crashed=bool(blame))
        seat.shards -= 1
        if seat.state == "out" and not seat.shards:
            self._spawn(active, self._leave(active, seat))
        self._handle(ended)

    async def _commit(self, active: ActiveJob, seat: VenueSeat, stay: Stay, played: Played) -> None:
        # The ledger comes first, so that it never shows less than the shards hold.
        active.record(seat, stay, played.report)
        if played.content:
            await asyncio.to_thread(active.work.cell.commit, played.content)
            seat.count(played)
            active.work.count(played)
            if fault := active.work.bench_fault():
                self._stop(active, "bench", fault)
            elif seat.rejects_everything and played.refusal and active.has_other_venue(seat):
                cause = f"it rejects all that it is asked ({played.refusal}). See --redo rejected"
                self._lose(active, seat, Outage(cause, for_good=True))

    async def _halt(self, stay: Stay | None) -> None:
        with suppress(LinkLost):
            if stay:
                await stay.link.call("halt", stay.tab.id)

    async def _leave(self, active: ActiveJob, seat: VenueSeat) -> None:
        """Close the seat's stay, and settle its allowance."""
        with self._guard(active), suppress(LinkLost):
            stay = seat.stay
            if stay and stay.link.started:
                if report := await stay.link.call("close", stay.tab.id):
                    active.record(seat, stay, report)
                    stay.tab.settle(report)
                seat.stay = None

    def _lose(self, active: ActiveJob, seat: VenueSeat, outage: Outage) -> None:
        active.lose(seat, outage)
        if outage.for_good and not seat.shards:
            self._spawn(active, self._leave(active, seat))
        self._handle(m.SeatLost(m.Seat(active.job.key, seat.name), outage.for_good))

    def _on_pulse(self, link: Link, pulse: Pulse) -> Mapping[str, Decimal]:
        grants = {}
        for active, seat in self._seats():
            stay = seat.stay
            if stay and stay.link is link and stay.tab.id in pulse.reports:
                with self._guard(active):
                    active.record(seat, stay, pulse.reports[stay.tab.id])
                    if total := stay.tab.top_up():
                        grants[stay.tab.id] = total
                    elif stay.tab.exhausted and seat.state != "out":
                        self._lose(active, seat, BUDGET_SPENT)
        return grants

    def _on_loss(self, link: Link, loss: LinkLost) -> None:
        for active, seat in self._seats():
            if seat.stay and seat.stay.link is link and seat.state == "up":
                self._lose(active, seat, Outage(str(loss)))

    def _seats(self) -> list[tuple[ActiveJob, VenueSeat]]:
        return [(active, seat) for active in self._jobs.values() for seat in active.seats.values()]

    def _publish(self, active: ActiveJob) -> None:
        progress = active.progress()
        write_progress(active.work.cell, progress)
        self._on_progress(active.job, progress)


def _load(job: Job) -> tuple[ExitStack, Work]:
    """What is left to play, and the lock that lets this runner alone write it."""
    cell = StoredCell(job.folder)
    lock = locks.acquire(cell.lock_path("writer"), wait=WRITER_WAIT_SECONDS)
    if lock is None:
        raise FleetError("another runner is still writing to it.")
    with ExitStack() as held:
        held.enter_context(lock)
        clear_progress(cell)
        work = Work(job)
        return held.pop_all(), work


def _went_down(active: ActiveJob, played: Played) -> bool:
    return bool(played.outage and not played.outage.for_good and not active.stop)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError):
        what = f"its results cannot be written ({error.strerror}). What was committed is whole."
        return f"{what} {remedy(error)}"
    return (
        str(error) if isinstance(error, FleetError) else f"the runner met {error!r}. {REPORT_IT}."
    )
