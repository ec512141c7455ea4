"""A cluster's nodes, and the errors of reaching a cluster."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fleet.errors import Refused


class ClusterUnreachable(Refused):
    """This machine cannot use the cluster just now. The message is a clause, with no full stop."""


class ClusterMisconfigured(ClusterUnreachable):
    """The address, the token or a version is wrong, so retrying will not help."""


@dataclass(frozen=True)
class Node:
    """A node as the head lists it. Each restart of a machine's node has a new `id`."""

    id: str
    name: str | None
    is_head: bool
    ip: str
    alive: bool
    started: float
    port: int = 0
    """Where its raylet listens."""


def newest(nodes: Iterable[Node]) -> list[Node]:
    """The latest node of each name. After a restart, Ray lists both as alive for up to a minute."""
    oldest_first = sorted(nodes, key=lambda node: (node.alive, node.started))
    return list({node.name or node.id: node for node in oldest_first}.values())
