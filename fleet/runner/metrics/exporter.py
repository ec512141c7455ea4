"""Serve the metrics to Prometheus. No error here reaches a run."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog
from aiohttp import web
from prometheus_client import Metric as Family
from prometheus_client.exposition import choose_encoder

from fleet.runner.metrics.catalog import CELL_LABELS, METRICS
from fleet.runner.metrics.live import CellMetrics, LiveMetrics
from fleet.runner.metrics.stored import StoredTotals
from workers.clock import now

RETRY_SECONDS = 2.0
NEXT_SCRAPE_SECONDS = 20.0
"""A scraper that has not come back in this long is not waited for."""

Address = tuple[str, int]

log = structlog.get_logger()


class Exporter:
    """Answers GET /metrics on each address that a command has asked for."""

    def __init__(self, live: LiveMetrics) -> None:
        self._live = live
        self._stored = StoredTotals()
        app = web.Application()
        app.router.add_get("/metrics", self._answer, allow_head=False)
        self._http = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        self._open: set[Address] = set()
        self._busy: set[Address] = set()
        self._opening = asyncio.Lock()
        self._reading = asyncio.Lock()
        self._scraped_at = -math.inf

    async def open(self, address: Address) -> str | None:
        """Listen there too, unless the port is 0. Returns a warning if that must wait."""
        host, port = address
        if port and (why := await self._listen(address)):
            return (
                f"metrics cannot be served on {host}:{port} for now ({why}). The run goes on. "
                "Set --metrics-port or $FLEET_METRICS_PORT to another port, or to 0 for none."
            )
        return None

    async def serve(self) -> None:
        """Take each busy port when it comes free, and close them all when cancelled."""
        try:
            while True:
                await asyncio.sleep(RETRY_SECONDS)
                for address in list(self._busy):
                    await self._listen(address)
        finally:
            await self._http.cleanup()

    def expects_scrape(self, since: float) -> bool:
        """Whether a scraper is active, and has seen nothing later than this time."""
        return now() - NEXT_SCRAPE_SECONDS < self._scraped_at < since

    async def _listen(self, address: Address) -> str | None:
        """Returns why it could not."""
        async with self._opening:
            if address in self._open:
                return None
            if not self._http.server:
                await self._http.setup()
            site = web.TCPSite(self._http, *address)
            try:
                await site.start()
            except (OSError, ValueError, OverflowError) as error:
                await site.stop()
                self._busy.add(address)
                return _reason(error)
            self._busy.discard(address)
            self._open.add(address)
            log.info("serving metrics", at=site.name)
            return None

    async def _answer(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        async with self._reading:
            began = now()
            body = await asyncio.to_thread(encode, _Scrape(self._live.shown(), self._stored))
        response = web.Response(body=body, headers={"Content-Type": content_type})
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
            self._scraped_at = began
        return response


@dataclass(frozen=True)
class _Scrape:
    """A collector, in prometheus-client's terms."""

    cells: Sequence[CellMetrics]
    stored: StoredTotals

    def collect(self) -> Iterable[Family]:
        families = {m: Family(m.name.removesuffix("_total"), m.help, m.type) for m in METRICS}
        for cell in self.cells:
            readings = [*cell.readings(), *self.stored.readings(cell)]
            own = cell.label, str(cell.latest.rehearsal).lower()
            for (metric, values, suffix), value in readings:
                names = (*CELL_LABELS, *metric.labels, "le")
                labels = dict(zip(names, (*own, *values), strict=False))
                families[metric].add_sample(metric.name + suffix, labels, float(value))
        return [family for family in families.values() if family.samples]


def _reason(error: Exception) -> str:
    """Without the address, which asyncio adds to the system's words."""
    code = getattr(error, "errno", None) or 0
    return os.strerror(code).lower() if code > 0 else "there is no such address"
