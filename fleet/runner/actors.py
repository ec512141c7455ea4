"""The runner's actors: at most one for each server, on that server's node, under a lease."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Collection, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import count
from typing import IO, Any, Protocol, TypeVar

import structlog

from fleet.cluster import ActorError, Cluster, ClusterUnreachable, Node, RemoteActor
from fleet.errors import did_you_mean
from fleet.home import short_hash, state_folder
from fleet.store import locks
from workers.client.errors import REPORT_IT
from workers.clock import now
from workers.node.lease import LEASE_SECONDS, RENEWAL_SECONDS
from workers.node.messages import Heartbeat, Report
from workers.node.version import source_version
from workers.settings import Venue

START_SECONDS = 60.0
BLOCKED_SECONDS = 30.0
"""A bench that blocks the event loop for this long is taken to be in an endless loop."""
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

    def on_report(self, report: Report) -> Decimal | None:
        """Returns a new allowance to send with the next renewal."""

    def on_lost(self, loss: ActorLost) -> None: ...


class ActorHandle:
    """One actor for the length of one lease, with the lock on its server.

    A handle that is lost stays lost. The pool makes a new one, with a new actor.
    """

    def __init__(self, cluster: Cluster, venue: Venue, node: Node, lease: int) -> None:
        self.node = node
        self.in_flight = 0
        self.listeners: dict[str, Listener] = {}
        """By session id."""
        self._cluster = cluster
        self._venue = venue
        self._lease = lease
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

    async def call(self, method: str, *arguments: object) -> Any:
        """Call the actor once it has started. Raises `ActorLost` without waiting for Ray."""
        if not self.started:
            await self._unless_lost(self._started.wait())
        return await self._unless_lost(self._call(method, *arguments))

    async def run(self) -> None:
        """Start the actor and renew its lease until it is lost or closed, and then kill it."""
        server = self._venue.server
        if lock := locks.acquire(state_folder("servers") / short_hash(server), wait=0):
            with lock:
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

    async def _hold(self, lock: IO[bytes]) -> None:
        try:
            await self._unless_lost(self._serve(lock))
        except (ActorLost, ClusterUnreachable, OSError) as error:
            self._lose(ActorLost(str(error)))
        if self._actor:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._actor.kill(), RENEWAL_SECONDS)
        if not self._may_be_sending:
            locks.sign(lock, b"")

    async def _serve(self, lock: IO[bytes]) -> None:
        # A lock that is not empty was left by a holder whose actor may still be sending.
        inherited = lock.seek(0, 2) > 0
        self._may_be_sending = True
        lock.write(b"held\n")
        clear_at = now() + (LEASE_SECONDS + RENEWAL_SECONDS if inherited else 0)
        await self._start_actor()
        await asyncio.sleep(clear_at - now())
        grants: dict[str, Decimal] = {}
        while True:
            heartbeat = await self._renew(grants)
            self._started.set()
            self.in_flight = heartbeat.in_flight
            grants = self._pass_on(heartbeat.reports)
            # Requests may be waiting for a new allowance, so it goes out without the usual pause.
            urgent = grants or any(report.starved_usd for report in heartbeat.reports.values())
            await asyncio.sleep(RENEWAL_SECONDS / 10 if urgent else RENEWAL_SECONDS)

    def _pass_on(self, reports: Mapping[str, Report]) -> dict[str, Decimal]:
        heard = [(name, each) for name, each in self.listeners.items() if name in reports]
        return {name: total for name, each in heard if (total := each.on_report(reports[name]))}

    async def _start_actor(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                self._actor = await self._claim_server()
                version = await self._await_start(self._actor)
        except TimeoutError:
            raise ActorLost(
                f"its actor did not start in {START_SECONDS:.0f} s. {LOOK_AT_NODE}"
            ) from None
        if version != VERSION:
            raise ActorLost(
                f"its node {self._node_name} has fleet {version}, and this runner {VERSION}. "
                "Install the same on both; after an upgrade, cancel the cell and resume it"
            )
        log.info("actor started", server=self._venue.server, node=self.node.name, lease=self._lease)

    async def _claim_server(self) -> RemoteActor:
        """The lock keeps out this user's other runners. The actor's name keeps out anyone's."""
        deadline = now() + LEASE_SECONDS
        address = self._venue.address
        while not (actor := await self._cluster.start_actor(self.node, address, self._lease)):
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
            while not (await asyncio.wait([starting], timeout=RENEWAL_SECONDS))[0]:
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

    async def _renew(self, grants: Mapping[str, Decimal]) -> Heartbeat:
        try:
            async with asyncio.timeout(LEASE_SECONDS):
                heartbeat: Heartbeat | None = await self._call("renew", self._lease, grants)
        except TimeoutError:
            raise ActorLost(
                f"its node was silent for {LEASE_SECONDS:.0f} s. {LOOK_AT_NODE}"
            ) from None
        if heartbeat is None:
            raise ActorLost(
                "its lease ran out before the head could renew it. See whether the head is "
                "overloaded, or slept"
            )
        if heartbeat.blocked_seconds > BLOCKED_SECONDS:
            raise ActorLost(
                f"the bench blocked its actor for {BLOCKED_SECONDS:.0f} s. Look for an endless "
                "loop, or make `play` a plain def, which gets a thread",
                crashed=True,
            )
        return heartbeat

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
        self._cluster = cluster
        self._running: dict[str, tuple[ActorHandle, asyncio.Task[None]]] = {}
        self._leases = count(1)
        self._reservations: Counter[str] = Counter()
        self._released_at: dict[str, float] = {}

    @contextmanager
    def reserved(self, venues: Collection[Venue]) -> Iterator[None]:
        """These venues' actors are not idle for as long as the block lasts."""
        servers = Counter(venue.server for venue in venues)
        self._reservations += servers
        try:
            yield
        finally:
            self._reservations -= servers
            self._released_at |= dict.fromkeys(servers, now())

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
        handle = ActorHandle(self._cluster, venue, _node_of(venue, nodes), next(self._leases))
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


def _node_of(venue: Venue, nodes: list[Node]) -> Node:
    """Ray would leave an actor for a missing node waiting for ever, with no error."""
    for node in nodes:
        if node.name == venue.node if venue.node else node.is_head:
            return node
    hint = did_you_mean(str(venue.node), [node.name for node in nodes if node.name])
    hint = hint or "Start it with `fleet node join`"
    raise ActorLost(f"its node {venue.node!r} is not in the cluster. {hint}")
