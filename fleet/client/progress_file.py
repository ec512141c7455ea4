"""How a cell is getting on, as its runner last wrote it. Nothing depends on this file."""

from __future__ import annotations

from contextlib import suppress

from fleet.protocol import Progress
from fleet.store import locks
from fleet.store.atomic import write_atomically
from fleet.store.cell import StoredCell

FILE = "progress.json"


def write_progress(cell: StoredCell, progress: Progress) -> None:
    with suppress(OSError):  # a full disk is reported by the commit that meets it
        write_atomically(cell.folder / FILE, progress.model_dump_json().encode(), durable=False)


def clear_progress(cell: StoredCell) -> None:
    (cell.folder / FILE).unlink(missing_ok=True)


def read_progress(cell: StoredCell) -> Progress | None:
    """`None` unless a runner holds the cell now."""
    with suppress(OSError, ValueError):
        if locks.is_held(cell.lock_path("writer")):
            return Progress.model_validate_json((cell.folder / FILE).read_bytes())
    return None
