"""How a cell is getting on, as its runner last wrote it. Nothing depends on this file."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from fleet.store import locks
from fleet.store.atomic import write_atomically
from fleet.store.cell import StoredCell
from workers.usage import Usage

FILE = "progress.json"

VenueState = Literal["checking", "up", "down", "out"]


class VenueProgress(BaseModel):
    """One venue's totals since this runner took the cell."""

    state: VenueState = "checking"
    cause: str | None = None
    node: str | None = None
    cap: int
    in_flight: int = 0
    """On its server, from any cell."""
    conversations: dict[str, int] = Field(default_factory=dict)
    """By status. One that was lost before its commit and played again counts twice."""
    per_minute: float = 0.0
    usage: Usage = Usage()
    errors: dict[str, int] = Field(default_factory=dict)
    latency: list[int] = Field(default_factory=list)
    """Answered requests in each of `workers.client.meter.LATENCY_BUCKETS`."""
    latency_seconds: float = 0.0
    reuse: str = "off"


class Progress(BaseModel):
    name: str
    rehearsal: bool
    runner_pid: int
    playing: bool
    """A venue holds some of its conversations; otherwise it is waiting for one."""
    goal: int
    """The conversations that this run aims at: the plan, up to the limit."""
    finished: int
    """Of those, in this run or before it, committed or not."""
    committed: int
    seconds_left: float | None = None
    budget_usd: Decimal | None = None
    charged_usd: Decimal = Decimal(0)
    venues: dict[str, VenueProgress]


def write_progress(cell: StoredCell, progress: Progress) -> None:
    with suppress(OSError):  # a full disk is reported by the commit that meets it
        write_atomically(cell.folder / FILE, progress.model_dump_json().encode(), durable=False)


def clear_progress(cell: StoredCell) -> None:
    (cell.folder / FILE).unlink(missing_ok=True)


def read_progress(cell: StoredCell) -> Progress | None:
    """`None` unless a runner holds the cell now."""
    with suppress(OSError, ValueError):
        if locks.is_held(cell.lock_path("writer")):
            return Progress.model_validate_json((cell.folder / FILE).read_bytes())
    return None
