"""A running job's venues, for all its roles: their checks, their sessions and their changes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import ExitStack
from functools import partial

from fleet.plan.work import RAISES_TO_STOP, Work
from fleet.protocol import Job, Progress
from fleet.runner.actors import ActorLost, ActorPool
from fleet.runner.budget import Account
from fleet.runner.draws import JobDraws
from fleet.runner.notices import Notices, describe_delay, labelled
from fleet.runner.progress import JobProgress
from fleet.runner.routes import RouteTable
from fleet.runner.sessions import RemoteSession, SessionOwner
from fleet.runner.tasks import JobTasks
from fleet.runner.venue_records import VenueRecords, known_identity
from fleet.scheduler import messages as m
from fleet.scheduler.messages import Assignment, Ending, VenueState
from workers.bench import UNDER_TEST
from workers.node.messages import BenchSpec, Checked, Outage, Routes, SessionSpec
from workers.settings import Venue
from workers.standin import ROLE_HEADER


class JobVenues:
    """Keeps an assignment for each role and venue of one job, and a session on each one's actor.

    What becomes of a venue is told to the scheduler through `schedule`, until `finished` is done.
    """

    def __init__(
        self,
        job: Job,
        work: Work,
        account: Account,
        actors: ActorPool,
        schedule: Callable[[m.Event], None],
        notices: Notices,
        tasks: JobTasks,
        finished: asyncio.Future[Ending],
    ) -> None:
        self.job = job
        """With its latest changes."""
        self.records = {
            role: VenueRecords(work.cell, work.manifest, role, job.serving(role, model), notices)
            for role, model in work.manifest.roles.items()
        }
        self.draws = JobDraws(job, work.cell, work.manifest, notices)
        self.assignments: dict[str, Assignment] = {}
        """Those of the model under test, by venue."""
        self._sessions: dict[Assignment, list[RemoteSession]] = {}
        """For every role: a session for each actor that the venue has had. The last is current."""
        self._routes = RouteTable(self._publish)
        self.reservations = ExitStack()
        """Of its actors, which are not idle until this is closed."""
        self._work, self._account, self._actors = work, account, actors
        self._schedule, self._notices, self._tasks = schedule, notices, tasks
        self._finished = finished
        self._venues: dict[Assignment, Venue] = {}
        self._listed: dict[tuple[str, str], Assignment] = {}
        """By role and name, less those that have been removed."""
        self._progress = JobProgress(work, account, self._sessions, self._venues)

    def __contains__(self, name: str) -> bool:
        """Whether this venue plays the model under test."""
        return (UNDER_TEST, name) in self._listed

    @property
    def latest(self) -> list[Assignment]:
        """The last assignment of each role and venue, as a venue that changed has had several."""
        return list({labelled(each): each for each in self._sessions}.values())

    @property
    def any_changed(self) -> bool:
        """Whether a venue has been refused for its identity."""
        return any(records.any_changed for records in self.records.values())

    def assign(self, names: Iterable[str]) -> list[Assignment]:
        """Make an assignment for each of these venues, and of other roles', that has none."""
        wanted = [(UNDER_TEST, name) for name in names]
        for role, records in self.records.items():
            wanted += [(role, name) for name in records.venues if role != UNDER_TEST]
        return [self._assign(*each) for each in wanted if each not in self._listed]

    def still_served(self, job: Job) -> list[str]:
        """Those of the job's venues that play here already, on the same server."""
        servers = {name: each.server for (_, name), each in self._listed.items() if not each.role}
        return [name for name, venue in job.venues.items() if servers.get(name) == venue.server]

    def change(self, job: Job) -> list[Assignment]:
        """Go on with this job's venues and keys. Returns the assignments that must end.

        A venue keeps its assignment if nothing but its cap has changed.
        """
        before, self.job = self.job, job
        for role, model in self._work.manifest.roles.items():
            self.records[role].venues = job.serving(role, model)
        return [
            self._listed.pop(key)
            for key, assignment in list(self._listed.items())
            if not self._keep(assignment, before.secrets)
        ]

    def sample(self) -> None:
        """Note each venue's pace. The runner calls this each tick."""
        self._progress.sample()

    def progress(self) -> Progress:
        return self._progress.read(self.job, (*self.assignments.values(), *self._listed.values()))

    async def check(self, assignment: Assignment) -> None:
        """Open its session if need be, and tell the scheduler whether the venue may play."""
        try:
            session = await self._ensure_session(assignment)
            if assignment.state == "out":
                await session.close()
                return
            answer = await session.check(*self._specs(assignment))
        except ActorLost as loss:
            answer = Outage(str(loss))
        if assignment.state == "out":
            return
        outage = await self._admit(assignment, answer) if isinstance(answer, Checked) else answer
        if outage:
            self._schedule(m.CheckFailed(assignment, outage.cause, outage.permanent))
        else:
            self._schedule(m.CheckPassed(assignment))
            if assignment.role and assignment.state == "up" and not self._finished.done():
                self._routes.add(assignment, session)
                self._tasks.spawn(self._watch_role(assignment, session), cancellable=True)
        alike = (each for each in self._sessions if each.role == assignment.role)
        if not any(each.is_due and each.state == "checking" for each in alike):
            self._records_of(assignment).compare_sampling()

    def session(self, assignment: Assignment) -> RemoteSession:
        """The current session of a venue that has been checked."""
        return self._sessions[assignment][-1]

    async def send_routes(self, session: RemoteSession) -> None:
        """Tell a player where the job's other roles are, if it has any."""
        if self._routes.current.sequence:
            await session.route(self._routes.current)

    def halt(self, assignment: Assignment, *, gently: bool) -> None:
        """Stop the venue's requests, for its own shards and for other players' calls."""
        if self._sessions[assignment]:
            self._routes.withdraw(assignment)
            self._tasks.spawn(self.session(assignment).halt(gently))

    def announce(self, assignment: Assignment) -> None:
        """Pass the venue's new state on, to the user and to the players that call it."""
        self._notices.announce(assignment)
        if assignment.role:
            self._routes.refresh()
        self.close_if_out(assignment)

    def lose(self, assignment: Assignment, outage: Outage) -> None:
        """Tell the scheduler that the venue has gone down."""
        if not self._finished.done():
            self._schedule(m.VenueLost(assignment, outage.cause, outage.permanent))
            if assignment.role:  # it may have been down already, and now have lost its actor too
                self._routes.refresh()

    def close(self) -> None:
        """Close every venue's session, in the job's tasks."""
        for sessions in filter(None, self._sessions.values()):
            self._tasks.spawn(sessions[-1].close())

    def close_if_out(self, assignment: Assignment) -> None:
        """Close the session of a venue that is out, so that others may use its allowance."""
        sessions = self._sessions[assignment]
        if sessions and assignment.state == "out" and not assignment.shards:
            self._tasks.spawn(sessions[-1].close())

    async def end_broken_reuse(self) -> None:
        """Record each venue that has stopped repeating itself."""
        for each, sessions in list(self._sessions.items()):
            if any(session.writer.report.reuse == "broken" for session in sessions):
                within_units = self.job.share_draws
                await self._records_of(each).end_reuse(each.venue, within_units=within_units)

    def rejects_everything(self, assignment: Assignment) -> bool:
        """Such a venue looks the fastest, and would take most of the cell from those that work."""
        sessions = self._sessions[assignment]
        return (
            not any(session.answered for session in sessions)
            and sum(session.committed["rejected"] for session in sessions) >= RAISES_TO_STOP
            and self._has_other_venue(assignment, ("up", "checking"))
        )

    def lacking_role(self) -> str:
        """What is wrong with another role that has no venue, if there is one."""
        served = {each.role for each in self._sessions if not each.cause}
        lacking = (each for each in self._sessions if each.role and each.role not in served)
        return next((f"{labelled(each)}: {each.cause}" for each in lacking), "")

    def _assign(self, role: str, name: str) -> Assignment:
        venue = self.records[role].venues[name]
        self.reservations.enter_context(self._actors.reserved(venue))
        if role == UNDER_TEST:
            assignment = Assignment(
                self.job.key, name, venue.server, self.job.cap or venue.concurrency
            )
            self.assignments[name] = assignment
        else:
            assignment = Assignment(self.job.key, name, venue.server, venue.concurrency, role)
        self._listed[role, name], self._venues[assignment] = assignment, venue
        self._sessions[assignment] = []
        return assignment

    def _keep(self, assignment: Assignment, old_secrets: Mapping[str, str]) -> bool:
        """Whether its venue is as it was, apart from the cap, which this takes up."""
        old, records = self._venues[assignment], self._records_of(assignment)
        new = records.venues.get(assignment.venue)
        if not new or new.model_copy(update={"concurrency": old.concurrency}) != old:
            return False
        if any(old_secrets.get(key) != self.job.secrets.get(key) for key in new.secret_names):
            return False
        if new.concurrency != old.concurrency:
            self._venues[assignment] = new
            self._schedule(m.CapChanged(assignment, new.concurrency))
            self._notices.send(f"{labelled(assignment)} now has a cap of {new.concurrency}.")
            self._tasks.spawn(records.note_cap(assignment))
            for session in self._sessions[assignment][-1:]:
                self._tasks.spawn(session.set_concurrency(new.concurrency), cancellable=True)
            if assignment.role:
                self._routes.refresh()
        return True

    def _records_of(self, assignment: Assignment) -> VenueRecords:
        return self.records[assignment.role or UNDER_TEST]

    async def _admit(self, assignment: Assignment, checked: Checked) -> Outage | None:
        records = self._records_of(assignment)
        role = assignment.role or UNDER_TEST
        if cause := self.draws.admit(role, assignment.venue, checked.identity, records.venues):
            records.any_changed = True
            return Outage(cause, permanent=True)
        return await records.admit(assignment, checked)

    async def _watch_role(self, assignment: Assignment, session: RemoteSession) -> None:
        outage = await session.wait_for_outage()
        self._routes.note(outage)
        if session is self.session(assignment):
            self.lose(assignment, outage)

    def _publish(self, routes: Routes) -> None:
        for assignment in (each for each in self.assignments.values() if each.shards):
            self._tasks.spawn(self.session(assignment).route(routes), cancellable=True)

    async def _ensure_session(self, assignment: Assignment) -> RemoteSession:
        """The assignment's current session, or a new one if its actor has been replaced."""
        actor, sessions = (
            await self._actors.get(self._venues[assignment]),
            self._sessions[assignment],
        )
        if not sessions or sessions[-1].actor is not actor:
            name, role = assignment.venue, assignment.role or UNDER_TEST
            owner = SessionOwner(
                on_outage=partial(self.lose, assignment),
                on_error=self._tasks.on_error,
                on_delay=lambda why: self._notices.warn_once(describe_delay(name, why), "delay"),
                has_other_venue=partial(self._has_other_venue, assignment),
            )
            writer = self._account.open(self._work.cell, name, role)
            sessions.append(RemoteSession(actor, writer, owner))
        return sessions[-1]

    def _specs(self, assignment: Assignment) -> tuple[SessionSpec, BenchSpec | None]:
        job, venue, manifest = self.job, self._venues[assignment], self._work.manifest
        name, role = assignment.venue, assignment.role or UNDER_TEST
        if manifest.rehearsal:
            venue = venue.model_copy(update={"headers": venue.headers | {ROLE_HEADER: role}})
        session = SessionSpec(
            venue,
            manifest.roles[role],
            job.secrets,
            reuse=job.reuse and self.records[role].may_reuse(name),
            budgeted=self._account.is_budgeted,
            cap=None if assignment.role else job.cap,
            known=known_identity(name, venue, job.folder, job.parent, role=role),
            for_judges=any(judge.role == role for judge in manifest.judges.values()),
            rehearsal=manifest.rehearsal,
        )
        bench = BenchSpec(
            self._work.code,
            name,
            manifest.stamp,
            manifest.run.max_calls,
            manifest.run.max_idle,
            job.share_draws,
            manifest.bench.roles,
            manifest.judges,
        )
        return session, None if assignment.role else bench

    def _has_other_venue(
        self, assignment: Assignment, states: Container[VenueState] = ("up",)
    ) -> bool:
        others = (other for other in self._sessions if other is not assignment)
        return any(other.role == assignment.role and other.state in states for other in others)
