"""Join a cluster as Ray's driver, and start and call actors on it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from fleet.cluster.membership import membership, token_path
from fleet.cluster.network import Route, route_to, split
from fleet.cluster.nodes import ClusterUnreachable, Node, TurnedAway, newest
from fleet.cluster.start import Head, private_ray, start_driver, start_embedded
from fleet.home import short_hash


class ActorError(Exception):
    """A call to an actor gave no answer. The message is the last line of Ray's."""

    def __init__(self, kind: Literal["died", "unavailable", "raised"], message: str) -> None:
        super().__init__(message)
        self.kind = kind


class RemoteActor:
    """A `workers.node.actor.Actor` on some node."""

    def __init__(self, ray: Any, handle: Any) -> None:
        self._ray = ray
        self._handle = handle

    async def call(self, method: str, *arguments: object) -> Any:
        """Raises `ActorError`, though Ray may take a minute to notice a silent node."""
        remote, errors = getattr(self._handle, method), self._ray.exceptions
        if method == "renew":
            remote = remote.options(concurrency_group="lease")
        try:
            return await remote.remote(*arguments)
        except errors.RayError as error:
            last_line = str(error).strip().rpartition("\n")[2][:200]
            if isinstance(error, errors.ActorDiedError):
                raise ActorError("died", last_line) from error
            unavailable = isinstance(error, errors.ActorUnavailableError)
            raise ActorError("unavailable" if unavailable else "raised", last_line) from error

    async def kill(self) -> None:
        with suppress(self._ray.exceptions.RayError):
            await asyncio.to_thread(self._ray.kill, self._handle)


class Cluster:
    """All that the runner needs of Ray. Any call may hang while the head is unreachable."""

    def __init__(self, head: Head, *, embedded: bool) -> None:
        import ray

        from workers.node.actor import Actor

        self._ray: Any = ray
        self._head = head
        self._embedded = embedded
        self._actors = self._ray.remote(num_cpus=0, concurrency_groups={"lease": 1})(Actor)

    async def nodes(self) -> list[Node]:
        """The live ones. Raises `ClusterUnreachable` once the head is lost."""
        return newest(node for node in await asyncio.to_thread(self._head.nodes) if node.alive)

    async def start_actor(self, node: Node, address: str, lease: int) -> RemoteActor | None:
        """`None` if the server at `address` has one already, perhaps from another user's runner."""
        options = self._actors.options(
            name=None if self._embedded else short_hash(node.id, address),
            label_selector={"ray.io/node-id": node.id},
            max_concurrency=100_000,
        )
        try:
            return RemoteActor(self._ray, await asyncio.to_thread(options.remote, lease))
        except self._ray.exceptions.ActorAlreadyExistsError:
            return None


@contextmanager
def connected(address: str | None) -> Iterator[Cluster]:
    """Join the cluster at `address`, or run one inside this process's family."""
    route, token = way_in(address) if address else (None, None)
    with private_ray(token) as scratch:
        import ray

        try:
            head = _join(route) if route else start_embedded(scratch)
            yield Cluster(head, embedded=not route)
        finally:
            ray.shutdown()


def way_in(address: str) -> tuple[Route, str]:
    """The route to a running head, and the token to show it."""
    member = membership()
    if member and member.is_head and member.ip and member.address == address:
        address = f"{member.ip}:{split(address)[1]}"  # its name may mean loopback here
    route = route_to(address, member.ip if member else None)
    token = _read(token_path()) if member else _token_of_plain_ray() or _read(token_path())
    if not token:
        raise TurnedAway(
            f"this machine has no token for the cluster at {address}. Work on its head, or join "
            "this machine with `fleet node join` and --token-file"
        )
    return route, token


def _join(route: Route) -> Head:
    # Ray's own start would look for half a minute for the node that a driver needs beside it.
    if not any(node.alive and node.ip == route.own_ip for node in Head.call(route.head).nodes()):
        raise ClusterUnreachable(
            f"this machine ({route.own_ip}) has no running node in the cluster at {route.head}. "
            "Work on its head, or start one here with `fleet node join`"
        )
    return start_driver(route)


def _token_of_plain_ray() -> str | None:
    """Where a head that was started by hand, with `ray start`, keeps it."""
    path = os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token"
    return os.environ.get("RAY_AUTH_TOKEN") or _read(Path(path))


def _read(path: Path) -> str | None:
    return path.read_text() if path.exists() else None
