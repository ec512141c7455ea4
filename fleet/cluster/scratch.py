"""A temporary folder for one Ray instance, cleaned up with Ray's processes however its owner ends.

Those processes inherit an environment variable that names the folder, and no others are killed.
A helper process cleans up when the owner exits. If it is killed too, the next start does so.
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

FOLDER_VARIABLE = "FLEET_RAY_SCRATCH"
KILL_SECONDS = 10.0


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a new folder, and make its `home_of`. Processes started from now on belong to it."""
    clean_up_abandoned()
    with ExitStack() as held:
        with locks.held(_creation_lock()):
            folder = Path(tempfile.mkdtemp(prefix=_prefix(), dir=runtime_folder()))
            # A lock on the folder itself also keeps systemd from clearing it as old.
            held.enter_context(_locked(folder))
            home_of(folder).mkdir(mode=0o700)
        helper = f"from {__name__} import _clean_up_at_exit; _clean_up_at_exit()"
        held.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", "-c", helper, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        # Without SPT_NOENV, a Ray worker writes its process title over its environment.
        os.environ.update({FOLDER_VARIABLE: str(folder), "SPT_NOENV": "1"})
        yield folder


def home_of(folder: Path) -> Path:
    """For the files that Ray reads again and again, which a cleaner of /tmp would delete as old."""
    return state_folder("ray") / folder.name


def clean_up_abandoned() -> None:
    """Remove each folder whose owner has exited, and kill its processes."""
    with locks.held(_creation_lock()):
        for folder in scratch_folders():
            with suppress(BlockingIOError, FileNotFoundError), _locked(folder):
                _clean_up(folder)
        for home in {*state_folder("ray").iterdir()} - {*map(home_of, scratch_folders())}:
            shutil.rmtree(home, ignore_errors=True)  # a reboot has emptied /tmp


def scratch_folders() -> list[Path]:
    """The folders of this state folder's Ray instances, running or abandoned."""
    return list(runtime_folder().glob(f"{_prefix()}*/"))


def processes_of(folder: Path) -> list[psutil.Process]:
    processes = psutil.process_iter(["environ"])
    return [
        each
        for each in processes
        if (each.info["environ"] or {}).get(FOLDER_VARIABLE) == str(folder)
    ]


def _clean_up(folder: Path) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    while (left := processes_of(folder)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    shutil.rmtree(home_of(folder), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def _clean_up_at_exit() -> None:
    sys.stdin.read()
    _clean_up(Path(sys.argv[1]))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _creation_lock() -> Path:
    return state_folder() / "scratch.lock"


def _prefix() -> str:
    """Short, because Ray puts its sockets deep inside, and their paths may have 103 bytes."""
    return f"{short_hash(state_folder())[:6]}-"
