"""Check files against the hash in their names, and remember those that have passed."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from fleet.store.atomic import write_atomically

FILE = ".checked.json"
SETTLED_SECONDS = 2.0
"""A newer file is not remembered: a coarse clock could give its next change the same times."""


class CheckedFiles:
    """The size, times and inode that each of a cell's shards had when it matched its hash.

    They are kept in the cell's `folder`, in a file that may be deleted. With `None`, none is kept.
    """

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FILE
        self._before: dict[str, object] = {}
        self._now: dict[str, object] = {}
        if self._path:
            with suppress(OSError, ValueError, TypeError, RecursionError):
                self._before = dict(json.loads(self._path.read_bytes()))

    def check(self, path: Path) -> bytes | None:
        """As `checked_content`, but `None` for a file that is unchanged since it passed."""
        try:
            stat = path.lstat()
        except FileNotFoundError:
            raise ValueError("it is gone") from None
        signature = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino]
        settled = time.time() - stat.st_ctime > SETTLED_SECONDS
        content = None if self._before.get(path.name) == signature else checked_content(path)
        if settled:
            self._now[path.name] = signature
        return content

    def save(self) -> None:
        """Remember the files that were checked, where the folder can be written."""
        if self._path and self._now != self._before:
            with suppress(OSError):
                write_atomically(self._path, json.dumps(self._now).encode(), durable=False)


def checked_content(path: Path) -> bytes:
    """The file's bytes. Raises `ValueError` unless their hash is its name."""
    if path.is_symlink() or not path.is_file():
        raise ValueError("it is not a plain file")
    content = path.read_bytes()
    if path.name != hash_name(content):
        raise ValueError("its contents do not match the hash in its name")
    return content


def hash_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}.parquet"
