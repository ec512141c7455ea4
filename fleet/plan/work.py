"""What a job has left to play, read from its folder, and the commit of what comes back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fleet.protocol import Job
from fleet.store.cases import as_case, unit_starts
from fleet.store.cell import StoredCell
from fleet.store.settled import settled
from workers.columns import common_type
from workers.node import shard
from workers.node.messages import Item, Played
from workers.node.shard import reader
from workers.records import Conversation, Status, storable

RAISES_TO_STOP = 32
"""A bench that has raised this often, and never scored, is taken to raise on everything."""


class Work:
    """Conversation n is trial `n % trials` of the plan's case `n // trials`."""

    def __init__(self, job: Job) -> None:
        self.cell = StoredCell(job.folder)
        self.manifest = self.cell.manifest()
        self.code = self.cell.code()
        self._cases = self.cell.cases().slice(0, job.limit).combine_chunks()
        self._trials = self.manifest.trials
        scan = self.cell.scan()
        self.warnings = [
            f"moved a file out of the shards, as {why}: {self.cell.set_aside(path)}"
            for path, why in scan.damaged.items()
        ]
        self._fact_types = scan.fact_types
        self._raised: Counter[str] = Counter()
        self._ever_scored = False

        places = {str(name): n for n, name in enumerate(self._cases["id"].to_pylist())}
        self._done = np.zeros(len(self._cases) * self._trials, dtype=bool)
        for row in settled(scan, self.manifest):
            self._ever_scored |= row.status == "scored"
            if row.case_id in places:
                self._done[places[row.case_id] * self._trials + row.trial] = True
        self.goal = len(self._done)
        self.committed = int(self._done.sum())

    def pending(self) -> list[range]:
        edges = np.flatnonzero(np.diff(np.concatenate(([True], self._done, [True]))))
        return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]

    def unit_starts(self) -> list[int]:
        return [start * self._trials for start in unit_starts(self._cases)]

    def items(self, numbers: Sequence[int]) -> list[Item]:
        rows = self._cases.take([number // self._trials for number in numbers]).to_pylist()
        items = []
        for number, row in zip(numbers, rows, strict=True):
            trial = number % self._trials
            generation = self.manifest.generation(row["id"], trial)
            items.append(Item(number, as_case(row), trial, generation))
        return items

    def condemn(self, number: int, venue: str, status: Status, wreck: Played) -> Played:
        """Stand in for a conversation that ends its actor or its server whenever it is played."""
        assert wreck.outage
        (item,) = self.items([number])
        cause = f"each time it was played, alone too, {venue} went down: {wreck.outage.cause}"
        raised = status == "rejected"
        ended = Conversation(item.case, item.trial, status, storable(cause), raised=raised)
        stamp, generations = self.manifest.stamp, [item.generation]
        content = shard.encode([ended], venue=venue, stamp=stamp, generations=generations)
        return replace(
            wreck, content=content, statuses={number: status}, raised=Counter([cause] * raised)
        )

    def count(self, played: Played) -> None:
        """Take in a shard that has been committed."""
        self.committed += len(played.statuses)
        self._ever_scored |= "scored" in played.statuses.values()
        self._raised += played.raised
        if played.content:
            shard.add_fact_types(self._fact_types, shard.fact_types_in(reader(played.content)))

    def bench_fault(self) -> str | None:
        """Why it would be a waste to go on, if it would."""
        for name, types in self._fact_types.items():
            if common_type(types) is None:
                return (
                    f"the fact {name!r} changes type ({' and '.join(sorted(types))}). "
                    "Give it one type in the bench, and submit with --fresh."
                )
        if not self._ever_scored and self._raised.total() >= RAISES_TO_STOP:
            return "the bench raises on every conversation. Mend it, and submit with --fresh."
        return None
