"""SIGKILLs at seeded moments, and then a comparison with an unbroken run.

Copies of one cell are played one after another until the kills are spent, so that kills also
meet first submits and ends.
"""

from __future__ import annotations

import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice, product
from pathlib import Path
from typing import Literal, get_args

import psutil

from benchmarks.figure import Figure, Spoiled
from benchmarks.lab import Command, Lab, Venue

Victim = Literal["command", "runner", "both", "actor"]
Moment = Literal["starting", "playing", "committing"]

SEED = 1
LABS = 2
"""Played at once, as each spends much of its time waiting out leases."""
VENUES = (Venue(4, 0.03), Venue(8, 0.05))
PATIENTS = 24
SHARD_SIZE = 16
LONGEST_DELAY = {"starting": 5.0, "playing": 0.5, "committing": 0.0}
"""Seconds after the victim appears, a shard is committed, or a commit opens its file."""
STUCK_SECONDS = 300


@dataclass(frozen=True)
class Kill:
    victim: Victim
    moment: Moment
    delay: float
    chance: int
    """Picks the actor, and whether `submit` or `resume` follows."""


def soak(kills: int = 100) -> Iterator[Figure]:
    planned = plan(kills)
    with ThreadPoolExecutor(LABS) as threads:
        shares = (planned[first::LABS] for first in range(min(LABS, kills)))
        found = sum(threads.map(_soak_one_lab, shares), Counter[str]())
    yield Figure("kills", found["kills"], at_least=kills)
    for name in ("commits cut short", "cells", "conversations"):
        yield Figure(name, found[name])
    for name in (
        "conversations lost",
        "conversations counted twice",
        "transcripts unlike the unbroken run's",
        "tables unlike the unbroken run's",
        "servers that passed their cap",
    ):
        yield Figure(name, found[name], at_most=0)


def plan(kills: int) -> list[Kill]:
    """Each victim at each kind of moment about as often, in a seeded order."""
    chance = random.Random(SEED)
    pairs = list(islice(cycle(product(get_args(Victim), get_args(Moment))), kills))
    chance.shuffle(pairs)
    return [
        Kill(victim, moment, chance.uniform(0, LONGEST_DELAY[moment]), chance.randrange(1000))
        for victim, moment in pairs
    ]


def _soak_one_lab(kills: Sequence[Kill]) -> Counter[str]:
    with Lab() as lab:
        for venue in VENUES:
            lab.serve(venue)
        unbroken = lab.submit(_cell(lab, "unbroken"))
        loop = KillLoop(lab)
        for kill in kills:
            loop.kill(kill)
            print(f"  killed {kill.victim} while {kill.moment}", file=sys.stderr)
        loop.finish()

        found = Counter(kills=loop.kills, cells=len(loop.cells))
        found["commits cut short"] = len(loop.cut_short)
        found["servers that passed their cap"] = sum(s.books().peak > s.cap for s in lab.servers)
        lab.fleet("verify")
        expected = dict(_transcripts(lab, "unbroken"))
        for table in lab.fleet("table", *loop.cells):
            rows = _transcripts(lab, table["name"])
            played = dict(rows)
            found["conversations"] += len(expected)
            found["conversations lost"] += len(expected.keys() - played.keys())
            found["conversations counted twice"] += len(rows) - len(played)
            found["transcripts unlike the unbroken run's"] += len(played.items() - expected.items())
            same = all(table[key] == unbroken[key] for key in ("scored", "measures", "played"))
            found["tables unlike the unbroken run's"] += not same
        return found


def _cell(lab: Lab, name: str) -> str:
    return lab.cell(name, "retrace.py:Retrace", {"shard_size": SHARD_SIZE}, patients=PATIENTS)


def _transcripts(lab: Lab, cell: str) -> list[tuple[str, str]]:
    query = f"SELECT case_id, transcript_sha256 FROM conversations WHERE cell = '{cell}'"
    return [(row["case_id"], row["transcript_sha256"]) for row in lab.fleet("sql", query)]


class KillLoop:
    """Keeps one command playing in a lab, whatever is killed. It must never end in an error."""

    def __init__(self, lab: Lab) -> None:
        self.kills = 0
        self.cells: list[str] = []
        self.cut_short: set[Path] = set()
        """The files of commits that a kill left unfinished."""
        self._lab = lab
        self._command = self._submit_another()

    def kill(self, kill: Kill) -> None:
        """A victim that ends before its moment does not count, and the kill is tried again."""
        while not self._try_kill(kill):
            if not self._command.running:
                self._command.result()
                self._command = self._submit_another()
        self.kills += 1
        if kill.victim in ("command", "both"):
            self._command.close()
            resumable = kill.chance % 2 and self._shards.exists()
            name = self.cells[-1]
            again = ("resume", name) if resumable else ("submit", f"{name}.toml")
            self._command = self._lab.start(*again)

    def finish(self) -> None:
        self._wait_for(lambda: False)
        self._command.result()

    @property
    def _shards(self) -> Path:
        return self._lab.results / self.cells[-1] / "shards"

    def _submit_another(self) -> Command:
        self.cells.append(f"broken-{len(self.cells)}")
        return self._lab.start("submit", _cell(self._lab, self.cells[-1]))

    def _try_kill(self, kill: Kill) -> bool:
        if kill.moment == "starting":
            self._wait_for(lambda: bool(self._victims(kill)))
        else:
            # Two, as an interrupted runner still commits what each venue had finished.
            committed = self._committed() + len(VENUES)
            self._wait_for(lambda: self._committed() > committed)
        time.sleep(kill.delay)
        victims = self._victims(kill)
        if kill.moment == "committing" and self._command.running:
            changed = self._shards.stat().st_mtime_ns
            self._wait_for(lambda: self._shards.stat().st_mtime_ns != changed, pause=0.0002)
        if not victims or not self._command.running:
            return False
        try:
            for victim in victims:
                victim.kill()
        except psutil.NoSuchProcess:
            return False
        self._wait_for(lambda: not any(map(_lives, victims)))
        if kill.victim in ("runner", "both"):
            self.cut_short.update(self._shards.glob(".*.partial"))
        return True

    def _victims(self, kill: Kill) -> list[psutil.Process]:
        """All that the kill is meant for, or none if one is not there."""
        with suppress(psutil.NoSuchProcess):
            command = [psutil.Process(self._command.process.pid)]
            if kill.victim == "command":
                return command
            if runners := self._lab.runners():
                if kill.victim != "actor":
                    return runners + command if kill.victim == "both" else runners
                family = runners[0].children(recursive=True)
                actors = [one for one in family if _lives(one) and "ray::Actor" in one.name()]
                return [actors[kill.chance % len(actors)]] if actors else []
        return []

    def _committed(self) -> int:
        return sum(1 for _ in self._shards.glob("*.parquet"))

    def _wait_for(self, happened: Callable[[], bool], pause: float = 0.1) -> None:
        """Until it has happened, or the command has ended."""
        deadline = time.monotonic() + STUCK_SECONDS
        while self._command.running and not happened():
            if time.monotonic() > deadline:
                raise Spoiled(f"{self.cells[-1]} is stuck after {self.kills} kills")
            time.sleep(pause)


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
