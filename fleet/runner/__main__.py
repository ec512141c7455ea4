"""The runner's process. It serves every command of one user, and exits after the last of them.

Ray runs here and in no command, so its output goes to the runner's log, and when Ray ends a driver
that has lost its head, the commands live to start another.
"""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import sys

import structlog

from fleet.cluster import Cluster, ClusterUnreachable, connected
from fleet.protocol import RunnerAddress
from fleet.runner.core import Runner
from fleet.runner.metrics.exporter import Exporter
from fleet.runner.metrics.live import LiveMetrics
from fleet.runner.server import Server, refuse
from fleet.store import locks

HEAD_CHECK_SECONDS = 2.0

log = structlog.get_logger()


def main(address: RunnerAddress) -> None:
    """Be the runner at this address, unless there is one already."""
    if not (lock := locks.acquire(address.lock)):
        return
    address.socket.unlink(missing_ok=True)
    with lock, socket.socket(socket.AF_UNIX) as listener:
        locks.write_holder(lock, str(os.getpid()).encode())
        # It listens before Ray starts, so that commands wait in its backlog.
        listener.bind(str(address.socket))
        listener.listen()
        log.info("runner started", pid=os.getpid(), cluster=address.cluster)
        try:
            with connected(address.cluster) as cluster:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler would unwind the loop
                asyncio.run(_serve(cluster, listener, address))
        except ClusterUnreachable as error:
            asyncio.run(refuse(listener, str(error)))
        finally:
            address.socket.unlink(missing_ok=True)


async def _serve(cluster: Cluster, listener: socket.socket, address: RunnerAddress) -> None:
    metrics = LiveMetrics()
    server = Server(Runner(cluster, metrics, address.socket.name), Exporter(metrics))
    tasks = [asyncio.create_task(each) for each in (server.serve(listener), _watch_head(cluster))]
    try:
        await next(asyncio.as_completed(tasks))
    except Exception:
        log.exception("the runner has failed")
        os._exit(1)  # Ray may hang in an orderly exit, and the commands will start another runner


async def _watch_head(cluster: Cluster) -> None:
    """Raise once the head is lost. Ray takes a minute to, and never joins the head's successor."""
    while True:
        await cluster.nodes()
        await asyncio.sleep(HEAD_CHECK_SECONDS)


if __name__ == "__main__":
    # The default would print each frame's variables, and some hold keys.
    plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure([*structlog.get_config()["processors"][:-1], plain])
    main(RunnerAddress(sys.argv[1] or None))
