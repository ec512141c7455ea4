"""Merge a cell's parts, the small files in which conversations are first committed, into shards.

A merged shard lists the rows that it took from each part, and is on disk before a part is deleted.
Readers and later merges skip those rows, so a kill at any step neither loses nor doubles one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from fleet.store import shards
from fleet.store.atomic import sync_folder
from fleet.store.checked import checked_content
from workers.node.shard import FactTypes, add_fact_types, fact_types_in, metadata, parquet

MOST_BYTES = 32_000_000
"""A shard is full at this decoded size, as readers decode a whole one at a time."""


@dataclass
class _Part:
    """A part's rows that are in no shard yet, and their mean decoded size."""

    rows: list[int]
    row_bytes: float


@dataclass
class _Batch:
    """The rows of the next shard, by part."""

    rows: dict[Path, list[int]] = field(default_factory=dict)
    tables: dict[Path, pa.Table] = field(default_factory=dict)
    fact_types: FactTypes = field(default_factory=dict)
    keys: set[tuple[object, ...]] = field(default_factory=set)
    size: float = 0.0

    def encode(self, stamp: str) -> bytes:
        taken = [self.tables[path].take(rows) for path, rows in self.rows.items()]
        # Permissive, so that columns which only some parts have are kept.
        table = pa.concat_tables(taken, promote_options="permissive")
        merged = json.dumps({path.name: rows for path, rows in self.rows.items()})
        about = metadata(stamp, self.fact_types) | {shards.MERGED_KEY: merged}
        return parquet(table.replace_schema_metadata(about), write_statistics=False)


class Merger:
    """Merges one cell's parts. It remembers what it has read, so that most calls open no shard."""

    def __init__(self, folder: Path) -> None:
        self._parts, self._shards = folder / shards.PARTS, folder / shards.SHARDS
        self._seen: set[str] = set()
        self._merged: shards.Merged = {}
        self._sizes: dict[Path, tuple[int, int]] = {}

    def merge(self, stamp: str, most_rows: int, *, final: bool) -> None:
        """Write each shard that the parts fill, and with `final` one of the rest."""
        self._shards.mkdir(exist_ok=True)
        parts = self._unmerged(stamp)
        rows = sum(len(part.rows) for part in parts.values())
        size = sum(len(part.rows) * part.row_bytes for part in parts.values())
        if final or rows >= most_rows or size >= MOST_BYTES:
            for batch in _batches(parts, stamp, most_rows, final):
                shards.commit(self._shards, batch.encode(stamp))
            parts = self._unmerged(stamp)
        if merged := [path for path, part in parts.items() if not part.rows]:
            # A killed merge may have renamed a shard without syncing the folder.
            sync_folder(self._shards)
            for path in merged:
                path.unlink(missing_ok=True)

    def _unmerged(self, stamp: str) -> dict[Path, _Part]:
        """The whole parts, oldest first. A damaged one stays, for readers to report."""
        new = shards.names(self._shards) - self._seen
        found = shards.scan([self._shards / name for name in new], stamp)
        shards.add_merged(self._merged, found.merged)
        self._seen |= new
        present = dict.fromkeys(shards.listed(self._parts))
        self._sizes = {path: size for path, size in self._sizes.items() if path in present}
        for path in (path for path in present if path not in self._sizes):
            with suppress(ValueError):
                table = shards.opened(checked_content(path), stamp).read_all()
                self._sizes[path] = len(table), table.nbytes
        return {
            path: _Part(shards.unmerged_rows(path, rows, self._merged), size / (rows or 1))
            for path, (rows, size) in self._sizes.items()
        }


def _batches(parts: dict[Path, _Part], stamp: str, most_rows: int, final: bool) -> Iterable[_Batch]:
    batch = _Batch()
    for path, table, fact_types in _read(parts, stamp):
        keys = list(zip(*table.select(shards.KEY).to_pydict().values(), strict=True))
        for row in parts[path].rows:
            if keys[row] in batch.keys:  # readers tell a shard's rows apart by their keys
                yield batch
                batch = _Batch()
            if path not in batch.rows:
                batch.rows[path], batch.tables[path] = [], table
                add_fact_types(batch.fact_types, fact_types)
            batch.rows[path].append(row)
            batch.keys.add(keys[row])
            batch.size += parts[path].row_bytes
            if len(batch.keys) >= most_rows or batch.size >= MOST_BYTES:
                yield batch
                batch = _Batch()
    if final and batch.keys:
        yield batch


def _read(paths: Iterable[Path], stamp: str) -> Iterator[tuple[Path, pa.Table, FactTypes]]:
    for path in paths:
        with suppress(ValueError):  # damaged since it was first read
            file = shards.opened(checked_content(path), stamp)
            yield path, file.read_all(use_threads=False), fact_types_in(file)
