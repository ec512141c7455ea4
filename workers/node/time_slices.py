"""Have Linux switch seldom between processes that only compute."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
import sys
from pathlib import Path

NANOSECONDS = 20_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""The system call's number, as neither Python nor most C libraries have a name for it."""
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
"""Its size, policy, flags, niceness, priority, runtime, deadline and period."""


def use_long_time_slices() -> None:
    """Make this process, and all that it starts, a batch job with turns of `NANOSECONDS`.

    Where such processes outnumber the cores, each otherwise runs for about a millisecond at a
    time, and spends much of that refilling the caches. The price is that on a busy machine it is
    slower to answer. This is a hint: Linux takes the length from 6.12 on, other systems take
    nothing, and a process that the user has given another policy keeps it.
    """
    number = _SCHED_SETATTR.get(platform.machine())
    if sys.platform == "linux" and number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        wanted = _SCHED_ATTR.pack(
            _SCHED_ATTR.size, os.SCHED_BATCH, 0, os.nice(0), 0, NANOSECONDS, 0, 0
        )
        for thread in Path("/proc/self/task").iterdir():
            ctypes.CDLL(None).syscall(number, int(thread.name), wanted, 0)
