"""Whether a cell's file still says what its results were played with. No bench code is run."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fleet.config.cell import CellFile, load_cell
from fleet.errors import Refused
from fleet.store.manifest import Manifest, changes
from fleet.store.results import PathLike, Results


def edits_since_played(reference: PathLike, results: PathLike | None) -> list[str]:
    """Empty for a name or a folder. Of the bench's files, only the one that it names is read."""
    with suppress(Refused, OSError):  # whoever opens the cell is told why
        if Path(reference).is_file():
            stored = Results.at(results).find(reference).manifest()
            return list(_edits(load_cell(Path(reference)), stored))
    return []


def _edits(cell: CellFile, stored: Manifest) -> Iterator[str]:
    settings, bench = cell.settings, stored.bench
    was = {"bench": bench.name, "trials": stored.trials}
    yield from changes(was, {"bench": settings.bench, "trials": settings.trials})
    yield from changes(stored.model.model_dump(), settings.model.model_dump(), "model.")
    # A default that has since been written out, or left out, changes nothing.
    defaults = {key: stored.params[key] for key in stored.default_params}
    given = {key: value for key, value in settings.params.items() if key not in bench.paths}
    with suppress(TypeError, ValueError):  # a param that is no JSON, which submit will refuse
        yield from changes(defaults | bench.params, defaults | given, "params.")
    if file := settings.bench.rpartition(":")[0]:
        content = (cell.file_of(("bench",)).parent / file).read_bytes()
        if hashlib.sha256(content).hexdigest() not in bench.files.values():
            yield f"the contents of {file}"
