"""Answer a repeated request with its first reply, while the venue shows that it repeats."""

from __future__ import annotations

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Literal

from workers import clock, limits
from workers.client.draws import yield_to_others
from workers.client.errors import Fault
from workers.client.health import Health
from workers.client.limiter import Limiter
from workers.client.retries import PendingRequest
from workers.records import Completion

State = Literal["off", "proving", "on", "broken"]

PROOFS = 64
"""The different requests that must repeat before anything is reused."""
AUDIT_EVERY = 100
MEMORY_BYTES = 64 * limits.MEGABYTE
ENTRY_BYTES = 1000
"""What an entry takes beside its text."""
LONGEST_DEFERRAL = 10.0
"""From when a conversation begins, the seconds for which its repeats may wait for the proof."""


class Reuse:
    """A cache of replies by request body, used only while the venue is shown to be deterministic.

    While `proving`, repeats are sent anyway and compared. After `PROOFS` different requests have
    matched, reuse is `on`, and one repeat in `AUDIT_EVERY` is still sent. Any mismatch leaves it
    `broken` for good.
    """

    def __init__(
        self,
        send: Callable[[PendingRequest], Awaitable[Completion]],
        limiter: Limiter,
        health: Health,
        on: bool,
    ) -> None:
        self.state: State = "proving" if on else "off"
        self._send = send
        self._limiter = limiter
        self._health = health
        self._memory: OrderedDict[bytes, Completion] = OrderedDict()
        self._bytes = 0
        self._in_flight: dict[bytes, asyncio.Future[Fault | None]] = {}
        self._trying: set[bytes] = set()
        self._proven: set[bytes] = set()
        self._deferred: dict[asyncio.Future[None], None] = {}  # a set that keeps its order
        self._repeats = 0

    async def complete(self, request: PendingRequest) -> Completion:
        """The reply to a request that is meant to repeat."""
        if self.state in ("off", "broken"):
            return await self._send(request)
        key = hashlib.sha256(request.body).digest()
        if self.state == "proving" and self._is_repeat(key):
            if self._adds_proof(key):
                return await self._prove(key, request)
            await self._defer(request.requester.began_at + LONGEST_DEFERRAL)
        if self.state == "on" and self._is_repeat(key):
            self._repeats += 1
            if self._repeats % AUDIT_EVERY and (shared := await self._share(key)):
                return shared
        return await self._ask(key, request)

    def start_over(self) -> None:
        """Forget the replies and the proof, as the venue's identity has changed."""
        if self.state in ("proving", "on"):
            self._become("proving")
            self._forget()

    def _is_repeat(self, key: bytes) -> bool:
        return key in self._memory or key in self._in_flight

    def _adds_proof(self, key: bytes) -> bool:
        wanted = len(self._trying) + len(self._proven) < PROOFS
        return wanted and key not in self._trying and key not in self._proven

    async def _prove(self, key: bytes, request: PendingRequest) -> Completion:
        self._trying.add(key)
        try:
            return await self._ask(key, request)
        finally:
            self._trying.discard(key)

    async def _defer(self, deadline: float) -> None:
        """Hold a repeat that would prove nothing until the proof ends or a slot stands empty."""
        if clock.now() >= deadline:
            return
        self._health.require()
        idle = self._limiter.wait_idle()
        self._deferred[idle] = None
        timer = idle.get_loop().call_at(deadline, _resolve, idle)
        try:
            await self._health.wait(idle)
        finally:
            timer.cancel()
            del self._deferred[idle]

    async def _share(self, key: bytes) -> Completion | None:
        """The first reply, once it is in. `None` if its sender gave up, or reuse has ended."""
        while self.state == "on":
            if kept := self._memory.get(key):
                self._memory.move_to_end(key)
                await yield_to_others()
                return kept
            if key not in self._in_flight:
                break
            if fault := await asyncio.shield(self._in_flight[key]):
                raise fault.copy()
        return None

    async def _ask(self, key: bytes, request: PendingRequest) -> Completion:
        leads = key not in self._in_flight
        if leads:
            self._in_flight[key] = asyncio.get_running_loop().create_future()
        fault = None
        try:
            completion = await self._send(request)
        except Fault as caught:
            fault = caught
            raise
        finally:
            if leads:
                self._in_flight.pop(key).set_result(fault)
        if kept := self._memory.get(key):
            self._compare(key, kept, completion)
        elif self.state != "broken":
            self._keep(key, completion)
        return completion

    def _compare(self, key: bytes, first: Completion, again: Completion) -> None:
        if not _alike(first, again):
            self._become("broken")
            self._forget()
        elif self.state == "proving":
            self._proven.add(key)
            if len(self._proven) >= PROOFS:
                self._become("on")

    def _keep(self, key: bytes, completion: Completion) -> None:
        self._memory[key] = completion.as_reused()
        self._bytes += _size(completion)
        while self._bytes > MEMORY_BYTES:
            self._bytes -= _size(self._memory.popitem(last=False)[1])

    def _become(self, state: State) -> None:
        self.state = state
        self._proven.clear()
        for idle in self._deferred:
            _resolve(idle)

    def _forget(self) -> None:
        self._memory.clear()
        self._bytes = 0


def _size(completion: Completion) -> int:
    reply = completion.reply
    return ENTRY_BYTES + len(reply.reasoning) + len(str(reply.message))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _alike(a: Completion, b: Completion) -> bool:
    """Whether two replies are the same, server-made ids apart. Hidden reasoning shows in tokens."""
    if a.tokens and b.tokens and a.tokens.output != b.tokens.output:
        return False
    return _substance(a) == _substance(b)


def _substance(completion: Completion) -> object:
    reply = completion.reply
    calls = [(call.name, repr(call.arguments), call.error) for call in reply.tool_calls]
    return reply.text, calls, reply.stop_reason, reply.reasoning
