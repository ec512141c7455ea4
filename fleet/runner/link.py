"""The head's hold on one server: its lock, its actor and that actor's lease."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import IO, Any, TypeVar

import structlog

from fleet.cluster import Cluster, ClusterUnreachable, Node
from fleet.home import short_hash, state_folder
from fleet.store import locks
from workers.client.errors import REPORT_IT
from workers.node.lease import LEASE_SECONDS, RENEWAL_SECONDS
from workers.node.messages import Pulse
from workers.settings import Venue

START_SECONDS = 60.0
FROZEN_SECONDS = 30.0
"""A bench that keeps the event loop this long is taken to be in an endless loop."""
LOOK_AT_NODE = "See `fleet node list`, and the load on that machine"

T = TypeVar("T")
log = structlog.get_logger()


class LinkLost(Exception):
    """The actor is gone, and all that it held with it."""

    def __init__(self, cause: str, *, crashed: bool = False) -> None:
        super().__init__(cause)
        self.crashed = crashed
        """A conversation may be to blame."""


class Link:
    """One actor, for the length of one lease. A lost link is replaced, never mended."""

    def __init__(
        self,
        cluster: Cluster,
        venue: Venue,
        node: Node,
        lease: int,
        on_pulse: Callable[[Link, Pulse], Mapping[str, Decimal]],
    ) -> None:
        """`on_pulse` returns the allowances to grant at the next renewal."""
        self.server = venue.server
        self.node = node
        self.in_flight = 0
        self.closing = False
        self._cluster = cluster
        self._address = venue.address
        self._lease = lease
        self._on_pulse = on_pulse
        self._actor: Any = None
        self._started = asyncio.Event()
        self._lost: asyncio.Future[LinkLost] = asyncio.get_running_loop().create_future()
        self._silenced = True
        """No actor of ours or of an earlier runner can still be sending to the server."""

    @property
    def started(self) -> bool:
        return self._started.is_set()

    @property
    def lost(self) -> bool:
        return self._lost.done()

    async def call(self, method: str, *arguments: object) -> Any:
        """Call the actor. Raises `LinkLost` as soon as the link is, without waiting for Ray."""
        if not self.started:
            await self._unless_lost(self._started.wait())
        return await self._unless_lost(self._remote(getattr(self._actor, method), *arguments))

    async def hold(self) -> LinkLost:
        """Start the actor and renew its lease, until it is lost or closed."""
        lock = locks.acquire(state_folder("servers") / short_hash(self.server), wait=0)
        if lock is None:
            self._lose(
                LinkLost(
                    "a runner of another cluster or installation holds this server. "
                    "Wait for its cells to end"
                )
            )
            return self._lost.result()
        with lock:
            try:
                await self._unless_lost(self._serve(lock))
            except (LinkLost, ClusterUnreachable, OSError) as error:
                self._lose(LinkLost(str(error)))
            if self._actor is not None:
                with suppress(TimeoutError, self._cluster.error):
                    killing = asyncio.to_thread(self._cluster.kill, self._actor)
                    await asyncio.wait_for(killing, RENEWAL_SECONDS)
            if self._silenced:
                lock.truncate(0)
        return self._lost.result()

    async def close(self) -> None:
        """Let go of an actor that has no stay left."""
        self.closing = True
        if self.started:
            with suppress(LinkLost):
                await self.call("stop")
                self._silenced = True
        self._lose(LinkLost("the runner let go of it"))

    async def _serve(self, lock: IO[bytes]) -> None:
        # A lock that is not empty was left by a holder whose actor may still be on its lease.
        inherited = lock.seek(0, 2) > 0
        self._silenced = False
        lock.write(b"held\n")
        clear_at = time.monotonic() + (LEASE_SECONDS + RENEWAL_SECONDS if inherited else 0)
        await self._start_actor()
        await asyncio.sleep(clear_at - time.monotonic())
        grants: Mapping[str, Decimal] = {}
        while True:
            pulse = await self._renew(grants)
            self._started.set()
            self.in_flight = pulse.in_flight
            grants = self._on_pulse(self, pulse)
            # Requests may be waiting for a new allowance, so it goes out without the usual pause.
            urgent = grants or any(report.starved_usd for report in pulse.reports.values())
            await asyncio.sleep(RENEWAL_SECONDS / 10 if urgent else RENEWAL_SECONDS)

    async def _start_actor(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                self._actor = await self._claim_server()
                version = await self._first_word()
        except TimeoutError:
            raise LinkLost(
                f"its actor did not start in {START_SECONDS:.0f} s. {LOOK_AT_NODE}"
            ) from None
        if objection := self._cluster.objection(self.node, version):
            raise LinkLost(objection)
        log.info("actor started", server=self.server, node=self.node.name, lease=self._lease)

    async def _claim_server(self) -> Any:
        """The lock is this machine's and this user's. The actor's name is the whole cluster's."""
        deadline = time.monotonic() + LEASE_SECONDS
        start = partial(self._cluster.start_actor, self.node, self._address, self._lease)
        while (actor := await asyncio.to_thread(start)) is None:
            if time.monotonic() > deadline:
                raise LinkLost(
                    "the runner of another machine or user holds this server, "
                    "or a venue that names its node in another way. Wait for it, or name it alike"
                )
            await asyncio.sleep(RENEWAL_SECONDS / 4)
        return actor

    async def _first_word(self) -> str:
        """The node may have been dead already, and be back by now under another id."""
        node = self.node.name or self.node.ip
        answer = asyncio.ensure_future(self._actor.start.remote())
        try:
            while not (await asyncio.wait([answer], timeout=RENEWAL_SECONDS))[0]:
                if self.node not in await asyncio.to_thread(self._cluster.nodes):
                    raise LinkLost(f"its node {node} has left the cluster. {LOOK_AT_NODE}")
            return str(answer.result())
        except self._cluster.error as error:
            log.warning("actor did not start", server=self.server, error=str(error))
            raise LinkLost(
                f"its actor did not start on {node} ({_last_line(error)}). {LOOK_AT_NODE}"
            ) from error
        finally:
            answer.cancel()

    async def _renew(self, grants: Mapping[str, Decimal]) -> Pulse:
        renew = self._actor.renew.options(concurrency_group="lease")
        try:
            async with asyncio.timeout(LEASE_SECONDS):
                pulse: Pulse | None = await self._remote(renew, self._lease, grants)
        except TimeoutError:
            raise LinkLost(
                f"its node was silent for {LEASE_SECONDS:.0f} s. {LOOK_AT_NODE}"
            ) from None
        if pulse is None:
            raise LinkLost(
                "its lease ran out before the head could renew it. See whether the head is "
                "overloaded, or slept"
            )
        if pulse.frozen_seconds > FROZEN_SECONDS:
            raise LinkLost(
                f"the bench blocked its actor for {FROZEN_SECONDS:.0f} s. Look for an endless "
                "loop, or make `play` a plain def, which gets a thread",
                crashed=True,
            )
        return pulse

    async def _remote(self, method: Any, *arguments: object) -> Any:
        try:
            return await method.remote(*arguments)
        except self._cluster.error as error:
            log.warning("call to actor failed", server=self.server, error=str(error))
            if isinstance(error, self._cluster.died):
                self._silenced = True
                raise LinkLost(
                    "its actor's process ended. See whether the bench exits, or runs out of memory",
                    crashed=True,
                ) from error
            if isinstance(error, self._cluster.unavailable):
                raise LinkLost(
                    f"its actor or its node went away. {LOOK_AT_NODE}", crashed=True
                ) from error
            raise LinkLost(
                f"its actor failed ({_last_line(error)}). {REPORT_IT}", crashed=True
            ) from error

    async def _unless_lost(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.ensure_future(work)
        racers: list[asyncio.Future[Any]] = [task, self._lost]
        try:
            await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        except LinkLost as loss:
            self._lose(loss)
        finally:
            task.cancel()
        raise self._lost.result().with_traceback(None)

    def _lose(self, loss: LinkLost) -> None:
        if not self.lost:
            self.in_flight = 0
            self._lost.set_result(loss)


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:200]
