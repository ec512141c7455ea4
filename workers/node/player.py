"""The part of an actor that plays conversations and records them. It knows nothing of HTTP."""

from __future__ import annotations

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from workers import limits
from workers.bench import Bench
from workers.client.draws import Drawer, UnitDraws
from workers.client.errors import REPORT_IT, VenueDown, VenueOut
from workers.client.retries import Requester
from workers.conversation import play, plays_in_thread
from workers.node.endpoint import Endpoint
from workers.node.held_shard import HeldShard
from workers.node.messages import BenchSpec, Item, ShardResult
from workers.records import Conversation

CONVERSATIONS_PER_SLOT = 32
"""Many conversations may wait on one shared request, so far more are live than there are slots."""
LEAST_LIVE_LIMIT = 512
"""Live conversations, however low the cap: until reuse is proved, most of them wait for that."""
THREADS_PER_SLOT = 8
MOST_BYTES = 128 * limits.MEGABYTE
"""No conversation begins while the calls of live and uncollected ones come to more than this."""
MOST_REPLAYS = 3
"""Of a conversation that ends in an error after an outage, which may have been the cause."""

_UnitKey = tuple[str, str, int, int]
"""A session, a unit, a trial and the venue's `changes`, as draws from before one are in doubt."""


@dataclass(eq=False)
class _LiveConversation:
    shard: HeldShard
    item: Item
    interruptions: int
    changes: int
    """The endpoint's counts when it began."""
    requester: Requester
    size: int = 0
    ended: bool = False


