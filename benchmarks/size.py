"""Whole commands on full cells, timed from start to exit."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.baselines import bare_ray
from benchmarks.figure import MEGABYTES, SECONDS, TIMES, Figure, Spoiled
from benchmarks.lab import GROWING, PROJECT, Command, Lab, Venue, first_to_last
from benchmarks.processes import resident
from benchmarks.trace import VENUES

CELL = "payment-F-gemma"
CELLS = 22
READINGS = 3
SAMPLE_SECONDS = 0.05


def rehearsal(conversations: int = 48_000) -> Iterator[Figure]:
    """The README's command, and then `fleet table` on what it stored."""
    with Lab() as lab:
        yield Figure("a rehearsal of one conversation", _rehearse(lab, PROJECT, 1), SECONDS)
        seconds = _rehearse(lab, PROJECT, conversations)
        yield Figure(f"a rehearsal of {conversations:,}", seconds, SECONDS, at_most=90)

        yield Figure("fleet table on that cell", _table_seconds(lab), SECONDS, at_most=2)
        for copy in range(1, CELLS):
            shutil.copytree(lab.results / f"{CELL}.rehearsal", lab.results / f"{copy}.rehearsal")
        yield Figure(f"fleet table on {CELLS} copies", _table_seconds(lab), SECONDS, at_most=10)


def against_the_release(conversations: int = 48_000, pairs: int = 5) -> Iterator[Figure]:
    """The README's command, in turns with the release that is installed in the clone `RELEASE`."""
    release = Path(os.environ.get("RELEASE", "")).resolve()
    python = release / ".venv/bin/python"
    if not os.environ.get("RELEASE") or not python.exists():
        raise Spoiled("set RELEASE to a clone of the release, in which `make install` has run")
    ratios = []
    with Lab(python) as old, Lab() as new:
        for _ in range(pairs):
            before = _rehearse(old, release, conversations)
            seconds = _rehearse(new, PROJECT, conversations)
            ratios.append(seconds / before)
            yield Figure(f"{seconds:.1f} s against the release's {before:.1f}", ratios[-1], TIMES)
    yield Figure("the median", median(ratios), TIMES, at_most=2 / 3)


def _rehearse(lab: Lab, project: Path, conversations: int) -> float:
    """The seconds that it takes to rehearse so much of the project's own cell."""
    shutil.copy(project / "venues.toml", lab.folder)
    cell = project / "cells" / f"{CELL}.toml"
    command = lab.start("submit", cell, "--rehearse", "--fresh", "--limit", conversations)
    seconds = command.seconds()
    if (scored := command.result()[0]["scored"]) != conversations:
        raise Spoiled(f"{scored:,} of {conversations:,} conversations were scored")
    return seconds


def _table_seconds(lab: Lab) -> float:
    return median(lab.start("table").seconds() for _ in range(READINGS))


def small_cell(cases: int = 40, pairs: int = 5) -> Iterator[Figure]:
    """In turns with a bare start of Ray, so that both meet the same machine."""
    bare, whole = [], []
    with Lab() as lab:
        lab.serve(Venue(16, 0.01))
        for number in range(pairs):
            began = time.monotonic()
            subprocess.run([sys.executable, "-m", bare_ray.__name__], cwd=PROJECT, check=True)
            bare.append(time.monotonic() - began)
            cell = lab.cell(f"small-{number}", "calls.py:Calls", conversations=cases)
            whole.append(lab.start("submit", cell).seconds())
    yield Figure("a bare start of Ray with one actor", median(bare), SECONDS)
    yield Figure(f"a cell of {cases} cases", median(whole), SECONDS)
    yield Figure("against the bare start", median(whole) / median(bare), TIMES, at_most=1.4)


def many_cells(cells: int = 120, cases: int = 8) -> Iterator[Figure]:
    """The slowest reading counts, as the first has nothing remembered to help it."""
    with Lab() as lab:
        server = lab.serve(Venue(16, 0.01))
        files = [
            lab.cell(f"cell-{number}", GROWING, conversations=cases, turn_bytes=20 + 2 * number)
            for number in range(cells)
        ]
        command = lab.start("submit", *files)
        command.wait_for(lambda: bool(server.books().ended))
        yield Figure("fleet status while they are played", lab.start("status").seconds(), SECONDS)
        yield Figure(f"fleet submit of {cells} cells", command.seconds(), SECONDS)
        for name, target in (("status", 2), ("table", 10)):
            slowest = max(lab.start(name).seconds() for _ in range(READINGS))
            yield Figure(f"fleet {name} afterwards", slowest, SECONDS, at_most=target)
            scored = sum(cell["scored"] for cell in lab.fleet(name))
            yield Figure("  scored, as it says", scored, at_least=cells * cases)


@dataclass
class HeadMemory:
    """Resident megabytes of the command's process and the runner's, as Linux counts them."""

    together: float = 0.0
    """The highest sum in any sample."""
    own_peaks: dict[int, float] = field(default_factory=dict)

    @property
    def peak(self) -> float:
        return max(self.together, *self.own_peaks.values())

    @property
    def added(self) -> float:
        return sum(self.own_peaks.values())

    def watch(self, lab: Lab, command: Command) -> None:
        pids = [command.process.pid]
        while command.running:
            if len(pids) == 1:
                pids += [runner.pid for runner in lab.runners()]
            self.together = max(self.together, sum(map(self._sample, pids)))
            time.sleep(SAMPLE_SECONDS)
        command.result()
        if len(self.own_peaks) < 2:
            raise Spoiled("the memory of the command and its runner could not be read in /proc")

    def _sample(self, pid: int) -> float:
        if held := resident(pid):
            self.own_peaks[pid] = held.peak
            return held.now
        return 0.0


def scale(patients: int = 1000) -> Iterator[Figure]:
    """The trace, and ten laps of it, on servers that answer at once."""
    times = []
    for count in (patients, 10 * patients):
        with Lab() as lab:
            servers = [lab.serve(venue._replace(latency=0)) for venue in VENUES]
            command = lab.start("submit", lab.cell("scale", "retrace.py:Retrace", patients=count))
            memory = HeadMemory()
            memory.watch(lab, command)
            seconds = command.seconds()
            times.append((seconds, first_to_last(servers)))
            (table,) = command.result()
        yield Figure(f"{table['scored']:,} conversations", seconds, SECONDS)
        yield Figure("  the head's peak memory", memory.peak, MEGABYTES, at_most=1000)
        yield Figure("  its two processes' own peaks, added", memory.added, MEGABYTES)
    whole, playing = (large / small for small, large in zip(*times, strict=True))
    yield Figure("growth of the time", whole, TIMES, at_most=11)
    yield Figure("growth of first request to last", playing, TIMES)
