"""The counts that a watch rule is checked against."""

from __future__ import annotations

from dataclasses import dataclass

from fleet.analysis.comparisons import PAIRED, pair
from fleet.analysis.conditions import Question, evaluate
from fleet.analysis.sandbox import Sandbox
from fleet.analysis.views import OpenCell
from fleet.store.cell import StoredCell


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
