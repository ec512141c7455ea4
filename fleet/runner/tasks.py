"""The asyncio tasks that run beside a job, and whose errors must reach no other job."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any


class JobTasks:
    """Unlike in `asyncio.TaskGroup`, an error goes to `on_error`, and the other tasks go on."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.on_error = on_error
        self._tasks: dict[asyncio.Task[None], bool] = {}
        """Each with whether it is cancellable."""

    def spawn(
        self, work: Coroutine[Any, Any, None], *, cancellable: bool = False
    ) -> asyncio.Task[None]:
        """Start a task. `finish` cancels it if it is cancellable, and otherwise waits for it."""

        async def guarded() -> None:
            with self.guard():
                await work

        task = asyncio.create_task(guarded())
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled before it began
        task.add_done_callback(self._tasks.pop)
        self._tasks[task] = cancellable
        return task

    @contextmanager
    def guard(self) -> Iterator[None]:
        """An error in the block, such as a full disk, goes to `on_error` as a task's would."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it must not reach other jobs
            self.on_error(error)

    async def finish(self) -> None:
        await cancel_all([task for task, cancellable in self._tasks.items() if cancellable])
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def cancel_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel each that is not already ending so, and wait for them all."""
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    await asyncio.gather(*map(asyncio.shield, tasks), return_exceptions=True)
