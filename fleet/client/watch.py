"""Check a cell's `[[run.watch]]` rules as its shards arrive."""

from __future__ import annotations

import time
from collections.abc import Callable

from fleet.analysis import watch_counts
from fleet.client.resolve import watched
from fleet.config.cell import WatchRule
from fleet.errors import FleetError
from fleet.store.cell import StoredCell
from fleet.store.manifest import Firing, Manifest
from fleet.store.results import Results

REST = 4
"""A check reads the whole cell, so the next waits this many times as long as the last took."""


class Watch:
    """A rule fires once in a cell's life, so a resume goes on past it."""

    def __init__(self, cell: StoredCell, manifest: Manifest) -> None:
        self._cell = cell
        self._manifest = manifest
        fired = {(firing.measure, firing.above, firing.action) for firing in manifest.firings}
        self._rules = [r for r in manifest.run.watch if (r.measure, r.above, r.action) not in fired]
        self._committed = 0
        self._due_at = 0.0

    def is_due(self, committed: int) -> bool:
        due = bool(self._rules) and committed > self._committed and time.monotonic() >= self._due_at
        if due:
            self._committed = committed
        return due

    def check(self, warn: Callable[[str], None]) -> list[Firing]:
        """Record and return the rules that fire now."""
        began = time.monotonic()
        fired = {}
        for rule in self._rules:
            try:
                if firing := self._judge(rule):
                    fired[rule] = firing
            except (FleetError, OSError) as error:
                warn(f"the watch rule on {rule.measure} could not be checked: {error}")
        self._due_at = time.monotonic() + REST * (time.monotonic() - began)
        if fired:
            self._rules = [rule for rule in self._rules if rule not in fired]
            with self._cell.editing() as manifest:
                manifest.firings += fired.values()
        return list(fired.values())

    def _judge(self, rule: WatchRule) -> Firing | None:
        other = None
        if isinstance(rule.above, str):
            other = Results(self._cell.folder.parent).find(watched(self._manifest, rule.above))
        seen = watch_counts(self._cell, rule.measure, other)
        if seen.problem:
            raise FleetError(seen.problem)
        limit = rule.above if isinstance(rule.above, int) else seen.other or 0
        if seen.count <= limit:
            return None
        return Firing(
            **rule.model_dump(),
            count=seen.count,
            limit=limit,
            scored=seen.scored,
            shards=list(seen.shards),
        )
