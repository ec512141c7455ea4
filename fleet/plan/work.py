"""What is left to play of a stored cell, kept up to date as its shards are committed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleet.analysis import CALL_COUNTS, Rows, Sandbox
from fleet.errors import Refused
from fleet.store.cases import as_case, limited, unit_starts
from fleet.store.cell import StoredCell
from workers.columns import check_column_names, common_type
from workers.node import shard
from workers.node.messages import Item, Outage, ShardResult
from workers.records import Conversation, Status, storable

RAISES_TO_STOP = 32
"""A bench that has raised this often, and never scored, is taken to raise on everything."""


class Work:
    """The conversations of a cell's cases up to `limit`, and which of them are done.

    Conversation n is trial `n % trials` of the run's case `n // trials`. Constructing one reads
    the whole cell, and moves damaged shards aside. It raises `Refused` if the manifest was edited
    or the ledger emptied.
    """

    def __init__(self, cell: StoredCell, limit: int | None) -> None:
        cell.require_unedited()
        self.cell = cell
        self.manifest = cell.manifest()
        self.code = cell.code()
        self.warnings: list[str] = []
        self._cases = limited(cell.cases(), limit, pilot=self.manifest.order.pilot).combine_chunks()
        self._trials = self.manifest.trials
        self._done = np.zeros(len(self._cases) * self._trials, dtype=bool)
        self._fact_types: shard.FactTypes = {}
        self._raised = 0
        self._stop: str | None = None
        self._ever_scored = False
        if cell.shard_files():
            self._read_shards()
        self.goal = len(self._done)
        self.committed = int(self._done.sum())

    def pending(self) -> list[range]:
        """The conversations that were not scored or rejected when the cell was read."""
        edges = np.flatnonzero(np.diff(np.concatenate(([True], self._done, [True]))))
        return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]

    def unit_starts(self) -> list[int]:
        return [start * self._trials for start in unit_starts(self._cases)]

    def items(self, numbers: Sequence[int]) -> list[Item]:
        rows = self._cases.take([number // self._trials for number in numbers]).to_pylist()
        items, decode = [], cache(json.loads)  # what cases have in common is pickled once
        for number, row in zip(numbers, rows, strict=True):
            trial = number % self._trials
            generation = self.manifest.generation(row["id"], trial)
            items.append(Item(number, as_case(row, decode), trial, generation))
        return items

    def give_up_on(self, number: int, venue: str, status: Status, outage: Outage) -> ShardResult:
        """A result for a conversation that ends its actor or its server whenever it is played."""
        (item,) = self.items([number])
        cause = f"each time it was played, alone too, {venue} went down: {outage.cause}"
        raised = status == "rejected"
        ended = Conversation(item.case, item.trial, status, storable(cause), raised=raised)
        stamp, generations = self.manifest.stamp, [item.generation]
        content = shard.encode([ended], venue=venue, stamp=stamp, generations=generations)
        return ShardResult(
            content, {number: status}, raised=raised, suspects={number: 1}, outage=outage
        )

    def count(self, result: ShardResult) -> None:
        """Take account of a shard that has been committed."""
        self.committed += len(result.statuses)
        self._ever_scored |= "scored" in result.statuses.values()
        self._raised += result.raised
        self._stop = self._stop or result.stop
        if result.content:
            fact_types = shard.fact_types_in(shard.reader(result.content))
            shard.add_fact_types(self._fact_types, fact_types)

    def bench_fault(self) -> str | None:
        """Why it would be a waste to go on, if it would."""
        if self._stop:
            return f"{self._stop.rstrip('.')}. Then submit with --fresh."
        try:
            check_column_names((*self.manifest.cases.dials, *self._fact_types))
        except ValueError as error:
            return f"{error} in the bench, and submit with --fresh."
        for name, types in self._fact_types.items():
            if common_type(types) is None:
                return (
                    f"the fact {name!r} changes type ({' and '.join(sorted(types))}). "
                    "Give it one type in the bench, and submit with --fresh."
                )
        if not self._ever_scored and self._raised >= RAISES_TO_STOP:
            return "the bench raises on every conversation. Mend it, and submit with --fresh."
        return None

    def _require_ledger(self, rows: Rows) -> None:
        # Format 1 synced only allowances, so with no budget a power cut could empty its ledger.
        emptied = self.manifest.format > 1 and not self.cell.ledger(slices=False)
        if (emptied or self.manifest.run.is_budgeted) and (gap := rows.ledger_gap(self.cell)):
            raise Refused(
                f"{gap} What it has cost is not known. Restore its ledger folder, or submit its "
                "file with --fresh."
            )

    def _read_shards(self) -> None:
        with Sandbox() as sandbox:
            rows = Rows.read(self.cell, sandbox, CALL_COUNTS, rehash=True)
        self._require_ledger(rows)
        for path, why in rows.scan.damaged.items():
            moved = self.cell.set_aside(path)
            self.warnings.append(f"moved a file out of the {path.parent.name}, as {why}: {moved}")
        self._fact_types = rows.scan.fact_types
        self._ever_scored = rows.counts.scored > 0
        done = rows.counted.filter(pc.field("status") != "failed")
        places = pc.index_in(done["case_id"], self._cases["id"].combine_chunks())
        numbers = pc.add(pc.multiply(places, pa.scalar(self._trials)), done["trial"])
        self._done[numbers.drop_null().to_numpy()] = True
