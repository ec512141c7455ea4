"""Stand-in servers on loopback, in place of a cell's venues."""

from __future__ import annotations

import json
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fleet.errors import Refused
from fleet.store.cell import StoredCell
from workers.settings import Venue
from workers.standin import MODEL


@contextmanager
def stand_ins(cell: StoredCell, venues: Mapping[str, Venue]) -> Iterator[dict[str, Venue]]:
    """Venues with the same names and caps, and nothing else of the real ones."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "workers.standin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # it must outlast Ctrl-C, and ends when its stdin closes
    ) as server:
        assert server.stdin
        assert server.stdout
        server.stdin.write(pickle.dumps((cell.code(), len(venues))))
        server.stdin.flush()
        if not (urls := server.stdout.readline()):
            raise Refused(f"The stand-in for {cell.name} did not start. Mend the error above.")
        yield {
            name: Venue(
                kind="vllm",
                url=url,
                model=venue.model,
                served_as=MODEL,
                concurrency=venue.concurrency,
            )
            for (name, venue), url in zip(venues.items(), json.loads(urls), strict=True)
        }
