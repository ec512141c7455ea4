"""How a run reports to whoever started it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import structlog

from fleet.protocol import Progress


class Observer:
    """Hears of a run. This one logs notices to the `fleet` logger, and ignores progress."""

    def __init__(self) -> None:
        self._log = structlog.wrap_logger(
            logging.getLogger("fleet"), processors=[structlog.dev.ConsoleRenderer(colors=False)]
        )

    def notice(self, cell: str, text: str, *, warning: bool = False) -> None:
        (self._log.warning if warning else self._log.info)(text, cell=cell)

    def progress(self, cells: Sequence[Progress]) -> None:
        """Called a few times a second with the cells that a runner holds."""
