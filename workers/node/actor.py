"""The actor: one player and one endpoint, for one model server, on that server's node."""

from __future__ import annotations

import asyncio
import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from decimal import Decimal
from importlib import import_module
from pathlib import Path

from workers.bench import HasProcess
from workers.blame import blame
from workers.clock import now
from workers.conversation import plays_off_the_loop
from workers.node.endpoint import Endpoint
from workers.node.lease import GRACE_SECONDS, HANG_UP_SECONDS, RENEWAL_SECONDS, Lease
from workers.node.messages import (
    BenchSpec,
    Checked,
    Heartbeat,
    Item,
    Outage,
    Report,
    RoleAnswer,
    RoleCall,
    Routes,
    SessionSpec,
    ShardResult,
)
from workers.node.player import Player
from workers.node.time_slices import use_long_time_slices
from workers.node.version import REAL_HOME, source_version
from workers.settings import KINDS

WATCHDOG_SECONDS = 0.2
SWITCH_SECONDS = 0.0005
"""The GIL's switch interval, once a bench plays off the event loop, which would else starve.

Other benches keep Python's default, as each switch costs CPU on a machine with no core to spare.
"""
GC_THRESHOLD = 20_000
"""New objects between collections. At the default, live conversations are walked too often."""

JOB_ENDED = Outage("its job has ended", permanent=True)


