"""Run folders in a bench's own format, read and written by the plugin that it registers."""

from __future__ import annotations

import hashlib
import time
from importlib.metadata import entry_points
from pathlib import Path

from fleet.analysis.rows import Rows
from fleet.analysis.stored import conversations
from fleet.errors import Refused
from fleet.exchange.drafts import Draft
from fleet.store import ledger
from fleet.store.cases import as_case, describe, tabulate
from fleet.store.cell import StoredCell
from fleet.store.manifest import BenchRecord, Manifest, VenueRecord
from workers.bench import Bench
from workers.runs import GROUP, Reading, Run, RunFolders

VENUE = "imported"


def format_of(bench: str) -> RunFolders | None:
    registered = entry_points(group=GROUP)
    return registered[bench].load()() if bench in registered.names else None


def detect_format(folder: Path) -> tuple[str, RunFolders] | None:
    """The bench whose run folder this is, with its reader and writer."""
    formats = ((point.name, point.load()()) for point in entry_points(group=GROUP))
    return next(((name, known) for name, known in formats if known.holds_run(folder)), None)


def read_folder(folder: Path, bench: str, known: RunFolders, draft: Draft) -> list[str]:
    """Fill the draft, and return the warnings."""
    try:
        reading = known.read(folder, lambda conversation: draft.keep(conversation, VENUE))
        cases = tabulate(reading.run.cases)
    except ValueError as error:
        raise Refused(f"{folder} cannot be imported: {error}") from None
    run = reading.run
    manifest = Manifest(
        name="",
        origin="imported",
        rehearsal=run.rehearsal,
        bench=_record(bench, known.bench, reading),
        params=dict(run.params),
        model=run.model,
        cases=describe(cases),
        venues={VENUE: VenueRecord(identity=reading.identity)},
    )
    draft.create(manifest, cases, run.files)
    now = time.time()
    span = {"played_from": now - 60 * run.minutes, "played_until": now} if run.minutes else {}
    entry = ledger.Entry(venue=VENUE, usage=reading.usage, settled=True).model_copy(update=span)
    ledger.append(draft.cell.new_ledger(VENUE), entry, durable=True)
    return reading.warnings


def _record(name: str, bench: type[Bench], reading: Reading) -> BenchRecord:
    files = reading.run.files
    return BenchRecord.of(
        bench,
        name=name,
        params=dict(reading.run.params),
        instrument=reading.instrument,
        agent=reading.agent,
        support={file: hashlib.sha256(content).hexdigest() for file, content in files.items()},
    )


def writer_for(cell: StoredCell) -> RunFolders:
    """The writer of the cell's run folder. Refuses a cell that cannot be written as one."""
    manifest = cell.manifest()
    if not (known := format_of(manifest.bench.name)):
        raise Refused(
            f"{cell.name} is of the bench {manifest.bench.name!r}, which has no run folders of its "
            "own. Export it as an archive."
        )
    if manifest.trials > 1:
        raise Refused(
            f"A run folder holds one trial, and {cell.name} has {manifest.trials}. "
            "Export it as an archive."
        )
    return known


def write_folder(cell: StoredCell, rows: Rows, folder: Path) -> None:
    manifest = rows.manifest
    if manifest.bench.entry:
        files = cell.code().files
    else:
        files = {path.name: path.read_bytes() for path in cell.folder.glob("bench/*")}
    run = Run(
        params=manifest.params,
        model=manifest.model,
        rehearsal=manifest.rehearsal,
        cases=[as_case(row) for row in cell.cases().to_pylist()],
        files=files,
        minutes=ledger.minutes(cell.ledger(slices=False)) or None,
    )
    folder.mkdir()
    try:
        writer_for(cell).write(folder, run, (played for _, played in conversations(rows)))
    except ValueError as error:
        raise Refused(f"{cell.name} cannot be written as a run folder: {error}") from None
