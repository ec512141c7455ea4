"""The part of an actor that plays conversations and records them. It knows nothing of HTTP."""

from __future__ import annotations

import asyncio
import math
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from workers import limits
from workers.bench import UNDER_TEST, Bench, HasProcess, Request
from workers.client.draws import Drawer, UnitDraws
from workers.client.errors import REPORT_IT, VenueDown, VenueOut
from workers.client.limiter import demand_to_fill
from workers.client.retries import Requester
from workers.clock import now
from workers.conversation import play, plays_off_the_loop
from workers.node.endpoint import OUTAGES_TO_SUSPECT, Endpoint
from workers.node.held_shard import HeldShard
from workers.node.messages import BenchSpec, Item, Routes, ShardResult
from workers.node.roles import Chosen, RoleClient, RoleDown, Unreachable
from workers.records import Completion, Conversation, storable

CONVERSATIONS_PER_SLOT = 32
"""Many conversations may wait on one shared request, so far more are live than there are slots."""
LEAST_LIVE_LIMIT = 512
"""Live conversations, however low the cap: until reuse is proved, most of them wait for that."""
THREADS_PER_SLOT = 8
MOST_AT_ONCE = 8
"""Conversations that begin in one turn of the event loop, so that replies never wait long."""
FIRST_REQUEST_SECONDS = 0.02
"""The time that new threads have to ask, before more are begun for the same empty slots."""
MOST_BYTES = 128 * limits.MEGABYTE
"""No conversation begins while the calls of live and uncollected ones come to more than this."""
MOST_REPLAYS = 3
"""Of a conversation that ends in an error after an outage, which may have been the cause."""

_UnitKey = tuple[str, str, int, int]
"""A session, a unit, a trial and the venue's `changes`, as draws from before one are in doubt."""


@dataclass(eq=False)
class _Job:
    """One job's bench, and the way to its other roles."""

    session_id: str
    spec: BenchSpec
    bench: Bench
    roles: RoleClient
    plays_off_the_loop: bool
    replays: Counter[int] = field(default_factory=Counter)


@dataclass(eq=False)
class _Unit:
    """What the conversations of one unit and trial share."""

    draws: UnitDraws
    venues: Chosen = field(default_factory=dict)


@dataclass(eq=False)
class _LiveConversation:
    job: _Job
    shard: HeldShard
    item: Item
    interruptions: int
    changes: int
    """The counts of its job's venues when it began."""
    requester: Requester
    venues: Chosen
    has_asked_a_role: bool = False
    size: int = 0
    ended: bool = False


