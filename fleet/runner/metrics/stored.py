"""A cell's totals over all its runs, read from its folder as its table reads them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import structlog

from fleet.analysis import counts, stored_parity
from fleet.runner.metrics import catalog as c
from fleet.runner.metrics.catalog import Reading
from fleet.runner.metrics.live import CellMetrics
from fleet.store import ledger
from fleet.store.cell import StoredCell
from workers.records import Status

RECOUNT_SECONDS = 30.0
"""Counting opens every shard, so a cell that is playing is not counted at every scrape."""

Reader = Callable[[StoredCell], Iterator[Reading]]

log = structlog.get_logger()


class StoredTotals:
    """Reads and caches the totals. It reads the disk, so it must be kept off the event loop."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Reader, Path], tuple[object, list[Reading]]] = {}

    def readings(self, live: CellMetrics) -> Iterator[Reading]:
        cell, now = StoredCell(live.folder), time.monotonic()
        if cell.exists():
            period = now // RECOUNT_SECONDS if live.state == "playing" else None
            yield from self._read(_usage, cell, now)
            yield from self._read(_conversations, cell, (live.state, live.ended_at, period))
            yield from self._read(_parity, cell, live.ended_at)

    def _read(self, reader: Reader, cell: StoredCell, version: object) -> list[Reading]:
        """Read again only when `version` has changed."""
        key = reader, cell.folder
        if key not in self._kept or self._kept[key][0] != version:
            try:
                self._kept[key] = version, list(reader(cell))
            except Exception as error:  # noqa: BLE001 - one bad folder must not cost the scrape
                log.warning("stored totals not read", cell=cell.name, error=str(error))
                return []
        return self._kept[key][1]


def _usage(cell: StoredCell) -> Iterator[Reading]:
    entries = cell.ledger()
    for venue in sorted({entry.venue for entry in entries}):
        usage = ledger.total_usage(entry for entry in entries if entry.venue == venue)
        yield c.STORED_REQUESTS(venue), usage.requests
        yield c.STORED_REUSED(venue), usage.reused
        yield c.STORED_COST(venue), usage.cost_usd
        for kind, tokens in asdict(usage.tokens).items():
            yield c.STORED_TOKENS(venue, kind), tokens


def _conversations(cell: StoredCell) -> Iterator[Reading]:
    found = counts(cell)
    for status in (*get_args(Status), "pending"):
        yield c.STORED_CONVERSATIONS(status), getattr(found, status)


def _parity(cell: StoredCell) -> Iterator[Reading]:
    if parity := stored_parity(cell):
        for name, venue in parity.compared.items():
            yield c.PARITY_COMPARED(name, parity.reference), venue.agreement.of
            yield c.PARITY_IDENTICAL(name, parity.reference), venue.agreement.identical
        for name, venue in parity.venues.items():
            if venue.repeatable is not None:
                yield c.PARITY_REPEATABLE(name), venue.repeatable
