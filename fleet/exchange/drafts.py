"""A cell made in one go: out of sight until it is whole, and never over another."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self
from uuid import uuid4

import pyarrow as pa

from fleet.analysis import Counts, counts
from fleet.errors import Refused
from fleet.store import locks, shards
from fleet.store.atomic import PARTIAL, sync_folder
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest, QueueEntry
from fleet.store.results import REHEARSAL, Results
from workers.node import shard
from workers.records import Conversation

SHARD_SIZE = 960


@dataclass(frozen=True)
class NewCell:
    """A cell that an import or a replay has made."""

    name: str
    id: str
    rehearsal: bool
    counts: Counts
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if key != "counts"}
        return fields | asdict(self.counts) | {"complete": self.counts.complete}


class Draft:
    """A hidden folder among the results, which leaving the `with` block removes."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._room = results.folder / f".{uuid4().hex}{PARTIAL}"
        self._unwritten: dict[str, list[Conversation]] = defaultdict(list)
        self._stamp = uuid4().hex
        self.cell = StoredCell(self._room / "cell")

    def __enter__(self) -> Self:
        (self._room / "shards").mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._room, ignore_errors=True)

    def keep(self, conversation: Conversation, venue: str) -> None:
        self._unwritten[venue].append(conversation)
        if len(self._unwritten[venue]) >= SHARD_SIZE:
            self._commit(venue)

    def create(self, manifest: Manifest, cases: pa.Table, files: Mapping[str, bytes]) -> None:
        """Make `cell`, with the conversations that were kept."""
        for venue in list(self._unwritten):
            self._commit(venue)
        stamped = manifest.model_copy(update={"stamp": self._stamp})
        StoredCell.create(self.cell.folder, stamped, cases, files)
        (self._room / "shards").replace(self.cell.folder / "shards")

    def publish(self, name: str, warnings: Iterable[str] = ()) -> NewCell:
        counted = counts(self.cell)
        with self.cell.editing() as manifest:
            target = vacancy(self._results, name, rehearsal=manifest.rehearsal)
            manifest.name = target.name
            put_to_rest(manifest, complete=counted.complete)
        owner = locks.acquire(target.lock_path("owner"))
        if owner is None:
            raise Refused(f"Another command is using {target.name}. Choose another --name.")
        with owner:
            vacancy(self._results, name, rehearsal=manifest.rehearsal)
            self.cell.folder.rename(target.folder)
            sync_folder(self._results.folder)
        return NewCell(target.name, manifest.id, manifest.rehearsal, counted, list(warnings))

    def _commit(self, venue: str) -> None:
        content = shard.encode(self._unwritten.pop(venue), venue=venue, stamp=self._stamp)
        shards.commit(self._room / "shards", content)


def vacancy(results: Results, name: str, *, rehearsal: bool) -> StoredCell:
    """Where a new cell would go. Its name says whether it is a rehearsal, whatever was asked."""
    cell = results.cell(name.removesuffix(REHEARSAL) + (REHEARSAL if rehearsal else ""))
    if cell.folder.exists() or cell.folder.is_symlink():
        raise Refused(f"{cell.folder} already exists, and is left as it is. Choose another --name.")
    return cell


def put_to_rest(manifest: Manifest, *, complete: bool) -> None:
    """Leave it no command to run, no path of a machine, and no place in the queue."""
    queued_at = manifest.order.queued_at
    manifest.order = QueueEntry(state="complete" if complete else "stopped", queued_at=queued_at)
    manifest.run = manifest.run.model_copy(update={"notify": None})
