"""The parts of the page. Each is a function of the study and a template of the same name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import escape

from fleet.analysis.comparisons import Comparison, contrast
from fleet.analysis.conversations import Transcript
from fleet.analysis.marks import Question
from fleet.analysis.parity import stored_parity
from fleet.analysis.samples import sample
from fleet.analysis.sandbox import identifier
from fleet.analysis.tables import CellTable, tabulate
from fleet.analysis.tally import Estimate
from fleet.analysis.timings import stored_speed
from fleet.analysis.views import OpenCell
from fleet.report import comparisons as compared
from fleet.report import parity, tables
from fleet.report import speed as speed_table
from fleet.report.figures import percent, points, share, span
from fleet.report.formats import Grid, spelled
from fleet.report.plots import Dot, Plot, Row, ticks
from fleet.report.transcripts import judged, spoken
from fleet.text import printable

COLOURS = 8
MOST_LEVELS = 24
"""A dial with more is not plotted."""
TRANSCRIPT_BYTES = 3_000_000
LONGEST_TURN = 4000
MOST_TURNS = 200


@dataclass(frozen=True)
class Study:
    """The report's cells, open in one sandbox with `PAIRED`, each with its table."""

    cells: dict[OpenCell, CellTable]
    sample_size: int

    @property
    def cohorts(self) -> list[list[OpenCell]]:
        """The cells that have the same instrument and cases, in the order given."""
        alike: dict[tuple[str, ...], list[OpenCell]] = {}
        for cell in self.cells:
            instrument = sorted(cell.manifest.bench.instrument.values())
            alike.setdefault((cell.manifest.cases.sha256, *instrument), []).append(cell)
        return list(alike.values())


@dataclass(frozen=True)
class Section:
    """`templates/NAME.html` is rendered with `context`, and may use the macros in `parts`."""

    name: str
    title: str
    context: dict[str, Any]


def results(study: Study) -> Section:
    every = list(study.cells.values())
    notes = tables.merged_notes([(table.name, table.notes) for table in every])
    if len(cohorts := study.cohorts) > 1:
        sets = "; ".join(", ".join(cell.name for cell in cohort) for cohort in cohorts)
        notes.append(f"Only cells with the same instrument and cases are compared: {sets}.")
    grids = [tables.measures(every[0])] if len(every) == 1 else list(tables.rates(every))
    if len(every) > 1:
        grids += tables.pass_rates(every)
    details = [
        (table, tables.describe(table), tables.measures(table), _sql(table)) for table in every
    ]
    context = {
        "grids": grids,
        "overview": tables.overview(every),
        "notes": notes,
        "details": details,
    }
    return Section("results", "Results", context)


def dials(study: Study) -> Section | None:
    panels = [
        _panel(study, cohort[start : start + COLOURS])
        for cohort in study.cohorts
        for start in range(0, len(cohort), COLOURS)
    ]
    panels = [panel for panel in panels if panel["measures"]]
    return Section("dials", "By dial", {"panels": panels}) if panels else None


def comparisons(study: Study) -> Section | None:
    found = [
        contrast(first, other, Question(only=shared))
        for first, *others in study.cohorts
        for other in others
        if (shared := _shared_headline(study, [first, other]))
    ]
    shown = [(one, compared.summary(one), compared.differences(one), _forest(one)) for one in found]
    context = {"comparisons": shown, "legend": compared.LEGEND}
    return Section("comparisons", "Comparisons", context) if found else None


def venues(study: Study) -> Section | None:
    timed = [
        (table.name, name, venue, venue.conversations / venue.minutes)
        for table in study.cells.values()
        for name, venue in table.venues.items()
        if venue.minutes
    ]
    if not timed:
        return None
    rows = [
        [cell, name, f"{venue.conversations:,}", f"{venue.minutes:,.1f}", f"{speed:,.1f}"]
        for cell, name, venue, speed in timed
    ]
    grid = Grid(["cell", "venue", "conversations", "minutes", "a minute"], rows, keys=2)
    dots: dict[str, list[Dot]] = {}
    for cell, name, _, speed in timed:
        dots.setdefault(name, []).append(Dot(0, speed, speed, speed, f"{cell}: {speed:,.1f}"))
    lines = [Row(name, own) for name, own in dots.items()]
    plot = Plot("Conversations a minute, with a dot for each cell", lines, ticks(lines))
    return Section("venues", "Venue speed", {"grid": grid, "plot": plot})


def slices(study: Study) -> Section | None:
    parities = [
        parity.for_page(replace(found, cell=cell.name), quoting=study.sample_size > 0)
        for cell in study.cells
        if (found := stored_parity(cell.stored))
    ]
    timed = (stored_speed(cell.stored) for cell in study.cells)
    speeds = [speed_table.for_page(found) for found in timed if found]
    context = {"parities": parities, "speeds": speeds, "legend": parity.LEGEND}
    return Section("slices", "Parity and caps", context) if parities or speeds else None


def cost(study: Study) -> Section:
    return Section("cost", "Cost", {"grid": tables.costs(list(study.cells.values()))})


def verdicts(study: Study) -> Section | None:
    rows = [
        [cell.name, given["case_id"], str(given["trial"]), given["outcome"] or "", judged(given)]
        for cell in study.cells
        if cell.verdicts
        for given in cell.sandbox.records(f"FROM {cell.view('verdicts')} ORDER BY given_at")
    ]
    grid = Grid(["cell", "case", "trial", "outcome", "verdict"], rows, keys=2)
    return Section("verdicts", "Verdicts", {"grid": grid}) if rows else None


