"""A comparison, laid out for reading."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleet.report.blocks import Block, Grid, Heading, Notes
from fleet.report.tables import COUNTS, merged_notes
from fleet.report.wording import percent, points, span, spelled
from fleet.text import counted

if TYPE_CHECKING:
    from fleet.analysis.comparisons import Comparison, RateDifference

COLUMNS = ["a", "b", "b - a", "95% interval", "only a", "only b"]
LISTED = ["case_id", "trial", "holds_in", "outcome_a", "outcome_b"]
LEGEND = (
    "Differences are in percentage points, with intervals over units. "
    '"only a" counts the pairs in which a measure holds in a and not in b.'
)


def blocks(comparison: Comparison) -> Iterator[Block]:
    sides = {"a": comparison.a, "b": comparison.b}
    yield Heading(f"{comparison.b.name} against {comparison.a.name}")
    rows = [
        [letter, side.name, *(f"{getattr(side, count):,}" for count in COUNTS)]
        for letter, side in sides.items()
    ]
    yield Grid(["", "cell", *COUNTS], rows)
    yield summary(comparison)
    yield differences(comparison)
    main = [name for name, rate in comparison.definitions.items() if not rate.detail]
    for name in (main or comparison.measures) if comparison.groups else ():
        rows = [
            [*map(spelled, group.levels.values()), *_figures(group.measures[name])]
            for group in comparison.groups
        ]
        yield f"{name}, by {', '.join(comparison.by)}:"
        yield Grid([*comparison.by, *COLUMNS], rows, keys=len(comparison.by))
    if comparison.listed:
        yield f"{comparison.listed} holds on one side in {counted(len(comparison.cases), 'pair')}:"
        rows = [[spelled(getattr(case, key)) for key in LISTED] for case in comparison.cases]
        yield Grid(LISTED, rows)
    yield Notes([LEGEND, *notes(comparison)])


def differences(comparison: Comparison) -> Grid:
    rows = [[name, *_figures(found)] for name, found in comparison.measures.items()]
    return Grid(["measure", *COLUMNS], rows)


def summary(comparison: Comparison) -> str:
    paired = f"{counted(comparison.pairs, 'pair')}, {comparison.across_venues:,} of them"
    changed = f" From a to b: {'; '.join(comparison.changes)}." if comparison.changes else ""
    return f"{paired} played on different venues.{changed}"


def notes(comparison: Comparison) -> list[str]:
    sides = [("a", comparison.a.notes), ("b", comparison.b.notes)]
    return [*comparison.notes, *merged_notes(sides)]


def _figures(found: RateDifference) -> list[str]:
    rates = [percent(found.a), percent(found.b), points(found.difference)]
    return [*rates, span(found.low, found.high), f"{found.only_a:,}", f"{found.only_b:,}"]
