"""The cap on one server: who may send, and when."""

from __future__ import annotations

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable

from workers import clock

CALM = 1.0
"""Seconds without pushback before a slowed limiter starts to climb."""


class Limiter:
    """Hands out a server's slots in order of arrival. All its sessions share one limiter."""

    def __init__(self, cap: int) -> None:
        self.in_flight = 0
        self.on_change: Callable[[], None] = lambda: None
        """Called whenever `waiting` falls."""
        self._cap = cap
        self._queue: OrderedDict[asyncio.Future[None], float] = OrderedDict()
        self._idlers: deque[asyncio.Future[None]] = deque()
        self._closed_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._slowed_to: int | None = None
        self._calm_at = 0.0
        self._answers = 0
        self._step = 1

    @property
    def cap(self) -> int:
        """The most requests in flight. It may be changed at any time."""
        return self._cap

    @cap.setter
    def cap(self, cap: int) -> None:
        self._cap = cap
        self._admit()

    @property
    def limit(self) -> int:
        """The slots on offer now: the cap, or fewer after the server has pushed back."""
        return min(self._cap, self._slowed_to or self._cap)

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def acquire(self, spacing: float = 0.0, *, urgent: bool = False) -> None:
        """Take a slot. Nobody else starts for `spacing` seconds; `urgent` skips the queue."""
        if not self._queue and self._is_open():
            self._take(spacing)
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue[turn] = spacing
        if urgent:
            self._queue.move_to_end(turn, last=False)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled():
                self.release()
            elif self._queue.pop(turn, None) is not None:
                self.on_change()
            raise

    def release(self) -> None:
        self.in_flight -= 1
        self._admit()

    def wait_idle(self) -> asyncio.Future[None]:
        """Resolves when a slot would otherwise stand empty. It does not count as waiting."""
        idler = asyncio.get_running_loop().create_future()
        self._idlers.append(idler)
        asyncio.get_running_loop().call_soon(self._admit)
        return idler

    def slow(self, pause: float = 0.0) -> None:
        """The server pushed back on a request that still holds its slot.

        The others in flight are what it evidently can hold, so the limit falls to their number,
        though by no more than half at a time.
        """
        self._slowed_to = max(1, self.limit // 2, min(self.limit, self.in_flight - 1))
        now = clock.now()
        self._closed_until = max(self._closed_until, now + pause)
        self._calm_at = max(self._calm_at, now + 2 * pause + CALM)
        self._answers, self._step = 0, 1

    def answered(self) -> None:
        """A request got its reply. Each calm round of replies doubles the step to the cap."""
        if self._slowed_to is None or clock.now() < self._calm_at:
            return
        self._answers += 1
        if self._answers >= self._slowed_to:
            raised = self._slowed_to + self._step
            self._slowed_to = raised if raised < self._cap else None
            self._answers, self._step = 0, self._step * 2

    def _is_open(self) -> bool:
        return self.in_flight < self.limit and clock.now() >= self._closed_until

    def _take(self, spacing: float) -> None:
        self.in_flight += 1
        if spacing:
            self._closed_until = clock.now() + spacing

    def _admit(self) -> None:
        waited = len(self._queue)
        while self._queue and self._is_open():
            turn, spacing = self._queue.popitem(last=False)
            if not turn.cancelled():
                self._take(spacing)
                turn.set_result(None)
        if len(self._queue) < waited:
            self.on_change()
        if self._idlers and not self._queue and self._is_open():
            self._wake_an_idler()
        elif (self._queue or self._idlers) and self.in_flight < self.limit and not self._timer:
            due = self._closed_until
            self._timer = asyncio.get_running_loop().call_at(due, self._reopen, due)

    def _wake_an_idler(self) -> None:
        while self._idlers:
            idler = self._idlers.popleft()
            if not idler.done():
                idler.set_result(None)
                # Look again once it has had its turn to take the slot.
                idler.get_loop().call_soon(self._admit)
                return

    def _reopen(self, due: float) -> None:
        self._timer = None
        if self._closed_until == due:  # a timer may fire a clock tick early
            self._closed_until = 0.0
        self._admit()
