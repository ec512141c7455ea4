"""Submit and resume cells."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import get_args

from fleet.analysis import CellTable, side_by_side, table
from fleet.client import queue
from fleet.client.cell_lock import CellLock, Redo, require_same, take
from fleet.client.detached import hand_over
from fleet.client.ending import Conclusion
from fleet.client.follow import follow
from fleet.client.observer import Observer
from fleet.client.resolve import ResolvedCell, ask, is_cell_file, require_watched_cells
from fleet.errors import Exit, FleetError, Refused
from fleet.store.cell import StoredCell
from fleet.store.log import cell_log
from fleet.store.manifest import QueueEntry
from fleet.store.results import PathLike, Results


@dataclass(frozen=True)
class Submitted:
    """How a run ended. A refusal is raised as `Refused`, and Ctrl-C as `KeyboardInterrupt`."""

    tables: list[CellTable]
    exit_code: Exit


@dataclass(frozen=True, eq=False)
class _Entry:
    """One cell of a command, with the order that it will be given."""

    asked: ResolvedCell
    cell: StoredCell
    order: QueueEntry


@dataclass(frozen=True)
class _Options:
    """What a command asks of all its cells."""

    detach: bool
    metrics: tuple[str, int] | None
    fresh: bool = False
    redo: Redo | None = None

    @property
    def follows(self) -> bool:
        """Whether a cell that another command owns is followed, rather than refused."""
        return not (self.fresh or self.redo or self.detach)


def submit(
    *cells: PathLike,
    venues: PathLike | None = None,
    results: PathLike | None = None,
    rehearse: bool = False,
    limit: int | None = None,
    fresh: bool = False,
    redo: Redo | None = None,
    reuse: bool = True,
    detach: bool = False,
    metrics: tuple[str, int] | None = None,
    observer: Observer | None = None,
) -> Submitted:
    """Run or continue cells, in this order. Each is a cell's file, or the name of a stored one.

    `metrics` is the host and port at which to serve Prometheus metrics.
    """
    if limit is not None and limit < 1:
        raise Refused(f"The limit must be at least 1, not {limit}.")
    if redo not in (None, *get_args(Redo)):
        raise Refused(f"Only 'rejected' or 'reused' conversations can be redone, not {redo!r}.")
    folder = Results.at(results)
    entries = []
    for asked in [ask(cell, folder, venues, rehearse) for cell in cells]:
        manifest = asked.plan.manifest
        # What reuse served in doubt must not be served by reuse again.
        chosen = {"limit": limit, "no_reuse": not reuse or redo == "reused"}
        entries.append(
            _Entry(asked, folder.cell(manifest.name), manifest.order.model_copy(update=chosen))
        )
    require_watched_cells([entry.asked for entry in entries], folder)
    return _run(entries, observer or Observer(), _Options(detach, metrics, fresh, redo))


def resume(
    *cells: PathLike,
    venues: PathLike | None = None,
    results: PathLike | None = None,
    everywhere: bool = False,
    detach: bool = False,
    metrics: tuple[str, int] | None = None,
    observer: Observer | None = None,
) -> Submitted:
    """Continue stored cells from their manifests.

    With no cell: all that were not finished, limited or stopped on purpose, in the results folder
    or, with `everywhere`, in any folder that this user has submitted to.
    """
    observer = observer or Observer()
    if cells:
        entries = [_resumed(queue.locate(cell, results), venues, cell) for cell in cells]
        return _run(entries, observer, _Options(detach, metrics))
    entries, refused = [], False
    for stored in queue.unfinished(queue.queued() if everywhere else Results.at(results).cells()):
        try:
            entries.append(_resumed(stored, venues, stored.name))
        except Refused as refusal:  # after a reboot, one bad cell must not hold back the rest
            observer.notice(stored.name, f"cannot be resumed: {refusal}", warning=True)
            refused = True
    ran = _run(entries, observer, _Options(detach, metrics))
    return Submitted(ran.tables, Exit.WORK_LEFT) if refused else ran


def _resumed(cell: StoredCell, venues: PathLike | None, reference: PathLike) -> _Entry:
    """A run that was cut short keeps its place in the queue and its limit."""
    stored = cell.manifest()
    source = reference if is_cell_file(reference) else cell.name
    asked = ask(source, Results(cell.folder.parent), venues, stored.rehearsal)
    kept = ["no_reuse", *(["limit", "queued_at"] if stored.order.state == "open" else [])]
    order = asked.plan.manifest.order.model_copy(update=stored.order.model_dump(include={*kept}))
    return _Entry(asked, cell, order)


def _run(entries: Sequence[_Entry], observer: Observer, options: _Options) -> Submitted:
    for cell, times in Counter(entry.cell for entry in entries).items():
        if times > 1:
            raise Refused(
                f"Two of these cells are named {cell.name}, and would share a folder. "
                "Rename one, or give each once."
            )
    # Cells that another command is playing are followed afterwards, one at a time, so that they
    # hold back no other cell, and no two commands can wait for each other.
    busy = [entry for entry in entries if options.follows and queue.is_owned(entry.cell)]
    rounds = [[entry for entry in entries if entry not in busy], *([entry] for entry in busy)]
    ran = [_round(each, observer, options) for each in rounds if each]
    cells = {entry.cell.name: entry.cell for entry in entries}
    made = {table.name: table for each in ran for table in each.tables}
    tables = [made[name] for name in cells if name in made]
    tables = side_by_side([cells[table.name] for table in tables], tables)
    return Submitted(tables, max((each.exit_code for each in ran), default=Exit.DONE))


def _round(entries: Sequence[_Entry], observer: Observer, options: _Options) -> Submitted:
    with ExitStack() as owned:
        tickets = []
        for entry in entries:
            ticket = take(entry.cell, entry.asked, observer, follow=options.follows)
            owned.callback(ticket.release)
            tickets.append(ticket)
            if not options.fresh:
                require_same(entry.cell, entry.asked.plan.manifest)
        for entry, ticket in zip(entries, tickets, strict=True):
            _enqueue(entry, ticket, observer, options.fresh, options.redo)
        if options.detach:
            hand_over(tickets, options.metrics)
            conclusions = []
        else:
            conclusions = follow(tickets, observer, foreground=True, metrics=options.metrics)
    exit_code = _exit_code(tickets, conclusions, observer)
    tables = []
    for cell in (ticket.cell for ticket in tickets if ticket.cell.exists()):
        try:
            tables += table(cell)
        except FleetError as error:  # it has run, so this is no refusal, and others have tables
            observer.notice(cell.name, f"it has no table. {error}", warning=True)
            exit_code = max(exit_code, Exit.AGAINST)
    return Submitted(tables, exit_code)


def _enqueue(
    entry: _Entry, ticket: CellLock, observer: Observer, fresh: bool, redo: Redo | None
) -> None:
    ticket.store(entry.asked.plan, observer, fresh=fresh)
    if redo:
        ticket.redo(redo, observer)
    with ticket.cell.editing() as manifest:
        manifest.order = entry.order
    queue.enqueue(ticket.cell)
    cell_log(ticket.cell).info("queued", limit=entry.order.limit)
    for warning in entry.asked.warnings:
        observer.notice(ticket.cell.name, warning, warning=True)


def _exit_code(
    tickets: Sequence[CellLock], conclusions: Sequence[Conclusion], observer: Observer
) -> Exit:
    codes = [conclusion.exit_code for conclusion in conclusions]
    if Exit.INTERRUPTED in codes:
        raise KeyboardInterrupt
    refusals = {
        ticket.cell.name: conclusion.message
        for ticket, conclusion in zip(tickets, conclusions, strict=False)
        if conclusion.exit_code == Exit.REFUSED
    }
    if refusals and len(refusals) == len(conclusions):
        raise Refused("\n".join(f"{name}: {message}" for name, message in refusals.items()))
    for name, message in refusals.items():
        observer.notice(name, message, warning=True)
    return Exit.WORK_LEFT if refusals else max(codes, default=Exit.DONE)
