"""A study through the commands: what is played, and what the results folder then holds."""

import shutil
from decimal import Decimal

import pytest

import fleet
from fleet.errors import Refused
from fleet.store.cases import ids, spread
from tests.support.stored import store_cell, store_study


def study(lab, matrix, **settings):
    return lab.cell("s", matrix=matrix, **{"cases": 4, "run": {"reuse": "off"}} | settings)


def asked(server):
    """The test bench's requests, whose prompts start with a number, and not the venue's checks."""
    return sum(times for prompt, times in server.seen.items() if prompt[0].isdigit())


def names(lab, *command):
    return [table["name"] for table in lab.json(*command)]


def test_only_new_cells_are_played_and_none_that_is_stale_stays_in_the_study(lab):
    server = lab.serve()
    store_cell(lab.cell("s-1", cases=4, calls=1), "results")

    assert names(lab, "submit", study(lab, {"params.calls": [2, 1]})) == ["s-2", "s-1"]
    assert asked(server) == 4 * 2

    study(lab, {"params.calls": [2]})
    assert "no longer makes 1 of these cells" in lab.fleet("table", "s.toml").stderr
    assert "stay outside the study: s-1" in lab.fleet("submit", "s.toml").stderr
    assert names(lab, "table", "s") == ["s-2"]

    lab.fleet("submit", study(lab, {"params.calls": [2], "model.seed": [1]}))
    assert asked(server) == 4 * 2
    assert lab.sql("SELECT DISTINCT cell, seed FROM s") == [{"cell": "s-2-1", "seed": 1}]
    assert [table["scored"] for table in lab.json("table")] == [4, 4, 4]


def test_a_changed_setting_refuses_the_whole_study_and_the_advice_asks_only_what_is_new(lab):
    server = lab.serve()
    store_study(study(lab, {"model.seed": [1]}), "results")
    study(lab, {"model.seed": [2, 1]}, calls=2)

    assert "--from=s " in lab.fleet("submit", "s.toml", expect=2).stderr
    assert [cell.name for cell in lab.results.cells()] == ["s-1"]

    lab.fleet("submit", "s.toml", "--fresh", "--from=s")
    assert asked(server) == 4 * 2 + 4


@pytest.mark.slow
def test_a_pilot_is_spread_survives_a_resume_and_is_part_of_the_full_run(lab):
    server = lab.serve()
    cell = {"bench": "echo.py:Echo", "params": {"cases": 16}, "model": {"name": "test-model"}}
    cell |= {"name": "s", "matrix": {"model.seed": [1, 2]}}

    fleet.submit(cell, pilot=4)
    played = lab.sql("SELECT case_id, unit, level FROM s WHERE seed = 2")
    first, second = lab.results.study("s")
    assert {row["case_id"] for row in played} == set(ids(spread(second.cases(), 4)))
    assert len({row["unit"] for row in played}) == len({row["level"] for row in played}) == 4

    for file in second.shard_files():  # as if it had been killed before it committed any
        file.unlink()
    with second.editing() as manifest:
        manifest.order.state = "open"
    assert [table.scored for table in fleet.resume("s").tables] == [4, 4]
    assert set(map(str, lab.sql("SELECT case_id, unit, level FROM s"))) == set(map(str, played))

    before = asked(server)
    assert [table.scored for table in fleet.submit(cell).tables] == [16, 16]
    assert asked(server) - before == 2 * 12
    assert first.manifest().order.state == "complete"


@pytest.mark.slow
def test_one_budget_holds_for_all_the_cells_and_for_those_that_have_left(lab):
    server = lab.serve(venue={"price": {"input": 0, "output": 1000}})
    settings = {"cases": 20, "model": {"max_tokens": 10}, "run": {"study_budget_usd": 0.3}}

    said = lab.fleet("submit", study(lab, {"model.seed": [1, 2]}, **settings), expect=3).stderr
    assert "its study's budget of $0.3 is spent" in said
    lab.fleet("submit", study(lab, {"model.seed": [3]}, **settings), expect=3)
    assert Decimal("0.2") < server.output_tokens / Decimal(1000) <= Decimal("0.3")


@pytest.fixture
def stored(cold_lab):
    cold_lab.venue("a", url="http://127.0.0.1:1/v1")
    return store_study(study(cold_lab, {"model.seed": [2, 1]}), cold_lab.results.folder, limit=2)


def test_status_cancel_and_logs_take_a_study(cold_lab, stored):
    assert [each.name for each in fleet.status("s.toml")] == ["s-2", "s-1"]
    cancelled = fleet.cancel("s")
    assert (cancelled.name, cancelled.counts.scored, cancelled.counts.planned) == ("s", 4, 8)
    assert [each.state for each in fleet.status("s")] == ["cancelled", "cancelled"]
    assert [line["cell"] for line in fleet.logs("s")] == ["s-1", "s-2"]
    assert "No cell of s is in the queue" in cold_lab.fleet("cancel", "s", expect=2).stderr


def test_a_study_outlives_an_export_but_a_replay_is_no_part_of_it(cold_lab, stored):
    for exported in fleet.export("s"):
        fleet.import_results(exported.path, results="elsewhere")
    assert [table.name for table in fleet.table("s", results="elsewhere")] == ["s-2", "s-1"]
    fleet.replay("s-1")
    assert cold_lab.results.study("s") == stored


def test_a_study_that_has_lost_a_cell_says_so(cold_lab, stored):
    shutil.rmtree(stored[0].folder)
    assert "s lacks 1 of its cells" in cold_lab.fleet("table", "s").stderr


def test_what_would_make_a_name_or_a_row_mean_two_things_is_refused(cold_lab, stored):
    lab = cold_lab
    for run, said in (
        (lambda: fleet.speed("s.toml"), "takes one cell. Give one of these:\n  s-2\n  s-1"),
        (lambda: fleet.submit("s.toml", pilot=1, limit=1), "cannot go with --limit"),
        (lambda: fleet.resume(study(lab, {"model.seed": [3]})), "makes other cells"),
        (lambda: fleet.submit(lab.cell("s")), "already has a study named s"),
        (lambda: fleet.submit(lab.cell("s-1", matrix={"trials": [1]})), "a cell named s-1"),
        (lambda: fleet.submit(study(lab, {"params.calls": [1, "1.0"]})), "calls changes nothing"),
    ):
        with pytest.raises(Refused, match=said):
            run()
