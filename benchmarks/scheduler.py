"""The scheduler alone, driven by simulated venues on a simulated clock."""

from __future__ import annotations

import gzip
import heapq
import random
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, cycle, islice
from statistics import fmean

from benchmarks.figure import SHARE, TIMES, Figure, Spoiled
from benchmarks.lab import HOME
from benchmarks.trace import VENUES
from fleet.scheduler import Scheduler
from fleet.scheduler import messages as m

CASES_PER_VENUE = 10_000
UNIT = 48
TRAVEL_SECONDS = 0.005
"""Of a message between the head and a node."""
MICROSECONDS = "{:.1f} us"


def simulate(venues: int = 1000) -> Iterator[Figure]:
    small, large = Simulation(max(1, venues // 100)).run(), Simulation(venues).run()
    for run in (small, large):
        name = f"CPU for each event: {len(run.slots):,} venues, {run.cases:,} cases"
        yield Figure(name, fmean(run.costs) * 1e6, MICROSECONDS)
    growth = fmean(large.costs) / fmean(small.costs)
    yield Figure("its growth with the size", growth, TIMES, at_most=2)
    tenth = len(large.costs) // 10
    drift = fmean(large.costs[-tenth:]) / fmean(large.costs[:tenth])
    yield Figure("its growth from the first tenth of events to the last", drift, TIMES, at_most=2)
    yield Figure("capacity in use", large.in_use(), SHARE, at_least=0.95)


class Simulation:
    """Venues like the lab's, each up to twice as fast or slow, play the trace without reuse.

    A conversation holds one slot for all its calls.
    """

    def __init__(self, venues: int) -> None:
        chance = random.Random(1)
        kinds = {f"v{n}": kind for n, kind in enumerate(islice(cycle(VENUES), venues))}
        trace = gzip.decompress((HOME / "benches" / "payment-F.trace.gz").read_bytes())
        self.cases = venues * CASES_PER_VENUE
        self.slots = {name: [0.0] * kind.cap for name, kind in kinds.items()}
        """For each venue, a heap of the times at which its slots come free."""
        self.costs: list[float] = []
        """The scheduler's CPU seconds for each event."""
        self._beginnings = {n: deque([0.0], maxlen=kind.cap + 1) for n, kind in kinds.items()}
        self._latency = {n: kind.latency * 2 ** chance.uniform(-1, 1) for n, kind in kinds.items()}
        calls = [len(line.split()) for line in trace.splitlines()]
        patients = [calls[first : first + UNIT] for first in range(0, len(calls), UNIT)]
        self._units = chance.choices(patients, k=self.cases // UNIT + 1)
        """The calls of each conversation, by unit, shuffled as a plan's are."""
        self._events: list[tuple[float, int, m.Event]] = []
        self._order = count()
        self._now = self._busy = 0.0
        self._played = 0

    def run(self) -> Simulation:
        scheduler = Scheduler()
        venues = [m.Assignment("job", name, name, len(slots)) for name, slots in self.slots.items()]
        self._at(0, m.JobAdded("job", venues, [range(self.cases)], range(0, self.cases, UNIT)))
        self._at(0, m.Tick(0))
        while True:
            self._now, _, event = heapq.heappop(self._events)
            began = time.thread_time()
            instructions = scheduler.handle(event)
            self.costs.append(time.thread_time() - began)
            if isinstance(event, m.Tick):
                self._at(self._now + 1, m.Tick(self._now + 1))
            for instruction in instructions:
                match instruction:
                    case m.CheckVenue(assignment):
                        checked_at = self._now + self._latency[assignment.venue]
                        self._at(checked_at, m.CheckPassed(assignment))
                    case m.StartShard():
                        self._play(instruction)
                    case m.Recall():
                        pass  # these venues give nothing back, which can only lower the figure
                    case m.FinishJob(ending="done") if self._played == self.cases:
                        return self
                    case _:
                        raise Spoiled(f"{instruction} came after {self._played:,} conversations")

    def in_use(self) -> float:
        return self._busy / self._now / sum(map(len, self.slots.values()))

    def _play(self, start: m.StartShard) -> None:
        """As an actor does, it asks for more when no more than a cap's worth has yet to begin."""
        slots, latency = self.slots[start.assignment.venue], self._latency[start.assignment.venue]
        beginnings = self._beginnings[start.assignment.venue]
        arrived = ended = self._now + TRAVEL_SECONDS
        for item in start.items:
            began = max(slots[0], arrived)
            beginnings.append(began)
            seconds = self._units[item // UNIT][item % UNIT] * latency
            heapq.heapreplace(slots, began + seconds)
            self._busy += seconds
            ended = max(ended, began + seconds)
        self._played += len(start.items)
        self._at(max(arrived, beginnings[0]), m.ShardDrained(start.shard))
        self._at(ended, m.ShardAdvanced(start.shard, start.items))
        self._at(ended, m.ShardEnded(start.shard))

    def _at(self, moment: float, event: m.Event) -> None:
        heard = moment if isinstance(event, m.Tick) else moment + TRAVEL_SECONDS
        heapq.heappush(self._events, (heard, next(self._order), event))
