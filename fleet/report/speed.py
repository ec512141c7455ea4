"""The speed table, laid out for reading."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fleet.analysis.timings import Speed, enough_cap
from fleet.report.blocks import Block, Grid, Heading, Notes


def blocks(speed: Speed) -> list[Block]:
    return [Heading(f"Speed on {speed.cell}"), summary(speed), Notes(notes(speed))]


def summary(speed: Speed) -> Grid:
    rows = [
        [t.venue, f"{t.cap:,}", f"{t.conversations:,}", f"{t.seconds:,.1f}", f"{t.per_minute:,.0f}"]
        for t in speed.timings
    ]
    return Grid(["venue", "cap", "conversations", "seconds", "a minute"], rows)


def notes(speed: Speed) -> list[str]:
    about = defaultdict(list)
    for timing in speed.timings:
        for note in speed.notes(timing):
            about[note].append(f"{timing.venue} at {timing.cap}")
    caveats = [
        note if len(rows) == len(speed.timings) else f"{', '.join(rows)}: {note}"
        for note, rows in about.items()
    ]
    unfinished = [f"{venue} did not finish: {why}." for venue, why in speed.troubles.items()]
    return [*_advice(speed), *caveats, *unfinished]


def _advice(speed: Speed) -> Iterator[str]:
    for venue in dict.fromkeys(timing.venue for timing in speed.timings):
        paces = {t.cap: t.per_minute for t in speed.of(venue) if t.per_minute}
        if cap := enough_cap(speed.of(venue)):
            gain = max(pace for other, pace in paces.items() if other > cap) / paces[cap] - 1
            yield f"{venue} gains little past a cap of {cap} ({gain:+.0%} at best)."
        elif len(paces) > 1:
            yield f"{venue} still gains at a cap of {max(paces)}, the highest tried."
