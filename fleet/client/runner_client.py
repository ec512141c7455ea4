"""A command's use of the runner: find or start one, give it tasks, and replace one that dies."""

from __future__ import annotations

import math
import signal
import subprocess
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty
from typing import Self

from fleet.client.connection import ANSWER_SECONDS, EventStream, RequestRefused, RunnerGone, request
from fleet.errors import Refused
from fleet.home import METRICS_HOST, default_metrics_port, start_background
from fleet.protocol import (
    SOURCE,
    Changed,
    Ended,
    Hello,
    Job,
    JobEvent,
    Notice,
    Progress,
    Progressed,
    RunnerAddress,
    Stop,
    Submission,
    Task,
    installed_source,
)
from fleet.scheduler.messages import Ending
from fleet.store import locks
from fleet.store.cell import StoredCell

REFRESH_SECONDS = 0.25
CONNECT_SECONDS = 0.05
RETRY_SECONDS = 3.0
EXIT_SECONDS = 30.0
SLOW_START_SECONDS = 30.0
FAILED_STARTS = 3
"""After this many, the tasks wait as they do for a cluster that is away."""
FRUITLESS_TAKEOVERS = 5
"""The runners that may be replaced in a row with nothing committed in between."""

SLOW_START = "Ray is slow to start. See whether this machine is overloaded. The run goes on."
UPGRADED = "fleet was upgraded or edited after this process began, so it cannot start a runner."


class _Unavailable(Exception):
    """No runner can be had just now. The message is a clause."""


class _GaveUp(Exception):
    """This process will start no more runners. The message is a sentence."""


