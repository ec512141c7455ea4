"""The runner's actors: at most one for each server, on that server's node, under a lease."""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import count
from typing import Any, Protocol, TypeVar

import structlog

from fleet.cluster import ActorError, Cluster, ClusterUnreachable, Node, RemoteActor
from fleet.errors import did_you_mean
from fleet.runner.server_lock import ServerLock
from workers.client.errors import REPORT_IT
from workers.clock import now
from workers.node.lease import RENEWAL_SECONDS
from workers.node.messages import Heartbeat, Peer, Report
from workers.node.version import source_version
from workers.settings import Venue

SLOW_START_SECONDS = 20
BLOCKED_LEASES = 6
"""An actor that is blocked for this many leases is taken to be in an endless loop."""
VERSION = source_version()
"""What every node must have."""

LOOK_AT_NODE = "See `fleet node list`, and the load on that machine"
CRASHES = {
    "died": "its actor's process ended. See whether the bench exits, or runs out of memory",
    "unavailable": f"its actor or its node went away. {LOOK_AT_NODE}",
    "raised": f"its actor failed ({{error}}). {REPORT_IT}",
}

T = TypeVar("T")
log = structlog.get_logger()


class ActorLost(Exception):
    """The actor is gone, and with it all that it held. The message is a venue's cause."""

    def __init__(self, cause: str, *, crashed: bool = False) -> None:
        super().__init__(cause)
        self.crashed = crashed
        """A conversation may be to blame."""


class Listener(Protocol):
    """Hears of one session on an actor."""

    def on_report(self, report: Report) -> None: ...

    def on_delay(self, why: str) -> None:
        """The actor is slow, and is being waited for."""

    def on_lost(self, loss: ActorLost) -> None: ...

    def has_other_venue(self) -> bool:
        """Whether there would be any gain in giving up on a silent actor."""


