"""Take ownership of a cell's folder, and make it ready for a run."""

from __future__ import annotations

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from fleet.client.observer import Observer
from fleet.client.progress_file import read_progress
from fleet.client.resolve import ResolvedCell
from fleet.errors import Refused
from fleet.plan.cell import Plan
from fleet.store import locks
from fleet.store.cell import StoredCell
from fleet.store.manifest import Manifest
from fleet.store.settled import Settled, settled
from fleet.text import counted
from workers.settings import Venue

Redo = Literal["rejected", "reused"]
Slicing = Literal["check", "parity", "speed"]

LETTING_GO_SECONDS = 60.0


@dataclass
class CellLock:
    """A stored cell that this process owns until `release`."""

    cell: StoredCell
    lock: int | None
    """A descriptor, so that a detached process can inherit it."""
    venues: dict[str, Venue]
    cluster: str | None
    created: bool = False
    first: bool = False
    """It has never been submitted before."""

    def release(self) -> None:
        if self.lock is not None:
            os.close(self.lock)
            self.lock = None

    def store(self, plan: Plan, observer: Observer, *, fresh: bool = False) -> None:
        """Create the cell, or bring its stored settings up to date. See `require_same` first."""
        cell, new = self.cell, plan.manifest
        if cell.folder.exists() and (fresh or not _continues(cell, new)):
            _require_no_slice(cell)
            observer.notice(cell.name, f"moved the earlier results to {cell.move_aside()}.")
        if not cell.exists():
            StoredCell.create(cell.folder, new, plan.cases, plan.files)
            self.created = self.first = True
            return
        cell.write_inputs(plan.cases, plan.files)
        with cell.editing() as manifest:
            self.first = manifest.order.state == "unsubmitted"
            # The id is the same, but files may have new names and measures new words.
            manifest.bench, manifest.run = new.bench, new.run
            manifest.params, manifest.default_params = new.params, new.default_params
            if not cell.has_shards():
                manifest.venues = {}

    def redo(self, which: Redo, observer: Observer) -> None:
        """Raise the generation of these conversations. Their rows stay, as history."""
        scan = self.cell.scan()
        with self.cell.editing() as manifest:
            rows = {
                (row.trial, row.case_id)
                for row in settled(scan, manifest)
                if (row.status == "rejected" if which == "rejected" else _doubtful(row, manifest))
            }
            for trial, case_id in rows:
                generation = manifest.generation(case_id, trial) + 1
                manifest.generations.setdefault(trial, {})[case_id] = generation
        observer.notice(self.cell.name, f"{counted(len(rows), f'{which} conversation')} to redo.")

    def discard_if_unused(self) -> None:
        """Leave no trace of a first submit that was refused."""
        if self.created and self.cell.is_untouched():
            shutil.rmtree(self.cell.folder)


def take(cell: StoredCell, asked: ResolvedCell, observer: Observer, *, follow: bool) -> CellLock:
    """Own the cell. If another command does, either `follow` its run to the end or refuse."""
    followed = False
    while not (lock := locks.acquire(cell.lock_path("owner"))):
        if not follow:
            raise Refused(
                f"{cell.name} is already in the queue. Wait for it, or end it with "
                f"`fleet cancel {cell.name}`."
            )
        if not followed:
            observer.notice(cell.name, "another command is playing it; following that run.")
        followed = True
        observer.progress(list(filter(None, [read_progress(cell)])))
    with lock:
        if followed and cell.exists() and cell.manifest().order.state in ("cancelled", "stopped"):
            raise Refused(
                f"{cell.name} was stopped on purpose. `fleet resume {cell.name}` goes on."
            )
        _wait_for_runner(cell)
        return CellLock(cell, os.dup(lock.fileno()), asked.venues, asked.cluster)


def slice_lock(cell: StoredCell, command: Slicing) -> Path:
    """Held by whoever plays this command's slices, which needs no ticket for the cell."""
    return cell.lock_path("owner").with_suffix(f".{command}")


def require_same(cell: StoredCell, new: Manifest) -> None:
    """Refuse to add one cell's conversations to another's."""
    if not cell.has_shards():
        return
    stored = cell.manifest()
    if stored.origin != "played":
        raise Refused(
            f"{cell.name} holds {stored.origin} results. Rename the cell, or start again with "
            "`fleet submit FILE --fresh`."
        )
    if not _continues(cell, new):
        differences = "".join(f"\n  {line}" for line in stored.differences(new))
        raise Refused(
            f"{cell.name} has results that were played with other settings:{differences}\n"
            f"Put them back, or start again with `fleet submit FILE --fresh`. `fleet resume "
            f"{cell.name}` goes on with the stored ones, and `fleet replay FILE` scores the stored "
            "replies with the bench as it is now."
        )


def _require_no_slice(cell: StoredCell) -> None:
    for command in get_args(Slicing):
        if locks.is_held(slice_lock(cell, command)):
            raise Refused(f"`fleet {command}` is playing {cell.name} as it is stored. Wait for it.")


def _continues(cell: StoredCell, new: Manifest) -> bool:
    return cell.exists() and cell.manifest().is_continued_by(new)


def _doubtful(row: Settled, manifest: Manifest) -> bool:
    """Served by reuse: on a venue that broke it if there is one, and otherwise anywhere."""
    broken = [name for name, venue in manifest.venues.items() if venue.reuse_broken]
    return row.reused_count > 0 and (row.venue in broken or not broken)


def _wait_for_runner(cell: StoredCell) -> None:
    """The runner of an owner that was killed is still committing what it finished."""
    deadline = time.monotonic() + LETTING_GO_SECONDS
    while locks.is_held(cell.lock_path("writer")):
        if time.monotonic() > deadline:
            raise Refused(f"A runner is still writing to {cell.name}. See `fleet status`.")
        time.sleep(0.1)
