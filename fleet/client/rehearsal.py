"""A stand-in server on loopback, in place of the venues of a command's rehearsals.

It is one process however many cells there are, with a port for each real server. The cells
therefore share actors and caps as they would in a real run.
"""

from __future__ import annotations

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fleet.errors import Refused
from fleet.home import short_hash
from fleet.store.cell import StoredCell
from workers.node.time_slices import use_long_time_slices
from workers.settings import Venue
from workers.standin import CELL_HEADER, MODEL

VenuesByCell = Mapping[StoredCell, dict[str, Venue]]


@contextmanager
def stand_ins(real: VenuesByCell) -> Iterator[VenuesByCell]:
    """For each cell, venues with the real ones' names, caps and limits, and nothing else."""
    if not real:
        yield {}
        return
    servers = {venue.server for venues in real.values() for venue in venues.values()}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # it must outlast Ctrl-C, and ends when its stdin closes
    ) as process:
        assert process.stdin
        assert process.stdout
        pickle.dump(({_key(cell): cell for cell in real}, len(servers)), process.stdin)
        process.stdin.flush()
        if not (line := process.stdout.readline()):
            raise Refused("The stand-in server did not start. Mend the error above.")
        urls = dict(zip(servers, json.loads(line), strict=True))
        yield {
            cell: {
                name: _stand_in(venue, urls[venue.server], cell) for name, venue in venues.items()
            }
            for cell, venues in real.items()
        }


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
    """Read the cells and a count on stdin, print that many URLs, and serve until stdin closes."""
    from workers.standin.server import StandIn  # the command itself has no need of aiohttp

    # Nobody reads stdout after the URLs, so whatever a bench prints goes to stderr.
    parent = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    cells, count = pickle.load(sys.stdin.buffer)
    server = StandIn(cells, lambda key: cells[key].code().load(scratch))
    print(json.dumps(await server.start(count)), file=parent, flush=True)
    use_long_time_slices()
    await asyncio.to_thread(sys.stdin.buffer.read)
    await server.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a run needs answers while it winds down
    with tempfile.TemporaryDirectory(prefix="fleet-standin-") as _scratch:
        asyncio.run(_serve(Path(_scratch)))
