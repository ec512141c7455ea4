"""`--detach`: a background process follows the cells, so that no terminal has to."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Sequence

from fleet.client.cell_lock import CellLock
from fleet.client.follow import follow
from fleet.client.observer import Observer
from fleet.home import state_folder


def detach(cells: Sequence[CellLock], metrics: tuple[str, int] | None) -> None:
    """Start that process. It inherits the cells' locks, and this shell's keys."""
    with (state_folder() / "detached.log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fleet.client.detached"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[cell.descriptor for cell in cells if cell.descriptor is not None],
            start_new_session=True,
        )
    assert process.stdin
    with process.stdin:
        pickle.dump((cells, metrics), process.stdin)


if __name__ == "__main__":
    _cells, _metrics = pickle.load(sys.stdin.buffer)
    follow(_cells, Observer(), foreground=False, metrics=_metrics)
