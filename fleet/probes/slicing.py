"""What `check`, `parity` and `speed` have in common: a cell to hold slices, and a stage."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, get_args

from fleet.client import queue
from fleet.client.cell_lock import Slicing, require_same, slice_lock, take
from fleet.client.ending import no_venue_can_play
from fleet.client.observer import Observer
from fleet.client.rehearsal import stand_ins
from fleet.client.resolve import ResolvedCell, secrets_for
from fleet.client.stage import Hear, Stage
from fleet.errors import Refused
from fleet.probes.slices import Host
from fleet.protocol import Job, Notice, Script
from fleet.store import locks
from fleet.store.cell import StoredCell
from fleet.store.results import Results

T = TypeVar("T")


@dataclass(frozen=True)
class Performance:
    """Plays scripts side by side, and tells the user what the runner says of them."""

    name: str
    stage: Stage
    observer: Observer
    listener: Hear | None = None
    """Takes the notices in the observer's place."""

    def play(
        self, scripts: Mapping[str, Script[T]], look: Callable[[], None] = lambda: None
    ) -> dict[str, T]:
        returned: dict[str, T] = {}
        for key, script in scripts.items():
            self.stage.direct(
                script, self.listener or self._hear, partial(returned.__setitem__, key)
            )
        for seen in self.stage.moments():
            self.observer.progress(list(seen.values()))
            look()
        if self.stage.interrupted:
            raise KeyboardInterrupt
        return {key: returned[key] for key in scripts}

    def _hear(self, notice: Notice) -> None:
        self.observer.notice(self.name, notice.text, warning=notice.kind != "info")


@contextmanager
def hosting(
    asked: ResolvedCell, results: Results, command: Slicing, observer: Observer
) -> Iterator[tuple[Host, Performance]]:
    """Store the cell if need be. Its slices go ahead of every cell in the queue, even itself."""
    manifest = asked.plan.manifest
    cell = results.cell(manifest.name)
    with ExitStack() as held:
        _claim(cell, asked, command, observer, held)
        held.callback(_discard_if_unused, cell, command)
        for warning in asked.warnings:
            observer.notice(cell.name, warning, warning=True)
        venues, secrets = asked.venues, secrets_for(asked.venues)
        if manifest.rehearsal:
            venues, secrets = held.enter_context(stand_ins(cell, venues)), {}
        template = Job(cell.folder, venues, secrets, needs_venue_now=True, account=cell.folder)
        stage = held.enter_context(Stage(asked.cluster))
        yield Host(cell, asked.plan, template), Performance(cell.name, stage, observer)


def require_some_venue(cell: str, troubles: Mapping[str, str], venues: int) -> None:
    if len(troubles) == venues:
        raise Refused(f"{cell}: {no_venue_can_play(troubles)}")


def _claim(
    cell: StoredCell, asked: ResolvedCell, command: Slicing, observer: Observer, held: ExitStack
) -> None:
    """A cell that is being played is left as it is. Any other is owned only while it is stored."""
    manifest = asked.plan.manifest
    with ExitStack() as owned:
        if not queue.is_owned(cell):
            ticket = take(cell, asked, observer, follow=False)
            owned.callback(ticket.release)
            require_same(cell, manifest)
            manifest.order.state = "unsubmitted"
            ticket.store(asked.plan, observer)
        if not (lock := locks.acquire(slice_lock(cell, command))):
            raise Refused(f"Another command is playing {cell.name}'s {command} slice. Wait for it.")
        held.enter_context(lock)
        if not cell.exists() or cell.manifest().id != manifest.id:
            raise Refused(f"{cell.name} is in the queue with other settings. Wait for it.")


def _discard_if_unused(cell: StoredCell, command: Slicing) -> None:
    """Leave no trace where no venue answered, unless another command has come for the cell."""
    others = (other for other in get_args(Slicing) if other != command)
    if not cell.is_untouched() or any(locks.is_held(slice_lock(cell, o)) for o in others):
        return
    if owner := locks.acquire(cell.lock_path("owner")):
        with owner:
            if cell.manifest().order.state == "unsubmitted":
                shutil.rmtree(cell.folder)
