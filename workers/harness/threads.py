"""Play a plain `def play` in a thread of its own, with the model on the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Unpack
from weakref import WeakValueDictionary

from workers.bench import UNDER_TEST, Bench, Case, ChatOptions, Json, Message, Reply, Request
from workers.client.errors import Failed, Fault
from workers.client.recording import GAVE_UP, Recorder, RoleModel, own_reply
from workers.harness.gateway import gateway_url
from workers.records import Completion

OVER = "this conversation is over"

_turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()


async def play_in_thread(bench: Bench, case: Case, recorder: Recorder) -> object:
    """What `bench.play` returns. Once this ends or is cancelled, the thread's calls fail."""
    models: dict[str, _BlockingModel] = {}

    def find(role: str) -> _BlockingModel:
        recorder.require_role(role)
        return models[role]

    async with AsyncExitStack() as held:
        for role in recorder.roles:
            closable = _ClosableModel(RoleModel(recorder, role))
            held.callback(closable.close)
            url = await held.enter_async_context(gateway_url(closable))
            models[role] = _BlockingModel(closable, url, find)
        await take_turn()
        return await _in_daemon_thread(lambda: bench.play(case, models[UNDER_TEST]))


async def take_turn() -> None:
    """Await this before setting a thread to work. One caller goes on at a time, in order.

    The loop waits for the GIL with every thread that has work, so if a burst of replies woke
    theirs at once, freed slots would stand empty. Busy threads slow the loop, and so these turns.
    """
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


class _ClosableModel:
    """A thread cannot be cancelled, so its model is closed instead, and its calls then fail."""

    def __init__(self, model: RoleModel) -> None:
        self._model = model
        self._waiting: set[asyncio.Future[Completion]] = set()
        self.closed = False

    async def ask(self, request: Request) -> Completion:
        if self.closed:
            raise Failed(OVER)
        asking = asyncio.ensure_future(self._ask_in_turn(request))
        self._waiting.add(asking)
        try:
            return await asking
        except asyncio.CancelledError:
            if self.closed:
                raise Failed(OVER) from None
            self.invalidate(Failed(GAVE_UP))
            raise
        finally:
            self._waiting.discard(asking)

    def invalidate(self, fault: Fault) -> None:
        self._model.recorder.invalidate(fault)

    def close(self) -> None:
        self.closed = True
        # A bench that gave up on a call can return before its hang-up is noticed.
        for asking in self._waiting:
            asking.cancel()
            self.invalidate(Failed(GAVE_UP))

    async def _ask_in_turn(self, request: Request) -> Completion:
        completion = await self._model.ask(request)
        await take_turn()
        return completion


class _BlockingModel:
    """The model that a plain `def play` is given. Its calls run on the event loop."""

    def __init__(
        self, model: _ClosableModel, url: str, role: Callable[[str], _BlockingModel]
    ) -> None:
        self._model = model
        self._loop = asyncio.get_running_loop()
        self.role = role
        self.url = url

    def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Message] | None = None,
        schema: Mapping[str, Json] | None = None,
        seed: int | None = None,
        **options: Unpack[ChatOptions],
    ) -> Reply:
        if self._model.closed:
            raise Failed(OVER)
        asking = self._model.ask(Request.of(messages, tools, schema, seed, **options))
        return own_reply(asyncio.run_coroutine_threadsafe(asking, self._loop).result())


async def _in_daemon_thread(work: Callable[[], object]) -> object:
    """Unlike an executor's thread, one that is stuck never keeps the process from ending."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    result: object = None
    error: BaseException | None = None

    def run() -> None:
        nonlocal result, error
        try:
            result = work()
        except (Exception, SystemExit) as raised:  # noqa: BLE001 - raised again on the loop
            error = raised
        except BaseException as raised:  # noqa: BLE001 - on the loop it would pass for a Ctrl-C
            error = RuntimeError(repr(raised)).with_traceback(raised.__traceback__)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=run, name="conversation", daemon=True).start()
    await ended.wait()
    if error:
        raise error
    return result
