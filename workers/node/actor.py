"""The actor: one player and one endpoint, for one model server, on that server's node."""

from __future__ import annotations

import asyncio
import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

from workers.blame import blame
from workers.client.errors import VenueDown
from workers.clock import now
from workers.node.endpoint import Endpoint
from workers.node.lease import Lease
from workers.node.messages import (
    BenchSpec,
    Checked,
    Heartbeat,
    Item,
    Outage,
    Report,
    SessionSpec,
    ShardResult,
)
from workers.node.player import Player
from workers.node.version import REAL_HOME, source_version
from workers.settings import KINDS

GRACE_SECONDS = 2.0
"""How long a halt waits for requests in flight, whose tokens would otherwise be unknown."""
WATCHDOG_SECONDS = 0.2
SWITCH_SECONDS = 0.0005
"""The event loop waits this long for a harness's threads at each socket, with slots empty."""
YOUNG_OBJECTS = 20_000
"""Between collections. At Python's default, live conversations are walked again and again."""

JOB_ENDED = Outage("its job has ended", permanent=True)


class Actor:
    """The calls that the runner makes. This is a plain class, which the runner hands to Ray.

    For each job the runner calls `open`, then `check`, then `accept` and `collect` for each
    shard, and last `close`. Meanwhile it calls `renew` every second. Ray runs `renew` on a thread
    of its own, so that a busy event loop does not cost the lease.
    """

    def __init__(self, lease: int) -> None:
        self._lease = Lease(lease)
        self._endpoint = Endpoint(self._lease)
        self._player = Player(self._endpoint)
        self._checks: dict[str, asyncio.Task[Checked | Outage]] = {}
        self._closed: set[str] = set()

    async def start(self) -> str:
        """Begin to serve, and return this node's `source_version`."""
        _prepare_process()
        self._scratch = Path(tempfile.mkdtemp(prefix="fleet-benches-"))
        self._loop = asyncio.get_running_loop()
        self._loop_ran_at = now()
        self._tasks = [asyncio.create_task(each) for each in (self._player.run(), self._watchdog())]
        return source_version()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        shutil.rmtree(self._scratch, ignore_errors=True)

    async def renew(self, lease: int, grants: Mapping[str, Decimal]) -> Heartbeat | None:
        """Extend the lease and raise sessions' allowances. `None` if the lease has expired."""
        if not self._lease.renew(lease):
            return None
        if grants:
            self._loop.call_soon_threadsafe(self._grant, grants)
        in_flight = self._endpoint.limiter.in_flight
        return Heartbeat(self._reports(), in_flight, now() - self._loop_ran_at)

    async def open(
        self, session_id: str, spec: SessionSpec, bench: BenchSpec | None = None
    ) -> Outage | None:
        """Open a session, and load the bench that will play on it. Returns why it could not."""
        try:
            loaded = await asyncio.to_thread(bench.code.load, self._scratch) if bench else None
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a bench may raise anything
            cause = (
                f"the bench does not load on its node ({blame(error)}). Install there what it "
                "imports, and name each file that it reads in `instrument` or `agent`"
            )
            return Outage(cause, permanent=True)
        if session_id in self._closed:
            return JOB_ENDED
        self._endpoint.open(session_id, spec)
        if bench and loaded is not None:
            self._player.add_bench(session_id, bench, loaded)
        return None

    async def check(self, session_id: str) -> Checked | Outage:
        """See that the session's venue gives a real completion, and so may play."""
        if self._player.is_playing(session_id):
            await self.halt(session_id)
        if session_id in self._closed:
            return JOB_ENDED
        check = self._checks[session_id] = asyncio.create_task(self._endpoint.check(session_id))
        await asyncio.wait([check])
        return Outage("its check was cut short") if check.cancelled() else check.result()

    async def accept(self, session_id: str, shard: int, items: Sequence[Item]) -> None:
        """Take a shard. Returns when it is time to send the next."""
        await self._player.accept(session_id, shard, items)

    async def collect(self, session_id: str, shard: int) -> tuple[ShardResult, Report]:
        """Wait for a shard to end. The report covers every request that it made."""
        return await self._player.collect(shard), self._reports()[session_id]

    async def halt(self, session_id: str, grace: float = GRACE_SECONDS) -> None:
        """Stop the session's requests, and end its shards with what they have finished."""
        if session_id not in self._endpoint.sessions:
            return
        self._endpoint.suspend(session_id, VenueDown("it was told to stop"))
        self._player.give_back_suspended()
        tasks: set[asyncio.Task[Any]] = self._player.conversations(session_id)
        if check := self._checks.pop(session_id, None):
            tasks.add(check)
        if tasks:
            _, unfinished = await asyncio.wait(tasks, timeout=grace)
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def close(self, session_id: str) -> Report | None:
        """End a session. Returns its final totals, if it was open."""
        self._closed.add(session_id)
        await self.halt(session_id)
        if session_id not in self._endpoint.sessions:
            return None
        finished = self._player.finished(session_id)
        self._player.remove_bench(session_id)
        return replace(await self._endpoint.close(session_id), finished=finished)

    def _reports(self) -> dict[str, Report]:
        return {
            session_id: replace(report, finished=self._player.finished(session_id))
            for session_id, report in self._endpoint.reports().items()
        }

    def _grant(self, grants: Mapping[str, Decimal]) -> None:
        for session_id in grants.keys() & self._endpoint.sessions:
            self._endpoint.grant(session_id, grants[session_id])
        self._player.wake()

    async def _watchdog(self) -> None:
        """Show that the event loop runs, and drop every request once the lease has expired."""
        while not self._lease.expired:
            self._loop_ran_at = now()
            await asyncio.sleep(WATCHDOG_SECONDS)
        await asyncio.gather(*(self.halt(each, grace=0) for each in self._endpoint.sessions))


def _prepare_process() -> None:
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(SWITCH_SECONDS)
    # Imported on first use, these could be another version's, if fleet had been upgraded by then.
    for module in ("harness.threads", *(f"providers.{kind}" for kind in KINDS)):
        import_module(f"workers.{module}")
