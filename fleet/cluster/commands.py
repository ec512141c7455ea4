"""Start, stop and list nodes."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import psutil

from fleet.cluster import membership as place
from fleet.cluster.membership import Member, node_file
from fleet.cluster.network import checked_ip, split
from fleet.cluster.nodes import ClusterUnreachable, Node
from fleet.cluster.scratch import sweep_abandoned
from fleet.cluster.supervisor import already_running, hear, spawn, supervise
from fleet.config.venues import VenuesFile, load_venues, venues_path
from fleet.errors import FleetError, Refused
from fleet.store import locks
from workers.settings import NODE_NAME, NODE_NAME_RULE

STOP_SECONDS = 60.0


@dataclass(frozen=True)
class ListedNode:
    name: str | None
    ip: str | None
    head: bool
    state: Literal["up", "down", "missing"]
    """`missing`: venues.toml names it, and it has not joined this head."""
    venues: list[str]


def as_head(
    address: str | None, name: str | None, ip: str | None, venues: Path | None = None
) -> Member:
    """Get this machine ready to be the head."""
    if not (address := address or _configured(_lab(venues)) or ip):
        raise Refused(
            "Give the address at which the other machines reach this one, as in "
            "`fleet node head head.lan:6379`, or put it in venues.toml under [cluster]."
        )
    member = _member(address, True, name, ip)
    place.make_token()
    return member


def as_node(address: str, name: str, ip: str | None, token_file: IO[bytes] | None) -> Member:
    """Get this machine ready to join a head. The token is kept for next time."""
    member = _member(address, False, name, ip)
    if token_file:
        place.store_token(token_file.read(place.LONGEST_TOKEN + 3))
    elif not place.token_path().exists():
        raise Refused(
            "This machine has no token yet. Give the head's with --token-file, as "
            "`fleet node head` showed."
        )
    return member


def start(member: Member) -> None:
    """Leave the node running in the background, and return when it is up."""
    with (
        _as_sentence(),
        spawn("fleet.cluster.supervisor", member.to_json(), log="node.log") as supervisor,
    ):
        try:
            hear(supervisor, "node.log")
        except BaseException:
            supervisor.terminate()
            supervisor.wait()
            raise


def run(member: Member, say: Callable[[str], None]) -> None:
    """Run the node in this process until SIGTERM. At a boot the head may come later."""
    with _as_sentence():
        supervise(member, say, patient=True)


def stop() -> bool:
    """End this machine's node and leave its cluster. False if no node was running."""
    lock = node_file("lock")
    was_running = locks.is_held(lock)
    deadline = time.monotonic() + STOP_SECONDS
    if was_running:
        with suppress(psutil.NoSuchProcess, ValueError):
            psutil.Process(int(lock.read_text())).terminate()
    while locks.is_held(lock):
        if time.monotonic() > deadline:
            pid = lock.read_text()
            raise FleetError(
                f"The node's supervisor does not end. Run `kill -9 {pid}`, and try again."
            )
        time.sleep(0.05)
    sweep_abandoned()
    place.leave()
    return was_running


def list_nodes(venues: Path | None = None) -> list[ListedNode]:
    """The cluster's nodes, the head first, and those that venues.toml still waits for."""
    lab = _lab(venues)
    if not (address := place.find_cluster(_configured(lab))):
        raise Refused(
            "This machine is in no cluster. Start one with `fleet node head`, or join one with "
            "`fleet node join`."
        )
    with (
        _as_sentence(),
        spawn("fleet.cluster.process", "survey", address, log="ray.log") as child,
        child,
    ):
        nodes = [Node(**fields) for fields in hear(child, "ray.log")["nodes"]]
    pinned = {name: venue.node for name, venue in lab.venues.items()} if lab else {}

    def venues_of(node: str | None, is_head: bool = False) -> list[str]:
        return [name for name, pin in pinned.items() if (pin == node if pin else is_head)]

    listed = [
        ListedNode(
            n.name, n.ip, n.is_head, "up" if n.alive else "down", venues_of(n.name, n.is_head)
        )
        for n in nodes
    ]
    for name in set(pinned.values()) - {None, *(node.name for node in nodes)}:
        listed.append(ListedNode(name, None, False, "missing", venues_of(name)))
    return sorted(listed, key=lambda node: (not node.head, node.name or ""))


def _member(address: str, is_head: bool, name: str | None, ip: str | None) -> Member:
    if name is not None and not re.fullmatch(NODE_NAME, name):
        raise Refused(f"{name!r} cannot name a node. Use {NODE_NAME_RULE}.")
    with _as_sentence():
        host, port = split(address)
    member = Member(f"{host}:{port}", is_head, name, checked_ip(ip) if ip else None)
    if locks.is_held(node_file("lock")):
        raise already_running()
    return member


def _lab(venues: Path | None) -> VenuesFile | None:
    """A node needs no venues.toml, unless one was asked for."""
    path = venues_path(venues)
    return load_venues(path) if venues or path.exists() else None


def _configured(lab: VenuesFile | None) -> str | None:
    return lab.cluster.address if lab else None


@contextmanager
def _as_sentence() -> Iterator[None]:
    try:
        yield
    except ClusterUnreachable as trouble:
        clause = str(trouble)
        first, _, rest = clause.partition(" ")
        opening = first.capitalize() if first in ("the", "this", "no") else first
        raise Refused(f"{opening} {rest}.") from trouble
