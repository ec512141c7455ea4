"""`fleet status`, `cancel` and `logs`."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fleet.analysis import Counts, counts
from fleet.client.progress_file import read_progress
from fleet.client.queue import dequeue, in_order, is_owned, locate, queued
from fleet.errors import FleetError, Refused
from fleet.protocol import Progress
from fleet.store.cell import StoredCell
from fleet.store.log import cell_log
from fleet.store.results import PathLike, Results

CANCEL_SECONDS = 60.0


@dataclass(frozen=True)
class CellStatus:
    name: str
    folder: Path
    state: str
    """`running`, `queued`, `interrupted` or `unreadable`, or else the state of its order."""
    rehearsal: bool
    counts: Counts
    why: str | None
    """Why its last run left work."""
    progress: Progress | None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "folder": str(self.folder),
            "state": self.state,
            "rehearsal": self.rehearsal,
            **asdict(self.counts),
            "complete": self.counts.complete and self.state != "unreadable",
            "why": self.why,
            "progress": self.progress and self.progress.model_dump(mode="json"),
        }


def status(cell: PathLike | None = None, *, results: PathLike | None = None) -> list[CellStatus]:
    """One cell; or those in the results folder, and those that are being played from any other."""
    if cell:
        return [_status(locate(cell, results))]
    cells = {*Results.at(results).cells(), *filter(is_owned, queued())}
    return [_status(each) for each in in_order(cells)]


def cancel(cell: PathLike, *, results: PathLike | None = None) -> CellStatus:
    """Take a cell out of the queue, keeping what it has finished. `resume` by name goes on."""
    stored = locate(cell, results)
    with stored.editing() as manifest:
        if manifest.order.state != "open":
            raise Refused(
                f"{stored.name} is {manifest.order.state}, so there is nothing to cancel. "
                "`fleet status` shows the queue."
            )
        manifest.order.state = "cancelled"
    cell_log(stored).info("cancel asked")
    deadline = time.monotonic() + CANCEL_SECONDS
    while is_owned(stored) and read_progress(stored):
        if time.monotonic() > deadline:
            raise FleetError(
                f"{stored.name} is marked cancelled, but its runner has not let go. "
                f"See `fleet logs {stored.name}`."
            )
        time.sleep(0.1)
    dequeue(stored)
    return _status(stored)


def logs(
    cell: PathLike, *, results: PathLike | None = None, follow: bool = False
) -> Iterator[dict[str, Any]]:
    """A cell's log. With `follow`, new lines too, for as long as it is in the queue."""
    stored = locate(cell, results)
    read = 0
    while True:
        live = follow and is_owned(stored)
        content = stored.log_path.read_bytes()[read:] if stored.log_path.exists() else b""
        *lines, unfinished_line = content.split(b"\n")
        read += len(content) - len(unfinished_line)
        for line in lines:
            try:
                yield json.loads(line)
            except ValueError:  # torn by a kill
                continue
        if not live:
            return
        time.sleep(0.25)


def _status(cell: StoredCell) -> CellStatus:
    try:
        manifest, progress, found = cell.manifest(), read_progress(cell), counts(cell)
    except Refused as damage:
        nothing = Counts(0, 0, 0, 0)
        return CellStatus(cell.name, cell.folder, "unreadable", False, nothing, str(damage), None)
    state: str = manifest.order.state
    if state != "cancelled" and is_owned(cell):
        state = "running" if progress and progress.playing else "queued"
    elif found.complete:
        state = "complete"
    elif state in ("open", "complete"):
        state = "interrupted"
    why = manifest.order.ended if state in ("interrupted", "stopped") else None
    return CellStatus(cell.name, cell.folder, state, manifest.rehearsal, found, why, progress)