class RunnerClient:
    """Plays tasks on the runner of one cluster, whatever happens to that runner.

    The runner stays up from the first task to `close`, so several rounds pay for one start of Ray.
    In a `with` block, Ctrl-C or SIGTERM stops the tasks in good order, and a second one raises
    `KeyboardInterrupt`.
    """

    def __init__(self, cluster: str | None, metrics: tuple[str, int] | None = None) -> None:
        self.interrupted = False
        self.progress: dict[str, Progress] = {}
        """The latest for each job that the runner is playing for this client, by key."""
        self._address = RunnerAddress(cluster)
        self._metrics = metrics or (METRICS_HOST, default_metrics_port())
        self._connection: tuple[EventStream, Hello] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._tasks: dict[str, Task] = {}
        self._stopped: dict[str, Ending] = {}
        self._committed: dict[str, int] = {}
        self._takeovers = 0
        self._signals = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._signals.callback(
                    signal.signal, number, signal.signal(number, self._on_signal)
                )
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._signals:
            if error_type is None:
                self.close()
            self._hang_up()

    def start(self) -> None:
        """Start a runner if there is none, without waiting. `play` reports any failure.

        One that is then given no task exits by itself, a few seconds after Ray is up.
        """
        with suppress(_GaveUp):
            self._start_runner_if_none()

    def connect(self) -> None:
        """Have a runner ready before there is a task for it, unless interrupted first."""
        for _ in self._connect():
            pass

    def _connect(self) -> Iterator[Notice]:
        failed_starts = 0
        while not self._connection and not self.interrupted:
            if self._child and self._child.poll() is not None:
                failed_starts += self._child.returncode != 0
                self._child = None
            if failed_starts >= FAILED_STARTS:
                raise _Unavailable(f"the runner does not start; see {self._address.log}")
            self._start_runner_if_none()
            try:
                self._connection = yield from self._greet()
            except RunnerGone:
                time.sleep(CONNECT_SECONDS)

    def close(self) -> None:
        """Hang up, and if nobody else needs the runner, wait until it and Ray are gone."""
        if self._connection:
            hello, lock = self._connection[1], self._address.lock
            with suppress(RunnerGone, OSError):
                route = f"/clients/{hello.client}"
                answer = request(self._address.socket, "DELETE", route, seconds=ANSWER_SECONDS)
                self._hang_up()
                if answer["exiting"]:
                    locks.wait_until_free(lock, EXIT_SECONDS, holder=str(hello.pid).encode())
        self._hang_up()

    def play(self, tasks: Sequence[Task]) -> Iterator[Notice | Ended | None]:
        """Yield the tasks' notices, and one `Ended` for each.

        `None` comes a few times a second, as the moment to show `progress`.
        """
        self._tasks, self._stopped = {task.key: task for task in tasks}, {}
        runner_seen_at = time.monotonic()
        while self._tasks:
            try:
                yield from self._connect()
                yield from self._end_stopped()
                if self._tasks:
                    yield from self._follow()
            except (_GaveUp, RequestRefused) as error:
                yield from [self._end(key, "broken", why=str(error)) for key in list(self._tasks)]
            except RunnerGone:
                runner_seen_at = time.monotonic()
                yield from self._on_runner_lost()
            except _Unavailable as error:
                yield from self._wait_for_runner(str(error), time.monotonic() - runner_seen_at)

    def stop(self, key: str, ending: Ending) -> None:
        """Have a task commit what it has finished, and end."""
        if key in self._tasks and key not in self._stopped:
            self._stopped[key] = ending
            stop = Stop(key=key, ending=ending)
            try:
                request(self._address.socket, "POST", "/stop", stop, ANSWER_SECONDS)
            except RunnerGone:
                if self._connection:  # hanging up stops it too, and no later runner is given it
                    self._connection[0].close()

    def add(self, task: Task) -> None:
        """Add a task to those that `play` is playing."""
        self._tasks[task.key] = task

    def _follow(self) -> Iterator[Notice | Ended | None]:
        """Submit the tasks, and yield their events until all have ended. Raises `RunnerGone`."""
        assert self._connection
        stream, hello = self._connection
        submitted: set[str] = set()
        refresh_at = 0.0
        while self._tasks:
            if new := [task for key, task in self._tasks.items() if key not in submitted]:
                submission = Submission(tasks=new, metrics=self._metrics)
                request(self._address.socket, "POST", f"/clients/{hello.client}/jobs", submission)
                submitted.update(self._tasks)
            for key in self._tasks if self.interrupted else ():
                self.stop(key, "interrupted")
            match event := _next_event(stream):
                case Progressed():
                    self._note_progress(event)
                case Changed() if event.key in self._tasks:
                    self._tasks[event.key] = event.job
                case Notice():
                    yield event
                case Ended():
                    self.progress.pop(event.key, None)
                    if self._tasks.pop(event.key, None):  # and not a slice that the runner made
                        self._takeovers = 0
                        yield event
            if time.monotonic() >= refresh_at:
                refresh_at = time.monotonic() + REFRESH_SECONDS
                yield None

    def _note_progress(self, event: Progressed) -> None:
        committed = event.progress.committed
        if committed > self._committed.get(event.key, committed):
            self._takeovers = 0
        self.progress[event.key], self._committed[event.key] = event.progress, committed

    def _on_runner_lost(self) -> Iterator[Notice | Ended]:
        self._hang_up()
        self._takeovers += 1
        log = self._address.log
        yield from self._end_stopped()
        if self._takeovers > FRUITLESS_TAKEOVERS:
            why = f"its runner died {self._takeovers} times with nothing committed; see {log}."
            yield from [self._end(key, "broken", why=why) for key in list(self._tasks)]
        for key, task in self._tasks.items():
            if isinstance(task, Job):
                self._tasks[key] = task.model_copy(update={"fail_fast": False})
        yield from self._warn(f"the runner has died (see {log}); carrying on with another.")

    def _wait_for_runner(self, cause: str, waited: float) -> Iterator[Notice | Ended]:
        for key, task in list(self._tasks.items()):
            if not isinstance(task, Job):
                yield self._end(key, "unreachable", causes={task.name: cause})
                continue
            try:
                manifest = StoredCell(task.folder).manifest()
            except Refused as error:
                yield self._end(key, "broken", why=str(error))
                continue
            patience = manifest.run.patience if task.patience is None else task.patience
            if manifest.order.state == "cancelled":  # with no runner, only the manifest can say so
                yield self._end(key, "cancelled")
            elif task.fail_fast or waited >= patience:
                yield self._end(key, "unreachable", causes=dict.fromkeys(task.venues, cause))
        yield from self._warn(f"waiting for the cluster: {cause}.")
        time.sleep(RETRY_SECONDS if self._tasks else 0)

    def _end_stopped(self) -> Iterator[Ended]:
        """End the tasks that were stopped while no runner held them."""
        for key in list(self._tasks):
            if key in self._stopped or self.interrupted:
                yield self._end(key, self._stopped.get(key, "interrupted"))

    def _end(
        self, key: str, ending: Ending, why: str = "", causes: dict[str, str] | None = None
    ) -> Ended:
        del self._tasks[key]
        return Ended(key=key, ending=ending, why=why, causes=causes or {})

    def _warn(self, text: str) -> Iterator[Notice]:
        """What concerns all the tasks is said once, of the first."""
        if self._tasks:
            yield Notice(key=next(iter(self._tasks)), text=text, kind="warning")

    def _start_runner_if_none(self) -> None:
        if self._child or locks.is_held(self._address.lock):
            return
        # A runner made from other files would have another address, and never be found.
        if installed_source() != SOURCE:
            raise _GaveUp(UPGRADED)
        cluster = self._address.cluster or ""
        self._child = start_background("fleet.runner", cluster, log=self._address.log)

    def _greet(self) -> Generator[Notice, None, tuple[EventStream, Hello] | None]:
        """Connect, and wait for the runner to be ready. `None` if interrupted first."""
        with ExitStack() as opened:
            stream = EventStream(self._address.socket)
            opened.callback(stream.close)
            slow_at = time.monotonic() + SLOW_START_SECONDS
            while not self.interrupted:
                if time.monotonic() > slow_at:
                    slow_at = math.inf
                    yield from self._warn(SLOW_START)
                if isinstance(hello := _next_event(stream), Hello):
                    if hello.refusal:
                        raise _Unavailable(hello.refusal)
                    opened.pop_all()
                    return stream, hello
        return None

    def _hang_up(self) -> None:
        self.progress.clear()
        if self._connection:
            self._connection[0].close()
            self._connection = None
        if self._child:
            self._child.poll()

    def _on_signal(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True


def _next_event(stream: EventStream) -> Hello | JobEvent | None:
    """`None` if none comes soon. Raises `RunnerGone` at the end of the stream."""
    try:
        event = stream.events.get(timeout=REFRESH_SECONDS)
    except Empty:
        return None
    if event is None:
        raise RunnerGone("it hung up")
    return event
