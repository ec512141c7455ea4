"""What was asked of a venue, and what it cost."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from workers.settings import Price


@dataclass(frozen=True, slots=True)
class Tokens:
    """Four disjoint counts, so that none is priced twice."""

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def input(self) -> int:
        return self.uncached + self.cache_read + self.cache_write

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(
            self.uncached + other.uncached,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )

    def cost(self, price: Price | None) -> Decimal:
        if price is None:
            return Decimal(0)
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        per_million = (
            self.uncached * price.input
            + self.cache_read * read
            + self.cache_write * write
            + self.output * price.output
        )
        return per_million.scaleb(-6)


@dataclass(frozen=True, slots=True)
class Usage:
    """Running totals of the requests sent to a venue, checks and retries included."""

    requests: int = 0
    reused: int = 0
    """Calls answered without a request."""
    tokens: Tokens = Tokens()
    unmetered: int = 0
    """Requests that may have been billed but whose tokens are unknown."""
    cost_usd: Decimal = Decimal(0)
    """The price of `tokens`."""
    estimated_usd: Decimal = Decimal(0)
    """The worst case of the unmetered requests, which a budget is charged as well."""

    @property
    def charged_usd(self) -> Decimal:
        return self.cost_usd + self.estimated_usd

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.reused + other.reused,
            self.tokens + other.tokens,
            self.unmetered + other.unmetered,
            self.cost_usd + other.cost_usd,
            self.estimated_usd + other.estimated_usd,
        )
