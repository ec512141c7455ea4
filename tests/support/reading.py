"""Cells stored row by row, for tests that need every row to be just so."""

from pathlib import Path

from click.testing import CliRunner

from fleet.cli import main
from fleet.config.cell import RunSettings
from fleet.store.cases import describe, tabulate
from fleet.store.cell import StoredCell
from fleet.store.manifest import BenchRecord, Manifest, VenueRecord
from workers.bench import Case, Rate
from workers.node import shard
from workers.records import Conversation, StoredTurn, to_json
from workers.settings import ModelSettings

MEASURES = {"right": Rate("outcome = 'right'"), "hard_right": Rate("outcome = 'right'", of="hard")}
HOSTILE = "=1+1 \x1b[31m<script>window.ran = 1</script> | [a](b) \u202e"


def case(number):
    """Four cases to a unit, one at each level."""
    return Case(f"q{number}", f"topic{number // 4}", {"level": number % 4}, {"n": number})


def scored(number, outcome="right", *, trial=0, text="hello", record=None, **fields):
    fields = {"facts": {"hard": number % 4 == 3}, "turns": [StoredTurn("user", text)]} | fields
    return Conversation(
        case(number), trial, "scored", outcome=outcome, record=to_json(record), **fields
    )


def unscored(number, status, cause="it broke", **fields):
    return Conversation(case(number), 0, status, cause, **fields)


def make_cell(results, name, conversations=(), *, cases=None, venue="here", bench=None, **manifest):
    """`cases` is how many are planned, by default those played. `bench` overrides its record."""
    conversations = list(conversations)
    played = {conversation.case.id: conversation.case for conversation in conversations}
    planned = tabulate(map(case, range(cases)) if cases else played.values())
    record = {"name": "quiz", "measures": MEASURES, "instrument": {"quiz.py": "0"}} | (bench or {})
    stored = Manifest(
        name=name,
        bench=BenchRecord(**record),
        model=ModelSettings(name="small"),
        cases=describe(planned),
        **manifest,
    )
    cell = StoredCell.create(Path(results) / name, stored, planned, {})
    if conversations:
        commit(cell, conversations, venue=venue)
    return cell


def commit(cell, conversations, *, venue="here", generation=0):
    generations = [generation] * len(conversations)
    stamp = cell.manifest().stamp
    return cell.commit(
        shard.encode(conversations, venue=venue, stamp=stamp, generations=generations)
    )


def fleet(results, *arguments):
    return CliRunner().invoke(main, ["--results", str(results), *arguments], catch_exceptions=False)


def add_parity_slice(cell, venue, conversations):
    """The play of the cell's slice by the venue `a` or `b`."""
    run = RunSettings(venues=["a", "b"])
    record = {venue: VenueRecord(identity={})}
    make_cell(cell.folder / "slices/parity", venue, conversations, run=run, venues=record)
