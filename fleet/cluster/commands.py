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

from fleet.cluster import membership
from fleet.cluster.membership import Member, node_file
from fleet.cluster.network import checked_ip, split_address
from fleet.cluster.nodes import ClusterUnreachable, Node
from fleet.cluster.scratch import clean_up_abandoned
from fleet.cluster.supervisor import already_running, receive, spawn, supervise
from fleet.config.venues import VenuesFile, load_venues, venues_path
from fleet.errors import FleetError, Refused
from fleet.store import locks
from workers.settings import NODE_NAME, NODE_NAME_RULE

STOP_SECONDS = 60.0


@dataclass(frozen=True)
class ListedNode:
    """A row of `fleet node list`."""

    name: str | None
    ip: str | None
    head: bool
    state: Literal["up", "down", "missing"]
    """`missing`: venues.toml names it, and it has not joined this head."""
    venues: list[str]


def prepare_head(
    address: str | None, name: str | None, ip: str | None, venues: Path | None = None
) -> Member:
    """Check the settings for a head on this machine, and make a token if there is none."""
    if not (address := address or _configured_address(_optional_venues(venues)) or ip):
        raise Refused(
            "Give the address at which the other machines reach this one, as in "
            "`fleet node head head.lan:6379`, or put it in venues.toml under [cluster]."
        )
    member = _checked_member(address, True, name, ip)
    membership.make_token()
    return member


def prepare_node(address: str, name: str, ip: str | None, token_file: IO[bytes] | None) -> Member:
    """Check the settings for joining a head, and store the token for later joins."""
    member = _checked_member(address, False, name, ip)
    if token_file:
        membership.store_token(token_file.read(membership.LONGEST_TOKEN + 3))
    elif not membership.token_path().exists():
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
            receive(supervisor, "node.log")
        except BaseException:
            supervisor.terminate()
            supervisor.wait()
            raise


def run(member: Member, log: Callable[[str], None]) -> None:
    """Run the node in this process until SIGTERM. It waits for a head that is not up yet."""
    with _as_sentence():
        supervise(member, log, wait_for_head=True)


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
    clean_up_abandoned()
    membership.clear_member()
    return was_running


def list_nodes(venues: Path | None = None) -> list[ListedNode]:
    """The cluster's nodes, the head first, and those in venues.toml that have not joined."""
    venues_file = _optional_venues(venues)
    if not (address := membership.find_cluster(_configured_address(venues_file))):
        raise Refused(
            "This machine is in no cluster. Start one with `fleet node head`, or join one with "
            "`fleet node join`."
        )
    with (
        _as_sentence(),
        spawn("fleet.cluster.process", "list", address, log="ray.log") as child,
        child,
    ):
        nodes = [Node(**fields) for fields in receive(child, "ray.log")["nodes"]]
    pinned = {name: venue.node for name, venue in venues_file.venues.items()} if venues_file else {}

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


def _checked_member(address: str, is_head: bool, name: str | None, ip: str | None) -> Member:
    if name is not None and not re.fullmatch(NODE_NAME, name):
        raise Refused(f"{name!r} cannot name a node. Use {NODE_NAME_RULE}.")
    with _as_sentence():
        host, port = split_address(address)
    member = Member(f"{host}:{port}", is_head, name, checked_ip(ip) if ip else None)
    if locks.is_held(node_file("lock")):
        raise already_running()
    return member


def _optional_venues(venues: Path | None) -> VenuesFile | None:
    """A node needs no venues.toml, unless one was asked for."""
    path = venues_path(venues)
    return load_venues(path) if venues or path.exists() else None


def _configured_address(venues_file: VenuesFile | None) -> str | None:
    return venues_file.cluster.address if venues_file else None


@contextmanager
def _as_sentence() -> Iterator[None]:
    """Turn the clause of a `ClusterUnreachable` into a refusal that can be printed alone."""
    try:
        yield
    except ClusterUnreachable as error:
        clause = str(error)
        first, _, rest = clause.partition(" ")
        opening = first.capitalize() if first in ("the", "this", "no") else first
        raise Refused(f"{opening} {rest}.") from error
