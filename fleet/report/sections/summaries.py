"""The page's tables: results, comparisons, speed, parity, cost and verdicts."""

from __future__ import annotations

from dataclasses import replace

from fleet.analysis.comparisons import Comparison, contrast
from fleet.analysis.conditions import Question
from fleet.analysis.parity import stored_parity
from fleet.analysis.tables import CellTable
from fleet.analysis.timings import stored_speed
from fleet.report import comparisons as compared
from fleet.report import parity, tables
from fleet.report import speed as speed_table
from fleet.report.blocks import Grid
from fleet.report.figures import points, span
from fleet.report.plots import Dot, Plot, Row, ticks
from fleet.report.sections.study import Section, Study, shared_headline
from fleet.report.transcripts import judged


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


def comparisons(study: Study) -> Section | None:
    found = [
        contrast(first, other, Question(only=shared))
        for first, *others in study.cohorts
        for other in others
        if (shared := shared_headline(study, [first, other]))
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


def _sql(table: CellTable) -> Grid:
    rows = [[name, rate.when, rate.of or "all scored"] for name, rate in table.definitions.items()]
    return Grid(["measure", "holds when", "among"], rows, keys=3)


def _forest(comparison: Comparison) -> Plot | None:
    rows = []
    for name, found in comparison.measures.items():
        if found.difference is not None and found.low is not None and found.high is not None:
            title = f"{points(found.difference)} ({span(found.low, found.high)})"
            ends = 100 * found.low, 100 * found.high
            rows.append(Row(name, [Dot(0, 100 * found.difference, *ends, title)]))
    return Plot("b - a, in points", rows, ticks(rows), rule=0) if rows else None