class ActorHandle:
    """One actor, with the lock on its server and the loop that renews its lease.

    An actor that is only slow is waited for: it stops sending while its lease is out, and keeps
    all that it holds. One that is lost stays lost, and the pool makes a new handle and actor.
    """

    def __init__(self, cluster: Cluster, venue: Venue, node: Node, is_paused: bool = False) -> None:
        self.node = node
        self.in_flight = 0
        self.may_begin: Mapping[int, int] = {}
        """Both as of the last heartbeat."""
        self.listeners: dict[str, Listener] = {}
        """By session id."""
        self._cluster = cluster
        self._venue = venue
        self._grants: dict[str, Decimal] = {}
        self._renew_now = asyncio.Event()
        self.paused = asyncio.Event()
        if is_paused:
            self.paused.set()
        self._actor: RemoteActor | None = None
        self._started = asyncio.Event()
        self._closing = False
        self._lost: asyncio.Future[ActorLost] = asyncio.Future()
        self._may_be_sending = False
        """An actor, this one or its predecessor, may still have a valid lease."""

    @property
    def started(self) -> bool:
        return self._started.is_set()

    @property
    def usable(self) -> bool:
        return not self._lost.done() and not self._closing

    @property
    def peer(self) -> Peer:
        """For other actors to call, once it has started."""
        assert self._actor
        return self._actor.peer

    async def call(self, method: str, *arguments: object) -> Any:
        """Call the actor once it has started. Raises `ActorLost` without waiting for Ray."""
        if not self.started:
            await self._unless_lost(self._started.wait())
        return await self._unless_lost(self._call(method, *arguments))

    def grant(self, session_id: str, total: Decimal) -> None:
        """Raise a session's allowance, with a renewal that goes out at once."""
        self._grants[session_id] = total
        self._renew_now.set()

    def set_paused(self, is_paused: bool) -> None:
        """Tell the actor, with a renewal that goes out at once."""
        (self.paused.set if is_paused else self.paused.clear)()
        self._renew_now.set()

    async def run(self) -> None:
        """Start the actor and renew its lease until it is lost or closed, and then kill it."""
        server = self._venue.server
        if lock := ServerLock.acquire(server):
            with lock.file:
                await self._hold(lock)
        else:
            self._lose(
                ActorLost(
                    "a runner of another version, installation or cluster holds this server. Wait "
                    "for its cells to end, or cancel and resume them; `fleet status` lists them"
                )
            )
        loss = self._lost.result()
        log.info("actor gone", server=server, why=str(loss))
        for listener in list(self.listeners.values()):
            listener.on_lost(loss)

    async def close(self) -> None:
        """Let go of an actor that has no session left."""
        self._closing = True
        if self.started:
            with suppress(ActorLost):
                await self.call("stop")
                self._may_be_sending = False
        self._lose(ActorLost("the runner let go of it"))

    async def _hold(self, lock: ServerLock) -> None:
        try:
            await self._unless_lost(self._serve(lock))
        except (ActorLost, ClusterUnreachable, OSError) as error:
            self._lose(ActorLost(str(error)))
        if self._actor:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._actor.kill(), RENEWAL_SECONDS)
        if not self._may_be_sending:
            lock.end(died=self._lost.result().crashed)

    async def _serve(self, lock: ServerLock) -> None:
        self._may_be_sending = True
        clear_at = now() + lock.begin(self._venue.lease)
        await self._start_actor()
        await asyncio.sleep(clear_at - now())
        heartbeat = await self._renew(-math.inf)
        while True:
            self._renew_now.clear()
            heartbeat = await self._renew(heartbeat.sent_at)
            self.in_flight, self.may_begin = heartbeat.in_flight, heartbeat.may_begin
            for session_id, listener in list(self.listeners.items()):
                if session_id in heartbeat.reports:
                    listener.on_report(heartbeat.reports[session_id])
            if not heartbeat.lease_valid:
                self._delay(
                    "its lease was renewed late. See whether the head is overloaded, or slept"
                )
                continue
            self._started.set()
            starved = any(report.starved_usd for report in heartbeat.reports.values())
            with suppress(TimeoutError):
                async with asyncio.timeout(RENEWAL_SECONDS / 10 if starved else RENEWAL_SECONDS):
                    await self._renew_now.wait()

    async def _start_actor(self) -> None:
        self._actor = await self._claim_server()
        version = await self._await_start(self._actor)
        if version != VERSION:
            raise ActorLost(
                f"its node {self._node_name} has fleet {version}, and this runner {VERSION}. "
                "Install the same on both; after an upgrade, cancel the cell and resume it"
            )
        log.info("actor started", server=self._venue.server, node=self.node.name)

    async def _claim_server(self) -> RemoteActor:
        """Create the actor, under a name that keeps out other users' and machines' runners."""
        address, lease = self._venue.address, self._venue.lease
        deadline = now() + lease
        while not (actor := await self._cluster.start_actor(self.node, address, lease)):
            if now() > deadline:
                raise ActorLost(
                    "the runner of another machine or user holds this server, "
                    "or a venue that names its node in another way. Wait for it, or name it alike"
                )
            await asyncio.sleep(RENEWAL_SECONDS / 4)
        return actor

    async def _await_start(self, actor: RemoteActor) -> str:
        """Returns the actor's version. Its node may have died, and be back under another id."""
        starting = asyncio.create_task(actor.call("start"))
        try:
            async for seconds in _seconds_until(starting):
                if seconds >= self._venue.start_timeout:
                    raise ActorLost(
                        f"its actor did not start in {seconds} s. {LOOK_AT_NODE}, or raise "
                        "`start_timeout`"
                    )
                if seconds == SLOW_START_SECONDS:
                    self._delay(f"its actor has not started after {seconds} s. {LOOK_AT_NODE}")
                if self.node not in await self._cluster.nodes():
                    raise ActorLost(
                        f"its node {self._node_name} has left the cluster. {LOOK_AT_NODE}"
                    )
            return str(starting.result())
        except ActorError as error:
            log.warning("actor did not start", error=str(error.__cause__))
            raise ActorLost(
                f"its actor did not start on {self._node_name} ({error}). {LOOK_AT_NODE}"
            ) from error
        finally:
            starting.cancel()

    async def _renew(self, last_sent_at: float) -> Heartbeat:
        grants, self._grants = self._grants, {}
        is_paused = self.paused.is_set()
        renewing = asyncio.create_task(self._call("renew", last_sent_at, grants, is_paused))
        try:
            async for seconds in _seconds_until(renewing):
                if seconds >= self._venue.lease:
                    await self._judge_silence(seconds)
            heartbeat: Heartbeat = renewing.result()
        finally:
            renewing.cancel()
        self._require_unblocked(heartbeat.blocked_seconds)
        return heartbeat

    async def _judge_silence(self, seconds: int) -> None:
        """The lease has run out. Raise `ActorLost` unless the actor is worth waiting for."""
        if await self._cluster.is_reachable(self.node):
            self._require_unblocked(seconds)
            self._delay(
                "its actor is slow to answer. See the load on its node, and whether the bench "
                "holds the GIL"
            )
        elif seconds >= 2 * BLOCKED_LEASES * self._venue.lease or any(
            listener.has_other_venue() for listener in self.listeners.values()
        ):
            raise ActorLost(f"its node was silent for {seconds} s. {LOOK_AT_NODE}")
        else:
            self._delay(f"its node cannot be reached. {LOOK_AT_NODE}")

    def _require_unblocked(self, seconds: float) -> None:
        if seconds > (limit := BLOCKED_LEASES * self._venue.lease):
            raise ActorLost(
                f"something blocked its actor for {limit:g} s. Look for an endless loop in the "
                "bench. If it is only slow, make `play` a plain def, or raise the venue's `lease`",
                crashed=True,
            )

    def _delay(self, why: str) -> None:
        for listener in self.listeners.values():
            listener.on_delay(why)

    async def _call(self, method: str, *arguments: object) -> Any:
        assert self._actor
        try:
            return await self._actor.call(method, *arguments)
        except ActorError as error:
            log.warning("call failed", server=self._venue.server, error=str(error.__cause__))
            if error.kind == "died":
                self._may_be_sending = False
            raise ActorLost(CRASHES[error.kind].format(error=error), crashed=True) from error

    async def _unless_lost(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        racers: list[asyncio.Future[Any]] = [task, self._lost]
        try:
            await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        except ActorLost as loss:
            self._lose(loss)
        finally:
            task.cancel()
        raise self._lost.result().with_traceback(None)

    def _lose(self, loss: ActorLost) -> None:
        if not self._lost.done():
            self.in_flight = 0
            self._lost.set_result(loss)

    @property
    def _node_name(self) -> str:
        return self.node.name or self.node.ip


class ActorPool:
    """Starts a server's actor when it is first needed, and keeps it for the jobs that follow."""

    def __init__(self, cluster: Cluster) -> None:
        self.paused: frozenset[str] = frozenset()
        """The servers to which no request may be sent."""
        self._cluster = cluster
        self._running: dict[str, tuple[ActorHandle, asyncio.Task[None]]] = {}
        self._reservations: Counter[str] = Counter()
        self._released_at: dict[str, float] = {}

    def set_paused(self, servers: frozenset[str]) -> None:
        self.paused = servers
        for server, (handle, _) in self._running.items():
            handle.set_paused(server in servers)

    @contextmanager
    def reserved(self, venue: Venue) -> Iterator[None]:
        """The venue's actor is not idle for as long as the block lasts."""
        self._reservations[venue.server] += 1
        try:
            yield
        finally:
            self._reservations[venue.server] -= 1
            self._released_at[venue.server] = now()

    async def get(self, venue: Venue) -> ActorHandle:
        """The actor for a reserved venue. Raises `ActorLost` if its node is away."""
        try:
            nodes = await self._cluster.nodes()
        except ClusterUnreachable as error:
            raise ActorLost(
                "the cluster's head is lost. Start it again with `fleet node head`"
            ) from error
        while running := self._running.get(venue.server):
            handle, task = running
            if handle.usable:
                return handle
            await asyncio.wait([task])
        handle = ActorHandle(
            self._cluster, venue, _node_of(venue, nodes), venue.server in self.paused
        )
        self._running[venue.server] = handle, asyncio.create_task(self._run(venue.server, handle))
        return handle

    async def close_idle(self, seconds: float = 0.0) -> None:
        """Let go of the servers that nothing has reserved for this long."""

        async def close(server: str, handle: ActorHandle, task: asyncio.Task[None]) -> None:
            if not self._reservations[server] and now() >= self._released_at[server] + seconds:
                await handle.close()
                await asyncio.wait([task])

        await asyncio.gather(*(close(server, *each) for server, each in self._running.items()))

    async def _run(self, server: str, handle: ActorHandle) -> None:
        try:
            await handle.run()
        finally:
            del self._running[server]


async def _seconds_until(task: asyncio.Task[Any]) -> AsyncIterator[int]:
    """Count the seconds until it is done, less any for which this process did not run."""
    for seconds in count(1):
        if (await asyncio.wait([task], timeout=1))[0]:
            return
        yield seconds


def _node_of(venue: Venue, nodes: list[Node]) -> Node:
    """The venue's node. Ray would leave an actor for a missing one waiting for ever."""
    for node in nodes:
        if node.name == venue.node if venue.node else node.is_head:
            return node
    hint = did_you_mean(str(venue.node), [node.name for node in nodes if node.name])
    hint = hint or "Start it with `fleet node join`"
    raise ActorLost(f"its node {venue.node!r} is not in the cluster. {hint}")
