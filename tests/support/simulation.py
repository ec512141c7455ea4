"""An event loop with its own clock, an in-memory network, and processes that can be killed.

Time jumps ahead whenever every task is waiting, so an hour of timeouts takes no time, and events
fall in the same order on any machine. No real socket opens, and no thread starts.
"""

import asyncio
import contextvars
import errno
import functools
import random
import warnings
from contextlib import suppress
from unittest import mock

import async_solipsism

LONGEST_RUN = 24 * 3600
"""Simulated seconds, after which a test that would never end fails."""

_process = contextvars.ContextVar("process", default=None)


class Killed(BaseException):
    """Raised in a thread's work to end it there, once its process has been killed."""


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

    def run(self, handle, callback, *arguments):
        if self.alive and self._pauses:
            self._held.append(handle)
        elif self.alive:
            callback(*arguments)

    def _resume(self):
        self._pauses -= 1
        asyncio.get_running_loop()._ready.extend(self._held)
        self._held.clear()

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
        return _within_process(super().call_soon(callback, *arguments, context=context))

    def call_at(self, when, callback, *arguments, context=None):
        if 0 < when - self.time() < self._clock_resolution:  # the clock would never reach it
            when += 2 * self._clock_resolution
        return _within_process(super().call_at(when, callback, *arguments, context=context))

    async def run_in_executor(self, executor, function, *arguments):
        await asyncio.sleep(self.thread_seconds())
        with suppress(Killed):
            return function(*arguments)
        return await asyncio.Future()

    def _asyncgen_firstiter_hook(self, generator):
        """Leave alone the generators of processes that were killed."""

    _asyncgen_finalizer_hook = _asyncgen_firstiter_hook


def simulate(coroutine):
    """Run it to its end on a new simulated loop."""

    async def bounded():
        async with asyncio.timeout(LONGEST_RUN):
            return await coroutine

    # A killed process leaves coroutines that never began.
    for owner in ("RunningJob", "JobVenues", "JobTasks", "SimulatedLab"):
        warnings.filterwarnings("ignore", f"coroutine '{owner}.* was never awaited")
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


async def until(condition, seconds=3600, every=0.01):
    """Wait, on the running loop's clock, for something to be true, and return it."""
    async with asyncio.timeout(seconds):
        while not (found := condition()):  # noqa: ASYNC110 - any state may be waited for
            await asyncio.sleep(every)
    return found


def _process_of(context):
    return _process.get() if context is None else context.get(_process)


def _within_process(handle):
    if process := _process_of(handle._context):
        handle._callback = functools.partial(process.run, handle, handle._callback)
    return handle


async def _connect(*args, **kwargs):
    try:
        return await async_solipsism.aiohappyeyeballs_start_connection(*args, **kwargs)
    except ConnectionRefusedError:  # the library leaves out the number
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused") from None
