"""Whether a venue is in, and the waits that end when it is not."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable

from workers.client.errors import VenueDown


class Health:
    def __init__(self) -> None:
        self.good_since = -math.inf
        """The latest time of sending among the requests that were answered."""
        self.answered_at = -math.inf
        self._fault: VenueDown | None = None
        self._waits: set[asyncio.Timeout] = set()

    def answered(self, sent_at: float, now: float) -> None:
        self.good_since = max(self.good_since, sent_at)
        self.answered_at = now

    def fail(self, fault: VenueDown) -> None:
        """End every wait, and refuse every call, until `recover`."""
        if self._fault is None or not isinstance(self._fault, type(fault)):
            self._fault = fault
        while self._waits:
            self._waits.pop().reschedule(0)

    def recover(self) -> None:
        self._fault = None

    def require(self) -> None:
        if self._fault:
            raise type(self._fault)(*self._fault.args)

    async def wait(self, something: Awaitable[object]) -> None:
        """Await it, unless the venue fails first. Callers `require` before they make it."""
        try:
            async with asyncio.timeout(None) as wait:
                self._waits.add(wait)
                try:
                    await something
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            self.require()
            raise VenueDown("the venue went down while the request waited") from None
