"""A command's line to the runner: it finds one or starts one, and replaces one that dies."""

from __future__ import annotations

import select
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Self

from fleet.client.interrupts import Interrupts
from fleet.home import METRICS_HOST, default_metrics_port, start_background
from fleet.protocol import (
    Ended,
    Ending,
    Hello,
    Job,
    Notice,
    RunnerPlace,
    Withdraw,
    encode,
    receive,
)
from fleet.store import locks
from fleet.store.cell import StoredCell

POLL_SECONDS = 0.25
RETRY_SECONDS = 3.0
STARTS_BEFORE_GIVING_UP = 3


class _NoRunner(Exception):
    """No runner can be had just now."""


class Session:
    """While one is open the runner stays up, so several rounds of jobs pay for one start of Ray."""

    def __init__(self, cluster: str | None, metrics: tuple[str, int] | None = None) -> None:
        self._place = RunnerPlace(cluster)
        self._metrics = metrics or (METRICS_HOST, default_metrics_port())
        self._connection: socket.socket | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._jobs: dict[str, Job] = {}
        self._sent: set[str] = set()
        self._withdrawn: dict[str, Ending] = {}
        self._interrupts = Interrupts()

    def __enter__(self) -> Self:
        self._interrupts.install()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self._hang_up()
            self._interrupts.remove()

    def close(self) -> None:
        """Hang up, and wait for the runner to end if nobody else needs it."""
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_WR)
                self._connection.settimeout(30)
                self._connection.recv(1)
        self._hang_up()

    @property
    def interrupted(self) -> bool:
        return self._interrupts.happened

    @property
    def jobs(self) -> list[Job]:
        """Those that have not ended."""
        return list(self._jobs.values())

    def add(self, job: Job) -> None:
        """Add a job, before `play` or during it."""
        self._jobs[job.key] = replace(job, metrics=self._metrics)
        self._withdrawn.pop(job.key, None)

    def play(self) -> Iterator[Notice | Ended | None]:
        """Give the runner the jobs, and yield its news until each has `Ended`.

        `None` comes a few times a second, as the moment to look at progress.
        """
        alone_since = time.monotonic()
        while self._jobs:
            if self.interrupted:
                for key in self._jobs:
                    self.withdraw(key, "interrupted")
            try:
                yield from self._end_withdrawn()
                self._send_jobs()
                yield self._listen() if self._sent else None
                alone_since = time.monotonic()
            except _NoRunner as trouble:
                self._hang_up()
                yield from self._wait_or_give_up(str(trouble), time.monotonic() - alone_since)
            except (EOFError, ConnectionError):
                was_playing = bool(self._sent)
                self._hang_up()
                if was_playing:
                    yield from self._take_over()

    def withdraw(self, key: str, why: Ending) -> None:
        if key in self._jobs and key not in self._withdrawn:
            self._withdrawn[key] = why
            if self._connection and key in self._sent:
                with suppress(ConnectionError):
                    self._connection.sendall(encode(Withdraw(key, why)))

    def open(self) -> None:
        """Have a runner ready, before there is a job for it."""
        failed_starts = 0
        while not self._connection and not self.interrupted:
            if self._child and self._child.poll() is not None:
                failed_starts += self._child.returncode != 0
                self._child = None
            if failed_starts >= STARTS_BEFORE_GIVING_UP:
                raise _NoRunner(f"the runner does not start; see {self._place.log}")
            if not self._child and not locks.is_held(self._place.lock):
                cluster = self._place.cluster or ""
                self._child = start_background("fleet.runner.server", cluster, log=self._place.log)
            self._connection = self._call()

    def _send_jobs(self) -> None:
        held_back = self._sent | self._withdrawn.keys()
        if unsent := [job for job in self.jobs if job.key not in held_back]:
            self.open()
            if self._connection:
                self._connection.sendall(b"".join(map(encode, unsent)))
                self._sent.update(job.key for job in unsent)

    def _listen(self) -> Notice | Ended | None:
        assert self._connection
        if not select.select([self._connection], [], [], POLL_SECONDS)[0]:
            return None
        message = receive(self._connection)
        assert isinstance(message, Notice | Ended)
        if isinstance(message, Ended):
            del self._jobs[message.key]
            self._sent.remove(message.key)
        return message

    def _take_over(self) -> Iterator[Notice]:
        for key, job in self._jobs.items():
            self._jobs[key] = replace(job, needs_venue_now=False)
        text = f"the runner has died (see {self._place.log}); carrying on with another."
        yield Notice(next(iter(self._jobs)), text, "warning")

    def _end_withdrawn(self) -> Iterator[Ended]:
        for key in (self._jobs.keys() & self._withdrawn.keys()) - self._sent:
            del self._jobs[key]
            yield Ended(key, self._withdrawn[key])

    def _wait_or_give_up(self, trouble: str, waited: float) -> Iterator[Notice | Ended]:
        for key, job in list(self._jobs.items()):
            manifest = StoredCell(job.folder).manifest()
            if manifest.order.state == "cancelled":
                self._withdrawn[key] = "cancelled"
            elif job.needs_venue_now or waited >= manifest.run.patience:
                del self._jobs[key]
                yield Ended(key, "unreachable", troubles=dict.fromkeys(job.venues, trouble))
        if self._jobs:
            yield Notice(next(iter(self._jobs)), f"waiting for the cluster: {trouble}.", "warning")
            time.sleep(RETRY_SECONDS)

    def _call(self) -> socket.socket | None:
        """Connect, and wait for the runner's first word. `None` if it is not there yet."""
        connection = socket.socket(socket.AF_UNIX)
        hello = None
        with suppress(EOFError, ConnectionError, FileNotFoundError):
            connection.connect(str(self._place.socket))
            while not hello and not self.interrupted:
                if select.select([connection], [], [], POLL_SECONDS)[0]:
                    hello = receive(connection)
        if isinstance(hello, Hello) and not hello.trouble:
            return connection
        connection.close()
        if isinstance(hello, Hello):
            raise _NoRunner(hello.trouble)
        time.sleep(0.05)
        return None

    def _hang_up(self) -> None:
        self._sent.clear()
        if self._connection:
            self._connection.close()
            self._connection = None
        if self._child:
            self._child.poll()
