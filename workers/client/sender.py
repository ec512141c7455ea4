"""One attempt: the money, then a slot, then the wire, then the books."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from workers.client.advice import venue_fault
from workers.client.allowance import Allowance, worst_case
from workers.client.dialect import Dialect, table
from workers.client.errors import VenueDown
from workers.client.health import Health
from workers.client.limiter import Limiter
from workers.client.meter import Meter
from workers.client.trouble import CROWDED, UNSENT, Cause, Trouble
from workers.client.wire import Response, Wire
from workers.records import Completion
from workers.usage import Tokens

ROUTE_SECONDS = 10.0
"""The deadline for a route that runs no model."""


@dataclass(slots=True)
class Errand:
    """A request on its way, through however many attempts."""

    body: bytes
    max_tokens: int
    seconds: float
    probe: bool = False
    """It goes first, and goes even while the venue is down."""
    attempts: int = 0
    throttled_at: float | None = None


class Sender:
    def __init__(
        self, dialect: Dialect, gate: Limiter, may_send: Callable[[], bool], *, budgeted: bool
    ) -> None:
        self.dialect = dialect
        self.venue = venue = dialect.venue
        self.wire = Wire(venue, dialect.keys, dialect.headers())
        self.meter = Meter(venue.price)
        self.health = Health()
        self.allowance = Allowance()
        self._gate = gate
        self._may_send = may_send
        self._budgeted = budgeted and venue.price is not None
        self._spacing = 60 / venue.rpm if venue.rpm else 0.0
        self._url = self.wire.base + dialect.route

    async def get(self, url: str) -> Response:
        """Read one of the server's own routes. It takes a slot, but costs nothing."""
        await self._gate.acquire(urgent=True)
        try:
            self._require_lease()
            return await self.wire.exchange(url, None, min(self.venue.timeout, ROUTE_SECONDS))
        finally:
            self._gate.release()

    async def attempt(self, errand: Errand) -> Completion:
        """Send once. Raises `Trouble`, or `VenueDown` if nothing may be sent."""
        if not self._budgeted:
            return await self._in_slot(errand)
        bound = self._worst_case(errand)
        if errand.probe:
            await self.allowance.reserve(bound, urgent=True)
        else:
            self.health.require()
            await self.health.wait(self.allowance.reserve(bound))
        try:
            return await self._in_slot(errand)
        finally:
            self.allowance.settle(bound, self.meter.charged)

    def blame(self, trouble: Trouble) -> VenueDown:
        """The fault for a trouble that is the venue's own."""
        has_answered = any(self.meter.latency)
        return venue_fault(trouble, self.venue, self.dialect.keys, has_answered=has_answered)

    async def _in_slot(self, errand: Errand) -> Completion:
        if errand.probe:
            await self._gate.acquire(self._spacing, urgent=True)
        else:
            self.health.require()
            await self.health.wait(self._gate.acquire(self._spacing))
        try:
            self._require_lease()
            if not errand.probe:
                self.health.require()
            return await self._send(errand)
        except Trouble as trouble:
            self._note(errand, trouble)
            raise
        except asyncio.CancelledError:
            self._charge(errand, None)
            raise
        finally:
            self._gate.release()

    async def _send(self, errand: Errand) -> Completion:
        errand.attempts += 1
        sent_at = time.monotonic()
        response = await self.wire.exchange(self._url, errand.body, errand.seconds)
        now = time.monotonic()
        completion = self.read(response, now - sent_at, errand.attempts)
        self._charge(errand, completion.tokens)
        self.meter.answered(completion.seconds)
        self.health.answered(sent_at, now)
        self._gate.answered()
        return completion

    def read(self, response: Response, seconds: float, attempts: int) -> Completion:
        """The completion in a response. Raises `Trouble` if it holds none."""
        body = table(response.json)
        tokens = self.dialect.tokens(table(body.get("usage")))
        try:
            whole = 200 <= response.status < 300 and not body.get("error")
            read = self.dialect.reply(body) if whole else None
        except (ValueError, RecursionError):  # JSON that no shard could hold
            read = None
        if read is None:
            trouble = response.trouble()
            trouble.tokens = tokens or trouble.tokens
            raise trouble
        reply, thought = read
        return Completion(reply, tokens, thought, seconds=seconds, attempts=attempts)

    def _note(self, errand: Errand, trouble: Trouble) -> None:
        self.meter.failed(trouble.cause.value)
        if trouble.cause not in UNSENT:
            self._charge(errand, trouble.tokens)
        if trouble.cause in CROWDED:
            # A request that is throttled again, while others are answered, says little of the rest.
            singled_out = errand.throttled_at and self.health.answered_at > errand.throttled_at
            if trouble.cause is not Cause.THROTTLED or not singled_out:
                self._gate.slow(trouble.retry_after or 0.0)
            errand.throttled_at = time.monotonic()

    def _charge(self, errand: Errand, tokens: Tokens | None) -> None:
        if tokens is None:
            self.meter.unmetered(self._worst_case(errand))
        else:
            self.meter.metered(tokens)

    def _worst_case(self, errand: Errand) -> Decimal:
        return worst_case(errand.body, errand.max_tokens, self.venue.price)

    def _require_lease(self) -> None:
        if not self._may_send():
            raise VenueDown(
                "the lease ran out, as this node has not heard from the head: "
                "check the network between them"
            )
