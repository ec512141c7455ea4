"""A cache of a few columns of all a cell's shards, as parsing hundreds is most of a table's time.

It may be deleted. It is used only while it matches the hash in its own name and lists exactly the
cell's shards, and each of those matches its hash. So a scan through it never has damage to report.
A cell that has parts is read without one.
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
from fleet.store.checked import CheckedFiles, checked_content
from fleet.store.shards import FILES_AT_ONCE, PARTS, SHARDS, schema_of
from workers.node.shard import COMPRESSION, FactTypes, add_fact_types

FOLDER = "digest"
_SOURCES = b"fleet.sources"
BATCH_ROWS = 8192


def write(cell: StoredCell, columns: Sequence[str]) -> None:
    """Bring the digest up to date. A cell with a damaged shard, or on a full disk, gets none."""
    stamp, folder = cell.manifest().stamp, cell.folder / FOLDER
    checked = CheckedFiles(cell.folder)
    if shards.names(cell.folder / PARTS) or _current(cell, stamp, columns, checked):
        return
    if not (content := _encode(shards.listed(cell.folder / SHARDS), stamp, columns)):
        return
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
        current = shards.commit(folder, content)
        for earlier in set(folder.iterdir()) - {current}:
            earlier.unlink()


def scan(
    cell: StoredCell, stamp: str, columns: Sequence[str], checked: CheckedFiles
) -> shards.Scan:
    """As `shards.scan_cell`, through the digest if it is current and has these columns."""
    current = _current(cell, stamp, columns, checked)
    return current or shards.scan_cell(cell.folder, stamp, columns, checked)


def _encode(files: list[Path], stamp: str, columns: Sequence[str]) -> bytes | None:
    """`None` if there are no shards or one is damaged. Reads a few at a time, to bound memory."""
    lengths: dict[str, int] = {}
    fact_types: FactTypes = {}
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema_of(columns), compression=COMPRESSION) as writer:
        for first in range(0, len(files), FILES_AT_ONCE):
            part = shards.scan(files[first : first + FILES_AT_ONCE], stamp, columns)
            if part.damaged:
                return None
            writer.write_table(pa.concat_tables(part.tables), BATCH_ROWS)
            lengths |= {path.name: n for path, n in zip(part.whole, part.lengths, strict=True)}
            add_fact_types(fact_types, part.fact_types)
        listed = {name: sorted(types) for name, types in fact_types.items()}
        sources = {"stamp": stamp, "lengths": lengths, "fact_types": listed}
        writer.add_key_value_metadata({_SOURCES.decode(): json.dumps(sources)})
    return sink.getvalue().to_pybytes() if files else None


def _current(
    cell: StoredCell, stamp: str, columns: Sequence[str], checked: CheckedFiles
) -> shards.Scan | None:
    for path in shards.listed(cell.folder / FOLDER):
        with suppress(OSError, ValueError, KeyError):
            found = _load(path, cell.shard_files(), stamp, columns)
            for file in found.whole:
                checked.check(file)
            return found
    return None


def _load(path: Path, files: list[Path], stamp: str, columns: Sequence[str]) -> shards.Scan:
    """Raises `ValueError` if the digest is damaged or out of date, or lacks a column."""
    digest = pq.ParquetFile(pa.BufferReader(checked_content(path)))
    sources = json.loads((digest.metadata.metadata or {})[_SOURCES])
    lengths = sources["lengths"]
    if sources["stamp"] != stamp or list(lengths) != [file.name for file in files]:
        raise ValueError("it is of other shards")
    if not set(columns) <= set(digest.schema_arrow.names):
        raise ValueError("it lacks a column")
    table = pa.Table.from_batches(digest.iter_batches(BATCH_ROWS, columns=list(columns)))
    fact_types = {name: set(types) for name, types in sources["fact_types"].items()}
    return shards.Scan(
        files, {}, fact_types, [table.cast(schema_of(columns))], list(lengths.values())
    )
