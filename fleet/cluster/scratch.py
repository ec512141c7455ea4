"""A private folder for one Ray, which goes with all that Ray's processes however its owner ends.

Each of those processes inherits a mark that names the folder, and no other process is touched.
A sweeper waits for the owner's end. If it is killed too, the next start sweeps in its place.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from fleet.home import runtime_folder, short_hash, state_folder
from fleet.store import locks

MARK = "FLEET_RAY_SCRATCH"
SWEEP_SECONDS = 10.0


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Gives the folder, and marks every process that this one starts from now on."""
    sweep_abandoned()
    with ExitStack() as held:
        with locks.held(_making_lock()):
            folder = Path(tempfile.mkdtemp(prefix=_prefix(), dir=runtime_folder()))
            # A lock on the folder itself also keeps systemd from clearing it as old.
            held.enter_context(_locked(folder))
        sweep_at_end = f"from {__name__} import _sweep_at_end; _sweep_at_end()"
        held.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", sweep_at_end, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        # Without SPT_NOENV, a Ray worker writes its process title over its environment.
        os.environ.update({MARK: str(folder), "SPT_NOENV": "1"})
        yield folder


def sweep_abandoned() -> None:
    with locks.held(_making_lock()):
        for folder in scratch_folders():
            with suppress(BlockingIOError, FileNotFoundError), _locked(folder):
                _sweep(folder)


def scratch_folders() -> list[Path]:
    """Those made under this state folder."""
    return list(runtime_folder().glob(f"{_prefix()}*/"))


def marked(folder: Path) -> list[psutil.Process]:
    everyone = psutil.process_iter(["environ"])
    return [one for one in everyone if (one.info["environ"] or {}).get(MARK) == str(folder)]


def _sweep(folder: Path) -> None:
    deadline = time.monotonic() + SWEEP_SECONDS
    while (left := marked(folder)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


def _sweep_at_end() -> None:
    sys.stdin.read()
    _sweep(Path(sys.argv[1]))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _making_lock() -> Path:
    return state_folder() / "scratch.lock"


def _prefix() -> str:
    """Short, because Ray puts its sockets deep inside, and their paths may have 103 bytes."""
    return f"{short_hash(state_folder())[:6]}-"
