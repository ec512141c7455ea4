"""A cell's spending: its ledger, and the allowances that keep it within its budget."""

from __future__ import annotations

import time
from decimal import Decimal
from pathlib import Path
from typing import Any

from fleet.store import ledger
from fleet.store.cell import StoredCell
from workers.node.messages import Report

SPARE_RENEWALS = 3
"""An allowance covers this many renewals' spending, so that requests never wait for the next."""


class Account:
    """Shared by a cell and its slices."""

    def __init__(self, cell: StoredCell) -> None:
        self._cell = cell
        self._earlier = sum((entry.held_usd for entry in cell.ledger()), Decimal(0))
        self._tabs: list[Tab] = []
        self.read_budget()

    def read_budget(self) -> None:
        """It may have been changed since a slice of the cell opened this account."""
        self.budget = self._cell.manifest().run.budget_usd

    @property
    def free(self) -> Decimal:
        """What may still be granted."""
        held = self._earlier + sum(tab.entry.held_usd for tab in self._tabs)
        return max(Decimal(0), (self.budget or Decimal(0)) - held)

    @property
    def charged(self) -> Decimal:
        return self._earlier + sum(tab.entry.usage.charged_usd for tab in self._tabs)

    def open(self, cell: StoredCell, venue: str) -> Tab:
        self._tabs.append(Tab(self, cell.new_ledger(venue), venue))
        return self._tabs[-1]


class Tab:
    """One stay's file in the ledger."""

    def __init__(self, account: Account, path: Path, venue: str) -> None:
        self.id = path.stem
        self.entry = ledger.Entry(venue=venue)
        self.report = Report()
        self._account = account
        self._path = path
        self._charged_at_last_renewal = Decimal(0)

    def record(self, report: Report, *, playing: bool) -> None:
        if report.sequence > self.report.sequence:
            self.report = report
        changes: dict[str, Any] = {"usage": self.report.usage}
        if playing:
            now = time.time()
            changes |= {"played_from": self.entry.played_from or now, "played_until": now}
        self._write(**changes)

    def settle(self, report: Report) -> None:
        """The stay is over, and what it did not spend goes back to the budget."""
        self.report = report
        if self.entry.granted_usd or report.usage.requests:
            self._write(usage=report.usage, settled=True, durable=True)

    def top_up(self) -> Decimal | None:
        """Raise the allowance if it runs low, on disk first. Returns the new total."""
        charged, granted = self.report.usage.charged_usd, self.entry.granted_usd
        pace, self._charged_at_last_renewal = charged - self._charged_at_last_renewal, charged
        needed = max(self.report.wanted_usd - charged, Decimal(0)) + SPARE_RENEWALS * pace
        if charged + needed <= granted:
            return None
        # Half of what is left stays free for other venues, unless the next request needs more.
        ceiling = granted + self._account.free
        fair = max((charged + ceiling) / 2, self.report.starved_usd or Decimal(0))
        total = min(charged + 2 * needed, fair, ceiling)
        if total <= granted or self.exhausted:
            return None
        self._write(granted_usd=total, durable=True)
        return total

    @property
    def exhausted(self) -> bool:
        """Its next request costs more, at worst, than it could ever be granted."""
        starved = self.report.starved_usd
        return starved is not None and starved > self.entry.granted_usd + self._account.free

    def _write(self, *, durable: bool = False, **changes: object) -> None:
        entry = self.entry.model_copy(update=changes)
        if entry != self.entry:
            ledger.append(self._path, entry, durable=durable)
            self.entry = entry
