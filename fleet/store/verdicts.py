"""People's verdicts on conversations. Each is a file beside the shards, never edited."""

from __future__ import annotations

from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from fleet.store.atomic import write_atomically
from fleet.store.cell import StoredCell

FOLDER = "verdicts"


class Verdict(BaseModel, frozen=True):
    """One person's judgement of one conversation."""

    case_id: str
    trial: int
    transcript_sha256: str
    """The transcript that was judged. The verdict says nothing of any other play of the case."""
    verdict: str
    note: str | None = None
    author: str
    given_at: float


def add(cell: StoredCell, verdict: Verdict) -> None:
    folder = cell.folder / FOLDER
    folder.mkdir(exist_ok=True)
    write_atomically(folder / f"{uuid4().hex}.json", verdict.model_dump_json(indent=1).encode())


def read(cell: StoredCell) -> tuple[list[Verdict], list[Path]]:
    """The verdicts, oldest first, and the files that hold none."""
    verdicts, unreadable = [], []
    for path in sorted((cell.folder / FOLDER).glob("[!.]*.json")):
        try:
            plain = path.is_file() and not path.is_symlink()
            verdicts.append(Verdict.model_validate_json(path.read_bytes() if plain else b""))
        except ValidationError:
            unreadable.append(path)
    return sorted(verdicts, key=lambda verdict: verdict.given_at), unreadable
