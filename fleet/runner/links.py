"""The runner's actors: at most one for each server, on that server's node."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import count

import structlog

from fleet.cluster import Cluster, ClusterUnreachable, Node
from fleet.errors import did_you_mean
from fleet.runner.link import Link, LinkLost
from workers.node.messages import Pulse
from workers.settings import Venue

log = structlog.get_logger()


class Links:
    def __init__(
        self,
        cluster: Cluster,
        on_pulse: Callable[[Link, Pulse], Mapping[str, Decimal]],
        on_loss: Callable[[Link, LinkLost], None],
    ) -> None:
        self._cluster = cluster
        self._on_pulse = on_pulse
        self._on_loss = on_loss
        self._held: dict[str, tuple[Link, asyncio.Task[None]]] = {}
        self._leases = count(1)

    async def to(self, venue: Venue) -> Link:
        """The link to a venue's server, made if need be. Raises `LinkLost` if its node is away."""
        try:
            nodes = await asyncio.to_thread(self._cluster.nodes)
        except ClusterUnreachable as trouble:
            raise LinkLost(
                "the cluster's head is lost. Start it again with `fleet node head`"
            ) from trouble
        while held := self._held.get(venue.server):
            link, holding = held
            if not link.lost and not link.closing:
                return link
            await asyncio.wait([holding])
        node = _node_of(venue, nodes)
        link = Link(self._cluster, venue, node, next(self._leases), self._on_pulse)
        self._held[venue.server] = link, asyncio.create_task(self._hold(link))
        return link

    async def close(self, *, keep: Callable[[str], bool] = lambda server: False) -> None:
        """Let go of every server but those to `keep`."""

        async def let_go(link: Link, holding: asyncio.Task[None]) -> None:
            if not keep(link.server):
                await link.close()
                await asyncio.wait([holding])

        await asyncio.gather(*(let_go(*held) for held in self._held.values()))

    async def _hold(self, link: Link) -> None:
        try:
            loss = await link.hold()
            log.info("actor gone", server=link.server, why=str(loss))
            self._on_loss(link, loss)
        finally:
            del self._held[link.server]


def _node_of(venue: Venue, nodes: list[Node]) -> Node:
    """Ray would leave an actor for a missing node waiting for ever, without a word."""
    for node in nodes:
        if node.name == venue.node if venue.node else node.is_head:
            return node
    hint = did_you_mean(str(venue.node), [node.name for node in nodes if node.name])
    hint = hint or "Start it with `fleet node join`"
    raise LinkLost(f"its node {venue.node!r} is not in the cluster. {hint}")
