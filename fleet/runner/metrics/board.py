"""What the runner has told of each cell, kept across the cell's runs and slices."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Literal, get_args

from fleet.protocol import Ending, Job, Progress, VenueProgress, VenueState
from fleet.runner.metrics import catalog as c
from fleet.runner.metrics.catalog import Reading, Series
from workers.client.meter import LATENCY_BUCKETS
from workers.client.reuse import State as ReuseState
from workers.client.trouble import Cause
from workers.records import Status

SHOWN_SECONDS = 300.0
"""How long a cell stays on the endpoint after its last job."""

CellState = Literal["waiting", "playing", "done", "stopped", "halted"]
Totals = Mapping[Series, Fraction]
"""Exact, as a sum of floats can fall by a hair when its order changes, which reads as a reset."""


@dataclass(frozen=True)
class LiveJob:
    """A job, by its last word."""

    progress: Progress
    is_slice: bool


@dataclass(frozen=True)
class Sheet:
    """One cell. It is replaced whole, so another thread may read it."""

    folder: Path
    label: str
    latest: Progress
    """From any of its jobs, as they share one account."""
    live: Mapping[int, LiveJob] = field(default_factory=dict)
    """The jobs that the runner holds now, by identity."""
    earlier: Totals = field(default_factory=dict)
    """What the others came to."""
    own: Progress | None = None
    """From the cell's own job, unless there have been only slices."""
    state: CellState = "waiting"
    progressed_at: float = 0.0
    ended_at: float = 0.0

    @property
    def running(self) -> bool:
        return self.own is not None and self.state in ("waiting", "playing")

    def readings(self) -> Iterator[Reading]:
        totals = self.earlier
        for job in self.live.values():
            totals = _add(totals, job)
        yield from totals.items()
        yield from self._venues()
        yield c.CHARGED(), self.latest.charged_usd
        if self.latest.budget_usd is not None:
            yield c.BUDGET(), self.latest.budget_usd
        if self.own:
            yield from c.CELL_STATE.one_of(get_args(CellState), self.state)
            yield c.GOAL(), self.own.goal
            yield c.FINISHED(), self.own.finished
        if self.own and self.running:
            yield c.LAST_PROGRESS(), self.progressed_at
            if self.own.seconds_left is not None:
                yield c.REMAINING(), self.own.seconds_left

    def _venues(self) -> Iterator[Reading]:
        """Where jobs share a venue, the one that is playing speaks for it, or else the cell."""
        jobs = sorted(self.live.values(), key=lambda job: (job.progress.playing, not job.is_slice))
        venues = {name: venue for job in jobs for name, venue in job.progress.venues.items()}
        for name, venue in venues.items():
            yield c.SLOTS_IN_USE(name), venue.in_flight
            yield c.SLOTS_CAP(name), venue.cap
            yield from c.VENUE_STATE.one_of(get_args(VenueState), venue.state, name)
        for name, venue in self.own.venues.items() if self.own else ():
            yield from c.REUSE_STATE.one_of(get_args(ReuseState), venue.reuse, name)


class Board:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._sheets: dict[Path, Sheet] = {}

    def update(self, job: Job, progress: Progress) -> None:
        folder = job.account or job.folder
        sheet = self._sheets.get(folder) or Sheet(folder, self._label(folder), progress)
        if not job.account:
            if id(job) not in sheet.live or _is_getting_on(sheet.own, progress):
                sheet = replace(sheet, progressed_at=self._clock())
            sheet = replace(sheet, own=progress, state="playing" if progress.playing else "waiting")
        live = {**sheet.live, id(job): LiveJob(progress, is_slice=job.account is not None)}
        self._sheets[folder] = replace(sheet, latest=progress, live=live)

    def end(self, job: Job, ending: Ending) -> None:
        sheet = self._sheets.get(job.account or job.folder)
        if not sheet or id(job) not in sheet.live:
            return
        live = dict(sheet.live)
        self._sheets[sheet.folder] = replace(
            sheet,
            earlier=_add(sheet.earlier, live.pop(id(job))),
            live=live,
            state=sheet.state if job.account else _state_after(job, ending),
            ended_at=self._clock(),
        )

    def shown(self) -> list[Sheet]:
        """A cell that is no longer shown keeps its totals, in case it is resumed."""
        since = self._clock() - SHOWN_SECONDS
        return [sheet for sheet in self._sheets.values() if sheet.live or sheet.ended_at > since]

    def _label(self, folder: Path) -> str:
        """Cells in different results folders may share a name. The later ones go by their path."""
        taken = any(sheet.label == folder.name for sheet in self._sheets.values())
        return str(folder) if taken else folder.name


def _is_getting_on(before: Progress | None, now: Progress) -> bool:
    """A cell that is queued behind another is not stalled. One with no venue is."""
    queued = not now.playing and any(venue.state == "up" for venue in now.venues.values())
    return queued or not before or now.finished > before.finished


def _state_after(job: Job, ending: Ending) -> CellState:
    refused_at_once = ending == "unreachable" and job.needs_venue_now
    if refused_at_once or ending in ("stopped", "cancelled", "interrupted"):
        return "stopped"
    return "done" if ending == "done" else "halted"


def _add(totals: Totals, job: LiveJob) -> Totals:
    added = dict(totals)
    for name, venue in job.progress.venues.items():
        for series, value in _counters(name, venue):
            if not (job.is_slice and series.metric is c.CONVERSATIONS):
                added[series] = added.get(series, 0) + Fraction(value)
    return added


def _counters(name: str, venue: VenueProgress) -> Iterator[tuple[Series, float | Decimal]]:
    """Every series starts at zero, as `rate` cannot see the event that creates one."""
    usage = venue.usage
    for status in get_args(Status):
        yield c.CONVERSATIONS(name, status), venue.conversations.get(status, 0)
    yield c.REQUESTS(name), usage.requests
    yield c.UNMETERED(name), usage.unmetered
    yield c.REUSED(name), usage.reused
    yield c.COST(name), usage.cost_usd
    for kind, tokens in asdict(usage.tokens).items():
        yield c.TOKENS(name, kind), tokens
    for cause in Cause:
        yield c.ERRORS(name, cause.value), venue.errors.get(cause, 0)
    for reach, bound in enumerate(LATENCY_BUCKETS, 1):
        written = str(bound).replace("inf", "+Inf")
        yield c.LATENCY(name, written, suffix="_bucket"), sum(venue.latency[:reach])
    yield c.LATENCY(name, suffix="_count"), sum(venue.latency)
    yield c.LATENCY(name, suffix="_sum"), venue.latency_seconds
