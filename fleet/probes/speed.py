"""`fleet speed`: the slice at several caps on each venue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from fleet.analysis import PREFIX, Speed, Timing, timing_of
from fleet.client import queue
from fleet.client.observer import Observer
from fleet.client.progress_file import read_progress
from fleet.client.resolve import ask
from fleet.config.venues import load_venues
from fleet.errors import Refused
from fleet.probes.sample import SIZE, spread
from fleet.probes.slices import Host, why_unfinished
from fleet.probes.slicing import hosting, require_some_venue
from fleet.protocol import Script
from fleet.store.cell import StoredCell
from fleet.store.results import PathLike, Results
from workers import limits


def speed(
    cell: PathLike,
    *,
    venues: PathLike | None = None,
    results: PathLike | None = None,
    caps: Sequence[int] = (),
    size: int = SIZE,
    rehearse: bool = False,
    observer: Observer | None = None,
) -> Speed:
    """Time a cell's slice on each venue at each cap, which may be above the venue's own.

    With no `caps`, each venue plays at its own cap and at a quarter of it.
    """
    for cap in caps:
        if not 1 <= cap <= limits.CAP:
            raise Refused(f"A cap must be from 1 to {limits.CAP:,}, not {cap}.")
    folder = Results.at(results)
    asked = ask(cell, folder, venues, rehearse)
    cases = spread(asked.plan.cases, size)
    with hosting(asked, folder, "speed", observer or Observer()) as (host, performance):
        trials = _Trials(host.impatient(), cases, caps)
        servers = dict.fromkeys(venue.server for venue in host.venues.values())
        performance.play({server: trials.on(server) for server in servers}, trials.look)
        require_some_venue(host.cell.name, trials.absent, len(host.venues))
    timings = [timing for venue in host.venues for timing in trials.timings[venue]]
    return Speed(host.cell.name, asked.plan.manifest.rehearsal, timings, trials.troubles)


class _Trials:
    """Servers are timed side by side, and on each, one venue at one cap at a time."""

    def __init__(self, host: Host, cases: pa.Table, caps: Sequence[int]) -> None:
        self.timings: dict[str, list[Timing]] = defaultdict(list)
        self.troubles: dict[str, str] = {}
        self.absent: dict[str, str] = {}
        """Those of `troubles` that never answered."""
        self._host, self._cases, self._caps = host, cases, caps
        self._company: dict[str, set[str]] = defaultdict(set)

    def on(self, server: str) -> Script[None]:
        for name, venue in self._host.venues.items():
            if venue.server == server:
                own = (max(1, venue.concurrency // 4), venue.concurrency)
                yield from self._time(name, sorted(set(self._caps or own)))

    def look(self) -> None:
        """Note the cells that are up on each server. Even a queued one takes the free slots."""
        for cell in queue.queued():
            with suppress(Refused):  # its venues file has since gone
                for server in _servers_in_use(cell):
                    self._company[server].add(cell.name)

    def _time(self, venue: str, caps: Sequence[int]) -> Script[None]:
        company = self._company[self._host.venues[venue].server]
        for cap in caps:
            company.clear()
            self.look()
            job = self._host.job(f"{PREFIX}{cap}", venue, self._cases, fresh=True)
            ended = yield replace(job, cap=cap)
            stored = StoredCell(job.folder)
            with stored.editing() as manifest:
                manifest.shared_with = sorted(company)
            if why := why_unfinished(ended):
                self.troubles[venue] = why
                if ended.ending == "unreachable" and not self.timings[venue]:
                    self.absent[venue] = why
                return
            self.timings[venue] += filter(None, [timing_of(stored)])


def _servers_in_use(cell: StoredCell) -> list[str]:
    progress = read_progress(cell)
    if not progress or progress.rehearsal or not (path := cell.manifest().order.venues_file):
        return []
    venues = load_venues(Path(path)).venues
    up = (name for name, venue in progress.venues.items() if venue.state == "up")
    return [venues[name].server for name in up if name in venues]
