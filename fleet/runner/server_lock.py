"""The lock by which one of a user's runners at a time sends to a server."""

from __future__ import annotations

import re
from typing import IO, Self

from fleet.home import short_hash, state_folder
from fleet.store import locks
from workers.node.lease import GRACE_SECONDS, HANG_UP_SECONDS

_DIED = b"died\n"


class ServerLock:
    """Its file tells the next holder how long the server may still be working for this one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    @classmethod
    def acquire(cls, server: str) -> Self | None:
        """`None` if another runner holds it. Closing its `file` releases it."""
        file = locks.acquire(state_folder("servers") / short_hash(server), wait=0)
        return cls(file) if file else None

    def begin(self, lease: float) -> float:
        """Note that an actor will have this lease. Returns the seconds before it may send."""
        self.file.seek(0)
        left = self.file.read()
        self.file.write(f"lease {lease}\n".encode())
        if left in (b"", _DIED):
            return HANG_UP_SECONDS if left else 0
        leases = map(float, re.findall(rb"lease (\S+)", left))
        return max([lease, *leases]) + GRACE_SECONDS + HANG_UP_SECONDS

    def end(self, *, died: bool) -> None:
        """Note that the actor is known to be gone, so that nobody waits for its lease to end."""
        locks.write_holder(self.file, _DIED if died else b"")
