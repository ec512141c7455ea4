"""A stand-in server on loopback, in place of the venues of a command's rehearsals.

It is one process however many cells there are, with a port for each real server. The cells
therefore share actors and caps as they would in a real run.
"""

from __future__ import annotations

import asyncio
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fleet.home import short_hash
from fleet.store.cell import StoredCell
from workers.settings import Venue
from workers.standin import CELL_HEADER, MODEL

STDERR = 2
"""By number, as in a notebook `sys.stderr` is no file."""
VenuesByCell = Mapping[StoredCell, dict[str, Venue]]


@contextmanager
def stand_ins(real: VenuesByCell) -> Iterator[VenuesByCell]:
    """For each cell, venues with the real ones' names, caps and limits, and nothing else."""
    if not real:
        yield {}
        return
    servers = {venue.server for venues in real.values() for venue in venues.values()}
    with _serving({_key(cell): cell for cell in real}, len(servers)) as ports:
        urls = {s: f"http://127.0.0.1:{port}/v1" for s, port in zip(servers, ports, strict=True)}
        yield {
            cell: {
                name: _stand_in(venue, urls[venue.server], cell) for name, venue in venues.items()
            }
            for cell, venues in real.items()
        }


@contextmanager
def _serving(cells: Mapping[str, StoredCell], count: int) -> Iterator[list[int]]:
    """Start the process, and give its ports. They are opened here, so that nothing waits for it."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    descriptors = [listener.fileno() for listener in listeners]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
        stdin=subprocess.PIPE,
        stdout=STDERR,  # what a bench prints must stay out of the command's tables
        pass_fds=descriptors,
        start_new_session=True,  # it must outlast Ctrl-C, and ends when its stdin closes
    ) as process:
        for listener in listeners:
            listener.close()
        assert process.stdin
        pickle.dump(cells, process.stdin)
        process.stdin.flush()
        yield ports


def _stand_in(real: Venue, url: str, cell: StoredCell) -> Venue:
    return Venue(
        kind="vllm",
        url=url,
        model=real.model,
        served_as=MODEL,
        concurrency=real.concurrency,
        lease=real.lease,
        start_timeout=real.start_timeout,
        headers={CELL_HEADER: _key(cell)},
    )


def _key(cell: StoredCell) -> str:
    return short_hash(bytes(cell.folder))


async def _serve(scratch: Path) -> None:
    """Serve the cells on stdin, on the sockets that the arguments name, until stdin closes."""
    from workers.standin.server import StandIn  # the command itself has no need of aiohttp

    cells = pickle.load(sys.stdin.buffer)
    server = StandIn(cells, lambda key: cells[key].code().load(scratch))
    await server.start(socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:])
    await asyncio.to_thread(sys.stdin.buffer.read)
    await server.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a run needs answers while it winds down
    with tempfile.TemporaryDirectory(prefix="fleet-standin-") as _scratch:
        asyncio.run(_serve(Path(_scratch)))
