"""The conversations of one job that no venue holds."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Sequence

CRASHES_TO_SUSPECT = 2
"""One crash may be the machine's doing. After two, a conversation is played alone."""


class Backlog:
    """Hands out a job's pending conversations in order, and takes back those not played.

    A suspect is a conversation that was in flight at several crashes, and may be their cause.
    """

    def __init__(self, pending: Iterable[range], unit_starts: Sequence[int]) -> None:
        self._runs = deque(run for run in pending if run)
        self._unit_starts = unit_starts
        self._crashes: Counter[int] = Counter()
        self._suspects: deque[int] = deque()
        self._size = sum(map(len, self._runs))

    def __len__(self) -> int:
        return self._size + len(self._suspects)

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def take(self, most: int) -> list[int]:
        """The next conversations, stopping at a unit's border if one falls within `most`."""
        items: list[int] = []
        while self._runs and len(items) < most:
            run = self._runs.popleft()
            stop = min(run.stop, run.start + most - len(items))
            if stop < run.stop:
                border = self._border_at_or_before(stop)
                stop = max(border, run.start) if items or border > run.start else stop
                self._runs.appendleft(range(stop, run.stop))
                most = 0
            items += range(run.start, stop)
        self._size -= len(items)
        return items

    def take_suspect(self) -> tuple[int, bool]:
        """A conversation to be played alone, and whether it has crashed alone already."""
        item = self._suspects.popleft()
        return item, self._crashes[item] > CRASHES_TO_SUSPECT

    def give_back(self, items: Iterable[int], *, crashed: bool) -> None:
        """Put unplayed conversations at the front, so that what is done stays a prefix."""
        for item in sorted(items, reverse=True):
            if crashed:
                self._crashes[item] += 1
            if self._crashes[item] >= CRASHES_TO_SUSPECT:
                self._suspects.appendleft(item)
                continue
            joins_next = self._runs and self._runs[0].start == item + 1
            self._runs.appendleft(
                range(item, self._runs.popleft().stop if joins_next else item + 1)
            )
            self._size += 1

    def _border_at_or_before(self, item: int) -> int:
        index = bisect_right(self._unit_starts, item)
        return self._unit_starts[index - 1] if index else 0 if self._unit_starts else item
