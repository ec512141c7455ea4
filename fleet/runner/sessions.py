"""The runner's side of a session on an actor: its calls, its ledger and its totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import zip_longest
from uuid import uuid4

from fleet.protocol import VenueProgress
from fleet.runner.actors import ActorHandle, ActorLost
from fleet.runner.budget import LedgerWriter
from fleet.scheduler.messages import Assignment
from fleet.store import ledger
from workers.node.messages import BenchSpec, Checked, Item, Outage, Report, SessionSpec, ShardResult

BUDGET_SPENT = Outage("its next request could pass budget_usd. Raise that in [run]", permanent=True)


class RemoteSession:
    """A proxy for one `VenueSession`, which lasts no longer than its actor.

    Each report from the actor goes to the ledger, and allowances go back. Between calls,
    `on_outage` hears that the actor is lost or the budget spent, and `on_error` that the ledger
    cannot be written.
    """

    def __init__(
        self,
        actor: ActorHandle,
        writer: LedgerWriter,
        on_outage: Callable[[Outage], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.actor = actor
        self.writer = writer
        self.collected = self.answered = self.rejected = 0
        """Conversations that it has handed over: all, scored after a call, and rejected."""
        self._id = uuid4().hex
        self._on_outage = on_outage
        self._on_error = on_error
        self._opened = False
        self._shards = 0
        actor.listeners[self._id] = self

    async def check(self, spec: SessionSpec, bench: BenchSpec | None = None) -> Checked | Outage:
        """Check the venue. The first call opens the session, and no later one sends the bench."""
        try:
            refusal = None if self._opened else await self.actor.call("open", self._id, spec, bench)
            self._opened = not refusal
            answer: Checked | Outage = refusal or await self.actor.call("check", self._id)
        except ActorLost as loss:
            return Outage(str(loss))
        return answer

    async def play(
        self, shard: int, items: Sequence[Item], on_drained: Callable[[], None]
    ) -> ShardResult:
        """Play a shard, whose usage is in the ledger when this returns. Raises `ActorLost`."""
        self._shards += 1
        try:
            self.writer.record(self.writer.report, playing=True)
            await self.actor.call("accept", self._id, shard, items)
            on_drained()
            collected: tuple[ShardResult, Report] = await self.actor.call(
                "collect", self._id, shard
            )
            result, report = collected
            self.writer.record(report, playing=True)
        finally:
            self._shards -= 1
        return result

    def count(self, result: ShardResult) -> None:
        """Take account of a shard that has been committed."""
        self.collected += len(result.statuses)
        self.answered += result.answered
        self.rejected += sum(status == "rejected" for status in result.statuses.values())

    @property
    def uncommitted(self) -> int:
        """Conversations that have ended on the actor, and are not yet on the head's disk."""
        return max(0, self.writer.report.finished.total() - self.collected)

    async def halt(self) -> None:
        """End its shards with what they have finished."""
        with suppress(ActorLost):
            await self.actor.call("halt", self._id)

    async def close(self) -> None:
        """End it, and record its final totals. If its actor is lost, its allowance stays spent."""
        try:
            with suppress(ActorLost):
                if self.actor.started and (final := await self.actor.call("close", self._id)):
                    self.writer.close(final)
        finally:
            self.actor.listeners.pop(self._id, None)

    def on_report(self, report: Report) -> Decimal | None:
        try:
            self.writer.record(report, playing=self._shards > 0)
            total = self.writer.top_up()
        except OSError as error:
            self._on_error(error)
            return None
        if not total and self.writer.exhausted:
            self._on_outage(BUDGET_SPENT)
        return total

    def on_lost(self, loss: ActorLost) -> None:
        self._on_outage(Outage(str(loss)))


def venue_progress(
    assignment: Assignment, sessions: Sequence[RemoteSession], node: str | None
) -> VenueProgress:
    """A venue's totals over all its sessions, of which the last is current."""
    reports = [session.writer.report for session in sessions]
    conversations: Counter[str] = Counter()
    errors: Counter[str] = Counter()
    for report in reports:
        conversations.update(report.finished)
        errors.update(report.errors)
    return VenueProgress(
        state=assignment.state,
        cause=assignment.cause,
        node=sessions[-1].actor.node.name if sessions else node,
        cap=assignment.cap,
        in_flight=sessions[-1].actor.in_flight if assignment.shards else 0,
        conversations=conversations,
        usage=ledger.total_usage(session.writer.entry for session in sessions),
        errors=errors,
        latency=list(map(sum, zip_longest(*(report.latency for report in reports), fillvalue=0))),
        latency_seconds=sum(report.latency_seconds for report in reports),
        reuse=reports[-1].reuse if reports else "off",
    )
