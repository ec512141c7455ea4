"""An actor's permission to send requests, which the runner must keep renewing."""

from __future__ import annotations

from workers.clock import now

LEASE_SECONDS = 5.0
RENEWAL_SECONDS = 1.0


class Lease:
    """Valid from its first renewal until one comes too late. It cannot be renewed after that.

    A renewal that a network fault has delayed may arrive when the runner has given the work away.
    """

    def __init__(self, number: int) -> None:
        self.number = number
        self._expires_at: float | None = None

    @property
    def valid(self) -> bool:
        return self._expires_at is not None and not self.expired

    @property
    def expired(self) -> bool:
        return self._expires_at is not None and now() >= self._expires_at

    def renew(self, number: int) -> bool:
        """False if it has expired, or `number` is another lease's."""
        if number != self.number or self.expired:
            return False
        self._expires_at = now() + LEASE_SECONDS
        return True
