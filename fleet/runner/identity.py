"""An identity probe: one check of one venue, with no bench and outside the scheduler."""

from __future__ import annotations

import asyncio
import os
from typing import Any

from fleet.protocol import Ended, IdentityProbe, Notice, Progress
from fleet.runner.actors import ActorHandle, ActorLost, ActorPool
from fleet.runner.budget import Account
from fleet.runner.metrics.live import LiveMetrics
from fleet.runner.notices import Emit, describe_change, describe_delay
from fleet.runner.progress import venue_progress
from fleet.runner.sessions import BUDGET_SPENT, RemoteSession, SessionOwner
from fleet.runner.venue_records import known_identity
from fleet.scheduler.messages import PAUSED, Assignment, Ending, VenueState
from fleet.store.cell import StoredCell
from workers.node.messages import Checked, Outage, SessionSpec


async def identify(
    probe: IdentityProbe,
    actors: ActorPool,
    account: Account,
    metrics: LiveMetrics,
    emit: Emit,
    stop: asyncio.Future[Ending],
) -> Ended:
    """Check the venue, and tell of it as a job on that one venue would."""
    key, name = probe.key, probe.name
    if probe.venue.server in actors.paused:
        return _unreachable(probe, Outage(PAUSED), emit)
    try:
        actor = await actors.get(probe.venue)
    except ActorLost as loss:
        return _unreachable(probe, Outage(str(loss)), emit)
    writer = account.open(StoredCell(probe.folder) if probe.folder else None, name)
    failures: asyncio.Queue[Outage | Exception] = asyncio.Queue()

    def on_delay(why: str) -> None:
        emit(Notice(key=key, text=describe_delay(name, why), kind="delay"))

    owner = SessionOwner(failures.put_nowait, failures.put_nowait, on_delay)
    session = RemoteSession(actor, writer, owner)
    spec = SessionSpec(
        probe.venue,
        probe.model,
        probe.secrets,
        budgeted=account.is_budgeted,
        known=known_identity(name, probe.venue, probe.parent),
    )
    stopped = asyncio.shield(stop)
    answer = await _first_of(session.check(spec), failures.get(), stopped, _pause_of(actor))
    await session.close()
    if probe.parent:
        metrics.update(probe, _spending(probe, StoredCell(probe.parent), session, account))
    match answer:
        case Checked(identity, warnings):
            for warning in warnings:
                emit(Notice(key=key, text=f"{name}: {warning}", kind="warning"))
            return Ended(key=key, ending="done", identities={name: identity})
        case Outage():
            return _unreachable(probe, answer, emit)
        case Exception():
            raise answer
    return Ended(key=key, ending=stop.result())


async def _pause_of(actor: ActorHandle) -> Outage:
    await actor.paused.wait()
    return Outage(PAUSED)


async def _first_of(*awaitables: Any) -> object:
    racers = [asyncio.ensure_future(each) for each in awaitables]
    done, pending = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
    for racer in pending:
        racer.cancel()
    return next(racer for racer in racers if racer in done).result()


def _unreachable(probe: IdentityProbe, outage: Outage, emit: Emit) -> Ended:
    state: VenueState = "out" if outage.permanent else "down"
    text, kind = describe_change(probe.name, state, outage.cause)
    emit(Notice(key=probe.key, text=text, kind=kind, venue=probe.name))
    return Ended(
        key=probe.key,
        ending="budget" if outage == BUDGET_SPENT else "unreachable",
        causes={probe.name: outage.cause},
        can_recover=not outage.permanent,
    )


def _spending(
    probe: IdentityProbe, cell: StoredCell, session: RemoteSession, account: Account
) -> Progress:
    """The probe's request as progress, so that its cell's metrics count it."""
    venue = probe.venue
    assignment = Assignment(probe.key, probe.name, venue.server, venue.concurrency)
    return Progress(
        name=cell.name,
        rehearsal=cell.manifest().rehearsal,
        runner_pid=os.getpid(),
        playing=False,
        goal=0,
        finished=0,
        committed=0,
        budget_usd=account.budget,
        charged_usd=account.charged,
        venues={probe.name: venue_progress({assignment: [session]}, venue.node)},
    )