class Player:
    """Plays shards, and begins conversations just fast enough to keep the endpoint's slots full.

    A job's bench goes by the id of the endpoint's session that answers it. When that session goes
    down, the conversations that have not begun are given back.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._benches: dict[str, tuple[BenchSpec, Bench]] = {}
        self._replays: dict[str, Counter[int]] = defaultdict(Counter)
        self._shards: dict[int, HeldShard] = {}
        self._waiting: deque[tuple[HeldShard, Item]] = deque()
        self._live: dict[asyncio.Task[Conversation], _LiveConversation] = {}
        """In the order in which they began."""
        self._units: WeakValueDictionary[_UnitKey, UnitDraws] = WeakValueDictionary()
        self._shared_requests: dict[asyncio.Task[bytes], str] = {}
        """Each with its session's id."""
        self._live_bytes = 0
        self._begun = self._begun_at_last_heartbeat = 0
        self._changed = asyncio.Event()
        self._drained = asyncio.Event()
        self._arrival = asyncio.Event()
        endpoint.limiter.on_change = self.wake
        endpoint.on_health_change = self._pass_on_outages

    def add_bench(self, session_id: str, spec: BenchSpec, bench: Bench) -> None:
        self._benches[session_id] = spec, bench

    def remove_bench(self, session_id: str) -> None:
        self._benches.pop(session_id, None)
        self._replays.pop(session_id, None)
        self._shards = {
            n: held for n, held in self._shards.items() if held.session_id != session_id
        }

    def conversations(self, session_id: str) -> list[asyncio.Task[Conversation]]:
        """The session's live conversations, oldest first. One that is cancelled is given back."""
        return [task for task, live in self._live.items() if live.shard.session_id == session_id]

    def tasks(self, session_id: str) -> list[asyncio.Task[Any]]:
        """The session's live conversations, and the requests that they share."""
        shared = [task for task, of in self._shared_requests.items() if of == session_id]
        return [*self.conversations(session_id), *shared]

    def may_begin(self) -> dict[int, int]:
        """`Heartbeat.may_begin`, by the pace since the last call. Any thread may call this."""
        begun = self._begun
        pace, self._begun_at_last_heartbeat = begun - self._begun_at_last_heartbeat, begun
        soon = 2 * max(pace, self._endpoint.limiter.cap)
        return {number: held.begun + soon for number, held in self._shards.copy().items()}

    def wake(self) -> None:
        """Look again at what may begin, and at what must be given back."""
        self._changed.set()

    async def accept(self, session_id: str, number: int, items: Sequence[Item]) -> None:
        """Take a shard. Returns when nearly all of it has begun, so that the next should come."""
        held = self._shards[number] = HeldShard(
            session_id, self._benches[session_id][0], len(items)
        )
        self._arrival.set()
        await self._endpoint.acquire(session_id)
        if number not in self._shards:  # its session was closed meanwhile
            return
        self._waiting.extend((held, item) for item in items)
        self._drained.clear()
        self.wake()
        await self._drained.wait()

    async def collect(self, number: int) -> ShardResult:
        """Wait for a shard's next result. This call may overtake `accept` on its way here."""
        while number not in self._shards:
            self._arrival.clear()
            await self._arrival.wait()
        held = self._shards[number]
        result = await held.next_result(partial(self._watch_identity, held))
        if result.is_last:
            del self._shards[number]
        self.wake()
        return result

    def recall(self, session_id: str) -> None:
        """Give back the conversations that have sent nothing, but keep one for each slot.

        Where draws are shared, it is the units that have not begun.
        """
        if not self._benches[session_id][0].share_draws:
            for task in self.conversations(session_id)[self._endpoint.limiter.cap :]:
                if not self._live[task].requester.sent:
                    task.cancel()
        begun = {unit for of, unit, *_ in self._units if of == session_id}
        self._give_back(
            lambda held, item: held.session_id == session_id and item.case.unit not in begun
        )
        self.wake()

    async def run(self) -> None:
        """Begin waiting conversations, until cancelled."""
        limiter = self._endpoint.limiter
        while True:
            await self._changed.wait()
            self._changed.clear()
            self._pass_on_outages()
            # Twice the cap, so that a request is always waiting for a freed slot.
            room = limiter.cap + max(2, limiter.cap) - limiter.in_flight - limiter.waiting
            while room > 0 and self._waiting and self._has_room_for(self._waiting[0][0]):
                self._begin(*self._waiting.popleft())
                room -= 1
                self.wake()
            if len(self._waiting) <= limiter.cap:
                self._drained.set()
            await asyncio.sleep(0)

    async def _watch_identity(self, held: HeldShard) -> int:
        changes = await self._endpoint.watch_identity(held.session_id)
        held.note_outage(self._endpoint.outage(held.session_id))
        return changes

    def _pass_on_outages(self) -> None:
        """Tell the shards of sessions that are down, and give back what has not begun of them."""
        unfinished = (held for held in self._shards.values() if held.unfinished)
        outages = {held: self._endpoint.outage(held.session_id) for held in unfinished}
        for held, outage in outages.items():
            held.note_outage(outage)
        if any(outages.values()):
            self._give_back(lambda held, _: bool(outages[held]))

    def _has_room_for(self, held: HeldShard) -> bool:
        cap = self._endpoint.limiter.cap
        if plays_in_thread(self._benches[held.session_id][1]):
            most = THREADS_PER_SLOT * cap
        else:
            most = max(CONVERSATIONS_PER_SLOT * cap, LEAST_LIVE_LIMIT)
        size = self._live_bytes + sum(each.size for each in self._shards.values())
        return (
            len(self._live) < most
            and size < MOST_BYTES
            and self._endpoint.limiter.may_send()
            and not self._endpoint.is_short_of_money(held.session_id)
        )

    def _give_back(self, chosen: Callable[[HeldShard, Item], bool]) -> None:
        waiting, self._waiting = self._waiting, deque()
        for held, item in waiting:
            if chosen(held, item):
                held.give_back(item)
                self._release_if_ended(held)
            else:
                self._waiting.append((held, item))

    def _begin(self, held: HeldShard, item: Item) -> None:
        spec, bench = self._benches[held.session_id]
        changes = self._endpoint.changes(held.session_id)
        requester = Requester(item.case.unit)
        live = _LiveConversation(held, item, self._endpoint.interruptions, changes, requester)
        complete = partial(self._endpoint.complete, held.session_id, requester)
        bounds, on_growth = (spec.max_calls, spec.max_idle), partial(self._grow, live)
        drawer = self._drawer(live, spec.share_draws)
        task = asyncio.create_task(
            play(bench, item.case, item.trial, complete, *bounds, on_growth, drawer)
        )
        task.add_done_callback(self._end)
        self._live[task] = live
        self._begun += 1
        held.begun += 1

    def _drawer(self, live: _LiveConversation, share_draws: bool) -> Drawer | None:
        item, session_id, unit = live.item, live.shard.session_id, None
        if share_draws:
            key = session_id, item.case.unit, item.trial, live.changes
            unit = self._units.setdefault(key, UnitDraws(partial(self._spawn_shared, session_id)))
            live.shard.units.add(unit)
        elif not item.draws:
            return None
        return Drawer(item.draws, unit, partial(self._endpoint.count_reuse, session_id))

    def _spawn_shared(
        self, session_id: str, request: Coroutine[Any, Any, bytes]
    ) -> asyncio.Task[bytes]:
        def forget(task: asyncio.Task[bytes]) -> None:
            del self._shared_requests[task]
            if not task.cancelled():
                task.exception()  # no conversation may be left to hear of it

        task = asyncio.create_task(request)
        task.add_done_callback(forget)
        self._shared_requests[task] = session_id
        return task

    def _grow(self, live: _LiveConversation, size: int) -> None:
        if not live.ended:  # a bench may leave a call running
            live.size += size
            self._live_bytes += size

    def _end(self, task: asyncio.Task[Conversation]) -> None:
        live = self._live.pop(task)
        held, live.ended = live.shard, True
        self._live_bytes -= live.size
        if conversation := self._result(task, live):
            held.add(live.item, conversation, live.changes)
        else:
            held.give_back(live.item, live.requester.outages)
        held.note_outage(self._endpoint.outage(held.session_id))
        self._release_if_ended(held)
        self.wake()

    def _result(
        self, task: asyncio.Task[Conversation], live: _LiveConversation
    ) -> Conversation | None:
        """`None` if the conversation was cut short by something other than itself."""
        try:
            conversation = task.result()
        except (asyncio.CancelledError, VenueDown):
            return None
        except BaseException as error:  # noqa: BLE001 - the shard must still end
            fault = VenueOut(f"its actor met {error!r}. {REPORT_IT}")
            self._endpoint.halt(live.shard.session_id, fault)
            return None
        # A bench with a timeout of its own gives up on a call that is held up for long.
        interrupted = self._endpoint.interruptions > live.interruptions
        if not interrupted or not (conversation.status == "failed" or conversation.raised):
            return conversation
        replays = self._replays[live.shard.session_id]
        replays[live.item.number] += 1
        if replays[live.item.number] <= MOST_REPLAYS:
            return None
        return replace(conversation, status="failed", raised=False)  # so a resume plays it again

    def _release_if_ended(self, held: HeldShard) -> None:
        if not held.unfinished:
            self._endpoint.release(held.session_id)
