"""The part of an actor that plays conversations and records them. It knows nothing of HTTP."""

from __future__ import annotations

import asyncio
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

from workers.bench import Bench
from workers.client.errors import REPORT_IT, VenueDown, VenueOut
from workers.conversation import play, plays_in_thread
from workers.node import shard
from workers.node.endpoint import Endpoint
from workers.node.messages import BenchSpec, Item, Outage, ShardResult
from workers.records import Conversation, Status

CONVERSATIONS_PER_SLOT = 32
"""Many conversations may wait on one shared request, so far more are live than there are slots."""
LEAST_ROOM = 512
"""Live conversations, however low the cap: until reuse is proved, most of them wait for that."""
THREADS_PER_SLOT = 8


@dataclass(eq=False)
class _LoadedBench:
    spec: BenchSpec
    bench: Bench
    finished: Counter[Status]
    shards: int = 0
    """Those that have conversations waiting or live."""
    live: set[asyncio.Task[Conversation]] = field(default_factory=set)


@dataclass(eq=False)
class _Shard:
    session_id: str
    loaded: _LoadedBench
    unfinished: int
    played: list[tuple[Item, Conversation]] = field(default_factory=list)
    outage: Outage | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Player:
    """Plays shards, and begins conversations just fast enough to keep the endpoint's slots full.

    A job's bench goes by the id of the endpoint's session that answers it. When that session is
    suspended, its shards end with the conversations that have finished.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._benches: dict[str, _LoadedBench] = {}
        self._shards: dict[int, _Shard] = {}
        self._waiting: deque[tuple[_Shard, Item]] = deque()
        self._live = 0
        self._changed = asyncio.Event()
        self._drained = asyncio.Event()
        endpoint.limiter.on_change = self.wake

    def add_bench(self, session_id: str, spec: BenchSpec, bench: Bench) -> None:
        # Every key is there from the start, as another thread copies the counter.
        finished: Counter[Status] = Counter(dict.fromkeys(get_args(Status), 0))
        self._benches[session_id] = _LoadedBench(spec, bench, finished)

    def remove_bench(self, session_id: str) -> None:
        self._benches.pop(session_id, None)

    def finished(self, session_id: str) -> Counter[Status]:
        """How many of the session's conversations have ended. Any thread may call this."""
        loaded = self._benches.get(session_id)
        return loaded.finished.copy() if loaded else Counter()

    def is_playing(self, session_id: str) -> bool:
        return session_id in self._benches and self._benches[session_id].shards > 0

    def conversations(self, session_id: str) -> set[asyncio.Task[Conversation]]:
        """The session's live conversations. One that is cancelled counts as not played."""
        return set(self._benches[session_id].live) if session_id in self._benches else set()

    def wake(self) -> None:
        """Look again at what may begin, and at what must be given back."""
        self._changed.set()

    async def accept(self, session_id: str, number: int, items: Sequence[Item]) -> None:
        """Take a shard. Returns when nearly all of it has begun, so that the next should come."""
        await self._endpoint.acquire(session_id)
        loaded = self._benches[session_id]
        loaded.shards += 1
        accepted = self._shards[number] = _Shard(session_id, loaded, len(items))
        self._waiting.extend((accepted, item) for item in items)
        self._drained.clear()
        self.wake()
        await self._drained.wait()

    async def collect(self, number: int) -> ShardResult:
        """Wait for an accepted shard to end, and hand it over."""
        await self._shards[number].ended.wait()
        return _result(self._shards.pop(number))

    async def run(self) -> None:
        """Begin waiting conversations, until cancelled."""
        limiter = self._endpoint.limiter
        while True:
            await self._changed.wait()
            self._changed.clear()
            self.give_back_suspended()
            # A few more than the cap, so that a request is always waiting for a freed slot.
            room = limiter.cap + max(2, limiter.cap // 2) - limiter.in_flight - limiter.waiting
            while room > 0 and self._waiting and self._may_begin(self._waiting[0][0]):
                self._begin(*self._waiting.popleft())
                room -= 1
                self.wake()
            if len(self._waiting) <= limiter.cap:
                self._drained.set()
            await asyncio.sleep(0)

    def _may_begin(self, of: _Shard) -> bool:
        cap = self._endpoint.limiter.cap
        if plays_in_thread(of.loaded.bench):
            most = THREADS_PER_SLOT * cap
        else:
            most = max(CONVERSATIONS_PER_SLOT * cap, LEAST_ROOM)
        return self._live < most and not self._endpoint.is_short_of_money(of.session_id)

    def give_back_suspended(self) -> None:
        """Give back, unplayed, the conversations that have not begun on suspended sessions."""
        unfinished = (each for each in self._shards.values() if each.unfinished)
        if suspended := {each for each in unfinished if self._endpoint.outage(each.session_id)}:
            waiting, self._waiting = self._waiting, deque()
            for of, item in waiting:
                if of in suspended:
                    self._record(of, item, None)
                else:
                    self._waiting.append((of, item))

    def _begin(self, of: _Shard, item: Item) -> None:
        bench, spec = of.loaded.bench, of.loaded.spec
        complete = partial(self._endpoint.complete, of.session_id)
        task = asyncio.create_task(
            play(bench, item.case, item.trial, complete, spec.max_calls, spec.max_idle)
        )
        task.add_done_callback(partial(self._end, of, item))
        of.loaded.live.add(task)
        self._live += 1

    def _end(self, of: _Shard, item: Item, task: asyncio.Task[Conversation]) -> None:
        of.loaded.live.discard(task)
        self._live -= 1
        self.wake()
        conversation = None
        try:
            conversation = task.result()
        except asyncio.CancelledError:
            pass
        except VenueDown as fault:
            self._endpoint.suspend(of.session_id, fault)
        except BaseException as error:  # noqa: BLE001 - the shard must still end
            self._endpoint.suspend(of.session_id, VenueOut(f"its actor met {error!r}. {REPORT_IT}"))
        self._record(of, item, conversation)

    def _record(self, of: _Shard, item: Item, conversation: Conversation | None) -> None:
        """With no conversation, the item goes back unplayed."""
        if conversation:
            of.played.append((item, conversation))
            of.loaded.finished[conversation.status] += 1
        else:
            outage = self._endpoint.outage(of.session_id)
            of.outage = outage or Outage("a conversation was cancelled")
        of.unfinished -= 1
        if not of.unfinished:
            of.loaded.shards -= 1
            self._endpoint.release(of.session_id)
            of.ended.set()


def _result(ended: _Shard) -> ShardResult:
    if not ended.played:
        return ShardResult(outage=ended.outage)
    spec = ended.loaded.spec
    items, conversations = zip(*sorted(ended.played, key=lambda pair: pair[0].number), strict=True)
    generations = [item.generation for item in items]
    return ShardResult(
        shard.encode(conversations, venue=spec.venue, stamp=spec.stamp, generations=generations),
        statuses={item.number: conversation.status for item, conversation in ended.played},
        raised=sum(c.raised for c in conversations),
        answered=sum(c.status == "scored" and bool(c.calls) for c in conversations),
        rejection=next((c.cause for c in conversations if c.status == "rejected"), None),
        outage=ended.outage,
    )
