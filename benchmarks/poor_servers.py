"""What a slow server, or one that comes and goes, costs a cell."""

from __future__ import annotations

import time
from collections.abc import Iterator

from benchmarks.figure import SECONDS, SHARE, Figure
from benchmarks.lab import DOWN, GROWING, Lab, Venue

CALLS = 2
FAST = Venue(4, 0.05)
SLOW = FAST._replace(latency=40 * FAST.latency)
FLAPPING = Venue(4, 1.0, up=5, down=3)


def straggler(conversations: int = 800) -> Iterator[Figure]:
    alone, _ = _play(conversations, FAST)
    yield Figure("the fast venue alone, first request to exit", alone, SECONDS)
    both, (_, on_slow) = _play(conversations, FAST, SLOW)
    yield Figure("beside one that is 40 times slower", both, SECONDS)
    yield Figure("conversations that the slow one finished", on_slow, at_least=1)
    yield Figure("the delay", both - alone, SECONDS, at_most=CALLS * SLOW.latency)


def _play(conversations: int, *venues: Venue) -> tuple[float, list[int]]:
    """Seconds from the first request to the command's exit, and what each server finished."""
    with Lab() as lab:
        servers = [lab.serve(venue) for venue in venues]
        lab.submit(lab.cell("pair", GROWING, conversations=conversations, calls=CALLS))
        exited, books = time.time(), [server.books() for server in servers]
    return exited - min(book.first for book in books), [len(book.ended) for book in books]


def flapping(conversations: int = 60) -> Iterator[Figure]:
    with Lab() as lab:
        server = lab.serve(FLAPPING)
        table = lab.submit(lab.cell("flap", GROWING, conversations=conversations, calls=CALLS))
        seconds = server.books().seconds
        yield Figure("times that fleet found it down", lab.logged("flap", DOWN))
    up = seconds * FLAPPING.up / (FLAPPING.up + FLAPPING.down)
    yield Figure("first request to last", seconds, SECONDS)
    yield Figure(
        "share of its up time used", conversations * CALLS / FLAPPING.per_second / up, SHARE
    )
    yield Figure("scored", table["scored"], at_least=conversations)
    yield Figure("failed", table["failed"], at_most=0)
