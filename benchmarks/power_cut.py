"""Slow replies, a pause of the whole machine, and then the loss of its power."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

import psutil

from benchmarks.figure import SECONDS, Figure, Spoiled
from benchmarks.lab import GROWING, Lab, Venue
from fleet.cluster.scratch import FOLDER_VARIABLE

VENUE = Venue(4, 2.0)
PLAY_SECONDS = 20
"""Before the pause, and again after it."""
PAUSE_SECONDS = 8
MAY_LOSE_SECONDS = 10


def power_cut() -> Iterator[Figure]:
    with Lab() as lab:
        server = lab.serve(VENUE)
        command = lab.start("submit", lab.cell("cut", GROWING, conversations=400))
        command.wait_for(lambda: bool(server.books().ended))
        time.sleep(PLAY_SECONDS)
        paused = lab.processes()
        if not lab.actors() or not {*lab.actors(), *lab.runners()} < {*paused}:
            raise Spoiled("the run's processes could not be found")
        try:
            _send(SIGSTOP, paused)
            time.sleep(PAUSE_SECONDS)
        finally:
            _send(SIGCONT, paused)
        woke = time.time()
        time.sleep(PLAY_SECONDS)
        cut = _cut_power(lab)
        ended = {case: at for case, at in server.books().ended.items() if at <= cut}
        (table,) = lab.fleet("table", "cut")
        rows = lab.fleet("sql", "SELECT case_id FROM conversations WHERE status = 'scored'")
    due = {case for case, at in ended.items() if at < cut - MAY_LOSE_SECONDS}
    lost = ended.keys() - {row["case_id"] for row in rows}
    yield Figure("conversations that the server finished", len(ended))
    yield Figure(f"  over {MAY_LOSE_SECONDS} s before the kill", len(due))
    yield Figure("    and after the pause", sum(ended[case] > woke for case in due), at_least=1)
    yield Figure("scored in the table", table["scored"], at_least=len(due))
    oldest = max((cut - ended[case] for case in lost), default=0)
    yield Figure("age of the oldest that was lost", oldest, SECONDS, at_most=MAY_LOSE_SECONDS)


def _cut_power(lab: Lab) -> float:
    """Kill every process, so that none sees another die. Returns when that was."""
    processes = lab.processes()
    scratch = {actor.environ()[FOLDER_VARIABLE] for actor in lab.actors()}
    _send(SIGSTOP, processes)
    cut = time.time()
    _send(SIGKILL, processes)
    for folder in scratch:  # the process that would remove it is among the dead
        shutil.rmtree(folder, ignore_errors=True)
    return cut


def _send(signal: Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal)
