"""The conversations of one job that no venue holds."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence

CRASHES_TO_SUSPECT = 2
"""One crash may be the machine's doing. After two, a conversation is played alone."""
CRASHES_ALONE = 2
"""After this many more, it is taken to be their cause."""
LARGEST_UNIT = 4096
"""The most conversations by which a shard grows to keep a unit whole."""


class Backlog:
    """Hands out a job's pending conversations in order, and takes back those not played.

    A suspect is a conversation that was in flight at several crashes, and may be their cause.
    """

    def __init__(self, pending: Iterable[range], unit_starts: Sequence[int]) -> None:
        self._ranges = deque(span for span in pending if span)
        self._unit_starts = unit_starts
        self._crashes: Counter[int] = Counter()
        self._suspects: deque[int] = deque()
        self._size = sum(map(len, self._ranges))

    def __len__(self) -> int:
        return self._size + len(self._suspects)

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def take(self, most: int) -> list[int]:
        """The next conversations, stopping at a unit's boundary if one falls within `most`."""
        items: list[int] = []
        while self._ranges and len(items) < most:
            span = self._ranges.popleft()
            stop = min(span.stop, span.start + most - len(items))
            if stop < span.stop:
                boundary = self._boundary_at_or_before(stop)
                stop = max(boundary, span.start) if items or boundary > span.start else stop
                self._ranges.appendleft(range(stop, span.stop))
                most = 0
            items += range(span.start, stop)
        self._size -= len(items)
        return items

    def take_rest_of_unit(self, item: int) -> list[int]:
        """The conversations that come next and are of this one's unit, within a limit."""
        start, items = self._boundary_at_or_before(item), list[int]()
        while (
            self._ranges
            and self._boundary_at_or_before(self._ranges[0].start) == start
            and len(items) < LARGEST_UNIT
        ):
            items += self.take(1)
        return items

    def take_suspect(self) -> tuple[int, int]:
        """A conversation to be played alone, and how many more crashes would prove it at fault."""
        item = self._suspects.popleft()
        return item, CRASHES_TO_SUSPECT + CRASHES_ALONE - self._crashes[item]

    def give_back(self, items: Iterable[int], crashes: Mapping[int, int]) -> None:
        """Put unplayed conversations at the front, so that what is done stays a prefix."""
        for item in sorted(items, reverse=True):
            if item in crashes:
                # Only what happens to it alone can take it past suspicion.
                most = math.inf if self._crashes[item] >= CRASHES_TO_SUSPECT else CRASHES_TO_SUSPECT
                self._crashes[item] = int(min(self._crashes[item] + crashes[item], most))
            if self._crashes[item] >= CRASHES_TO_SUSPECT:
                self._suspects.appendleft(item)
                continue
            joins_next = self._ranges and self._ranges[0].start == item + 1
            self._ranges.appendleft(
                range(item, self._ranges.popleft().stop if joins_next else item + 1)
            )
            self._size += 1

    def clear_suspects(self) -> None:
        """The cause of the crashes has been found, so the others need not be played alone."""
        suspects, self._suspects = self._suspects, deque()
        self._crashes.clear()
        self.give_back(suspects, {})

    def _boundary_at_or_before(self, item: int) -> int:
        index = bisect_right(self._unit_starts, item)
        return self._unit_starts[index - 1] if index else 0 if self._unit_starts else item
