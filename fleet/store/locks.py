"""File locks, which the kernel frees however their holder ends."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.02
BRIEF_SECONDS = 0.2
"""Long enough to outlast another process's `is_held`, which takes the lock for an instant."""


def acquire(path: Path, *, wait: float = BRIEF_SECONDS) -> IO[bytes] | None:
    """Take the lock and return its file, which holds it until closed. `None` if it is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b", buffering=0)
    deadline = time.monotonic() + wait
    while not _try(file, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            file.close()
            return None
        time.sleep(POLL_SECONDS)
    return file


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def wait_until_free(path: Path, seconds: float, *, holder: bytes | None = None) -> bool:
    """False if the lock is still held after that long. With `holder`, only that holder counts."""
    deadline = time.monotonic() + seconds
    while is_held(path) and (holder is None or path.read_bytes() == holder):
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def write_holder(lock: IO[bytes], content: bytes) -> None:
    """Replace what a held lock's file contains, to tell other processes who holds it."""
    lock.truncate(0)
    lock.write(content)


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Wait for the lock, and hold it for the block."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _try(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
