"""Retries, and the question of whose fault it is when they run out."""

from __future__ import annotations

import asyncio
import random
import time

from workers.client import kinds
from workers.client.advice import conversation_fault
from workers.client.errors import Failed, Rejected, VenueDown
from workers.client.sender import Errand, Sender
from workers.client.trouble import CROWDED, FINAL, LASTING, UNSENT, Cause, Trouble
from workers.records import Completion

BACKOFF = (0.25, 0.5, 1.0, 2.0, 3.0, 3.0)
"""The most seconds before each retry."""
TIMEOUTS = 3
"""The attempts of one request that may run to the deadline."""
EXCUSES = 50
"""The pushbacks that a request is not blamed for, because others met them too."""
PROBE_ATTEMPTS = 3
PROBE_SECONDS = 20.0

_HOPELESS = (Cause.OVERFLOW, Cause.OVERSIZED)
_SUSPECT = (Cause.TIMEOUT, Cause.UNREACHABLE, Cause.INVALID, Cause.FORBIDDEN, Cause.NOT_FOUND)
"""Causes for which the venue is probed at once."""


class Retrier:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._health = sender.health
        self._keys = sender.dialect.keys
        self._probing: asyncio.Task[None] | None = None
        self._recoveries = 0
        """Requests that were pushed back and later answered."""

    async def send(self, body: bytes) -> Completion:
        """Raises `Failed` only if the venue answered others before and after the last attempt."""
        sender = self._sender
        errand = Errand(body, sender.dialect.model.max_tokens, sender.venue.timeout)
        strikes = timeouts = excuses = 0
        recoveries = self._recoveries
        while True:
            try:
                completion = await sender.attempt(errand)
            except Trouble as caught:
                trouble = caught
            else:
                self._recoveries += errand.throttled_at is not None
                return completion
            if trouble.cause in CROWDED and self._recoveries > recoveries and excuses < EXCUSES:
                excuses += 1
            else:
                strikes += 1
            recoveries = self._recoveries
            timeouts += trouble.cause is Cause.TIMEOUT
            await self._judge(trouble, suspect=strikes >= len(BACKOFF))
            if strikes > len(BACKOFF) or timeouts >= TIMEOUTS:
                raise Failed(conversation_fault(trouble, self._keys, errand.attempts))
            self._health.require()
            await self._health.wait(asyncio.sleep(_delay(trouble, strikes)))

    async def probe(self, seconds: float) -> Completion:
        """Get one tiny completion with the cell's settings, or raise the last `Trouble`."""
        dialect = self._sender.dialect
        max_tokens = min(dialect.model.max_tokens, kinds.PROBE_TOKENS)
        body = dialect.encode(kinds.PROBE, dialect.seed(kinds.PROBE, 0), max_tokens)
        errand = Errand(body, max_tokens, seconds, probe=True)
        while True:
            try:
                return await self._sender.attempt(errand)
            except Trouble as trouble:
                settled = trouble.cause in LASTING | UNSENT | {Cause.TIMEOUT}
                long_wait = (trouble.retry_after or 0) > max(BACKOFF)
                if settled or long_wait or errand.attempts >= PROBE_ATTEMPTS:
                    raise
                await asyncio.sleep(_delay(trouble, errand.attempts))

    async def aclose(self) -> None:
        self._health.fail(VenueDown("the client is closed"))
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])

    async def _judge(self, trouble: Trouble, *, suspect: bool) -> None:
        """Raise the fault that this trouble proves, if it proves one."""
        if trouble.cause in _HOPELESS:
            raise Rejected(conversation_fault(trouble, self._keys))
        # After a refused connection another model may be listening, so a check must come first.
        if trouble.cause in FINAL or trouble.cause is Cause.REFUSED:
            self._health.fail(self._sender.blame(trouble))
        elif suspect or trouble.cause in _SUSPECT:
            await self._await_proof_of_life(time.monotonic())
        self._health.require()
        if trouble.cause is Cause.INVALID:
            raise Rejected(conversation_fault(trouble, self._keys))

    async def _await_proof_of_life(self, since: float) -> None:
        """Return once a request sent after `since` is answered. Callers share one probe."""
        while self._health.good_since < since:
            self._health.require()
            if self._probing is None or self._probing.done():
                self._probing = asyncio.create_task(self._probe_for_all())
            await self._health.wait(asyncio.shield(self._probing))

    async def _probe_for_all(self) -> None:
        timeout = self._sender.venue.timeout
        # A server that has answered lately may only be busy, and keep the probe in its queue.
        silent = time.monotonic() - self._health.answered_at >= timeout
        try:
            await self.probe(min(timeout, PROBE_SECONDS) if silent else timeout)
        except Trouble as trouble:
            self._health.fail(self._sender.blame(trouble))
        except VenueDown as fault:
            self._health.fail(fault)


def _delay(trouble: Trouble, strikes: int) -> float:
    backoff = BACKOFF[max(strikes - 1, 0)] * random.uniform(0.5, 1.0)
    return max(backoff, trouble.retry_after or 0.0)
