"""Two cells, compared on the cases that both have scored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pyarrow as pa

from fleet.analysis import intervals, tally
from fleet.analysis.marks import Measures, Question
from fleet.analysis.notes import cell_notes, measure_notes, question_notes
from fleet.analysis.pairs import PAIRED, Pairs, pair
from fleet.analysis.sandbox import Sandbox, query
from fleet.analysis.tally import Estimate, Levels
from fleet.analysis.views import OpenCell, open_together
from fleet.errors import Refused, suggest
from fleet.store.manifest import changed_files, changes
from fleet.store.results import CellLike, PathLike, find_cell
from fleet.text import counted
from workers.bench import Rate


@dataclass(frozen=True)
class Side:
    name: str
    id: str
    complete: bool
    planned: int
    scored: int
    rejected: int
    failed: int
    notes: list[str]


@dataclass(frozen=True)
class Difference:
    """One measure over the pairs: both rates, and `b` less `a` with its 95% interval."""

    a: float | None
    b: float | None
    difference: float | None
    low: float | None
    high: float | None
    only_a: int
    """Pairs in which it holds in the first cell alone."""
    only_b: int
    k_a: int
    n_a: int
    k_b: int
    n_b: int


@dataclass(frozen=True)
class PairedGroup:
    levels: Levels
    pairs: int
    measures: dict[str, Difference]


@dataclass(frozen=True)
class Discordant:
    case_id: str
    trial: int
    holds_in: Literal["a", "b"]
    outcome_a: str
    outcome_b: str


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    changes: list[str]
    """The settings in which `b` is not `a`."""
    pairs: int
    across_venues: int
    """Pairs whose two conversations were played on different venues."""
    measures: dict[str, Difference]
    definitions: dict[str, Rate]
    by: list[str]
    groups: list[PairedGroup]
    listed: str | None
    """The measure whose discordant pairs are in `cases`."""
    cases: list[Discordant]
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    a: CellLike,
    b: CellLike,
    *,
    results: PathLike | None = None,
    where: str | None = None,
    by: Sequence[str] = (),
    measures: Measures | None = None,
    only: Sequence[str] = (),
    listed: str | None = None,
) -> Comparison:
    """Compare `b` with `a`, pair by pair. `listed` names a measure whose discordant pairs to list.

    The other arguments are as for `table`. `where` must hold in both conversations of a pair, or
    may name their columns as `a.outcome` and `b.outcome`.
    """
    with Sandbox() as sandbox:
        stored = [find_cell(cell, results) for cell in (a, b)]
        first, second = open_together(sandbox, stored, PAIRED)
        return contrast(first, second, Question.of(where, by, measures, only), listed)


def contrast(a: OpenCell, b: OpenCell, question: Question, listed: str | None = None) -> Comparison:
    """The comparison of two cells in one sandbox, opened with `PAIRED`."""
    pairs = pair(a, b, question)
    names = list(pairs.a.measures)
    units = _tally(a.sandbox, pairs, ())
    split = (
        tally.groups(_tally(a.sandbox, pairs, question.by), question.by, a) if question.by else ()
    )
    paired = tally.total(units, "scored")
    return Comparison(
        a=_side(a, question, measure_notes(pairs.a, _estimates(names, units, "a_"))),
        b=_side(b, question, measure_notes(pairs.b, _estimates(names, units, "b_"))),
        changes=_changes(a, b),
        pairs=paired,
        across_venues=tally.total(units, "across_venues"),
        measures=_differences(names, units),
        definitions=pairs.a.measures,
        by=list(question.by),
        groups=[
            PairedGroup(levels, tally.total(rows, "scored"), _differences(names, rows))
            for levels, rows in split
        ],
        listed=listed,
        cases=_discordant(a.sandbox, pairs, listed) if listed else [],
        notes=list(_notes(a, b, pairs, question, paired)),
    )


def _tally(sandbox: Sandbox, pairs: Pairs, by: Sequence[str]) -> pa.Table:
    columns = {"across_venues": "across_venues"}
    for n in range(len(pairs.a.measures)):
        columns |= tally.count_columns(n, "a_") | tally.count_columns(n, "b_")
        sound = f"when_{n}" not in pairs.a.problems | pairs.b.problems
        columns[f"only_a_{n}"] = f"{sound} AND a_when_{n} AND b_when_{n} IS NOT true"
        columns[f"only_b_{n}"] = f"{sound} AND b_when_{n} AND a_when_{n} IS NOT true"
    return tally.tally(sandbox, pairs.relation, columns, by)


def _estimates(names: list[str], units: pa.Table, side: str) -> dict[str, Estimate]:
    return {name: tally.estimate(units, number, side) for number, name in enumerate(names)}


def _differences(names: list[str], units: pa.Table) -> dict[str, Difference]:
    return {name: _difference(units, number) for number, name in enumerate(names)}


def _difference(units: pa.Table, number: int) -> Difference:
    columns = [f"{part}_{number}" for part in ("a_k", "a_n", "b_k", "b_n")]
    counts = [units[column].to_numpy() for column in columns]
    found = intervals.difference((counts[0], counts[1]), (counts[2], counts[3]))
    k_a, n_a, k_b, n_b = (int(count.sum()) for count in counts)
    return Difference(
        a=k_a / n_a if n_a else None,
        b=k_b / n_b if n_b else None,
        difference=found.value if found else None,
        low=found.low if found else None,
        high=found.high if found else None,
        only_a=tally.total(units, f"only_a_{number}"),
        only_b=tally.total(units, f"only_b_{number}"),
        k_a=k_a,
        n_a=n_a,
        k_b=k_b,
        n_b=n_b,
    )


def _side(cell: OpenCell, question: Question, notes: Iterator[str]) -> Side:
    counts, every = cell.counts, [*cell_notes(cell), *question_notes(cell, question), *notes]
    return Side(cell.name, cell.manifest.id, counts.complete, **asdict(counts), notes=every)


def _changes(a: OpenCell, b: OpenCell) -> list[str]:
    was, now = a.manifest, b.manifest
    found = [
        *changes(was.params, now.params, "params."),
        *changes(was.model.model_dump(), now.model.model_dump(), "model."),
        *changes({"trials": was.trials}, {"trials": now.trials}),
    ]
    if files := changed_files(was.bench.agent, now.bench.agent):
        found.append(f"the agent's files: {', '.join(files)}")
    return found


def _discordant(sandbox: Sandbox, pairs: Pairs, measure: str) -> list[Discordant]:
    names = list(pairs.a.measures)
    if measure not in names:
        raise Refused(f"There is no measure {measure!r} to list. {suggest(measure, names)}")
    number = str(names.index(measure))
    if problem := (pairs.a.problems | pairs.b.problems).get(f"when_{number}"):
        raise Refused(f"{measure} cannot be computed in both cells. {problem}. List another.")
    rows = sandbox.rows(query("discordant", pairs=pairs.relation, number=number))
    return [Discordant(*row) for row in rows]


def _notes(a: OpenCell, b: OpenCell, pairs: Pairs, question: Question, kept: int) -> Iterator[str]:
    counts = "count(*), count(*) FILTER (kept_on_one_side)"
    [(paired, split)] = a.sandbox.rows(f"SELECT {counts} FROM {pairs.relation}")
    if not paired:
        yield "No case has been scored in both cells, so there is nothing to compare."
    for cell in (a, b):
        if alone := cell.counts.scored - paired:
            yield f"Left out: {counted(alone, 'conversation')} scored only in {cell.name}."
    if question.where is not None:
        yield f"Rates are over the {kept:,} of {paired:,} pairs where {question.where}"
    if split:
        yield (
            f"--where holds on one side only in {counted(split, 'pair')}, which it leaves out. "
            "To choose by one side, write a.COLUMN or b.COLUMN."
        )
    for name, rate in pairs.a.measures.items():
        if (rate.when, rate.of) != (pairs.b.measures[name].when, pairs.b.measures[name].of):
            yield f"{name} is defined differently in the two cells. Each is counted its own way."
