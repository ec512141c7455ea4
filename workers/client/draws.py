"""Answer a conversation from replies that were drawn for another.

A draw is the reply to the nth asking of one request in a conversation, so one that asks the same
thing twice gets two. A draw is never chosen by its time or content, or by how its conversation
ended: that would bias every rate.
"""

from __future__ import annotations

import asyncio
import hashlib
import pickle
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from typing import Any

from workers.client.errors import Fault, Rejected
from workers.records import Call, Completion

OWN_UNIT = "(unit)"
"""The `source` of a draw that another conversation of the same cell, unit and trial asked for."""
SEND_FIRST_SECONDS = 0.002
"""A reply's slot is filled again before its sharers, which may be dozens, take the event loop."""

DrawKey = tuple[bytes, int]
"""A request's hash, and how often the conversation had asked it before."""
Draws = Mapping[DrawKey, bytes]
"""Each completion is pickled, as most that are sent to a node are never read."""
Ask = Callable[[], Awaitable[Completion]]
Spawn = Callable[[Coroutine[Any, Any, Completion]], asyncio.Task[Completion]]


class Askings:
    """Gives each request of one conversation its key."""

    def __init__(self) -> None:
        self._times: dict[bytes, int] = {}

    def key(self, request: str) -> DrawKey:
        digest = hashlib.sha256(request.encode()).digest()
        before = self._times.get(digest, 0)
        self._times[digest] = before + 1
        return digest, before


def keyed(calls: Iterable[Call]) -> Iterator[tuple[DrawKey, Completion]]:
    """The draws of one conversation."""
    askings = Askings()
    for call in calls:
        request, answered = askings.key(call.request)
        yield (request, answered + call.unanswered), call.completion


def as_draws(calls: Iterable[Call], source: str | None = None) -> Draws:
    """A conversation's draws: as they were stored, or marked as taken from `source`."""
    return {
        key: pickle.dumps(taken(done, source) if source else done) for key, done in keyed(calls)
    }


def taken(completion: Completion, source: str) -> Completion:
    """A completion as it is taken from a cell, or from `OWN_UNIT`."""
    if source == OWN_UNIT and completion.reused:
        return completion  # what it was first reused from is what a reader must know
    return completion.as_reused(source)


def yield_to_others() -> Awaitable[None]:
    """Await this before each reply that is at hand, as one that is asked for would wait too.

    It keeps a conversation's parallel branches in step, so that the nth asking of a request is
    the one that it was when the draws were made. It also lets the conversation be cancelled.
    """
    return asyncio.sleep(0)


class UnitDraws:
    """The draws that the conversations of one unit and trial share as they play.

    Each is asked for in a task from `spawn`, so that it outlives the conversation that asked.
    """

    def __init__(self, spawn: Spawn) -> None:
        self._spawn = spawn
        self._draws: dict[DrawKey, asyncio.Task[Completion]] = {}
        self._shared: dict[DrawKey, Completion] = {}

    def __contains__(self, key: DrawKey) -> bool:
        """A rejection is a draw too, or later conversations would get a second chance."""
        task = self._draws.get(key)
        if task is None or not task.done():
            return task is not None
        return not task.cancelled() and isinstance(task.exception(), Rejected | None)

    async def draw(self, key: DrawKey, ask: Ask) -> Completion:
        """Get a draw that the unit lacks."""
        self._draws[key] = self._spawn(_after_the_next_request(ask))
        return await self._wait(key)

    async def share(self, key: DrawKey) -> Completion:
        """Get a draw that the unit has, or has asked for."""
        completion = await self._wait(key)
        if key not in self._shared:
            self._shared[key] = taken(completion, OWN_UNIT)
        return self._shared[key]

    async def _wait(self, key: DrawKey) -> Completion:
        task = self._draws[key]
        if task.done():
            await yield_to_others()
        try:
            return await asyncio.shield(task)
        except Fault as fault:
            raise fault.copy() from None


async def _after_the_next_request(ask: Ask) -> Completion:
    completion = await ask()
    if not completion.reused:
        await asyncio.sleep(SEND_FIRST_SECONDS)
    return completion


class Drawer:
    """Finds one conversation's draws: in `stored`, in order, and then in `unit`.

    `on_reuse` hears of each that is found.
    """

    def __init__(
        self,
        stored: Sequence[Draws] = (),
        unit: UnitDraws | None = None,
        on_reuse: Callable[[], None] = lambda: None,
    ) -> None:
        self._stored, self._unit, self._on_reuse = stored, unit, on_reuse
        self._askings = Askings()

    async def draw(self, request: str, ask: Ask) -> Completion:
        """The next draw for a request, given as JSON. `ask` makes one if none is found."""
        key = self._askings.key(request)
        if found := [draws[key] for draws in self._stored if key in draws]:
            await yield_to_others()
            completion: Completion = pickle.loads(found[0])
        elif self._unit is None:
            return await ask()
        elif key not in self._unit:
            return await self._unit.draw(key, ask)
        else:
            completion = await self._unit.share(key)
        self._on_reuse()
        return completion
