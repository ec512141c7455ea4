"""The part of an actor that talks to its model server. It knows nothing of benches."""

from __future__ import annotations

from collections import Counter
from decimal import Decimal
from itertools import count

from workers.bench import Request
from workers.client.errors import VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.clock import now
from workers.node.lease import Lease
from workers.node.messages import Checked, Outage, Report, SessionSpec
from workers.node.session import VenueSession
from workers.records import Completion

STALE_IDENTITY_SECONDS = 30.0
"""A server that has not been used for this long may have been replaced."""


class Endpoint:
    """Sends every job's requests to one server, under one cap and only while the lease is valid.

    Each job has a `VenueSession` here, known by its id, with its own keys, retries and money.
    """

    def __init__(self, lease: Lease) -> None:
        self.limiter = Limiter(1)
        self._lease = lease
        self._sessions: dict[str, VenueSession] = {}
        self._users: Counter[str] = Counter()
        self._sequence = count()

    @property
    def sessions(self) -> list[str]:
        """The ids of the open sessions."""
        return list(self._sessions)

    def open(self, session_id: str, spec: SessionSpec) -> None:
        self._sessions[session_id] = VenueSession(spec, self.limiter, lambda: self._lease.valid)
        self._set_cap()

    async def close(self, session_id: str) -> Report:
        """End a session, and return its final totals."""
        session = self._sessions.pop(session_id)
        del self._users[session_id]
        await session.aclose()
        self._set_cap()
        return self._report(session)

    async def check(self, session_id: str) -> Checked | Outage:
        """Ask the venue for its identity and a real completion. Passing ends a suspension."""
        try:
            return await self._sessions[session_id].check()
        except VenueDown as fault:
            self.suspend(session_id, fault)
            return _outage(fault)

    async def acquire(self, session_id: str) -> None:
        """Put a session in use until `release`. It is suspended if its server has changed."""
        session = self._sessions[session_id]
        idle_seconds = 0 if self._users[session_id] else now() - session.health.answered_at
        try:
            if idle_seconds >= STALE_IDENTITY_SECONDS:
                await session.confirm_identity()
        except VenueDown as fault:
            session.health.fail(fault)
        self._users[session_id] += 1
        self._set_cap()

    def release(self, session_id: str) -> None:
        self._users -= Counter([session_id])
        self._set_cap()

    async def complete(self, session_id: str, request: Request, trial: int) -> Completion:
        """Ask the model. Raises only a `Fault`."""
        return await self._sessions[session_id].complete(request, trial)

    def suspend(self, session_id: str, fault: VenueDown) -> None:
        """Fail the session's waiting and future requests, until it passes a check."""
        self._sessions[session_id].health.fail(fault)

    def outage(self, session_id: str) -> Outage | None:
        """Why the session is suspended, if it is."""
        fault = self._sessions[session_id].health.fault
        return _outage(fault) if fault else None

    def grant(self, session_id: str, total: Decimal) -> None:
        """Raise the dollars that the session may spend in all."""
        self._sessions[session_id].allowance.grant(total)

    def is_short_of_money(self, session_id: str) -> bool:
        return self._sessions[session_id].allowance.is_short

    def reports(self) -> dict[str, Report]:
        """The totals of each open session. Any thread may call this."""
        return {name: self._report(session) for name, session in self._sessions.copy().items()}

    def _report(self, session: VenueSession) -> Report:
        meter = session.meter
        return Report(
            sequence=next(self._sequence),
            usage=meter.usage,
            errors=dict(meter.errors),
            latency=meter.latency,
            latency_seconds=meter.latency_seconds,
            reuse=session.reuse.state,
            wanted_usd=session.allowance.wanted,
            starved_usd=session.allowance.starved,
        )

    def _set_cap(self) -> None:
        """Where venues on one server disagree about its cap, the lowest holds."""
        declared = min((s.spec.venue.concurrency for s in self._sessions.values()), default=1)
        in_use = (self._sessions[name].spec.cap or declared for name in self._users)
        self.limiter.cap = min(in_use, default=declared)


def _outage(fault: VenueDown) -> Outage:
    return Outage(str(fault), permanent=isinstance(fault, VenueOut))