class Player:
    """Plays shards, and begins conversations just fast enough to keep the scarcest slots full.

    A job goes by the id of the endpoint's session that answers for its model under test. When that
    goes down, or another role has no venue, the conversations that have not begun are given back.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._jobs: dict[str, _Job] = {}
        self._shards: dict[int, HeldShard] = {}
        self._waiting: deque[tuple[HeldShard, Item]] = deque()
        self._live: dict[asyncio.Task[Conversation], _LiveConversation] = {}
        """In the order in which they began."""
        self._units: WeakValueDictionary[_UnitKey, _Unit] = WeakValueDictionary()
        self._shared_requests: dict[asyncio.Task[Completion], str] = {}
        """Each with its session's id."""
        self._live_bytes = 0
        self._begun = self._begun_at_last_heartbeat = 0
        self._last_began_at = -math.inf
        self._changed = asyncio.Event()
        self._drained = asyncio.Event()
        self._arrival = asyncio.Event()
        endpoint.limiter.on_change = self.wake
        endpoint.on_health_change = self._pass_on_outages

    def add_bench(self, session_id: str, spec: BenchSpec, bench: Bench) -> None:
        roles = RoleClient({*spec.roles, *(j.role for j in spec.judges.values())}, self.wake)
        self._jobs[session_id] = _Job(session_id, spec, bench, roles, plays_off_the_loop(bench))

    def route(self, session_id: str, routes: Routes) -> None:
        if job := self._jobs.get(session_id):
            job.roles.update(routes)

    def remove_bench(self, session_id: str) -> None:
        if (job := self._jobs.pop(session_id, None)) and isinstance(job.bench, HasProcess):
            job.bench.close()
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
        held = self._shards[number] = HeldShard(session_id, self._jobs[session_id].spec, len(items))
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
        if not self._jobs[session_id].spec.share_draws:
            for task in self.conversations(session_id)[self._endpoint.limiter.cap :]:
                if not (self._live[task].requester.sent or self._live[task].has_asked_a_role):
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
            room = min(demand_to_fill(limiter.cap) - self._endpoint.own_requests, MOST_AT_ONCE)
            pause = 0.0
            while room > 0 and self._waiting and self._has_room_for(self._waiting[0][0]):
                held, item = self._waiting.popleft()
                self._begin(held, item)
                if self._jobs[held.session_id].plays_off_the_loop:
                    pause = FIRST_REQUEST_SECONDS
                room -= 1
                self.wake()
            if len(self._waiting) <= limiter.cap:
                self._drained.set()
            await asyncio.sleep(pause)

    async def _watch_identity(self, held: HeldShard) -> int:
        roles = self._jobs[held.session_id].roles
        changes = await roles.watch_identities()
        changes += await self._endpoint.watch_identity(held.session_id)
        held.note_outage(self._endpoint.outage(held.session_id))
        return changes

    def _pass_on_outages(self) -> None:
        """Tell the shards of sessions that are down, and give back what has not begun of them."""
        unfinished = (held for held in self._shards.values() if held.unfinished)
        outages = {held: self._endpoint.outage(held.session_id) for held in unfinished}
        for held, outage in outages.items():
            held.note_outage(outage)
        stuck = {
            held
            for held, outage in outages.items()
            if outage or self._jobs[held.session_id].roles.lacks_a_role
        }
        if stuck:
            self._give_back(lambda held, _: held in stuck)

    def _has_room_for(self, held: HeldShard) -> bool:
        job = self._jobs[held.session_id]
        cap = self._endpoint.limiter.cap + job.roles.slots
        if job.plays_off_the_loop:
            most = THREADS_PER_SLOT * cap
        else:
            most = max(CONVERSATIONS_PER_SLOT * cap, LEAST_LIVE_LIMIT)
        size = self._live_bytes + sum(each.size for each in self._shards.values())
        return (
            len(self._live) < most
            and size < MOST_BYTES
            and self._endpoint.limiter.may_send()
            and not self._endpoint.is_short_of_money(held.session_id)
            and job.roles.has_room(self._endpoint.limiter.cap)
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
        job = self._jobs[held.session_id]
        spec, changes = job.spec, self._endpoint.changes(job.session_id) + job.roles.changes
        unit = self._unit(held, item, changes) if spec.share_draws else None
        # No two begin at once, as the time is their order in every endpoint's queue.
        self._last_began_at = max(now(), math.nextafter(self._last_began_at, math.inf))
        requester, venues = (
            Requester(item.case.unit, self._last_began_at),
            unit.venues if unit else {},
        )
        live = _LiveConversation(
            job, held, item, self._interruptions(job), changes, requester, venues
        )
        on_reuse = partial(self._endpoint.count_reuse, job.session_id)
        drawer = Drawer(item.draws, unit.draws if unit else None, on_reuse)
        playing = play(
            job.bench,
            item.case,
            item.trial,
            partial(self._complete, live),
            spec.max_calls,
            spec.max_idle,
            partial(self._grow, live),
            drawer if unit or item.draws else None,
            roles=spec.roles,
            judges=spec.judges,
        )
        task = asyncio.create_task(playing)
        task.add_done_callback(self._end)
        self._live[task] = live
        self._begun += 1
        held.begun += 1

    def _unit(self, held: HeldShard, item: Item, changes: int) -> _Unit:
        key = held.session_id, item.case.unit, item.trial, changes
        if not (unit := self._units.get(key)):
            unit = self._units[key] = _Unit(UnitDraws(partial(self._spawn_shared, held.session_id)))
        if any(venue.health.fault for venue in unit.venues.values()):
            unit.venues = {}
        held.units.add(unit)
        return unit

    def _complete(
        self, live: _LiveConversation, request: Request, trial: int
    ) -> Awaitable[Completion]:
        if request.role == UNDER_TEST:
            return self._endpoint.complete(live.job.session_id, live.requester, request, trial)
        live.has_asked_a_role = True
        return live.job.roles.complete(live.venues, live.requester, request, trial)

    def _interruptions(self, job: _Job) -> int:
        return self._endpoint.interruptions + job.roles.interruptions

    def _spawn_shared(
        self, session_id: str, request: Coroutine[Any, Any, Completion]
    ) -> asyncio.Task[Completion]:
        task = asyncio.create_task(request)
        task.add_done_callback(self._forget_shared)
        self._shared_requests[task] = session_id
        return task

    def _forget_shared(self, task: asyncio.Task[Completion]) -> None:
        del self._shared_requests[task]
        if not task.cancelled():
            task.exception()  # no conversation may be left to hear of it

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
        except Unreachable as fault:
            self._endpoint.halt(live.job.session_id, fault)
            return None
        except RoleDown as fault:
            if fault.outages < OUTAGES_TO_SUSPECT:
                return None
            cause = storable(f"each time that it was played, a venue went down on it. {fault}")
            conversation = Conversation(live.item.case, live.item.trial, "failed", cause)
        except (asyncio.CancelledError, VenueDown):
            return None
        except BaseException as error:  # noqa: BLE001 - the shard must still end
            self._endpoint.halt(
                live.job.session_id, VenueOut(f"its actor met {error!r}. {REPORT_IT}")
            )
            return None
        else:
            # A bench with a timeout of its own gives up on a call that is held up for long.
            interrupted = self._interruptions(live.job) > live.interruptions
            if not interrupted or not (conversation.status == "failed" or conversation.raised):
                return conversation
        live.job.replays[live.item.number] += 1
        if live.job.replays[live.item.number] <= MOST_REPLAYS:
            return None
        return replace(conversation, status="failed", raised=False)  # so a resume plays it again

    def _release_if_ended(self, held: HeldShard) -> None:
        if not held.unfinished:
            self._endpoint.release(held.session_id)
