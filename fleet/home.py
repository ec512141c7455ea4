"""Where fleet keeps what belongs to this user and machine, not to any results folder."""

from __future__ import annotations

import hashlib
import os
import stat
import subprocess
import sys
from pathlib import Path

from fleet.errors import Refused

ROTATE_LOG_BYTES = 20 * 2**20
METRICS_HOST = "127.0.0.1"
METRICS_PORT = 9747
METRICS_PORT_VARIABLE = "FLEET_METRICS_PORT"


def state_folder(*parts: str) -> Path:
    """Locks, the queue and the runner's log: under $FLEET_STATE, else ~/.local/state/fleet."""
    root = Path(os.environ.get("FLEET_STATE") or default_state_folder()).absolute()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def default_state_folder() -> Path:
    base = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(base, "fleet").absolute()


def default_metrics_port() -> int:
    """The port for metrics when a command names none. 0 means that they are not served.

    Under another $FLEET_STATE it is 0, which leaves the port free for the user's main queue.
    """
    if (chosen := os.environ.get(METRICS_PORT_VARIABLE, "")).isdecimal():
        return int(chosen)
    return METRICS_PORT if state_folder() == default_state_folder() else 0


def start_background(
    module: str, *arguments: str, log: Path, piped: bool = False
) -> subprocess.Popen[bytes]:
    """Run `python -m module` in its own session, out of reach of Ctrl-C, appending to `log`."""
    if log.exists() and log.stat().st_size > ROTATE_LOG_BYTES:
        log.replace(log.with_suffix(".old.log"))
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", module, *arguments],
            cwd=state_folder(),
            env=os.environ | {"FLEET_STATE": str(state_folder()), "NO_COLOR": "1"},
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
            start_new_session=True,
        )


def runtime_folder() -> Path:
    """A private folder whose path is short enough for Unix sockets."""
    folder = Path(f"/tmp/fleet-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise Refused(f"{folder} must be a folder that only you can open. Remove it and try again.")
    return folder


def short_hash(*parts: object) -> str:
    """Twelve hex digits that identify these values, for use in a name."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]
