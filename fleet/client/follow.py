"""Play locked cells to their ends: pass on the runner's notices, and record how each ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from fleet.analysis import (
    Counts,
    check_rules,
    counts,
    digest_for_tables,
    known_parity_differences,
    measure_problems,
    record_firings,
)
from fleet.client import queue
from fleet.client.advice import cell_command
from fleet.client.cell_lock import CellLock
from fleet.client.ending import Conclusion, conclude, conclude_unreadable
from fleet.client.notify import Event, notify
from fleet.client.observer import Observer
from fleet.client.rehearsal import stand_ins
from fleet.client.resolve import secrets_for
from fleet.client.runner_client import RunnerClient
from fleet.client.watch import unchecked_cases
from fleet.errors import Exit, FleetError, Refused
from fleet.plan.draws import unit_reuse_would_save
from fleet.plan.work import Work
from fleet.protocol import Ended, Job, Notice
from fleet.store.log import cell_log
from fleet.store.manifest import Firing
from workers.settings import Venue

WORTH_SAVING = 0.25


def follow(
    locks: Sequence[CellLock],
    observer: Observer,
    *,
    foreground: bool,
    metrics: tuple[str, int] | None = None,
) -> list[Conclusion]:
    """Play the cells, and release each lock. Those of one cluster go into its queue together."""
    runs = [_CellRun(lock, observer, foreground) for lock in locks]
    interrupted = False
    for cluster in dict.fromkeys(lock.cluster for lock in locks):
        together = [run for run in runs if run.lock.cluster == cluster]
        with RunnerClient(cluster, metrics) as client:
            client.interrupted = interrupted
            _play(client, [run for run in together if run.begin()], observer)
            interrupted = client.interrupted
    return [run.conclusion for run in runs if run.conclusion]


def _play(client: RunnerClient, runs: Sequence[_CellRun], observer: Observer) -> None:
    real = {run.lock.cell: run.lock.venues | run.lock.role_venues for run in runs}
    rehearsals = {run.lock.cell: real[run.lock.cell] for run in runs if run.is_rehearsal}
    if rehearsals and not client.interrupted:
        client.start()  # beside the stand-in, which takes half a second
    with stand_ins(rehearsals) as rehearsed:
        jobs = [run.job(rehearsed.get(run.lock.cell, real[run.lock.cell])) for run in runs]
        by_key = {job.key: run for job, run in zip(jobs, runs, strict=True)}
        _dispatch(client, jobs, by_key, observer)


def _dispatch(
    client: RunnerClient, jobs: Sequence[Job], runs: Mapping[str, _CellRun], observer: Observer
) -> None:
    for event in client.play(jobs):
        match event:
            case Notice():
                runs[event.key].on_notice(event)
            case Ended():
                runs[event.key].end(event)
            case None:
                observer.progress(list(client.progress.values()))
                for key, progress in client.progress.items():
                    if progress.committed and key in runs:
                        runs[key].try_measures()


class _CellRun:
    """One cell's run, as the command that locked it sees it.

    A cell whose folder is deleted or damaged meanwhile ends alone: no method raises for that.
    """

    def __init__(self, lock: CellLock, observer: Observer, foreground: bool) -> None:
        self.lock = lock
        self.conclusion: Conclusion | None = None
        self.stopped_by_rule = False
        self._cell = lock.cell
        self._observer = observer
        self._manifest = lock.manifest
        self.is_rehearsal = self._manifest.rehearsal
        self._require_parity = self._manifest.run.require_parity and len(lock.venues) > 1
        self._reuse = "off" if self._manifest.order.no_reuse else self._manifest.run.reuse
        self._log = cell_log(lock.cell)
        self._fail_fast = foreground and lock.first
        self._measures_untried = lock.first

    def begin(self) -> bool:
        """Whether there is work to play. If not, the run ends now, which spares a start of Ray."""
        try:
            if not (ended := self._ended_already()):
                self._warn_of_parity(self._require_parity)
                return True
        except (FleetError, OSError) as error:
            is_refused = isinstance(error, Refused) and self._cell.exists()
            self._end_unreadable(error, Exit.REFUSED if is_refused else Exit.WORK_LEFT)
        else:
            self.end(ended)
        return False

    def job(self, venues: dict[str, Venue]) -> Job:
        """`venues` has those of every role, or their stand-ins."""
        manifest = self._manifest
        return Job(
            folder=self._cell.folder,
            venues={name: venues[name] for name in self.lock.venues},
            role_venues={name: venues[name] for name in self.lock.role_venues},
            secrets=secrets_for(venues),
            rank=manifest.order.queued_at,
            limit=manifest.order.limit,
            reuse=self._reuse != "off",
            share_draws=self._reuse == "unit",
            fail_fast=self._fail_fast,
            require_parity=self._require_parity,
        )

    def on_notice(self, notice: Notice) -> None:
        self._observer.notice(self._manifest.name, notice.text, warning=notice.is_warning)
        if notice.kind == "venue_lost":
            self._notify("venue_lost", notice.text, venue=notice.venue)
        elif notice.firing:
            self._on_firing(notice.firing)

    def try_measures(self) -> None:
        """Warn, once, of measures that the first shards cannot give, long before the end."""
        if self._measures_untried:
            self._measures_untried = False
            with suppress(FleetError, OSError):  # the table will say why
                for name, problem in measure_problems(self._cell).items():
                    self._warn(
                        f"the measure {name} has no rate so far: {problem}. "
                        "Unless a later conversation will give that fact, mend the bench."
                    )

    def end(self, ended: Ended) -> None:
        """Record the ending in the manifest and the queue, report it, and release the lock."""
        try:
            conclusion, found = self._conclude(ended)
        except (FleetError, OSError) as error:
            self._end_unreadable(error, Exit.WORK_LEFT)
        else:
            self._record(conclusion, found)

    def _end_unreadable(self, error: FleetError | OSError, exit_code: Exit) -> None:
        nothing = Counts(self._manifest.planned, 0, 0, 0)
        self._record(conclude_unreadable(self._cell, error, exit_code), nothing)

    def _conclude(self, ended: Ended) -> tuple[Conclusion, Counts]:
        cell = self._cell
        if ended.ending == "done":
            digest_for_tables(cell)
            self._check_rules()
            self._suggest_unit_reuse()
            if self.stopped_by_rule:
                ended = ended.model_copy(update={"ending": "stopped"})
        found = counts(cell)
        return conclude(cell, ended, found, self._fail_fast), found

    def _record(self, conclusion: Conclusion, found: Counts) -> None:
        cell, self.conclusion = self._cell, conclusion
        self._log.info(conclusion.message)
        # On a full disk the entry stays open, which is what it should be.
        with suppress(FleetError, OSError), cell.editing() as manifest:
            if manifest.order.state != "cancelled":
                manifest.order.state = conclusion.state
            manifest.order.ended = conclusion.message
        if conclusion.exit_code != Exit.REFUSED:
            warning = conclusion.exit_code != Exit.DONE
            self._observer.notice(cell.name, conclusion.message, warning=warning)
        outcome = {"state": conclusion.state, "exit_code": conclusion.exit_code}
        self._notify("ended", conclusion.message, **outcome, **vars(found))
        if conclusion.exit_code == Exit.REFUSED:
            self.lock.discard_if_unused()
        if conclusion.state != "open" or not cell.exists():
            queue.dequeue(cell)
        self.lock.release()

    def _ended_already(self) -> Ended | None:
        if not self._cell.has_shards():
            return None
        work, key = Work(self._cell, self._manifest.order.limit), str(self._cell.folder)
        for warning in work.warnings:
            self._warn(warning)
        if fault := work.bench_fault():
            return Ended(key=key, ending="bench", why=fault)
        return None if work.pending() else Ended(key=key, ending="done")

    def _warn_of_parity(self, enforced: bool) -> None:
        venues = self.lock.venues
        gone = sorted(self._manifest.venues.keys() - venues.keys())
        if gone and self._manifest.run.require_parity:
            compare = cell_command("parity", self._cell, f"--against={self._cell.name}")
            self._warn(
                f"require_parity cannot compare with {', '.join(gone)}, which played here before. "
                f"{compare} compares with what was played."
            )
        for difference in () if enforced else known_parity_differences(self._cell, list(venues)):
            self._warn(f"{difference}, and both will play. require_parity = true prevents that.")

    def _suggest_unit_reuse(self) -> None:
        saved = unit_reuse_would_save(self._cell) if self._reuse == "verified" else 0.0
        if saved >= WORTH_SAVING:
            self._observer.notice(
                self._manifest.name,
                f'reuse = "unit" in [run] would have saved about {saved:.0%} of its requests, on '
                "any server. The manual's page on asking less says when that is sound.",
            )

    def _check_rules(self) -> None:
        firings, problems = check_rules(self._cell)
        record_firings(self._cell, firings)
        for problem in problems:
            self._warn(problem)
        for firing in firings:
            self._warn(firing.news)
            self._on_firing(firing)
        for warning in unchecked_cases(self._cell, ended=True):
            self._warn(warning)

    def _on_firing(self, firing: Firing) -> None:
        self.stopped_by_rule |= firing.action == "stop"
        self._notify("rule_fired", firing.news, **firing.model_dump(exclude={"shards"}))

    def _notify(self, event: Event, message: str, **details: object) -> None:
        if problem := notify(self._manifest, event, message, **details):
            self._warn(problem)

    def _warn(self, text: str) -> None:
        self._log.warning(text)
        self._observer.notice(self._manifest.name, text, warning=True)