class Actor:
    """What the runner and other actors call. This is a plain class, which the runner hands to Ray.

    For each job the runner calls `open`, then `check`, then for each shard `accept` and `collect`
    until the shard ends, and last `close`. Meanwhile it calls `renew` every second. Ray runs
    `renew` on a thread of its own, so that a busy event loop does not cost the lease.

    A session for another role has no bench and gets no shard. The runner tells each player where
    such sessions are with `route`, and players call `answer`, `abandon` and `watch_identity`.
    """

    def __init__(self, lease_seconds: float) -> None:
        self._lease = Lease(lease_seconds)
        self._endpoint = Endpoint(self._lease)
        self._player = Player(self._endpoint)
        self._checks: dict[str, asyncio.Task[Checked | Outage]] = {}
        self._closed: set[str] = set()

    async def start(self) -> str:
        """Begin to serve, and return this node's `source_version`."""
        _prepare_process()
        self._scratch = Path(tempfile.mkdtemp(prefix="fleet-benches-"))
        self._loop = asyncio.get_running_loop()
        self._loop_ran_at, self._renewals_unseen = now(), 0
        self._tasks = [asyncio.create_task(each) for each in (self._player.run(), self._watchdog())]
        return source_version()

    async def stop(self) -> None:
        """End, with no session open. Returns once the server is free for another actor."""
        if self._endpoint.limiter.in_flight:
            await asyncio.sleep(HANG_UP_SECONDS)
        for task in self._tasks:
            task.cancel()
        shutil.rmtree(self._scratch, ignore_errors=True)

    async def renew(
        self, last_sent_at: float, grants: Mapping[str, Decimal], is_paused: bool = False
    ) -> Heartbeat:
        """Extend the lease, given the last heartbeat's `sent_at`, and raise allowances."""
        self._lease.renew(last_sent_at)
        self._loop.call_soon_threadsafe(self._on_renewal, grants, is_paused)
        return Heartbeat(
            self._endpoint.reports(),
            self._endpoint.limiter.in_flight,
            blocked_seconds=self._blocked_seconds(),
            sent_at=now(),
            lease_valid=self._lease.valid,
            may_begin=self._player.may_begin(),
        )

    async def open(
        self, session_id: str, spec: SessionSpec, bench: BenchSpec | None = None
    ) -> Outage | None:
        """Open a session, and load the bench that will play on it. Returns why it could not."""
        if spec.rehearsal:
            use_long_time_slices()
        try:
            loaded = await asyncio.to_thread(bench.code.load, self._scratch) if bench else None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a bench may raise anything
            cause = (
                f"the bench does not load on its node ({blame(error)}). Install there what it "
                "imports, and name each file that it reads in `instrument` or `agent`"
            )
            return Outage(cause, permanent=True)
        if isinstance(loaded, HasProcess):
            try:
                await asyncio.to_thread(loaded.start)
            except (ValueError, OSError) as error:
                return Outage(f"the bench cannot play on its node: {error}", permanent=True)
        if session_id in self._closed:
            return JOB_ENDED
        self._endpoint.open(session_id, spec)
        if bench and loaded is not None:
            self._player.add_bench(session_id, bench, loaded)
            if plays_off_the_loop(loaded):
                sys.setswitchinterval(SWITCH_SECONDS)
        return None

    async def check(self, session_id: str) -> Checked | Outage:
        """See that the session's venue gives a real completion, and so may play."""
        if session_id in self._closed:
            return JOB_ENDED
        check = self._checks[session_id] = asyncio.create_task(self._endpoint.check(session_id))
        await asyncio.wait([check])
        return Outage("its check was cut short") if check.cancelled() else check.result()

    async def accept(self, session_id: str, shard: int, items: Sequence[Item]) -> None:
        """Take a shard. Returns when it is time to send the next."""
        await self._player.accept(session_id, shard, items)

    async def collect(self, session_id: str, shard: int) -> tuple[ShardResult, Report]:
        """Wait for a shard's next result. The report covers every request behind it."""
        return await self._player.collect(shard), self._endpoint.reports()[session_id]

    async def route(self, session_id: str, routes: Routes) -> None:
        """Take the present venues of the other roles that the session's conversations call."""
        self._player.route(session_id, routes)

    async def answer(self, session_id: str, call: RoleCall) -> RoleAnswer:
        return await self._endpoint.answer(session_id, call)

    async def abandon(self, session_id: str, call_id: str) -> None:
        """End a call whose conversation no longer waits for it."""
        for task in self._endpoint.role_calls(session_id, call_id):
            task.cancel()

    async def watch_identity(self, session_id: str) -> int:
        """Look at the venue again, and count the times that it has changed."""
        is_open = session_id in self._endpoint.sessions
        return await self._endpoint.watch_identity(session_id) if is_open else 0

    async def wait_for_outage(self, session_id: str) -> Outage:
        is_open = session_id in self._endpoint.sessions
        return await self._endpoint.wait_for_outage(session_id) if is_open else JOB_ENDED

    async def recall(self, session_id: str) -> None:
        """Give back the session's conversations that are only waiting for a slot."""
        self._player.recall(session_id)

    async def set_concurrency(self, session_id: str, concurrency: int) -> None:
        self._endpoint.set_concurrency(session_id, concurrency)
        self._player.wake()

    async def halt(self, session_id: str, gently: bool = False) -> None:
        """Stop the session's requests, and end its shards with what they have finished.

        Unless `gently`, it hangs up on those that are still in flight after a short grace.
        """
        if session_id not in self._endpoint.sessions:
            return
        self._endpoint.halt(session_id)
        self._player.wake()
        if gently:
            return
        tasks = [*self._player.tasks(session_id), *self._endpoint.role_calls(session_id)]
        if check := self._checks.pop(session_id, None):
            tasks.append(check)
        if tasks:
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self, session_id: str) -> Report | None:
        """End a session. Returns its final totals, if it was open."""
        self._closed.add(session_id)
        await self.halt(session_id)
        if session_id not in self._endpoint.sessions:
            return None
        self._player.remove_bench(session_id)
        return await self._endpoint.close(session_id)

    def _on_renewal(self, grants: Mapping[str, Decimal], is_paused: bool) -> None:
        self._endpoint.set_paused(is_paused)
        for session_id in filter(grants.__contains__, self._endpoint.sessions):
            self._endpoint.grant(session_id, grants[session_id])
        self._endpoint.limiter.wake()
        self._player.wake()

    def _blocked_seconds(self) -> float:
        """Counted in renewals, so that it leaves out any time for which the process was stopped."""
        self._renewals_unseen += 1
        return min(now() - self._loop_ran_at, self._renewals_unseen * RENEWAL_SECONDS)

    async def _watchdog(self) -> None:
        """Show that the event loop runs, and hang up on the server once the lease has run out."""
        lapsed_ticks = 0
        while True:
            self._loop_ran_at, self._renewals_unseen = now(), 0
            lapsed_ticks = 0 if self._lease.valid else lapsed_ticks + 1
            if lapsed_ticks == round(GRACE_SECONDS / WATCHDOG_SECONDS):
                self._endpoint.drop_requests()
            await asyncio.sleep(WATCHDOG_SECONDS)


def _prepare_process() -> None:
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    gc.set_threshold(GC_THRESHOLD)
    # Imported on first use, these could be another version's, if fleet had been upgraded by then.
    for module in ("harness.threads", *(f"providers.{kind}" for kind in KINDS)):
        import_module(f"workers.{module}")
    gc.freeze()  # or every full collection would walk all that was imported
