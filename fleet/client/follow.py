"""See owned cells through a runner: report on them, watch their rules and close their orders."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from fleet.analysis import counts, digest_for_tables, known_differences, measure_problems
from fleet.client import queue
from fleet.client.admission import Admission
from fleet.client.cell_lock import CellLock
from fleet.client.ending import Conclusion, judge
from fleet.client.notify import Event, notify
from fleet.client.observer import Observer
from fleet.client.rehearsal import stand_ins
from fleet.client.resolve import secrets_for
from fleet.client.stage import Stage
from fleet.client.watch import Watch
from fleet.errors import Exit, FleetError
from fleet.plan.work import Work
from fleet.protocol import Ended, Job, Notice, Progress
from fleet.store.log import cell_log


def follow(
    tickets: Sequence[CellLock],
    observer: Observer,
    *,
    foreground: bool,
    metrics: tuple[str, int] | None = None,
) -> list[Conclusion]:
    """Play the cells to their ends. Those of one cluster go into its queue together."""
    runs = [_Run(ticket, observer, foreground) for ticket in tickets]
    interrupted = False
    for cluster in dict.fromkeys(ticket.cluster for ticket in tickets):
        together = [run for run in runs if run.ticket.cluster == cluster]
        if interrupted:
            for run in together:
                run.end(Ended(run.job.key, "interrupted"))
            continue
        with Stage(cluster, metrics) as stage, ExitStack() as servers:
            for run in together:
                run.get_ready(servers)
            _play([run for run in together if not run.conclusion], stage, observer)
            interrupted = stage.interrupted
    return [run.conclusion for run in runs if run.conclusion]


def _play(runs: Sequence[_Run], stage: Stage, observer: Observer) -> None:
    for run in runs:
        run.begin(stage)
    for seen in stage.moments():
        observer.progress(list(seen.values()))
        for run in runs:
            run.look(stage, seen.get(run.job.key))


class _Run:
    """One cell, from its owner's side."""

    def __init__(self, ticket: CellLock, observer: Observer, foreground: bool) -> None:
        cell = ticket.cell
        self.ticket = ticket
        self.conclusion: Conclusion | None = None
        self._observer = observer
        self._manifest = manifest = cell.manifest()
        self._log = cell_log(cell)
        self._watch = Watch(cell, manifest)
        self._stopped = False
        self._measures_untried = ticket.first
        self._admission: Admission | None = None
        self._first = foreground and ticket.first
        self.job = Job(
            cell.folder,
            ticket.venues,
            secrets={} if manifest.rehearsal else secrets_for(ticket.venues),
            rank=manifest.order.queued_at,
            limit=manifest.order.limit,
            reuse=manifest.run.reuse == "verified" and not manifest.order.no_reuse,
            needs_venue_now=self._first,
        )

    def get_ready(self, servers: ExitStack) -> None:
        """End at once if nothing is pending, which spares a start of Ray."""
        cell = self.ticket.cell
        if cell.has_shards():
            work = Work(self.job)
            for warning in work.warnings:
                self._warn(warning)
            if fault := work.bench_fault():
                return self.end(Ended(self.job.key, "bench", fault))
            if not work.pending():
                return self.end(Ended(self.job.key, "done"))
        if self._manifest.rehearsal:
            venues = servers.enter_context(stand_ins(cell, self.ticket.venues))
            self.job = replace(self.job, venues=venues)
        return None

    def begin(self, stage: Stage) -> None:
        required = self._manifest.run.require_parity
        if required and (gone := sorted(self._manifest.venues.keys() - self.job.venues.keys())):
            name = self.ticket.cell.name
            self._warn(
                f"require_parity cannot compare with {', '.join(gone)}, which played here before. "
                f"`fleet parity {name} --against {name}` compares with what was played."
            )
        if required and len(self.job.venues) > 1:
            self._admission = Admission(self.job, stage, self.hear, self.end)
            self._admission.begin()
            return
        for difference in known_differences(self.ticket.cell, list(self.job.venues)):
            self._warn(f"{difference}, and both will play. require_parity = true prevents that.")
        stage.cast(self.job, self.hear, self.end)

    def hear(self, notice: Notice) -> None:
        self._observer.notice(self._manifest.name, notice.text, warning=notice.kind != "info")
        if notice.kind == "venue_lost":
            self._notify("venue_lost", notice.text, venue=notice.venue)

    def look(self, stage: Stage, progress: Progress | None) -> None:
        if self._admission:
            self._admission.look()
        if self._measures_untried and progress and progress.committed:
            self._try_measures()
        if progress and self._watch.is_due(progress.committed):
            self._check_rules()
        if self._stopped:
            stage.withdraw(self.job.key, "stopped")

    def end(self, ended: Ended) -> None:
        cell = self.ticket.cell
        if ended.ending == "done":
            digest_for_tables(cell)
            self._check_rules()
            ended = replace(ended, ending="stopped") if self._stopped else ended
        found = counts(cell)
        self.conclusion = conclusion = judge(cell, ended, found, first=self._first)
        self._log.info(conclusion.message)
        # On a full disk the order stays open, which is what it should be.
        with suppress(OSError), cell.editing() as manifest:
            if manifest.order.state != "cancelled":
                manifest.order.state = conclusion.state
            manifest.order.ended = conclusion.message
        if conclusion.exit_code != Exit.REFUSED:
            warning = conclusion.exit_code != Exit.DONE
            self._observer.notice(cell.name, conclusion.message, warning=warning)
        self._notify(
            "ended",
            conclusion.message,
            state=conclusion.state,
            exit_code=conclusion.exit_code,
            **vars(found),
        )
        if conclusion.exit_code == Exit.REFUSED:
            self.ticket.discard_if_unused()
        if conclusion.state != "open" or not cell.exists():
            queue.dequeue(cell)
        self.ticket.release()

    def _try_measures(self) -> None:
        """Only a scored shard shows which facts there are, and a slip should not cost the night."""
        self._measures_untried = False
        with suppress(FleetError):  # the table will say why
            for name, problem in measure_problems(self.ticket.cell).items():
                self._warn(
                    f"the measure {name} has no rate so far: {problem}. "
                    "Unless a later conversation will give that fact, mend the bench."
                )

    def _check_rules(self) -> None:
        for firing in self._watch.check(self._warn):
            self._stopped |= firing.action == "stop"
            self._warn(news := f"a watch rule fired: {firing}.")
            self._notify("rule_fired", news, **firing.model_dump(exclude={"shards"}))

    def _notify(self, event: Event, message: str, **details: object) -> None:
        if problem := notify(self._manifest, event, message, **details):
            self._warn(problem)

    def _warn(self, text: str) -> None:
        self._log.warning(text)
        self._observer.notice(self._manifest.name, text, warning=True)
