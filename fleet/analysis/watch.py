"""A cell's `[[run.watch]]` rules, checked against what it has scored so far."""

from __future__ import annotations

from dataclasses import dataclass

from fleet.analysis.comparisons import PAIRED, pair
from fleet.analysis.conditions import Question, evaluate
from fleet.analysis.sandbox import Sandbox
from fleet.analysis.views import OpenCell
from fleet.config.cell import WatchRule
from fleet.errors import FleetError
from fleet.store.cell import StoredCell
from fleet.store.manifest import CellSpec, Firing, Manifest
from fleet.store.results import REHEARSAL, Results


@dataclass(frozen=True)
class WatchCounts:
    """How often a watched measure holds in the conversations scored so far."""

    count: int
    other: int | None
    """The other cell's count on the same cases."""
    scored: int
    """The conversations that the counts are over."""
    shards: list[str]
    """The names of this cell's files that were seen."""
    problem: str | None
    """Why the measure could not be computed, as when a fact has not appeared yet. The counts
    are then zero, and must not be taken for a rule that held."""


def unfired_rules(manifest: Manifest) -> list[WatchRule]:
    """A rule fires once in a cell's life, so a resume goes on past it."""
    fired = {(firing.measure, firing.above, firing.action) for firing in manifest.firings}
    rules = dict.fromkeys(manifest.run.watch)
    return [rule for rule in rules if (rule.measure, rule.above, rule.action) not in fired]


def check_rules(cell: StoredCell) -> tuple[list[Firing], list[str]]:
    """The rules that fire now, with a warning for each that cannot be checked."""
    firings: list[Firing] = []
    manifest, warnings = cell.manifest(), []
    for rule in unfired_rules(manifest):
        try:
            firings += filter(None, [_firing(cell, manifest, rule)])
        except (FleetError, OSError) as error:
            warnings.append(f"the watch rule on {rule.measure} could not be checked: {error}")
    return firings, warnings


def record_firings(cell: StoredCell, firings: list[Firing]) -> None:
    if firings:
        with cell.editing() as manifest:
            manifest.firings += firings


def watched_cell(spec: CellSpec, name: str) -> str:
    """The cell that a rule's `above` means. A rehearsal is held against the other's rehearsal."""
    return name.removesuffix(REHEARSAL) + REHEARSAL if spec.rehearsal else name


def watch_counts(cell: StoredCell, measure: str, other: StoredCell | None = None) -> WatchCounts:
    """How often a measure holds so far. With `other`, over the cases that both have scored."""
    question = Question(only=(measure,))
    with Sandbox() as sandbox:
        own = OpenCell(sandbox, cell, PAIRED)
        if other:
            pairs = pair(own, OpenCell(sandbox, other, PAIRED), question)
            problems = pairs.b.problems | pairs.a.problems
            counts = "count(*) FILTER (a_when_0), count(*) FILTER (b_when_0), count(*)"
            [found] = sandbox.rows(f"SELECT {counts} FROM {pairs.relation}")
        else:
            conditions = evaluate(own, question)
            problems = conditions.problems
            counts = "count(*) FILTER (when_0), NULL, count(*)"
            [found] = sandbox.rows(f"SELECT {counts} FROM {conditions.relation}")
    count, theirs, scored = found
    if problem := problems.get("when_0"):
        count, theirs = 0, theirs and 0
    return WatchCounts(count, theirs, scored, [path.name for path in own.rows.scan.whole], problem)


def measure_problems(cell: StoredCell) -> dict[str, str]:
    """The bench's measures that cannot be computed on what has been scored so far, and why."""
    with Sandbox() as sandbox:
        opened = OpenCell(sandbox, cell, PAIRED)
        problems = evaluate(opened, Question()).problems
    names = enumerate(opened.manifest.bench.measures)
    return {name: problems[f"when_{n}"] for n, name in names if f"when_{n}" in problems}


def _firing(cell: StoredCell, spec: CellSpec, rule: WatchRule) -> Firing | None:
    other = None
    if isinstance(rule.above, str):
        other = Results(cell.folder.parent).find(watched_cell(spec, rule.above))
    seen = watch_counts(cell, rule.measure, other)
    if seen.problem:
        raise FleetError(seen.problem)
    limit = rule.above if isinstance(rule.above, int) else seen.other or 0
    if seen.count <= limit:
        return None
    counts = {"count": seen.count, "limit": limit, "scored": seen.scored, "shards": seen.shards}
    return Firing.model_validate(rule.model_dump() | counts)
