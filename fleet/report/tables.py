"""Cell tables, laid out for reading."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fleet.report.blocks import Block, Grid, Heading, Notes
from fleet.report.wording import NOTHING, dollars, percent, share, span, spelled
from fleet.text import commonest, counted

if TYPE_CHECKING:
    from fleet.analysis.tables import CellTable
    from fleet.analysis.tally import PassRate, RateEstimate

COUNTS = ("planned", "scored", "rejected", "failed")
LEGEND = "Each rate is over the scored, with its 95% interval over units."


def blocks(tables: Sequence[CellTable]) -> Iterator[Block]:
    """One cell in full, or several with a row for each."""
    if tables:
        yield from _one(tables[0]) if len(tables) == 1 else _many(tables)


def overview(tables: Sequence[CellTable]) -> Grid:
    """A row for each cell: how it differs from the others, and how far it has come."""
    settings = [_settings(table) for table in tables]
    names = dict.fromkeys(name for own in settings for name in own)
    varied = [name for name in names if len({own.get(name) for own in settings}) > 1]
    rows = [
        [
            table.name,
            *(own.get(name, "") for name in varied),
            *(f"{getattr(table, count):,}" for count in COUNTS),
            f"{table.minutes:,.1f}",
            table.id,
        ]
        for table, own in zip(tables, settings, strict=True)
    ]
    return Grid(["cell", *varied, *COUNTS, "minutes", "id"], rows)


def rates(tables: Sequence[CellTable]) -> Iterator[Grid]:
    """A row for each cell and a column for each measure. Each set of measures has its own grid."""
    alike: dict[tuple[str, ...], list[CellTable]] = defaultdict(list)
    for table in tables:
        alike[headline(table)].append(table)
    for names, members in alike.items():
        if names:
            rows = [[table.name, *_entries(table.measures, names)] for table in members]
            yield Grid(["cell", *names], rows)


def headline(table: CellTable) -> tuple[str, ...]:
    """The measures that stand in a wide table."""
    main = tuple(name for name, rate in table.definitions.items() if not rate.detail)
    return main or tuple(table.measures)


def measures(table: CellTable) -> Grid:
    """A row for each measure of one cell."""
    rows = [
        [name, share(found.k, found.n), *_figures(found)] for name, found in table.measures.items()
    ]
    rows += [
        [f"pass^{found.k}", counted(found.cases, "case"), *_figures(found)]
        for found in table.pass_k
    ]
    return Grid(["measure", "count", "rate", "95% interval"], rows)


def costs(tables: Sequence[CellTable]) -> Grid:
    counts = ("requests", "reused", "input_tokens", "output_tokens")
    rows = [
        [table.name, *(f"{getattr(table.usage, count):,}" for count in counts), _cost(table)]
        for table in tables
    ]
    return Grid(["cell", "requests", "reused", "tokens in", "tokens out", "cost"], rows)


def crossings(table: CellTable, measure: str | None = None) -> Iterator[str]:
    for found in (found for found in table.crossings if measure in (None, found.measure)):
        passes = f"passes {100 * found.threshold:g}% at"
        if found.crossed:
            yield f"{found.measure} first {passes} {found.dial} {spelled(found.level)}."
        else:
            yield f"{found.measure} {passes} no level of {found.dial}."


def merged_notes(notes: Sequence[tuple[str, Iterable[str]]]) -> list[str]:
    """Each note once, after the cells that it is about. `notes` is by cell, with its name."""
    about: dict[str, dict[int, str]] = defaultdict(dict)
    for position, (name, own) in enumerate(notes):
        for note in own:
            about[note][position] = name
    if len(notes) == 1:
        return list(about)
    return [
        f"{'Every cell' if len(names) == len(notes) else ', '.join(names.values())}: {note}"
        for note, names in about.items()
    ]


def describe(table: CellTable) -> str:
    return ", ".join(f"{name} {value}" for name, value in _settings(table).items())


def tallied(counts: object) -> str:
    return ", ".join(f"{getattr(counts, count):,} {count}" for count in COUNTS)


def _one(table: CellTable) -> Iterator[Block]:
    usage, played = table.usage, table.played
    yield Heading(f"{table.name} ({table.id}){'' if table.complete else ', partial'}")
    yield f"{describe(table)}\n{tallied(table)}"
    if table.outcomes:
        yield f"Outcomes of all the scored: {commonest(table.outcomes)}"
    if table.measures or table.pass_k:
        yield measures(table)
    yield from groups([table])
    if table.venues:
        yield _venues(table)
    yield (
        f"Played: {counted(played.calls, 'call')}, {played.input_tokens:,} tokens in and "
        f"{played.output_tokens:,} out, in {table.minutes:,.1f} minutes.\n"
        f"Asked of venues: {counted(usage.requests, 'request')}, {usage.input_tokens:,} tokens in "
        f"and {usage.output_tokens:,} out.\n"
        f"Cost: {_cost(table)}. Calls answered by reuse: {usage.reused:,}."
    )
    yield Notes([*crossings(table), *table.notes])


def _venues(table: CellTable) -> Grid:
    """With each server's name for the model, unless they all use the cell's."""
    rows = [[name, f"{v.conversations:,}", v.served_as or ""] for name, v in table.venues.items()]
    shown = 3 if {row[2] for row in rows} - {table.model["name"], ""} else 2
    return Grid(["venue", "conversations", "served as"][:shown], [row[:shown] for row in rows])


def _many(tables: Sequence[CellTable]) -> Iterator[Block]:
    first, *others = map(_settings, tables)
    if shared := [f"{k} {v}" for k, v in first.items() if all(o.get(k) == v for o in others)]:
        yield f"In every cell: {', '.join(shared)}"
    yield from rates(tables)
    yield from groups(tables)
    yield from pass_rates(tables)
    yield overview(tables)
    yield costs(tables)
    notes = [(table.name, [*crossings(table), *table.notes]) for table in tables]
    yield Notes([LEGEND, *merged_notes(notes)])


def pass_rates(tables: Sequence[CellTable]) -> Iterator[Grid]:
    rows = [
        [table.name, f"pass^{found.k}", f"{found.cases:,}", *_figures(found)]
        for table in tables
        for found in table.pass_k
    ]
    if rows:
        yield Grid(["cell", "measure", "cases", "rate", "95% interval"], rows, keys=2)


def groups(tables: Sequence[CellTable], names: Sequence[str] = ()) -> Iterator[Grid]:
    """A row for each combination of levels, by default with the headline measures."""
    if not any(table.groups for table in tables):
        return
    names = names or list(dict.fromkeys(name for table in tables for name in headline(table)))
    rows = [
        [table.name, *map(spelled, group.levels.values()), *_entries(group.measures, names)]
        for table in tables
        for group in table.groups
    ]
    header, first = ["cell", *tables[0].by, *names], 1 if len(tables) == 1 else 0
    yield Grid(header[first:], [row[first:] for row in rows], keys=1 + len(tables[0].by) - first)


def _entries(estimates: Mapping[str, RateEstimate], names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if (found := estimates.get(name)) and found.n:
            yield "{}\n{} ({})".format(share(found.k, found.n), *_figures(found))
        else:
            yield NOTHING


def _figures(found: RateEstimate | PassRate) -> tuple[str, str]:
    return percent(found.rate), span(found.low, found.high)


def _settings(table: CellTable) -> dict[str, str]:
    model = {"model" if key == "name" else key: value for key, value in table.model.items()}
    settings = {"bench": table.bench} | table.params
    for key, name in table.files.items():
        settings[key] = f"{name} ({str(settings.get(key)).removeprefix('sha256:'):.12})"
    settings |= {f"model.{key}" if key in settings else key: model[key] for key in model}
    return {name: spelled(value) for name, value in settings.items() if value is not None}


def _cost(table: CellTable) -> str:
    if table.usage.lacks_cost(table.origin):
        return "not known"
    return dollars(table.usage.cost_usd) + (" or more" if table.usage.unmetered else "")
