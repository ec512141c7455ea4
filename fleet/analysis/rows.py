"""Which of a cell's stored rows count. Nothing else decides that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from fleet.analysis.sandbox import Sandbox, query
from fleet.store import digest, shards
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest
from workers.node.shard import SCHEMA

KEY = ("case_id", "trial", "generation", "status", "started_at")
GENERATIONS = pa.schema([SCHEMA.field(name) for name in ("case_id", "trial", "generation")])


@dataclass(frozen=True)
class Counts:
    """How far a cell has come, in conversations."""

    planned: int
    scored: int
    rejected: int
    failed: int

    @property
    def pending(self) -> int:
        return self.planned - self.scored - self.rejected - self.failed

    @property
    def complete(self) -> bool:
        return self.scored + self.rejected == self.planned


@dataclass(frozen=True)
class Rows:
    """A cell as it stood at one moment, though a runner may go on adding to it."""

    manifest: Manifest
    scan: shards.Scan
    counted: pa.Table
    """One row for each case and trial: `KEY`, the columns asked for, and its shard's number."""

    @classmethod
    def read(cls, cell: StoredCell, sandbox: Sandbox, columns: Sequence[str] = ()) -> Rows:
        manifest = cell.manifest()
        scan = digest.scan(cell, manifest.stamp, [*KEY, *columns])
        empty = shards.schema_of([*KEY, *columns]).empty_table()
        stored = pa.concat_tables([empty, *scan.tables])
        numbers = np.repeat(np.arange(len(scan.lengths)), scan.lengths)
        scan.tables.clear()
        keys = stored.select(KEY).append_column("position", pa.array(np.arange(len(stored))))
        rows, generations = sandbox.add(keys.combine_chunks()), sandbox.add(_generations(manifest))
        positions = sandbox.arrow(query("counted", rows=rows, generations=generations))["position"]
        stored = stored.append_column("shard", pa.array(numbers, pa.int64()))
        return cls(manifest, scan, _rows_at(stored, positions.to_numpy()))

    @property
    def counts(self) -> Counts:
        found = self.counted.group_by("status").aggregate([([], "count_all")]).to_pydict()
        of = dict(zip(found["status"], found["count_all"], strict=True))
        statuses = ("scored", "rejected", "failed")
        return Counts(self.manifest.planned, *(of.get(status, 0) for status in statuses))

    def only(self, case_ids: Sequence[str]) -> Rows:
        """The rows of these cases, so that `whole` opens no file but theirs."""
        wanted = ds.field("case_id").isin(pa.array(case_ids, pa.string()))
        return replace(self, counted=self.counted.filter(wanted))

    def whole(self, sandbox: Sandbox) -> str:
        """A view of the rows that count with every column, read from the files on demand."""
        numbers = np.unique(self.counted["shard"].to_numpy()).tolist()
        files = ds.FileSystemDataset.from_paths(
            [str(self.scan.whole[number]) for number in numbers],
            SCHEMA.append(pa.field("shard", pa.int64())),
            ds.ParquetFileFormat(),
            LocalFileSystem(),
            partitions=[ds.field("shard") == number for number in numbers],
        )
        counted = sandbox.add(self.counted)
        return sandbox.view(query("current", shards=sandbox.add(files), counted=counted))


def counts(cell: StoredCell) -> Counts:
    with Sandbox() as sandbox:
        return Rows.read(cell, sandbox).counts


def _rows_at(table: pa.Table, positions: np.ndarray) -> pa.Table:
    """`take` would copy the whole table twice. Here a batch that loses no row is not copied."""
    wanted = np.zeros(len(table), dtype=bool)
    wanted[positions] = True
    batches, first = [], 0
    for batch in table.to_batches():
        mask = wanted[first : first + len(batch)]
        batches.append(batch if mask.all() else batch.filter(pa.array(mask)))
        first += len(batch)
    return pa.Table.from_batches(batches, table.schema)


def _generations(manifest: Manifest) -> pa.Table:
    raised = [
        {"case_id": case_id, "trial": trial, "generation": generation}
        for trial, cases in manifest.generations.items()
        for case_id, generation in cases.items()
    ]
    return pa.Table.from_pylist(raised, GENERATIONS)
