"""The queue, and a cell's log, as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column
from rich.text import Text

from fleet.client.status import CellStatus
from fleet.report.tables import COUNTS
from fleet.report.text import terminal
from fleet.report.text.progress import headline, venue_table
from fleet.text import printable


def print_status(cells: Sequence[CellStatus]) -> None:
    console = Console(highlight=False)
    table = terminal.table(Column("cell", overflow="fold"), "state", figures=COUNTS)
    for cell in cells:
        figures = (f"{getattr(cell.counts, count):,}" for count in COUNTS)
        table.add_row(Text(printable(cell.name)), cell.state, *figures)
    console.print(table)
    for cell in cells:
        if cell.why:
            console.print(Text(printable(f"\n{cell.name}: {cell.why}")))
        if (progress := cell.progress) and (progress.playing or len(cells) == 1):
            title = f"\n{cell.name}: {headline(progress)} (runner {progress.runner_pid})"
            console.print(Text(printable(title)), venue_table(progress))
            for name, venue in progress.venues.items():
                if venue.cause:
                    console.print(Text(printable(f"{name}: {venue.cause}")))


def log_line(entry: Mapping[str, Any]) -> str:
    fields = dict(entry)
    moment = str(fields.pop("timestamp", ""))[:19]
    level, event = fields.pop("level", ""), fields.pop("event", "")
    details = "".join(f" {key}={value}" for key, value in fields.items() if value is not None)
    return printable(f"{moment}Z {level:7} {event}{details}")
