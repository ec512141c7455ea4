"""A cell as the holder of slices: it stores them, and makes jobs of them."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from fleet.analysis import FIRST, record_of
from fleet.plan.cell import Plan
from fleet.probes import silent
from fleet.probes.sample import among, ids
from fleet.protocol import Ended, Job, Script
from fleet.store import locks
from fleet.store.cases import describe, tabulate
from fleet.store.cell import StoredCell
from fleet.store.manifest import BenchRecord, Manifest, QueueEntry, VenueRecord, changes
from workers.settings import ModelSettings, Venue

ROLL_CALL = "roll-call"


@dataclass(frozen=True)
class Host:
    cell: StoredCell
    plan: Plan
    template: Job
    """What its slices' jobs have in common. Its first venue is the reference."""
    asked_at: float = field(default_factory=time.time)
    """Marks the slices of one command."""

    @property
    def venues(self) -> Mapping[str, Venue]:
        return self.template.venues

    def impatient(self) -> Host:
        """Its slices end as soon as their venue is lost."""
        manifest = self.plan.manifest
        hurried = manifest.model_copy(
            update={"run": manifest.run.model_copy(update={"patience": 0})}
        )
        return replace(self, plan=replace(self.plan, manifest=hurried))

    def job(
        self,
        name: str,
        venue: str,
        cases: pa.Table,
        *,
        fresh: bool = False,
        held_to: VenueRecord | None = None,
    ) -> Job:
        """Store the slice, and return a job for those of `cases` that it lacks.

        `fresh` sets aside what it has, as `--redo` does, so that its ledger stays whole. With
        `held_to`, the runner refuses a venue that has another identity.
        """
        stored = self.cell.slice(name, venue)
        asked = self.plan.manifest.model_copy(
            update={
                "name": f"{self.cell.name} ({name} on {venue})",
                "run": self.plan.manifest.run.model_copy(update={"venues": list(self.venues)}),
            }
        )
        # The runner of a command that was killed may still be committing.
        with locks.held(stored.lock_path("writer")):
            if not stored.exists():
                StoredCell.create(stored.folder, _blank(asked, cases), cases, self.plan.files)
            with stored.editing() as manifest:
                self._restock(stored, manifest, asked, cases, fresh=fresh)
                if held_to:
                    manifest.venues.setdefault(venue, held_to)
        only = {venue: self.venues[venue]}
        return replace(self.template, folder=stored.folder, venues=only, limit=len(cases))

    def first_play(
        self,
        venue: str,
        cases: pa.Table,
        *,
        fresh: bool = False,
        held_to: VenueRecord | None = None,
    ) -> Script[tuple[Ended, list[str]]]:
        """Bring a venue's parity slice up to date. Returns how that ended, and what had changed."""
        changed: list[str] = []
        if not fresh and (was := record_of(self.cell.slice(FIRST, venue), venue)):
            roll_call = replace(self, plan=silent_plan(self.plan.manifest))
            ended = yield roll_call.job(
                ROLL_CALL, venue, roll_call.plan.cases, fresh=True, held_to=held_to
            )
            now = record_of(self.cell.slice(ROLL_CALL, venue), venue)
            if ended.ending != "done" or not now:
                return ended, changed
            changed += changes(_facts(was), _facts(now))
        job = self.job(FIRST, venue, cases, fresh=fresh or bool(changed), held_to=held_to)
        return (yield job), changed

    def _restock(
        self, stored: StoredCell, manifest: Manifest, asked: Manifest, cases: pa.Table, fresh: bool
    ) -> None:
        """The cases that are wanted now go first. Those that it has played before stay behind."""
        rows = stored.scan().read(["case_id", "generation"]).to_pydict()
        if fresh:
            raised = {case: manifest.generation(case, 0) + 1 for case in rows["case_id"]}
            manifest.generations, manifest.venues = {0: raised}, {}
            manifest.created_at = time.time()
        played = zip(rows["case_id"], rows["generation"], strict=True)
        counting = {case for case, number in played if number == manifest.generation(case, 0)}
        held = pa.concat_tables([cases, among(self.plan.cases, counting - set(ids(cases)))])
        stored.write_inputs(held, {} if manifest.bench == asked.bench else self.plan.files)
        manifest.cases, manifest.bench, manifest.run = describe(held), asked.bench, asked.run
        manifest.order = QueueEntry(queued_at=self.asked_at)


def silent_plan(like: Manifest) -> Plan:
    """A plan with the same model and settings, which shows only whether a venue is let in."""
    plan = roll_call_plan(like.model)
    kept = {"run": like.run, "rehearsal": like.rehearsal}
    return replace(plan, manifest=plan.manifest.model_copy(update=kept))


def roll_call_plan(model: ModelSettings) -> Plan:
    source, cases = Path(silent.__file__).read_bytes(), tabulate(silent.Silent().cases())
    files = {"silent.py": hashlib.sha256(source).hexdigest()}
    bench = BenchRecord(name=ROLL_CALL, entry="silent:Silent", instrument=files)
    manifest = Manifest(name=ROLL_CALL, bench=bench, model=model, cases=describe(cases))
    return Plan(manifest, cases, {"silent.py": source})


def played_again(venue: str, changed: list[str]) -> str:
    return f"{venue} had changed, so it played its slice again ({'; '.join(changed)})."


def why_unfinished(ended: Ended) -> str | None:
    """Why a job on one venue did not reach its end, if it did not."""
    if ended.ending == "done":
        return None
    return (ended.why or next(iter(ended.troubles.values()), f"it was {ended.ending}")).rstrip(".")


def _blank(cell: Manifest, cases: pa.Table) -> Manifest:
    kept = ("name", "id", "rehearsal", "bench", "params", "default_params", "model", "run")
    return Manifest(cases=describe(cases), **{key: getattr(cell, key) for key in kept})


def _facts(record: VenueRecord) -> dict[str, object]:
    """The cap is among them, as batching can change an answer."""
    return record.identity | record.model_dump(include={"node", "image_digest", "concurrency"})
