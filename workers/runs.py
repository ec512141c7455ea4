"""The contract for a bench whose own runner keeps results in folders of its own.

An implementation is registered under the bench's name in the entry-point group `GROUP`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from workers.bench import Bench, Case, Json, Result
from workers.records import Conversation
from workers.settings import Identity, ModelSettings
from workers.usage import Usage

GROUP = "fleet.run_folders"


@dataclass(frozen=True)
class Run:
    """What both a run folder and a cell say of themselves."""

    params: Mapping[str, Json]
    model: ModelSettings
    rehearsal: bool
    cases: Sequence[Case]
    """All that the run set out to play, whether or not it got to them."""
    files: Mapping[str, bytes]
    """The cell's snapshot: of a folder, whatever it takes to write it back."""
    minutes: float | None


@dataclass(frozen=True)
class Reading:
    """A folder's run, with what only the folder can tell."""

    run: Run
    instrument: dict[str, str]
    """The SHA-256 of each file that the run was measured with."""
    agent: dict[str, str]
    identity: Identity
    usage: Usage
    warnings: list[str] = field(default_factory=list)
    """Each file that was left out, and whatever else the user should know."""


class RunFolders(Protocol):
    """Each method raises `ValueError`, with a message for the user, at what it cannot take."""

    bench: type[Bench]
    scorer: str
    """The name of the one file of the instrument that `rescore` runs."""

    def holds_run(self, folder: Path) -> bool: ...

    def read(self, folder: Path, keep: Callable[[Conversation], None]) -> Reading:
        """Hand each conversation to `keep` as it is read, once for each case."""

    def write(self, folder: Path, run: Run, conversations: Iterable[Conversation]) -> None: ...

    def rescore(self, bench: Any, record: Json) -> Result:
        """Score an imported conversation, which has no calls to replay."""
