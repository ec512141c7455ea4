"""`require_parity`: a venue plays a cell only once its slice has matched the first venue's."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import IO

from fleet.analysis import PARITY_SLICE, Agreement, ParityPlay, Sandbox
from fleet.plan.cell import Plan
from fleet.probes.slices import SIZE, SliceStore
from fleet.protocol import Ended, JobEvent, Notice, Task
from fleet.runner.jobs import RunningJob
from fleet.runner.notices import Emit, describe_change
from fleet.runner.tasks import cancel_all
from fleet.scheduler.messages import PAUSED, Ending
from fleet.store import locks
from fleet.store.cases import ids, spread
from fleet.text import counted
from workers.bench import UNDER_TEST
from workers.clock import now

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 16.0

RunTask = Callable[[Task, Emit, asyncio.Future[Ending]], Awaitable[Ended]]


async def admit_by_parity(running: RunningJob, run_task: RunTask, emit: Emit) -> None:
    """Give the job each venue that matches its first, or stop it if none can play.

    It may be cancelled and called again, when the job's venues have changed.
    """
    plan = await asyncio.to_thread(Plan.stored_in, running.work.cell)
    with await _parity_lock(running):
        await _Admission(running, plan, run_task, emit).run()


async def _parity_lock(running: RunningJob) -> IO[bytes]:
    path = running.work.cell.lock_path("parity")
    if locks.is_held(path):
        running.notices.send("waiting for `fleet parity` to finish with its slice.")
    while not (lock := locks.acquire(path, wait=0)):  # noqa: ASYNC110 - another process holds it
        await asyncio.sleep(locks.BRIEF_SECONDS)
    return lock


class _Admission:
    """Has every venue play the parity slice, side by side, and compares each with the reference.

    The cell starts once every venue that is up has played. One that is down plays when it
    returns, and joins the cell then.
    """

    def __init__(self, running: RunningJob, plan: Plan, run_task: RunTask, emit: Emit) -> None:
        job = running.job
        ahead_of_cell = math.nextafter(job.rank, 0)
        self._slices = SliceStore(
            running.work.cell, plan, job.venues, job.role_venues, job.secrets, ahead_of_cell
        )
        self._cases = spread(plan.cases, SIZE)
        self._venues, self._records = job.venues, running.venues.records[UNDER_TEST]
        # One that is added to a running cell must match those that play, wherever it is listed.
        playing = [name for name in job.venues if name in running.venues]
        self._reference = next(iter(playing or job.venues))
        self._running, self._run_task, self._emit = running, run_task, emit
        self._trying = set(job.venues)
        self._down: set[str] = set()
        self._ended: dict[str, Ended] = {}
        """How each venue's latest attempt at its slice ended."""
        self._matches: dict[str, bool] = {}
        self._changed = asyncio.Event()

    async def run(self) -> None:
        size = counted(len(self._cases), "conversation")
        self._running.notices.send(
            f"require_parity: comparing each venue with {self._reference} on {size}."
        )
        tries = [
            self._running.tasks.spawn(self._try(each), cancellable=True) for each in self._venues
        ]
        try:
            while self._trying or self._changed.is_set():
                await self._changed.wait()
                self._changed.clear()
                await self._decide()
        finally:
            await cancel_all(tries)

    async def _try(self, venue: str) -> None:
        """Play a venue's slice to its end. One that is down is waited for, as the cell would."""
        running = self._running
        fail_fast = running.job.fail_fast and venue == self._reference
        patience = 0 if fail_fast else running.work.manifest.run.patience
        deadline, pause = now() + patience, FIRST_PAUSE_SECONDS
        while True:
            ended = self._ended[venue] = await self._update_slice(venue, fail_fast)
            if ended.ending == "done" or not ended.can_recover:
                break
            if PAUSED in ended.causes.values():
                deadline, pause = now() + patience + FIRST_PAUSE_SECONDS, FIRST_PAUSE_SECONDS
            elif now() >= deadline and not self._may_join_later(venue):
                break
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        self._trying.remove(venue)
        self._changed.set()

    def _may_join_later(self, venue: str) -> bool:
        reference_may_pass = self._is_done(self._reference) or self._reference in self._trying
        return self._running.is_queued or (venue != self._reference and reference_may_pass)

    async def _update_slice(self, venue: str, fail_fast: bool) -> Ended:
        changes = None
        if probe := self._slices.identity_probe(venue):
            ended = await self._run(probe)
            if (identity := ended.identities.get(venue)) is None:
                return ended
            if venue in self._down:
                self._on_event(
                    Notice(key="", text=f"{venue} is back.", kind="venue_back", venue=venue)
                )
            if cause := self._records.refusal(venue, identity):
                self._running.notices.send(*describe_change(venue, "out", cause), venue)
                return Ended(key=probe.key, ending="changed", causes={venue: cause})
            if changes := self._slices.changes(venue, identity):
                self._running.notices.send(changes)
        job = await asyncio.to_thread(
            self._slices.job,
            PARITY_SLICE,
            venue,
            self._cases,
            fresh=bool(changes),
            expected=self._records.get(venue),
            fail_fast=fail_fast,
        )
        return await self._run(job)

    async def _run(self, task: Task) -> Ended:
        """If this is cancelled, the task is stopped and what it finished is committed."""
        stop: asyncio.Future[Ending] = asyncio.Future()
        running = asyncio.ensure_future(self._run_task(task, self._on_event, stop))
        try:
            return await asyncio.shield(running)
        finally:
            stop.set_result("interrupted")
            await running

    def _on_event(self, event: JobEvent) -> None:
        """A slice's notices are told as the cell's own, and a venue's loss only once."""
        if not isinstance(event, Notice):
            self._emit(event)
            return
        is_loss = event.kind in ("venue_lost", "venue_away")
        if not is_loss or event.venue not in self._down:
            self._running.notices.send(event.text, event.kind, event.venue)
        if event.venue:
            (self._down.add if is_loss else self._down.discard)(event.venue)
            self._changed.set()

    async def _decide(self) -> None:
        trying, busy = set(self._trying), self._trying - self._down
        if self._reference in busy:
            return
        if await asyncio.to_thread(self._reference_is_usable):
            for venue in self._venues:
                if self._is_done(venue) and venue not in self._matches:
                    self._matches[venue] = venue == self._reference or await self._compare(venue)
        elif self._reference not in trying and not self._running.is_queued:
            self._give_up()
            return
        matching = [venue for venue in self._venues if self._matches.get(venue)]
        if matching and (self._running.is_queued or not busy):
            await self._admit(matching)
        elif not trying and not self._running.is_queued:
            self._give_up()

    def _reference_is_usable(self) -> bool:
        """The reference's slice is whole, and is of the venue as it is now or as it played here."""
        if self._is_done(self._reference):
            return True
        sliced = self._slices.parity_record(self._reference)
        played = self._records.get(self._reference)
        if not (sliced and played and sliced.identity == played.identity):
            return False
        with Sandbox() as sandbox:
            return self._open(sandbox, self._reference).count("true") == len(self._cases)

    async def _compare(self, venue: str) -> bool:
        def agreement() -> Agreement:
            with Sandbox() as sandbox:
                return self._open(sandbox, self._reference).agreement(self._open(sandbox, venue))

        found, notices = await asyncio.to_thread(agreement), self._running.notices
        if found.matches:
            notices.send(f"{venue} is in parity with {self._reference}: {found}.")
        else:
            text = f"{venue} is left out, as it did not match {self._reference}: {found}."
            notices.send(f"{text} `fleet parity` shows how.", "warning")
        return found.matches

    async def _admit(self, venues: list[str]) -> None:
        # What is let in is the venue that played the slice, not whatever has since taken its place.
        for venue in venues:
            if not self._records.get(venue) and (sliced := self._slices.parity_record(venue)):
                await self._records.set(venue, sliced)
        self._running.add_venues(venues)

    def _give_up(self) -> None:
        """No venue may play, so the cell ends as its reference's slice did."""
        ended = self._ended[self._reference]
        cause = f"{ended.problem}. Under require_parity the others must match it"
        self._running.stop(ended.ending, ended.why, {self._reference: cause})

    def _is_done(self, venue: str) -> bool:
        return venue in self._ended and self._ended[venue].ending == "done"

    def _open(self, sandbox: Sandbox, venue: str) -> ParityPlay:
        return ParityPlay(
            sandbox, venue, self._running.work.cell.slice(PARITY_SLICE, venue), ids(self._cases)
        )
