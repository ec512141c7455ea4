"""The results folder, and the names of the cells in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet.errors import Refused, suggest
from fleet.store.cell import StoredCell

REHEARSAL = ".rehearsal"
NONE_YET = "Submit a cell, work in its lab folder, or give --results."

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Results:
    """A results folder, with a subfolder for each cell."""

    folder: Path

    @classmethod
    def at(cls, folder: PathLike | None = None) -> Results:
        return cls(Path(folder or os.environ.get("FLEET_RESULTS") or "results").absolute())

    def cell(self, name: str) -> StoredCell:
        """Where a cell of this name is, or would be, stored."""
        if not name or name.startswith(".") or "/" in name or not name.isprintable():
            raise Refused(f"{name!r} cannot name a cell. Use a plain file name with no dot first.")
        return StoredCell(self.folder / name)

    def cells(self) -> list[StoredCell]:
        cells = (StoredCell(path) for path in sorted(self.folder.glob("[!.]*")))
        return [cell for cell in cells if cell.exists()]

    def find(self, reference: PathLike) -> StoredCell:
        """The stored cell that a name, a cell's file or a results folder refers to."""
        path = Path(reference)
        if len(path.parts) > 1 and (direct := StoredCell(path.absolute())).exists():
            return direct
        if (name := name_in(path)) is None:
            raise Refused(
                f"{path} is neither a cell's folder of results nor a cell's .toml file. Check the "
                "path, or give the cell's name alone."
            )
        if (cell := self.cell(name)).exists():
            return cell
        hint = suggest(name, [cell.name for cell in self.cells()]) or NONE_YET
        raise Refused(f"There are no results for {name!r} in {self.folder}. {hint}")


def name_in(reference: PathLike) -> str | None:
    """The name that a bare name or a cell's file gives. Any other path means that place alone."""
    path = Path(reference)
    if path.suffix.lower() == ".toml":
        return path.stem
    return None if len(path.parts) > 1 else path.name


CellLike = PathLike | StoredCell


def find_cell(cell: CellLike, results: PathLike | None) -> StoredCell:
    return cell if isinstance(cell, StoredCell) else Results.at(results).find(cell)


def find_cells(cells: Iterable[CellLike], results: PathLike | None) -> list[StoredCell]:
    """The cells that these name, each once. With none named, all in the folder."""
    folder = Results.at(results)
    if found := list(dict.fromkeys(find_cell(cell, results) for cell in cells)) or folder.cells():
        return found
    raise Refused(f"There are no results in {folder.folder}. {NONE_YET}")


def labels(cells: Sequence[StoredCell]) -> list[str]:
    """Each cell's name, with as many folders before it as tell it from others of that name."""

    def label(own: tuple[str, ...]) -> str:
        others = {cell.folder.parts for cell in cells} - {own}
        depth = 1
        while any(other[-depth:] == own[-depth:] for other in others):
            depth += 1
        return str(Path(*own[-depth:]))

    return [label(cell.folder.parts) for cell in cells]
