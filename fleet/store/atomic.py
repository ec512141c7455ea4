"""Writes that a kill, a power cut or a full disk leaves either whole or absent."""

from __future__ import annotations

import os
from pathlib import Path
from uuid import uuid4

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    partial = path.with_name(f".{uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Flush the folder's entries to disk, so that a rename survives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
