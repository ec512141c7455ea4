"""An actor's permission to send, which the head must keep renewing."""

from __future__ import annotations

import time

LEASE_SECONDS = 5.0
RENEWAL_SECONDS = 1.0


class Lease:
    """It starts at its first renewal, and once it has run out nothing revives it.

    A renewal made while a link was cut arrives afterwards, when the head has given the work away.
    """

    def __init__(self, number: int) -> None:
        self.number = number
        self._expires_at: float | None = None

    @property
    def valid(self) -> bool:
        return self._expires_at is not None and not self.expired

    @property
    def expired(self) -> bool:
        return self._expires_at is not None and time.monotonic() >= self._expires_at

    def renew(self, number: int) -> bool:
        if number != self.number or self.expired:
            return False
        self._expires_at = time.monotonic() + LEASE_SECONDS
        return True
