"""An event loop with its own clock, an in-memory network, and processes that can be killed.

Time jumps ahead whenever every task is waiting, so an hour of timeouts takes no time, and events
fall in the same order on any machine. No real socket opens, and no thread starts.
"""

import asyncio
import contextvars
import errno
import functools
import random
from contextlib import suppress
from unittest import mock

import async_solipsism

LONGEST_RUN = 24 * 3600
"""Simulated seconds, after which a test that would never end fails."""

_process = contextvars.ContextVar("process", default=None)


class Process:
    """A group of tasks, with all that they start, that can be paused or killed as one."""

    def __init__(self):
        self.alive = True
        self.tasks = {}
        self._pauses = 0
        self._held = []

    @staticmethod
    def current():
        return _process.get()

    def spawn(self, coroutine):
        context = contextvars.Context()
        context.run(_process.set, self)
        return asyncio.get_running_loop().create_task(coroutine, context=context)

    def pause(self, seconds):
        """As SIGSTOP: nothing of it runs, and its timers fall due together when it goes on."""
        self._pauses += 1
        outside = contextvars.Context()
        asyncio.get_running_loop().call_later(seconds, self._resume, context=outside)

    def kill(self):
        """As SIGKILL: nothing of it runs again, and its files and sockets close."""
        self.alive = False
        asyncio.get_running_loop().call_soon(self._release, context=contextvars.Context())

    def run(self, callback, context, *arguments):
        if self.alive and self._pauses:
            self._held.append((callback, context, arguments))
        elif self.alive:
            callback(*arguments)

    def _resume(self):
        self._pauses -= 1
        held, self._held = self._held, []
        for callback, context, arguments in held:
            asyncio.get_running_loop().call_soon(callback, *arguments, context=context)

    def _release(self):
        for task in list(self.tasks):
            task._log_destroy_pending = False
            for _ in range(10):  # a `finally` that awaits must be closed again
                with suppress(Exception, asyncio.CancelledError):
                    task.get_coro().close()
            asyncio.tasks._unregister_task(task)


class Loop(async_solipsism.EventLoop):
    def __init__(self):
        super().__init__()
        self.thread_seconds = lambda: 0.0
        """How long a piece of work takes in a thread, as on a slow disk."""
        self._aside = contextvars.Context()

    def create_task(self, coroutine, *, context=None, **options):
        task = super().create_task(coroutine, context=context, **options)
        if process := _process_of(context):
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop, context=self._aside)
        return task

    def call_soon(self, callback, *arguments, context=None):
        callback, context = _within_process(callback, context)
        return super().call_soon(callback, *arguments, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        if 0 < when - self.time() < self._clock_resolution:  # the clock would never reach it
            when += 2 * self._clock_resolution
        callback, context = _within_process(callback, context)
        return super().call_at(when, callback, *arguments, context=context)

    async def run_in_executor(self, executor, function, *arguments):
        await asyncio.sleep(self.thread_seconds())
        return function(*arguments)


def simulate(coroutine):
    """Run it to its end on a new simulated loop."""

    async def bounded():
        async with asyncio.timeout(LONGEST_RUN):
            return await coroutine

    random.seed(0)  # the jitter of retries
    with (
        mock.patch("aiohappyeyeballs.start_connection", _connect),
        asyncio.Runner(loop_factory=Loop) as runner,
    ):
        return runner.run(bounded())


def simulated(test):
    """Decorate an `async def` test. Its fixtures must be plain functions."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        simulate(test(*args, **kwargs))

    return run


async def until(condition, seconds=3600):
    """Wait, on the running loop's clock, for something to be true, and return it."""
    async with asyncio.timeout(seconds):
        while not (found := condition()):  # noqa: ASYNC110 - any state may be waited for
            await asyncio.sleep(0.01)
    return found


def _process_of(context):
    return _process.get() if context is None else context.get(_process)


def _within_process(callback, context):
    if not (process := _process_of(context)):
        return callback, context
    context = contextvars.copy_context() if context is None else context
    return functools.partial(process.run, callback, context), context


async def _connect(*args, **kwargs):
    try:
        return await async_solipsism.aiohappyeyeballs_start_connection(*args, **kwargs)
    except ConnectionRefusedError:  # the library leaves out the number
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused") from None
