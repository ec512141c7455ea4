"""`fleet check`: each venue from its own node, and with a cell, a canary and an estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fleet.analysis import REHEARSAL_CAVEAT, known_parity_differences, venue_record
from fleet.client.observer import Observer
from fleet.client.resolve import resolve, secrets_for
from fleet.client.runner_client import RunnerClient
from fleet.client.sources import choose_sources
from fleet.cluster import find_cluster
from fleet.config.venues import load_venues, venues_path
from fleet.errors import Exit, Refused
from fleet.probes import canary
from fleet.probes.canary import Canary, Estimate
from fleet.probes.played import TOOL_TURN, TOOLS, Played
from fleet.probes.probing import Prober, probing
from fleet.probes.savings import dry_run
from fleet.probes.slices import SliceStore, spread
from fleet.probes.tool_turn import try_tool_turn
from fleet.protocol import Ended, IdentityProbe, Notice, Task
from fleet.store.cell import StoredCell
from fleet.store.results import PathLike, Results
from workers.providers.validate import sampling_warning, validate
from workers.settings import Identity, ModelSettings

TOKENS_WITHOUT_CELL = 16


@dataclass(frozen=True)
class VenueCheck:
    """What the check found of one venue. It passed if there are no `problems`."""

    problems: list[str]
    warnings: list[str] = field(default_factory=list)
    identity: Identity | None = None
    """`None` if it gave no completion."""
    canary: Canary | None = None
    tried: list[str] = field(default_factory=list)
    """What it was seen to take beyond one plain question, such as tools or a schema."""


@dataclass(frozen=True)
class Check:
    """The result of `fleet check`, for one cell or with none for every venue."""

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
    sources: PathLike | Sequence[PathLike] = (),
    observer: Observer | None = None,
) -> Check:
    """Check a cell's venues with a canary of its conversations, or every venue without one.

    The estimate allows for the replies of `sources`, which replaces the cell's `[run] from`.
    """
    observer = observer or Observer()
    if cell is None:
        if rehearse:
            raise Refused("--rehearse needs a CELL, whose bench supplies the stand-in.")
        if sources:
            raise Refused("--from needs a CELL, which would take the replies.")
        return _check_lab(venues_path(venues), observer)
    folder = Results.at(results)
    resolved = resolve(cell, folder, venues, rehearse)
    try:
        chosen = choose_sources(resolved, [resolved], folder, sources)
    except Refused as refusal:  # a lab checks its cells before it has played any
        resolved.warnings.append(f"the estimate allows for no source. {refusal}")
        chosen = []
    stored = [StoredCell(folder.folder / source.folder) for source in chosen]
    with probing(resolved, folder, "check", observer) as (slices, prober):
        return _check_cell(slices, prober, stored)


def _check_lab(path: Path, observer: Observer) -> Check:
    lab = load_venues(path)
    found, probes = {}, {}
    for name, venue in lab.venues.items():
        model = ModelSettings(name=venue.model, max_tokens=TOKENS_WITHOUT_CELL)
        validation = validate(venue, model)
        found[name] = VenueCheck(validation.refusals, validation.warnings)
        if not validation.refusals:
            secrets = secrets_for({name: venue})
            probes[name] = IdentityProbe(name=name, venue=venue, model=model, secrets=secrets)
    with RunnerClient(find_cluster(lab.cluster.address)) as client:
        answers, _ = _play(probes, Prober(path.name, client, observer))
    for name, answer in answers.items():
        found[name] = replace(answer, warnings=[*found[name].warnings, *answer.warnings])
    return Check(None, found)


def _check_cell(slices: SliceStore, prober: Prober, sources: Sequence[StoredCell]) -> Check:
    manifest, cases = slices.plan.manifest, spread(slices.plan.cases, canary.SIZE)
    jobs = {
        name: slices.job(
            "check", name, cases, fresh=True, expected=venue_record(slices.cell, name), patience=0
        )
        for name in slices.venues
    }
    found, endings = _play(jobs, prober)
    played = {
        n: Played.read(StoredCell(job.folder)) for n, job in jobs.items() if found[n].identity
    }
    canaries = {name: canary.totals(own, slices.venues[name]) for name, own in played.items()}
    for name, own in canaries.items():
        found[name].problems.extend(canary.problems(name, canaries, manifest))
        found[name].warnings.extend(canary.warnings(own, played[name]))
        found[name] = replace(found[name], canary=own, tried=played[name].tried)
    untried = [
        name
        for name, own in played.items()
        if TOOLS in own.tried and TOOL_TURN not in own.tried and not found[name].problems
    ]
    # A stand-in answers only its own bench's questions.
    turns = {} if manifest.rehearsal else try_tool_turn(slices, prober, untried)
    for name, turn in turns.items():
        found[name].problems.extend(filter(None, [turn.problem]))
        found[name].warnings.extend(filter(None, [turn.warning]))
        if turn.called and not turn.fault:
            found[name].tried.append(TOOL_TURN)
    estimate = canary.estimate(manifest, canaries, slices.venues, dry_run(slices.plan, sources))
    notes = list(_notes(slices, found, estimate))
    spent = any(ended.ending == "budget" for ended in endings.values())
    spent |= any(turn.budget_spent for turn in turns.values())
    return Check(slices.cell.name, found, estimate, notes, spent)


def _play(
    tasks: Mapping[str, Task], prober: Prober
) -> tuple[dict[str, VenueCheck], dict[str, Ended]]:
    """What the runner says of a venue goes into its result, so that it is said once."""
    heard: dict[str, list[Notice]] = defaultdict(list)
    endings = prober.play(tasks, on_notice=lambda notice: heard[notice.key].append(notice))
    found = {}
    for name, ended in endings.items():
        said = [n.text.removeprefix(f"{name}: ") for n in heard[ended.key] if n.kind == "warning"]
        problems = [ended.problem] if ended.problem else []
        found[name] = VenueCheck(problems, said, ended.identities.get(name))
    return found, endings


def _notes(
    slices: SliceStore, found: Mapping[str, VenueCheck], estimate: Estimate | None
) -> Iterator[str]:
    manifest, venues = slices.plan.manifest, slices.venues
    if manifest.rehearsal:
        yield REHEARSAL_CAVEAT
    answered = {name: (venues[name], v.identity) for name, v in found.items() if v.identity}
    yield from filter(None, [sampling_warning(manifest.model, answered)])
    yield from (f"{text}." for text in known_parity_differences(slices.cell, list(venues)))
    budget = manifest.run.budget_usd
    if estimate and budget is not None and estimate.cost_usd > budget:
        yield f"The estimate is above budget_usd = {budget}, so the cell may stop short."
