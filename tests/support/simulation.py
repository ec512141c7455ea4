"""Run a test on an event loop with its own clock and an in-memory network.

Time jumps ahead whenever every task is waiting, so an hour of timeouts takes no time, and events
fall in the same order on any machine. Work sent to a thread runs at once. No real socket opens.
"""

import asyncio
import errno
import functools
import random
from unittest import mock

import async_solipsism

LONGEST_TEST = 24 * 3600
"""Simulated seconds, after which a test that would never end fails."""


def simulated(test):
    """Decorate an `async def` test. Its fixtures must be plain functions."""

    async def bounded(*args, **kwargs):
        async with asyncio.timeout(LONGEST_TEST):
            await test(*args, **kwargs)

    @functools.wraps(test)
    def run(*args, **kwargs):
        random.seed(0)  # the jitter of retries
        with (
            mock.patch("aiohappyeyeballs.start_connection", _connect),
            asyncio.Runner(loop_factory=async_solipsism.EventLoop) as runner,
        ):
            runner.run(bounded(*args, **kwargs))

    return run


async def _connect(*args, **kwargs):
    try:
        return await async_solipsism.aiohappyeyeballs_start_connection(*args, **kwargs)
    except ConnectionRefusedError:  # the library leaves out the number
        raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused") from None
