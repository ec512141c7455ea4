from decimal import Decimal

import pytest

import fleet
from fleet.config.cell import RunSettings
from fleet.errors import Refused
from fleet.report.html.page import report
from fleet.store import ledger, locks
from tests.support.reading import commit, make_cell, scored
from workers.usage import Usage


def notes(cell):
    return " ".join(fleet.table(cell)[0].notes)


def test_play_that_was_cut_off_makes_usage_a_floor_and_its_allowance_is_explained(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0)], run=RunSettings(budget_usd=3))
    usage = Usage(requests=16, cost_usd=Decimal("1.55"))
    path, entry = cell.new_ledger("a"), ledger.Entry(venue="a", usage=usage, granted_usd=3)
    ledger.append(path, entry)

    assert "a floor: play on a was cut off" in notes(cell)
    assert "$1.45 counts against the budget" in notes(cell)
    with locks.held(cell.lock_path("writer")):
        while_running = notes(cell)
    ledger.append(path, entry.model_copy(update={"settled": True}))
    assert notes(cell) == while_running
    assert "cut off" not in while_running


def test_a_bad_cell_is_named_and_hides_no_other_unless_it_is_asked_for(tmp_path):
    good = make_cell(tmp_path, "good", [scored(0)])
    clash = make_cell(tmp_path, "clash", [scored(0, facts={"Score": 1})], cases=2)
    commit(clash, [scored(1, facts={"score": 1})])
    (make_cell(tmp_path, "deep", cases=1).folder / "manifest.json").write_text("[" * 100_000)

    [found] = fleet.table(results=tmp_path)
    page = report(results=tmp_path, out=tmp_path / "report.html").read_text()

    assert found.name == "good"
    for why in ("left out. In clash, two dials or facts", "nested too deeply"):
        assert why in " ".join(found.notes)
        assert why in page
    with pytest.raises(Refused, match="two dials or facts"):
        fleet.table(good, clash)