def transcripts(study: Study) -> Section | None:
    cohorts = study.cohorts if study.sample_size else []
    drawn = (
        _sample(cells, study.sample_size, TRANSCRIPT_BYTES // len(cohorts)) for cells in cohorts
    )
    samples = [found for found in drawn if found["cases"]]
    return Section("transcripts", "Transcripts", {"samples": samples}) if samples else None


SECTIONS: list[Callable[[Study], Section | None]] = [
    results,
    dials,
    comparisons,
    venues,
    slices,
    cost,
    verdicts,
    transcripts,
]


def _sql(table: CellTable) -> Grid:
    rows = [[name, rate.when, rate.of or "all scored"] for name, rate in table.definitions.items()]
    return Grid(["measure", "holds when", "among"], rows, keys=3)


def _shared_headline(study: Study, cells: Sequence[OpenCell]) -> tuple[str, ...]:
    first, *others = (study.cells[cell] for cell in cells)
    return tuple(name for name in tables.headline(first) if all(name in t.measures for t in others))


def _panel(study: Study, cells: Sequence[OpenCell]) -> dict[str, Any]:
    """Plots of each measure by each dial, with a series for each cell."""
    names = _shared_headline(study, cells)
    cells = [cell for cell in cells if cell.counts.scored]
    split = {
        dial: [tabulate(cell, Question(by=(dial,), only=names)) for cell in cells]
        for dial in (_plottable(cells) if cells and names else ())
    }
    held = [name for name in names if any(study.cells[cell].measures[name].k for cell in cells)]
    return {
        "cells": [cell.name for cell in cells],
        "measures": [_by_dial(name, split) for name in held] if split else [],
        "flat": [name for name in names if name not in held],
    }


def _plottable(cells: Sequence[OpenCell]) -> Iterator[str]:
    for dial in cells[0].manifest.cases.dials:
        select = f"SELECT count(DISTINCT {identifier(dial)}) FROM "
        levels = max(cell.sandbox.rows(select + cell.typed_brief)[0][0] for cell in cells)
        if 1 < levels <= MOST_LEVELS:
            yield dial


def _by_dial(name: str, split: dict[str, list[CellTable]]) -> dict[str, Any]:
    rows = {dial: _level_rows(name, dial, own) for dial, own in split.items()}
    scale = ticks(row for own in rows.values() for row in own)
    first = next(iter(split.values()))[0]
    threshold = first.definitions[name].threshold
    rule = 100 * threshold if threshold is not None and 100 * threshold <= scale[-1] else None
    crossings = [
        (own[0].name, [line for table in own for line in tables.crossings(table, name)])
        for own in zip(*split.values(), strict=True)
    ]
    return {
        "name": name,
        "plots": [Plot(dial, own, scale, "%", rule) for dial, own in rows.items() if own],
        "grids": [grid for own in split.values() for grid in tables.groups(own, [name])],
        "notes": tables.merged_notes(crossings),
    }


def _level_rows(name: str, dial: str, split: Sequence[CellTable]) -> list[Row]:
    # The cell with the most levels sets their order, as a partial one may lack some.
    fullest = max(split, key=lambda table: len(table.groups))
    dots: dict[str, list[Dot]] = {spelled(group.levels[dial]): [] for group in fullest.groups}
    for series, table in enumerate(split):
        for group in table.groups:
            dot = _dot(series, table.name, group.measures[name])
            dots.setdefault(spelled(group.levels[dial]), []).extend(dot)
    return [Row(level, own) for level, own in dots.items()]


def _dot(series: int, cell: str, found: Estimate) -> Iterator[Dot]:
    if found.rate is not None and found.low is not None and found.high is not None:
        figures = f"{percent(found.rate)} ({span(found.low, found.high)})"
        title = f"{cell}: {share(found.k, found.n)}, {figures}"
        yield Dot(series, 100 * found.rate, 100 * found.low, 100 * found.high, title)


def _forest(comparison: Comparison) -> Plot | None:
    rows = []
    for name, found in comparison.measures.items():
        if found.difference is not None and found.low is not None and found.high is not None:
            title = f"{points(found.difference)} ({span(found.low, found.high)})"
            ends = 100 * found.low, 100 * found.high
            rows.append(Row(name, [Dot(0, 100 * found.difference, *ends, title)]))
    return Plot("b - a, in points", rows, ticks(rows), rule=0) if rows else None


def _sample(cells: Sequence[OpenCell], size: int, room: int) -> dict[str, Any]:
    """As many of `size` cases as fit in `room` bytes."""
    cases = []
    for plays in sample(cells, size):
        panes = [(play, _lines(play)) for play in plays]
        if (weight := sum(_weight(*pane) for pane in panes)) <= room:
            room -= weight
            cases.append(panes)
    outcomes = sorted({play.outcome or play.status for panes in cases for play, _ in panes})
    return {"cases": cases, "outcomes": outcomes, "cells": [cell.name for cell in cells]}


def _lines(play: Transcript) -> list[tuple[str, str]]:
    """The turns, cut where they would swell the page."""
    lines = [(turn["speaker"], _clipped(spoken(turn))) for turn in play.turns[:MOST_TURNS]]
    if rest := len(play.turns[MOST_TURNS:]):
        lines.append(("", f"[{rest:,} more turns: see fleet show]"))
    return lines


def _clipped(text: str) -> str:
    rest = len(text) - LONGEST_TURN
    return f"{text[:LONGEST_TURN]} [{rest:,} more characters: see fleet show]" if rest > 0 else text


def _weight(play: Transcript, lines: list[tuple[str, str]]) -> int:
    """About how many bytes of the page it takes."""
    texts = [play.reason or "", play.cause or "", *(part for line in lines for part in line)]
    return 500 + sum(len(escape(printable(text)).encode()) + 25 for text in texts)
