"""One job on one venue, as the runner holds it."""

from __future__ import annotations

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import zip_longest

from fleet.plan.work import RAISES_TO_STOP
from fleet.protocol import VenueProgress, VenueState
from fleet.runner.account import Tab
from fleet.runner.link import Link
from fleet.store import ledger
from workers.node.messages import Played
from workers.settings import Venue

PACE_SECONDS = 60


@dataclass(frozen=True)
class Stay:
    """A seat's time with one actor."""

    link: Link
    tab: Tab


@dataclass(eq=False)
class VenueSeat:
    name: str
    venue: Venue
    cap: int
    state: VenueState = "checking"
    cause: str | None = None
    stay: Stay | None = None
    tabs: list[Tab] = field(default_factory=list)
    shards: int = 0
    collected: int = 0
    """The conversations that the current stay has handed over."""
    _answered: int = 0
    _rejected: int = 0
    _samples: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=PACE_SECONDS))

    def count(self, played: Played) -> None:
        self.collected += len(played.statuses)
        self._answered += played.answered
        self._rejected += sum(status == "rejected" for status in played.statuses.values())

    @property
    def rejects_everything(self) -> bool:
        """Such a venue looks the fastest, and would take most of the cell from those that work."""
        return not self._answered and self._rejected >= RAISES_TO_STOP

    @property
    def uncommitted(self) -> int:
        if not self.stay or not self.shards:
            return 0
        return max(0, self.stay.tab.report.finished.total() - self.collected)

    def progress(self) -> VenueProgress:
        """Its totals over all its stays. Called once a second, which also samples its pace."""
        reports = [tab.report for tab in self.tabs]
        conversations: Counter[str] = Counter()
        errors: Counter[str] = Counter()
        for report in reports:
            conversations.update(report.finished)
            errors.update(report.errors)
        return VenueProgress(
            state=self.state,
            cause=self.cause,
            node=self.stay.link.node.name if self.stay else self.venue.node,
            cap=self.cap,
            in_flight=self.stay.link.in_flight if self.stay and self.shards else 0,
            conversations=conversations,
            per_minute=self._pace(conversations.total()),
            usage=ledger.total_usage(tab.entry for tab in self.tabs),
            errors=errors,
            latency=list(map(sum, zip_longest(*(r.latency for r in reports), fillvalue=0))),
            latency_seconds=sum(report.latency_seconds for report in reports),
            reuse=reports[-1].reuse if reports else "off",
        )

    def _pace(self, finished: int) -> float:
        now = time.monotonic()
        if not self.shards:
            self._samples.clear()
        self._samples.append((now, finished))
        then, before = self._samples[0]
        return (finished - before) * 60 / (now - then) if now > then else 0.0
