"""The queue. Each cell's manifest holds its order, and the user's state folder lists them all."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from fleet.errors import Refused
from fleet.home import short_hash, state_folder
from fleet.store import locks
from fleet.store.atomic import write_atomically
from fleet.store.cell import StoredCell
from fleet.store.manifest import QueueEntry
from fleet.store.results import PathLike, Results, name_in


def enqueue(cell: StoredCell) -> None:
    write_atomically(_entry(cell), bytes(cell.folder))


def dequeue(cell: StoredCell) -> None:
    _entry(cell).unlink(missing_ok=True)


def queued() -> list[StoredCell]:
    """This user's unfinished cells, in every results folder."""
    entries = state_folder("queue").glob("[!.]*")
    cells = (StoredCell(Path(entry.read_text())) for entry in entries)
    return [cell for cell in cells if cell.exists()]


def unfinished(cells: list[StoredCell]) -> list[StoredCell]:
    """Those that nobody is playing and nobody meant to stop, in the order of the queue."""
    waiting = (cell for cell in cells if _order(cell).state == "open" and not is_owned(cell))
    return in_order(waiting)


def is_owned(cell: StoredCell) -> bool:
    return locks.is_held(cell.lock_path("owner"))


def locate(reference: PathLike, results: PathLike | None) -> StoredCell:
    """A cell in the results folder, or else one of that name anywhere in the queue."""
    try:
        return Results.at(results).find(reference)
    except Refused:
        name = name_in(reference)
        found = [cell for cell in queued() if cell.name == name]
        if not found:
            raise
    if len(found) > 1:
        folders = " and ".join(sorted(str(cell.folder.parent) for cell in found))
        raise Refused(f"{name} is queued in {folders}. Choose one with --results.")
    return found[0]


def _entry(cell: StoredCell) -> Path:
    return state_folder("queue") / short_hash(cell.folder)


def _order(cell: StoredCell) -> QueueEntry:
    """One cell that cannot be read must not hide the rest. Whoever opens it is told why."""
    try:
        manifest = cell.manifest()
    except Refused:
        return QueueEntry()
    return manifest.order if manifest.origin == "played" else QueueEntry(state="stopped")


def in_order(cells: Iterable[StoredCell]) -> list[StoredCell]:
    return sorted(cells, key=lambda cell: _order(cell).queued_at)
