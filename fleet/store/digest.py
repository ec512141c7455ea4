"""A few columns of all a cell's shards in one file, as opening hundreds is most of a table's time.

It is derived, and may be deleted. It is believed only while it matches the hash in its own name
and lists exactly the shards that match theirs.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fleet.store import shards
from fleet.store.cell import StoredCell
from workers.parquet import parquet
from workers.shard import SCHEMA

FOLDER = "digest"
_SOURCES = b"fleet.sources"
BATCH_ROWS = 8192


def write(cell: StoredCell, columns: Sequence[str]) -> None:
    """Bring the digest up to date. A cell with a damaged shard, or on a full disk, gets none."""
    stamp, folder = cell.manifest().stamp, cell.folder / FOLDER
    if _read(cell, stamp, columns):
        return
    scan = shards.scan(cell.folder / "shards", stamp, columns)
    if scan.damaged or not scan.whole:
        return
    sources = {
        "stamp": stamp,
        "lengths": {path.name: n for path, n in zip(scan.whole, scan.lengths, strict=True)},
        "fact_types": {name: sorted(types) for name, types in scan.fact_types.items()},
    }
    table = pa.concat_tables(scan.tables).replace_schema_metadata({_SOURCES: json.dumps(sources)})
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        current = shards.commit(folder, parquet(table, row_group_size=BATCH_ROWS))
        for earlier in set(folder.iterdir()) - {current}:
            earlier.unlink()


def scan(cell: StoredCell, stamp: str, columns: Sequence[str]) -> shards.Scan:
    """As `shards.scan`, through the digest if it is current and has these columns."""
    return _read(cell, stamp, columns) or shards.scan(cell.folder / "shards", stamp, columns)


def _read(cell: StoredCell, stamp: str, columns: Sequence[str]) -> shards.Scan | None:
    files = shards.listed(cell.folder / "shards")
    for path in shards.listed(cell.folder / FOLDER):
        with suppress(OSError, ValueError, KeyError):
            return _believed(path, files, stamp, columns)
    return None


def _believed(path: Path, files: list[Path], stamp: str, columns: Sequence[str]) -> shards.Scan:
    digest = pq.ParquetFile(pa.BufferReader(shards.checked_content(path)))
    sources = json.loads((digest.metadata.metadata or {})[_SOURCES])
    lengths = sources["lengths"]
    if sources["stamp"] != stamp or list(lengths) != [file.name for file in files]:
        raise ValueError("it is of other shards")
    schema = pa.schema([SCHEMA.field(name) for name in columns])
    if not set(columns) <= set(digest.schema_arrow.names):
        raise ValueError("it lacks a column")
    for file in files:
        shards.checked_content(file)
    table = pa.Table.from_batches(digest.iter_batches(BATCH_ROWS, columns=list(columns)))
    fact_types = {name: set(types) for name, types in sources["fact_types"].items()}
    return shards.Scan(files, {}, fact_types, [table.cast(schema)], list(lengths.values()))
