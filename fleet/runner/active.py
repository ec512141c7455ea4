"""A job while the runner holds it: its seats, and what it tells its user about them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Literal

from fleet.plan.work import Work
from fleet.protocol import Ended, Ending, Job, Notice, Progress
from fleet.runner.account import Account
from fleet.runner.seat import Stay, VenueSeat
from fleet.scheduler.messages import JobAdded, Outcome, Place
from fleet.store.cell import MANIFEST
from fleet.store.log import cell_log
from fleet.store.manifest import VenueRecord, changes
from workers.node.messages import Checked, Outage, Report, StayOrder
from workers.providers.validate import sampling_warning
from workers.settings import Identity

BUDGET_SPENT = Outage("its next request could pass budget_usd. Raise that in [run]", for_good=True)


class ActiveJob:
    def __init__(
        self, job: Job, work: Work, account: Account, send: Callable[[Notice], None]
    ) -> None:
        self.job = job
        self.work = work
        self.account = account
        self.seats = {
            name: VenueSeat(name, venue, job.cap or venue.concurrency)
            for name, venue in job.venues.items()
        }
        self.stop: tuple[Ending, str] | None = None
        """Why it was withdrawn, once it has been."""
        self.tasks: set[asyncio.Task[None]] = set()
        self.probes: set[asyncio.Task[None]] = set()
        self._send = send
        self._log = cell_log(work.cell)
        self._records = dict(work.manifest.venues)
        self._identities: dict[str, Identity] = {}
        self._changed = False
        self._said: set[str] = set()
        self._manifest_seen = 0
        self._log.info("taken by a runner", pid=os.getpid(), goal=work.goal, done=work.committed)
        for warning in work.warnings:
            self.say(warning, "warning")

    def for_scheduler(self) -> JobAdded:
        run = self.work.manifest.run
        return JobAdded(
            self.job.key,
            [Place(seat.name, seat.venue.server, seat.cap) for seat in self.seats.values()],
            self.work.pending(),
            self.work.unit_starts(),
            shard_size=run.shard_size,
            rank=self.job.rank,
            gather=run.gather,
            patience=run.patience,
            needs_venue_now=self.job.needs_venue_now,
        )

    def order(self, seat: VenueSeat, stay: Stay) -> StayOrder:
        manifest, record = self.work.manifest, self._records.get(seat.name)
        secrets = self.job.secrets
        return StayOrder(
            id=stay.tab.id,
            venue_name=seat.name,
            venue=seat.venue,
            model=manifest.model,
            code=self.work.code,
            stamp=manifest.stamp,
            max_calls=manifest.run.max_calls,
            max_idle=manifest.run.max_idle,
            reuse=self.job.reuse and not (record and record.reuse_broken),
            budgeted=self.account.budget is not None,
            cap=self.job.cap,
            secrets={name: secrets[name] for name in seat.venue.secret_names if name in secrets},
        )

    def admit(self, seat: VenueSeat, checked: Checked) -> Outage | None:
        """Let in a venue that has passed its check, unless it is no longer the same venue."""
        known = self._records.get(seat.name)
        if known and (differences := list(changes(known.identity, checked.identity))):
            self._changed = True
            return Outage(
                f"it has changed since this cell began ({'; '.join(differences)}). Put it back, "
                "give it a new name in the venues file, or start again with --fresh",
                for_good=True,
            )
        venue = seat.venue
        record = VenueRecord(
            identity=checked.identity,
            node=venue.node,
            image_digest=venue.image_digest,
            concurrency=seat.cap,
            reuse_broken=bool(known and known.reuse_broken),
        )
        self._keep(seat.name, record)
        if seat.state == "down":
            self.say(f"{seat.name} is back.", venue=seat.name)
        seat.state, seat.cause = "up", None
        self._log.info("venue admitted", venue=seat.name, node=venue.node)
        self._identities[seat.name] = checked.identity
        for warning in checked.warnings:
            self._warn_once(f"{seat.name}: {warning}")
        self._compare_sampling()
        return None

    def lose(self, seat: VenueSeat, outage: Outage) -> None:
        state: Literal["out", "down"] = "out" if outage.for_good else "down"
        if self.stop or seat.state == "out":
            return
        if seat.state != state:
            cause = outage.cause.rstrip(".")
            self.say(f"{seat.name} is {state}: {cause}.", "venue_lost", seat.name)
        seat.state, seat.cause = state, outage.cause
        self._compare_sampling()

    def record(self, seat: VenueSeat, stay: Stay, report: Report) -> None:
        stay.tab.record(report, playing=seat.shards > 0)
        known = self._records.get(seat.name)
        if report.reuse == "broken" and known and not known.reuse_broken:
            self._keep(seat.name, known.model_copy(update={"reuse_broken": True}))
            self.say(
                f"{seat.name} answered a repeat differently, so reuse is off there. "
                "`--redo reused` plays again what it served.",
                "warning",
            )

    def has_other_venue(self, seat: VenueSeat) -> bool:
        return any(other.state == "up" for other in self.seats.values() if other is not seat)

    def was_cancelled(self) -> bool:
        cell = self.work.cell
        seen, self._manifest_seen = self._manifest_seen, (cell.folder / MANIFEST).stat().st_mtime_ns
        return seen != self._manifest_seen and cell.manifest().order.state == "cancelled"

    def progress(self) -> Progress:
        work, seats = self.work, self.seats.values()
        venues = {seat.name: seat.progress() for seat in seats}
        finished = min(work.goal, work.committed + sum(seat.uncommitted for seat in seats))
        pace = sum(venue.per_minute for venue in venues.values())
        return Progress(
            name=work.manifest.name,
            rehearsal=work.manifest.rehearsal,
            runner_pid=os.getpid(),
            playing=any(seat.shards for seat in seats),
            goal=work.goal,
            finished=finished,
            committed=work.committed,
            seconds_left=(work.goal - finished) * 60 / pace if pace else None,
            budget_usd=self.account.budget,
            charged_usd=self.account.charged,
            venues=venues,
        )

    def ended(self, outcome: Outcome) -> Ended:
        troubles = {seat.name: seat.cause for seat in self.seats.values() if seat.cause}
        ending: Ending
        why = ""
        if self.stop and (outcome != "done" or self.stop[0] in ("bench", "broken")):
            ending, why = self.stop
        elif outcome == "done":
            ending = "done"
        elif BUDGET_SPENT.cause in troubles.values():
            ending = "budget"
        elif outcome == "unreachable":
            ending = "changed" if self._changed else "unreachable"
        else:
            ending = "stranded"
        if ending == "done" and self._identities:
            self._name_latecomers()
        self._log.info("ended", ending=ending, why=why or None, done=self.work.committed)
        return Ended(self.job.key, ending, why, troubles)

    def say(
        self,
        text: str,
        kind: Literal["info", "warning", "venue_lost"] = "info",
        venue: str | None = None,
    ) -> None:
        (self._log.info if kind == "info" else self._log.warning)(text)
        self._send(Notice(self.job.key, text, kind, venue))

    def _name_latecomers(self) -> None:
        for seat in self.seats.values():
            if seat.state == "checking":
                self.say(
                    f"{seat.name} took no part in this run, which ended before its check did. "
                    "Try it with `fleet check`, or wait longer for it with `gather` in [run].",
                    "warning",
                )

    def _keep(self, venue: str, record: VenueRecord) -> None:
        if self._records.get(venue) != record:
            with self.work.cell.editing() as manifest:
                manifest.venues[venue] = record
            self._records[venue] = record

    def _warn_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text, "warning")

    def _compare_sampling(self) -> None:
        if all(seat.state != "checking" for seat in self.seats.values()):
            venues = {n: (self.seats[n].venue, known) for n, known in self._identities.items()}
            if warning := sampling_warning(self.work.manifest.model, venues):
                self._warn_once(warning)
