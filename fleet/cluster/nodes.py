"""A cluster's nodes, and what can keep a machine from being one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fleet.errors import Refused


class ClusterUnreachable(Refused):
    """This machine cannot use the cluster just now. The message is a clause, with no full stop."""


class TurnedAway(ClusterUnreachable):
    """The head answers and will not have this machine, so waiting is no cure."""


@dataclass(frozen=True)
class Node:
    id: str
    name: str | None
    is_head: bool
    ip: str
    alive: bool
    started: float


def newest(nodes: Iterable[Node]) -> list[Node]:
    """One for each name. Ray lists a restarted node's old self as alive for up to a minute."""
    oldest_first = sorted(nodes, key=lambda node: (node.alive, node.started))
    return list({node.name or node.id: node for node in oldest_first}.values())
