"""A client's running totals. Each is replaced whole, so another thread may read it."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping
from decimal import Decimal

from workers.settings import Price
from workers.usage import Tokens, Usage

LATENCY_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, math.inf)
"""Upper bounds, in seconds."""


class Meter:
    def __init__(self, price: Price | None) -> None:
        self._price = price
        self._reused = 0
        self._sent = Usage()
        self.errors: Mapping[str, int] = {}
        """Failed attempts by cause."""
        self.latency = (0,) * len(LATENCY_BUCKETS)
        """Answered requests in each of `LATENCY_BUCKETS`."""
        self.latency_seconds = 0.0

    @property
    def usage(self) -> Usage:
        return self._sent + Usage(reused=self._reused)

    @property
    def charged(self) -> Decimal:
        return self._sent.charged_usd

    def metered(self, tokens: Tokens) -> None:
        self._sent += Usage(requests=1, tokens=tokens, cost_usd=tokens.cost(self._price))

    def unmetered(self, worst_case: Decimal) -> None:
        self._sent += Usage(requests=1, unmetered=1, estimated_usd=worst_case)

    def reused(self) -> None:
        self._reused += 1

    def failed(self, cause: str) -> None:
        self.errors = {**self.errors, cause: self.errors.get(cause, 0) + 1}

    def answered(self, seconds: float) -> None:
        counts = list(self.latency)
        counts[bisect_left(LATENCY_BUCKETS, seconds)] += 1
        self.latency = tuple(counts)
        self.latency_seconds += seconds
