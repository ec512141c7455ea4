"""The models as one conversation sees them: each call is kept, and so is the first fault."""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, Unpack

from workers import clock
from workers.bench import UNDER_TEST, ChatOptions, Json, Message, Reply, Request
from workers.client.draws import Drawer
from workers.client.errors import MESSAGES_LIKE, Fault, Misuse, Rejected
from workers.pieces import PiecePool
from workers.records import Call, Completion, copy_json, request_json

T = TypeVar("T")
Complete = Callable[[Request, int], Awaitable[Completion]]
"""Answers a request made in the given trial, or raises a `Fault`."""
DEFAULT_MAX_CALLS = 200
DEFAULT_MAX_IDLE = 600.0
RAISE_IT = "If that is meant, raise it in [run]"
GAVE_UP = (
    "the bench timed out or hung up before the model answered. Lengthen its timeout, as a call "
    "may wait for a slot"
)
WIND_UP_SECONDS = 5.0
"""How long a bench may go on after a fault, as nothing that it does then can be scored."""


def own_reply(completion: Completion) -> Reply:
    """A copy that a bench may edit."""
    return Reply(**copy_json(vars(completion.reply)))


class RoleModel:
    """The `Model` that plays one role in a conversation."""

    def __init__(self, recorder: Recorder, role: str = UNDER_TEST) -> None:
        self.recorder = recorder
        self._role = role

    def role(self, name: str) -> RoleModel:
        self.recorder.require_role(name)
        return RoleModel(self.recorder, name)

    async def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Message] | None = None,
        schema: Mapping[str, Json] | None = None,
        seed: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply:
        return own_reply(await self.ask(Request.of(messages, tools, schema, seed, **options)))

    def ask(self, request: Request) -> Awaitable[Completion]:
        """As `chat`, for a caller that has a `Request` or wants the tokens, and edits nothing."""
        same = request.role == self._role
        return self.recorder.ask(request if same else replace(request, role=self._role))


class Recorder:
    """Keeps each call of one conversation, to any of its roles, and the first fault.

    A bench may catch a fault and carry on, but what it returns then is not scored.
    """

    def __init__(
        self,
        complete: Complete,
        trial: int,
        max_calls: int,
        max_idle: float = DEFAULT_MAX_IDLE,
        on_growth: Callable[[int], None] | None = None,
        drawer: Drawer | None = None,
        roles: Collection[str] = (),
    ) -> None:
        self.roles = (UNDER_TEST, *roles)
        self._drawer = drawer
        self._complete = complete
        self.trial = trial
        self._max_calls = max_calls
        self._calls: list[Call | str] = []
        """One with no reply is only its request."""
        self._pool = PiecePool()
        self._on_growth = on_growth
        self._max_idle = max_idle
        self._waiting = 0
        self._active_at = clock.now()
        self._pause = min(max_idle, WIND_UP_SECONDS)
        self._watchdog: asyncio.TimerHandle
        self.size = 0
        """Roughly the bytes that its calls hold: the sum of what `on_growth` has been told."""
        self.fault: Fault | None = None
        self.faulted_role: str | None = None
        """Set if `fault` ended a call."""
        self.gave_up = False
        """The bench stopped waiting for a reply, which may only have been queued for a slot."""

    @property
    def calls(self) -> list[Call]:
        """The answered calls, in the order in which they were asked."""
        calls: list[Call] = []
        unanswered: Counter[str] = Counter()
        for call in self._calls:
            if isinstance(call, str):
                unanswered[call] += 1
            elif unanswered:
                calls.append(replace(call, unanswered=unanswered[call.request]))
            else:
                calls.append(call)
        return calls

    def require_role(self, name: str) -> None:
        if name not in self.roles:
            fault = Misuse(
                f"it calls the role {name!r}, which this cell does not play. The cell needs "
                f"[models.{name}], and the bench must list it in `roles`"
            )
            self.invalidate(fault)
            raise fault

    async def ask(self, request: Request) -> Completion:
        position = len(self._calls)
        if position >= self._max_calls:
            self.invalidate(
                Rejected(f"it asked the model more than max_calls = {position} times. {RAISE_IT}")
            )
        if isinstance(request.messages, str | dict):
            self.invalidate(
                Misuse(f"messages is a {type(request.messages).__name__}. {MESSAGES_LIKE}")
            )
        if self.fault:
            # A bench that swallows faults in a loop must still give the event loop a turn.
            await asyncio.sleep(0)
            raise self.fault.with_traceback(None)
        asked = request_json(request)
        self._calls.append(asked)
        self._waiting += 1
        send = partial(self._send, asked)
        try:
            completion = await (self._drawer.draw(asked, send) if self._drawer else send())
        except Fault as fault:
            if not self.fault:
                self.fault, self.faulted_role = fault, request.role
            raise
        except asyncio.CancelledError:
            self.gave_up = True
            raise
        finally:
            self._waiting -= 1
            self._active_at = clock.now()
        self._record(position, asked, request.role, completion)
        return completion

    def _send(self, asked: str) -> Awaitable[Completion]:
        """From its JSON, so that what is sent is what was recorded, whatever the bench edits."""
        return self._complete(Request(**json.loads(asked)), self.trial)

    def _record(self, position: int, asked: str, role: str, completion: Completion) -> None:
        before = self._pool.size
        call = Call(self._pool.cut(asked), completion.reply_json, completion, role=role)
        self._calls[position] = call
        added = self._pool.size - before + call.reply_size
        self.size += added
        if self._on_growth:
            self._on_growth(added)

    def invalidate(self, fault: Fault) -> None:
        """Keep the conversation from being scored."""
        self.fault = self.fault or fault

    async def watch(self, playing: Awaitable[T]) -> T:
        """Await a bench, which times out if it is idle too long. Awaiting a reply is not idling."""
        async with asyncio.timeout(None) as deadline:
            self._look_later(deadline)
            try:
                return await playing
            finally:
                self._watchdog.cancel()

    def _look_later(self, deadline: asyncio.Timeout) -> None:
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(self._pause, self._look, deadline)

    def _look(self, deadline: asyncio.Timeout) -> None:
        idle = 0.0 if self._waiting else clock.now() - self._active_at
        if idle >= self._max_idle:
            cause = f"it neither asked nor ended for max_idle = {self._max_idle:g} s"
            self.invalidate(Rejected(f"{cause}. {RAISE_IT}"))
        if self.fault and idle >= self._pause:
            deadline.reschedule(0)
        else:
            self._look_later(deadline)
