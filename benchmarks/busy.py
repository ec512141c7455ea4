"""A rehearsal on a head that has far more to do than it has cores."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.figure import SECONDS, Figure
from benchmarks.lab import DOWN, PROJECT, SLOW, Lab

CELLS = ("payment-F-gemma", "doctor-F-gemma", "schedule-F-gemma")
SPIN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"
"""It ends with the benchmark, however that ends."""


def busy(processes: int = 40, conversations: int = 96) -> Iterator[Figure]:
    with Lab() as lab:
        shutil.copy(PROJECT / "venues.toml", lab.folder)
        spin = [sys.executable, "-I", "-c", SPIN, str(os.getpid())]
        for _ in range(processes):
            # Linux may share the cores out by session, and would then count them all as one.
            lab.callback(lab.enter_context(subprocess.Popen(spin, start_new_session=True)).kill)
        cells = (PROJECT / "cells" / f"{cell}.toml" for cell in CELLS)
        began = time.monotonic()
        tables = lab.start("submit", *cells, "--rehearse", "--limit", conversations).ended()
        yield Figure(f"beside {processes} busy processes", time.monotonic() - began, SECONDS)
        scored = sum(table["scored"] for table in tables)
        yield Figure("scored", scored, at_least=len(CELLS) * conversations)
        names = [table["name"] for table in tables]
        yield Figure("warnings that it is slow", sum(lab.logged(name, SLOW) for name in names))
        down = sum(lab.logged(name, DOWN) for name in names)
        yield Figure("times that a venue went down", down, at_most=0)
