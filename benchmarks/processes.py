"""What Linux says of a process."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Resident(NamedTuple):
    """In megabytes. The kernel keeps the peak, so no moment between samples escapes it."""

    peak: float
    now: float


def resident(pid: int) -> Resident | None:
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        if found := re.search(r"VmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+)", status):
            return Resident(*(int(kb) * 1024 / 1e6 for kb in found.groups()))
    return None


def lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
