"""Play locked cells to their ends: pass on the runner's notices, and record how each ended."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from fleet.analysis import (
    counts,
    digest_for_tables,
    fire_rules,
    known_parity_differences,
    measure_problems,
)
from fleet.client import queue
from fleet.client.cell_lock import CellLock
from fleet.client.ending import Conclusion, conclude
from fleet.client.notify import Event, notify
from fleet.client.observer import Observer
from fleet.client.rehearsal import stand_ins
from fleet.client.resolve import secrets_for
from fleet.client.runner_client import RunnerClient
from fleet.errors import Exit, FleetError
from fleet.plan.work import Work
from fleet.protocol import Ended, Job, Notice
from fleet.store.log import cell_log
from fleet.store.manifest import Firing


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
        with RunnerClient(cluster, metrics) as client, ExitStack() as servers:
            client.interrupted = interrupted
            jobs = {run: job for run in together if (job := run.prepare(servers))}
            _play(client, jobs, observer)
            interrupted = client.interrupted
    return [run.conclusion for run in runs if run.conclusion]


def _play(client: RunnerClient, jobs: dict[_CellRun, Job], observer: Observer) -> None:
    runs = {job.key: run for run, job in jobs.items()}
    for event in client.play(list(jobs.values())):
        match event:
            case Notice():
                runs[event.key].hear(event)
                if runs[event.key].stopped_by_rule:  # the runner stops it, but may die first
                    client.stop(event.key, "stopped")
            case Ended():
                runs[event.key].end(event)
            case None:
                observer.progress(list(client.progress.values()))
                for key, progress in client.progress.items():
                    if progress.committed and key in runs:
                        runs[key].try_measures()


class _CellRun:
    """One cell's run, as the command that locked it sees it."""

    def __init__(self, lock: CellLock, observer: Observer, foreground: bool) -> None:
        self.lock = lock
        self.conclusion: Conclusion | None = None
        self.stopped_by_rule = False
        self._cell = lock.cell
        self._observer = observer
        self._manifest = lock.cell.manifest()
        self._log = cell_log(lock.cell)
        self._needs_venue_now = foreground and lock.first
        self._measures_untried = lock.first

    def prepare(self, servers: ExitStack) -> Job | None:
        """The job to play. With nothing to play, the run ends now, which spares a start of Ray."""
        manifest, venues = self._manifest, self.lock.venues
        if ended := self._ended_already():
            self.end(ended)
            return None
        require_parity = manifest.run.require_parity and len(venues) > 1
        self._warn_of_parity(require_parity)
        if manifest.rehearsal:
            venues = servers.enter_context(stand_ins(self._cell, venues))
        return Job(
            folder=self._cell.folder,
            venues=venues,
            secrets=secrets_for(venues),
            rank=manifest.order.queued_at,
            limit=manifest.order.limit,
            reuse=manifest.run.reuse == "verified" and not manifest.order.no_reuse,
            needs_venue_now=self._needs_venue_now,
            require_parity=require_parity,
        )

    def hear(self, notice: Notice) -> None:
        self._observer.notice(self._manifest.name, notice.text, warning=notice.is_warning)
        if notice.kind == "venue_lost":
            self._notify("venue_lost", notice.text, venue=notice.venue)
        elif notice.firing:
            self._on_firing(notice.firing)

    def try_measures(self) -> None:
        """Warn, once, of measures that the first shards cannot give, long before the end."""
        if self._measures_untried:
            self._measures_untried = False
            with suppress(FleetError):  # the table will say why
                for name, problem in measure_problems(self._cell).items():
                    self._warn(
                        f"the measure {name} has no rate so far: {problem}. "
                        "Unless a later conversation will give that fact, mend the bench."
                    )

    def end(self, ended: Ended) -> None:
        """Record the ending in the manifest and the queue, tell of it, and release the lock."""
        cell = self._cell
        if ended.ending == "done":
            digest_for_tables(cell)
            self._check_rules()
            if self.stopped_by_rule:
                ended = ended.model_copy(update={"ending": "stopped"})
        found = counts(cell)
        self.conclusion = conclusion = conclude(cell, ended, found, self._needs_venue_now)
        self._log.info(conclusion.message)
        # On a full disk the entry stays open, which is what it should be.
        with suppress(OSError), cell.editing() as manifest:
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
        name, venues = self._cell.name, self.lock.venues
        gone = sorted(self._manifest.venues.keys() - venues.keys())
        if gone and self._manifest.run.require_parity:
            self._warn(
                f"require_parity cannot compare with {', '.join(gone)}, which played here before. "
                f"`fleet parity {name} --against {name}` compares with what was played."
            )
        for difference in () if enforced else known_parity_differences(self._cell, list(venues)):
            self._warn(f"{difference}, and both will play. require_parity = true prevents that.")

    def _check_rules(self) -> None:
        firings, problems = fire_rules(self._cell)
        for problem in problems:
            self._warn(problem)
        for firing in firings:
            self._warn(firing.news)
            self._on_firing(firing)

    def _on_firing(self, firing: Firing) -> None:
        self.stopped_by_rule |= firing.action == "stop"
        self._notify("rule_fired", firing.news, **firing.model_dump(exclude={"shards"}))

    def _notify(self, event: Event, message: str, **details: object) -> None:
        if problem := notify(self._manifest, event, message, **details):
            self._warn(problem)

    def _warn(self, text: str) -> None:
        self._log.warning(text)
        self._observer.notice(self._manifest.name, text, warning=True)
