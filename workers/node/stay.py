"""One job on one venue, as its actor holds it."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import count
from typing import Any, get_args

from workers.bench import Bench
from workers.client.errors import VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.conversation import play
from workers.node import shard
from workers.node.lease import Lease
from workers.node.messages import Checked, Item, Outage, Played, Report, StayOrder
from workers.node.session import Client
from workers.records import Conversation, Status
from workers.settings import Identity

STALE_IDENTITY_SECONDS = 30.0
"""A server that has not been used for this long may have been replaced."""


class Batch:
    """A shard in hand."""

    def __init__(self, stay: Stay, items: Sequence[Item]) -> None:
        self.stay = stay
        self.finished: list[tuple[Item, Conversation]] = []
        self.outage: Outage | None = None
        self.ended = asyncio.Event()
        self._open = len(items)

    def settle(self, item: Item, conversation: Conversation | None) -> None:
        """`None` gives the conversation back unplayed."""
        if conversation:
            self.finished.append((item, conversation))
            self.stay.finished[conversation.status] += 1
        else:
            self.outage = self.stay.outage or Outage("a conversation was cancelled")
        self._open -= 1
        if not self._open:
            self.stay.batches.discard(self)
            self.stay.last_used = time.monotonic()
            self.ended.set()

    def result(self) -> Played:
        order = self.stay.order
        self.finished.sort(key=lambda pair: pair[0].number)
        conversations = [conversation for _, conversation in self.finished]
        content = None
        if conversations:
            generations = [item.generation for item, _ in self.finished]
            content = shard.encode(
                conversations, venue=order.venue_name, stamp=order.stamp, generations=generations
            )
        return Played(
            content,
            {item.number: conversation.status for item, conversation in self.finished},
            Counter(str(c.cause) for c in conversations if c.raised),
            self.stay.report(),
            self.outage,
            sum(c.status == "scored" and bool(c.calls) for c in conversations),
            next((c.cause for c in conversations if c.status == "rejected"), None),
        )


class Stay:
    def __init__(self, order: StayOrder, bench: Bench, gate: Limiter, lease: Lease) -> None:
        self.order = order
        self.bench = bench
        self.client = Client(
            order.venue,
            order.model,
            order.secrets,
            gate,
            reuse=order.reuse,
            budgeted=order.budgeted,
            may_send=lambda: lease.valid and not self.outage,
        )
        self.outage: Outage | None = None
        """While this is set the stay sends nothing. Only a new check clears it."""
        self.batches: set[Batch] = set()
        self.tasks: set[asyncio.Task[Any]] = set()
        self.finished: Counter[Status] = Counter(dict.fromkeys(get_args(Status), 0))
        self.last_used = time.monotonic()
        self._granted = Decimal(0)
        self._identity: Identity = {}
        self._sequence = count()

    @property
    def short_of_money(self) -> bool:
        return self.client.allowance.wanted > self._granted

    def grant(self, total: Decimal) -> None:
        self._granted = max(self._granted, total)
        self.client.allowance.grant(self._granted)

    async def check(self) -> Checked | Outage:
        self.outage = None
        try:
            checked = await self.client.check()
        except VenueDown as fault:
            return self.note(fault)
        self._identity, self.last_used = checked.identity, time.monotonic()
        return checked

    async def confirm_identity(self) -> None:
        """A job may wait hours for its turn after its check."""
        if self.batches or time.monotonic() - self.last_used < STALE_IDENTITY_SECONDS:
            return
        try:
            if await self.client.identify() != self._identity:
                raise VenueDown("the server has changed since it was checked")
        except VenueDown as fault:
            self.note(fault)

    async def play(self, item: Item) -> Conversation | None:
        limits = self.order.max_calls, self.order.max_idle
        try:
            return await play(self.bench, item.case, item.trial, self.client.complete, *limits)
        except VenueDown as fault:
            self.note(fault)
            return None

    def note(self, fault: VenueDown) -> Outage:
        for_good = isinstance(fault, VenueOut)
        if not self.outage or (for_good and not self.outage.for_good):
            self.outage = Outage(str(fault), for_good)
        return self.outage

    def report(self) -> Report:
        """Safe to call from the thread that renews the lease."""
        client, meter = self.client, self.client.meter
        return Report(
            sequence=next(self._sequence),
            usage=meter.usage,
            finished=self.finished.copy(),
            errors=dict(meter.errors),
            latency=meter.latency,
            latency_seconds=meter.latency_seconds,
            reuse=client.reuse.state,
            wanted_usd=client.allowance.wanted,
            starved_usd=client.allowance.starved,
        )
