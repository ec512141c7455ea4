"""Plays shards on one server. A plain class, which the head wraps as a Ray actor."""

from __future__ import annotations

import asyncio
import gc
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path

from workers.blame import blame
from workers.client.errors import REPORT_IT, VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.conversation import plays_in_thread
from workers.node.lease import Lease
from workers.node.messages import Checked, Item, Outage, Played, Pulse, Report, StayOrder
from workers.node.stay import Batch, Stay
from workers.node.version import REAL_HOME, source_version
from workers.records import Conversation

GRACE_SECONDS = 2.0
"""How long a halt waits for requests on the wire, whose tokens would otherwise be unknown."""
CONVERSATIONS_PER_SLOT = 32
"""Many conversations may wait on one shared request, so far more are live than there are slots."""
LEAST_ROOM = 512
"""However low the cap: while reuse is on trial, most of the live ones wait for its verdict."""
THREADS_PER_SLOT = 8
SWITCH_SECONDS = 0.0005
"""The event loop waits this long for a harness's threads at each socket, with slots empty."""
YOUNG_OBJECTS = 20_000
"""Between collections. At Python's default, live conversations are walked again and again."""


class Actor:
    """`renew` runs on a thread of its own, so a busy event loop does not cost the lease."""

    def __init__(self, lease: int) -> None:
        if REAL_HOME in os.environ:
            os.environ["HOME"] = os.environ[REAL_HOME]
        self._lease = Lease(lease)
        self._gate = Limiter(1)
        self._stays: dict[str, Stay] = {}
        self._closed: set[str] = set()
        self._batches: dict[int, Batch] = {}
        self._backlog: deque[tuple[Batch, Item]] = deque()
        self._live = 0
        self._wake = asyncio.Event()
        self._drained = asyncio.Event()
        self._turned_at = time.monotonic()
        self._gate.on_change = self._wake.set

    async def start(self) -> str:
        """Begin to serve, and say which version of fleet this node has."""
        gc.set_threshold(YOUNG_OBJECTS)
        sys.setswitchinterval(SWITCH_SECONDS)
        self._scratch = Path(tempfile.mkdtemp(prefix="fleet-benches-"))
        self._loop = asyncio.get_running_loop()
        self._chores = [asyncio.create_task(self._pump()), asyncio.create_task(self._watch())]
        return source_version()

    async def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        shutil.rmtree(self._scratch, ignore_errors=True)

    async def renew(self, lease: int, grants: Mapping[str, Decimal]) -> Pulse | None:
        """Extend the lease and raise allowances. `None` if the lease has already run out."""
        if not self._lease.renew(lease):
            return None
        if grants:
            self._loop.call_soon_threadsafe(self._grant, grants)
        reports = {name: stay.report() for name, stay in self._stays.copy().items()}
        return Pulse(reports, self._gate.in_flight, time.monotonic() - self._turned_at)

    async def check(self, order: StayOrder) -> Checked | Outage:
        """Open the stay if it is new, and see that its venue gives a real completion."""
        if order.id not in self._stays:
            try:
                bench = await asyncio.to_thread(order.code.load, self._scratch)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - a bench may raise anything
                cause = (
                    f"the bench does not load on its node ({blame(error)}). Install there what it "
                    "imports, and name each file that it reads in `instrument` or `agent`"
                )
                return Outage(cause, for_good=True)
            if order.id in self._closed:
                return Outage("its job has ended", for_good=True)
            self._stays[order.id] = Stay(order, bench, self._gate, self._lease)
            self._fit_cap()
        stay = self._stays[order.id]
        if stay.batches:
            await self.halt(order.id)
        checking = asyncio.create_task(stay.check())
        stay.tasks.add(checking)
        await asyncio.wait([checking])
        stay.tasks.discard(checking)
        return Outage("its check was cut short") if checking.cancelled() else checking.result()

    async def accept(self, stay_id: str, shard: int, items: Sequence[Item]) -> None:
        """Take a shard, and return when it is time to send the next."""
        stay = self._stays[stay_id]
        await stay.confirm_identity()
        batch = self._batches[shard] = Batch(stay, items)
        stay.batches.add(batch)
        self._backlog.extend((batch, item) for item in items)
        self._fit_cap()
        self._drained.clear()
        self._wake.set()
        await self._drained.wait()

    async def collect(self, shard: int) -> Played:
        """Wait for an accepted shard to end, and return what it finished."""
        await self._batches[shard].ended.wait()
        self._fit_cap()
        return self._batches.pop(shard).result()

    async def halt(self, stay_id: str, grace: float = GRACE_SECONDS) -> None:
        """End the stay's shards with what they have finished."""
        if stay := self._stays.get(stay_id):
            stay.note(VenueDown("it was told to stop"))
            self._wake.set()
            if stay.tasks:
                _, unfinished = await asyncio.wait(stay.tasks, timeout=grace)
                for task in unfinished:
                    task.cancel()
                await asyncio.gather(*unfinished, return_exceptions=True)

    async def close(self, stay_id: str) -> Report | None:
        """End the stay, and return its final totals."""
        self._closed.add(stay_id)
        await self.halt(stay_id)
        if not (stay := self._stays.pop(stay_id, None)):
            return None
        await stay.client.aclose()
        self._fit_cap()
        return stay.report()

    def _grant(self, grants: Mapping[str, Decimal]) -> None:
        for stay_id in grants.keys() & self._stays.keys():
            self._stays[stay_id].grant(grants[stay_id])
        self._wake.set()

    def _fit_cap(self) -> None:
        """Where venues on one server disagree about its cap, the lowest holds."""
        stays = self._stays.values()
        chosen = {stay.order.cap for stay in stays if stay.batches}
        declared = min((stay.order.venue.concurrency for stay in stays), default=1)
        self._gate.cap = min((cap or declared for cap in chosen), default=declared)

    async def _pump(self) -> None:
        """Begin conversations just fast enough that a request always waits for each freed slot."""
        gate = self._gate
        while True:
            await self._wake.wait()
            self._wake.clear()
            self._give_back_halted()
            room = gate.cap + max(2, gate.cap // 2) - gate.in_flight - gate.waiting
            while room > 0 and self._backlog and self._may_begin(self._backlog[0][0].stay):
                self._begin(*self._backlog.popleft())
                room -= 1
                self._wake.set()
            if len(self._backlog) <= gate.cap:
                self._drained.set()
            await asyncio.sleep(0)

    def _may_begin(self, stay: Stay) -> bool:
        if plays_in_thread(stay.bench):
            room = THREADS_PER_SLOT * self._gate.cap
        else:
            room = max(CONVERSATIONS_PER_SLOT * self._gate.cap, LEAST_ROOM)
        return self._live < room and not stay.short_of_money

    def _give_back_halted(self) -> None:
        if any(stay.outage and stay.batches for stay in self._stays.values()):
            waiting, self._backlog = self._backlog, deque()
            for batch, item in waiting:
                if batch.stay.outage:
                    batch.settle(item, None)
                else:
                    self._backlog.append((batch, item))

    def _begin(self, batch: Batch, item: Item) -> None:
        task = asyncio.create_task(batch.stay.play(item))
        task.add_done_callback(partial(self._end, batch, item))
        batch.stay.tasks.add(task)
        self._live += 1

    def _end(self, batch: Batch, item: Item, task: asyncio.Task[Conversation | None]) -> None:
        self._live -= 1
        batch.stay.tasks.discard(task)
        self._wake.set()
        if error := not task.cancelled() and task.exception():
            batch.stay.note(VenueOut(f"its actor met {error!r}. {REPORT_IT}"))
        batch.settle(item, None if task.cancelled() or error else task.result())

    async def _watch(self) -> None:
        while not self._lease.expired:
            self._turned_at = time.monotonic()
            await asyncio.sleep(0.2)
        await asyncio.gather(*(self.halt(stay_id, grace=0) for stay_id in self._stays))
