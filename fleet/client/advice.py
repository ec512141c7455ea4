"""The commands that messages suggest, written so that they work as printed."""

from __future__ import annotations

import shlex
from pathlib import Path

from fleet.config.venues import venues_path
from fleet.store.cell import StoredCell
from fleet.store.results import REHEARSAL, Results


def command(*words: str, results: Path, venues: str | None = None) -> str:
    """`fleet WORDS` in backticks, with --results and --venues unless they are the defaults."""
    options = []
    if results != Results.at().folder:
        options += ["--results", str(results)]
    if venues and Path(venues) != venues_path(None).absolute():
        options += ["--venues", venues]
    return f"`{shlex.join(['fleet', *options, *words])}`"


def cell_command(verb: str, cell: StoredCell, *options: str) -> str:
    """`fleet VERB CELL OPTIONS`, which means this cell and no other of its name."""
    return command(verb, as_argument(cell.name), *options, results=cell.folder.parent)


def submit_from(file: str, source: StoredCell, results: Path, venues: str | None = None) -> str:
    """The command that plays a cell's file, and asks only what `source` has no reply to."""
    name, is_here = source.name.removesuffix(REHEARSAL), source.folder.parent == results
    words = ["submit", as_argument(file), f"--from={name if is_here else source.folder}"]
    words += ["--fresh"] * (is_here and Path(file).stem == name)
    words += ["--rehearse"] * (name != source.name)
    return command(*words, results=results, venues=venues)


def as_argument(name: str) -> str:
    """A name or path that cannot be taken for an option."""
    return f"./{name}" if name.startswith("-") else name
