"""A cell's own log, as JSON lines beside its results."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import structlog
from structlog.typing import FilteringBoundLogger

from fleet.store.cell import StoredCell


class _Appender:
    """Opens the file for each line, as the runner and the command both write to it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        # A full disk is reported by the commit that meets it.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    warning = error = info


def cell_log(cell: StoredCell) -> FilteringBoundLogger:
    """A logger that appends to what `fleet logs` prints."""
    logger: FilteringBoundLogger = structlog.wrap_logger(
        _Appender(cell.log_path),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
    )
    return logger
