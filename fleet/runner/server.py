"""The runner's process. It serves every command of one user, and ends with the last of them.

Ray lives here and nowhere else, so its chatter goes to the runner's log, and a driver that Ray ends
costs no command its life.
"""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import sys
import time
from contextlib import suppress

import structlog

from fleet.cluster import Cluster, ClusterUnreachable, connected
from fleet.protocol import (
    Ending,
    Hello,
    Job,
    Message,
    RunnerPlace,
    Withdraw,
    encode,
    receive_from,
)
from fleet.runner.core import Runner
from fleet.runner.metrics.board import Board
from fleet.runner.metrics.endpoint import Endpoint
from fleet.store import locks

FIRST_CALL_SECONDS = 5.0
IDLE_ACTOR_SECONDS = 15.0
"""One job often follows another on the same servers, and an actor takes seconds to start."""
LINGER_POLL_SECONDS = 0.1

log = structlog.get_logger()


class Service:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._board = Board()
        self._metrics = Endpoint(self._board)
        self._runner = Runner(cluster, self._board.update)
        self._callers = 0
        self._last_hang_up = 0.0
        self._done = asyncio.Event()

    async def serve(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        server = await asyncio.start_unix_server(self._attend, sock=listener)
        loop.call_later(FIRST_CALL_SECONDS, self._end_if_unwanted)
        async with asyncio.TaskGroup() as group:
            chores = (self._runner.keep_time(), self._release_servers(), self._watch_head())
            tasks = [group.create_task(chore) for chore in (*chores, self._metrics.serve())]
            await self._done.wait()
            server.close()
            await self._runner.release_idle_servers()
            for task in tasks:
                task.cancel()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Play one command's jobs. They are withdrawn if it goes, however it goes."""

        def send(message: Message) -> None:
            if not writer.is_closing():
                writer.write(encode(message))

        async def play(job: Job, withdrawal: asyncio.Future[Ending]) -> None:
            ended = await self._runner.play(job, send, withdrawal, loading)
            self._board.end(job, ended.ending)
            send(ended)

        if self._done.is_set():
            writer.close()
            return
        self._callers += 1
        send(Hello(os.getpid()))
        loading = asyncio.Lock()
        withdrawals: dict[str, asyncio.Future[Ending]] = {}
        try:
            async with asyncio.TaskGroup() as jobs:
                with suppress(EOFError, ConnectionError):
                    while True:
                        match await receive_from(reader):
                            case Job() as job:
                                await self._metrics.open_for(job, send)
                                withdrawals[job.key] = asyncio.Future()
                                jobs.create_task(play(job, withdrawals[job.key]))
                            case Withdraw(key, why) if not withdrawals[key].done():
                                withdrawals[key].set_result(why)
                for withdrawal in withdrawals.values():
                    if not withdrawal.done():
                        withdrawal.set_result("interrupted")
        except Exception:
            log.exception("the runner has failed")
            os._exit(1)  # its state is in doubt, and its callers will start another
        self._callers -= 1
        self._last_hang_up = time.monotonic()
        self._end_if_unwanted()
        if self._done.is_set() and not writer.is_closing():
            # The last caller learns of this process's end, Ray's included, from the socket's.
            os.dup(writer.get_extra_info("socket").fileno())
        writer.close()

    def _end_if_unwanted(self) -> None:
        """Stay for the scrape that takes the last values. No command waits for that."""
        if self._callers:
            return
        if self._metrics.expects_scrape(since=self._last_hang_up):
            asyncio.get_running_loop().call_later(LINGER_POLL_SECONDS, self._end_if_unwanted)
        else:
            self._done.set()

    async def _release_servers(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._runner.release_idle_servers(IDLE_ACTOR_SECONDS)

    async def _watch_head(self) -> None:
        """Ray takes a minute to give up on a lost head, and never joins its successor."""
        while True:
            try:
                await asyncio.to_thread(self._cluster.nodes)
            except ClusterUnreachable:
                log.exception("the cluster's head is lost")
                os._exit(1)
            await asyncio.sleep(2)


def main(place: RunnerPlace) -> None:
    lock = locks.acquire(place.lock)
    if lock is None:
        return
    place.socket.unlink(missing_ok=True)
    with lock, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(place.socket))
        listener.listen()
        log.info("runner started", pid=os.getpid(), cluster=place.cluster)
        try:
            with connected(place.cluster) as cluster:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler would unwind the loop
                asyncio.run(Service(cluster).serve(listener))
        except ClusterUnreachable as trouble:
            _turn_away(listener, str(trouble))
        finally:
            place.socket.unlink(missing_ok=True)


def _turn_away(listener: socket.socket, trouble: str) -> None:
    """Tell those who are waiting why there will be no runner."""
    deadline = time.monotonic() + 1
    listener.settimeout(1)
    while time.monotonic() < deadline:
        with suppress(OSError), listener.accept()[0] as caller:
            caller.sendall(encode(Hello(os.getpid(), trouble)))


if __name__ == "__main__":
    main(RunnerPlace(sys.argv[1] or None))
