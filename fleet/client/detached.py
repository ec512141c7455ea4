"""The process that owns detached cells, so that no terminal has to."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Sequence

from fleet.client.cell_lock import CellLock
from fleet.client.follow import follow
from fleet.client.observer import Observer
from fleet.home import state_folder


def hand_over(tickets: Sequence[CellLock], metrics: tuple[str, int] | None) -> None:
    """Start a keeper. It inherits the cells' locks, and this shell's keys."""
    with (state_folder() / "detached.log").open("ab") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "fleet.client.detached"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[ticket.lock for ticket in tickets if ticket.lock is not None],
            start_new_session=True,
        )
    assert keeper.stdin
    with keeper.stdin:
        pickle.dump((tickets, metrics), keeper.stdin)


if __name__ == "__main__":
    _tickets, _metrics = pickle.load(sys.stdin.buffer)
    follow(_tickets, Observer(), foreground=False, metrics=_metrics)
