"""`fleet speed`: the slice at several caps on each venue."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from fleet.analysis import SPEED_SLICE_PREFIX, Speed, Timing, slice_timing
from fleet.client import queue
from fleet.client.connection import progress_of
from fleet.client.observer import Observer
from fleet.client.resolve import resolve
from fleet.config.venues import load_venues
from fleet.errors import Refused
from fleet.probes.probing import Prober, probing, require_some_venue
from fleet.probes.slices import SIZE, SliceStore, spread
from fleet.protocol import Ended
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
    resolved = resolve(cell, folder, venues, rehearse)
    cases = spread(resolved.plan.cases, size)
    with probing(resolved, folder, "speed", observer or Observer()) as (slices, prober):
        timings: dict[str, list[Timing]] = {venue: [] for venue in slices.venues}
        problems, absent = {}, {}
        for venue, ended, stored in _play_rounds(slices, prober, cases, caps):
            if not ended.problem:
                timings[venue] += filter(None, [slice_timing(stored)])
                continue
            problems[venue] = ended.problem
            if ended.ending == "unreachable" and not timings[venue]:
                absent[venue] = ended.problem
        require_some_venue(slices, absent)
    in_order = [timing for own in timings.values() for timing in own]
    return Speed(slices.cell.name, resolved.plan.manifest.rehearsal, in_order, problems)


def _play_rounds(
    slices: SliceStore, prober: Prober, cases: pa.Table, caps: Sequence[int]
) -> Iterator[tuple[str, Ended, StoredCell]]:
    """In each round, every server plays one venue at one cap. A venue that fails plays no more."""
    waiting: dict[str, deque[int]] = {
        name: deque(sorted(set(caps or (max(1, venue.concurrency // 4), venue.concurrency))))
        for name, venue in slices.venues.items()
    }
    while any(waiting.values()):
        jobs, servers = {}, set()
        for name, venue in slices.venues.items():
            if waiting[name] and venue.server not in servers:
                servers.add(venue.server)
                cap = waiting[name].popleft()
                jobs[name] = slices.job(
                    f"{SPEED_SLICE_PREFIX}{cap}", name, cases, fresh=True, cap=cap, patience=0
                )
        others = _OtherCells()
        for name, ended in prober.play(jobs, on_refresh=others.look).items():
            stored = StoredCell(jobs[name].folder)
            with stored.editing() as manifest:
                manifest.shared_with = sorted(others.by_server[slices.venues[name].server])
            if ended.problem:
                waiting[name].clear()
            yield name, ended, stored


class _OtherCells:
    """The cells that have been seen up on each server. Even a queued one takes the free slots."""

    def __init__(self) -> None:
        self.by_server: dict[str, set[str]] = defaultdict(set)
        self.look()

    def look(self) -> None:
        for cell, progress in progress_of(queue.queued()).items():
            with suppress(Refused):  # its venues file has since gone
                if not progress.rehearsal and (path := cell.manifest().order.venues_file):
                    for name, venue in load_venues(Path(path)).venues.items():
                        if name in progress.venues and progress.venues[name].state == "up":
                            self.by_server[venue.server].add(cell.name)
