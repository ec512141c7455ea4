"""`fleet check`: each venue from its own node, and with a cell, a canary and an estimate."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fleet.analysis import NO_MODEL, known_differences, record_of
from fleet.client.observer import Observer
from fleet.client.resolve import ask, secrets_for
from fleet.client.stage import Stage
from fleet.cluster import find_cluster
from fleet.config.venues import load_venues, venues_path
from fleet.errors import Exit, Refused
from fleet.probes import canary
from fleet.probes.canary import Canary, Estimate
from fleet.probes.sample import spread
from fleet.probes.slices import ROLL_CALL, Host, roll_call_plan, why_unfinished
from fleet.probes.slicing import Performance, hosting
from fleet.protocol import Ended, Job, Notice, Script
from fleet.store.cell import StoredCell
from fleet.store.results import PathLike, Results
from workers.client.kinds import PROBE_TOKENS
from workers.providers.validate import review, sampling_warning
from workers.settings import Identity, ModelSettings


@dataclass(frozen=True)
class VenueCheck:
    problems: list[str]
    warnings: list[str] = field(default_factory=list)
    identity: Identity | None = None
    """`None` if it gave no completion."""
    canary: Canary | None = None


@dataclass(frozen=True)
class Check:
    cell: str | None
    venues: dict[str, VenueCheck]
    estimate: Estimate | None = None
    notes: list[str] = field(default_factory=list)
    budget_spent: bool = False

    @property
    def exit_code(self) -> Exit:
        if self.budget_spent:
            return Exit.WORK_LEFT
        return Exit.AGAINST if any(v.problems for v in self.venues.values()) else Exit.DONE

    def to_json(self) -> dict[str, Any]:
        plain = asdict(self)
        for venue in plain["venues"].values():
            venue["passed"] = not venue["problems"]
        return plain | {"passed": self.exit_code == Exit.DONE}


def check(
    cell: PathLike | None = None,
    *,
    venues: PathLike | None = None,
    results: PathLike | None = None,
    rehearse: bool = False,
    observer: Observer | None = None,
) -> Check:
    """Check a cell's venues with a canary of its conversations, or every venue without one."""
    observer = observer or Observer()
    if cell is None:
        if rehearse:
            raise Refused("--rehearse needs a CELL, whose bench supplies the stand-in.")
        return _check_lab(venues_path(venues), observer)
    folder = Results.at(results)
    asked = ask(cell, folder, venues, rehearse)
    with hosting(asked, folder, "check", observer) as (host, performance):
        return _check_cell(host.impatient(), performance)


def _check_lab(path: Path, observer: Observer) -> Check:
    lab = load_venues(path)
    found, jobs = {}, {}
    with tempfile.TemporaryDirectory(prefix="fleet-check-") as scratch:
        for name, venue in lab.venues.items():
            model = ModelSettings(name=venue.model, max_tokens=PROBE_TOKENS)
            reviewed, plan = review(venue, model), roll_call_plan(model)
            found[name] = VenueCheck(reviewed.refusals, reviewed.warnings)
            if not reviewed.refusals:
                holder, only = StoredCell(Path(scratch, path.name)), {name: venue}
                template = Job(holder.folder, only, secrets_for(only), needs_venue_now=True)
                jobs[name] = Host(holder, plan, template).job(ROLL_CALL, name, plan.cases)
        with Stage(find_cluster(lab.cluster.address)) as stage:
            answers, _ = _play(jobs, Performance(path.name, stage, observer))
    for name, answer in answers.items():
        found[name] = replace(answer, warnings=[*found[name].warnings, *answer.warnings])
    return Check(None, found)


def _check_cell(host: Host, performance: Performance) -> Check:
    manifest, cases = host.plan.manifest, spread(host.plan.cases, canary.SIZE)
    jobs = {
        name: host.job("check", name, cases, fresh=True, held_to=record_of(host.cell, name))
        for name in host.venues
    }
    found, endings = _play(jobs, performance)
    canaries = {
        name: canary.read_canary(StoredCell(job.folder), host.venues[name])
        for name, job in jobs.items()
        if found[name].identity
    }
    for name, own in canaries.items():
        found[name].problems.extend(canary.problems(name, canaries, manifest))
        found[name].warnings.extend(canary.warnings(own))
        found[name] = replace(found[name], canary=own)
    estimate = canary.estimate(manifest, canaries, host.venues)
    notes = list(_notes(host, found, estimate))
    spent = any(ended.ending == "budget" for ended in endings.values())
    return Check(host.cell.name, found, estimate, notes, spent)


def _play(
    jobs: Mapping[str, Job], performance: Performance
) -> tuple[dict[str, VenueCheck], dict[str, Ended]]:
    """What the runner says of a venue goes into its result, so that it is said once."""

    def script(job: Job) -> Script[Ended]:
        return (yield job)

    heard: dict[str, list[Notice]] = defaultdict(list)
    listening = replace(performance, listener=lambda notice: heard[notice.key].append(notice))
    endings = listening.play({name: script(job) for name, job in jobs.items()})
    found = {}
    for name, ended in endings.items():
        said = [n.text.removeprefix(f"{name}: ") for n in heard[ended.key] if n.kind == "warning"]
        stored = StoredCell(jobs[name].folder)
        admitted = ended.ending not in ("unreachable", "changed") and record_of(stored, name)
        problems = list(filter(None, [why_unfinished(ended)]))
        found[name] = VenueCheck(problems, said, admitted.identity if admitted else None)
    return found, endings


def _notes(host: Host, found: Mapping[str, VenueCheck], estimate: Estimate | None) -> Iterator[str]:
    manifest = host.plan.manifest
    if manifest.rehearsal:
        yield NO_MODEL
    answered = {name: (host.venues[name], v.identity) for name, v in found.items() if v.identity}
    yield from filter(None, [sampling_warning(manifest.model, answered)])
    yield from (f"{text}." for text in known_differences(host.cell, list(host.venues)))
    budget = manifest.run.budget_usd
    if estimate and budget is not None and estimate.cost_usd > budget:
        yield f"The estimate is above budget_usd = {budget}, so the cell may stop short."
