"""Check stored cells: every shard against its hash, every case once, nothing foreign."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fleet.errors import Refused
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest
from fleet.store.results import PathLike, find_cells
from fleet.store.settled import settled
from fleet.text import counted


@dataclass(frozen=True)
class Verified:
    name: str
    shards: int
    """The files that are whole."""
    planned: int
    settled: int
    """Conversations that are scored or rejected, each counted once."""
    repeats: int
    """Later rows for a conversation that was settled already. No table counts them."""
    problems: list[str]
    set_aside: list[Path]


def verify(*cells: PathLike, results: PathLike | None = None) -> list[Verified]:
    """Damaged files move to the cell's `aside` folder, and a resume plays their cases again."""
    return [_verify(cell) for cell in find_cells(cells, results)]


def _verify(cell: StoredCell) -> Verified:
    manifest, scan = cell.manifest(), cell.scan()
    problems = []
    try:
        scan.damaged |= dict(_strangers(scan.whole, cell.cases(), manifest))
        if manifest.bench.entry:
            cell.code()
    except Refused as damage:
        problems.append(str(damage))
    scan.whole = [path for path in scan.whole if path not in scan.damaged]
    for nested in cell.slices():
        scan.damaged |= nested.scan().damaged
    moved = {cell.set_aside(path): why for path, why in scan.damaged.items()}
    problems += [f"Moved {path.name} to aside/, as {why}." for path, why in moved.items()]

    rows = Counter((row.case_id, row.trial) for row in settled(scan, manifest))
    if (missing := manifest.planned - len(rows)) and manifest.order.state == "complete":
        problems.append(f"It was complete, and now lacks {counted(missing, 'conversation')}.")
        with cell.editing() as reopened:
            reopened.order.state, reopened.order.ended = "open", problems[-1]
    repeats = rows.total() - len(rows)
    return Verified(
        cell.name, len(scan.whole), manifest.planned, len(rows), repeats, problems, list(moved)
    )


def _strangers(
    files: list[Path], cases: pa.Table, manifest: Manifest
) -> Iterator[tuple[Path, str]]:
    """The files that hold a conversation which the plan does not."""
    planned = dict(zip(cases["id"].to_pylist(), cases["sha256"].to_pylist(), strict=True))
    for path in files:
        for row in pq.ParquetFile(path).read(["case_id", "case_sha256", "trial"]).to_pylist():
            same_case = planned.get(row["case_id"]) == row["case_sha256"]
            if not same_case or row["trial"] not in range(manifest.trials):
                yield path, f"it holds {row['case_id']!r}, which is not in the plan"
                break
