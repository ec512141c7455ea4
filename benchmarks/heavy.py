"""Conversations of many bytes: what they cost in an actor's memory, and on the head's disk."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.figure import MEGABYTES, SECONDS, TIMES, Figure, Spoiled
from benchmarks.lab import DOWN, GROWING, SLOW, Lab, Venue
from benchmarks.processes import resident

VENUE = Venue(64, 0.01)
CALLS = 100
LAST_BYTES = 200_000
IMAGE_CALLS = 10
IMAGE_BYTES = 1_000_000


def long(conversations: int = 192) -> Iterator[Figure]:
    peaks: dict[int, float] = {}
    with Lab() as lab:
        server = lab.serve(VENUE)
        growth = {"calls": CALLS, "turn_bytes": LAST_BYTES // CALLS}
        command = lab.start(
            "submit", lab.cell("long", GROWING, None, conversations=conversations, **growth)
        )
        for _ in command.polls():
            peaks |= {one.pid: held.peak for one in lab.actors() if (held := resident(one.pid))}
        (table,) = command.result()
        if not peaks:
            raise Spoiled("the actor's memory could not be read in /proc")
        yield Figure("scored", table["scored"], at_least=conversations)
        yield Figure("first request to last", server.books().seconds, SECONDS)
        yield Figure("on disk", _bytes_on_disk(lab, "long") / 1e6, MEGABYTES)
        yield Figure("the actor's peak memory", max(peaks.values()), MEGABYTES, at_most=600)
        yield Figure("signs of a lost lease in the log", lab.logged("long", DOWN, SLOW), at_most=0)
        last = _shortest_request(lab, f"case_id = '0' AND position = {CALLS - 1}")
        yield Figure("bytes of a last request, read back", last, at_least=LAST_BYTES)


def image(conversations: int = 12) -> Iterator[Figure]:
    with Lab() as lab:
        lab.serve(VENUE)
        shape = {"calls": IMAGE_CALLS, "image_bytes": IMAGE_BYTES}
        table = lab.submit(lab.cell("image", GROWING, None, conversations=conversations, **shape))
        yield Figure("calls", table["played"]["calls"], at_least=conversations * IMAGE_CALLS)
        times = _bytes_on_disk(lab, "image") / (conversations * IMAGE_BYTES)
        yield Figure("the cell's folder, against its images", times, TIMES, at_most=1.5)
        shortest = _shortest_request(lab, "true")
        yield Figure("bytes of the shortest request, read back", shortest, at_least=IMAGE_BYTES)


def _bytes_on_disk(lab: Lab, cell: str) -> int:
    return sum(path.stat().st_size for path in (lab.results / cell).rglob("*") if path.is_file())


def _shortest_request(lab: Lab, where: str) -> int:
    (row,) = lab.fleet("sql", f"SELECT min(length(request)) AS bytes FROM calls WHERE {where}")
    return int(row["bytes"] or 0)
