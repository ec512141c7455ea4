"""A cell that is held against another."""

from pathlib import Path

import pytest

from fleet.client.watch import unchecked_cases, watched_first
from fleet.config.cell import load_cell
from fleet.plan.cell import plan_cell
from tests.support.stored import store_cell


def watching(*others, **rule):
    return {"watch": [{"measure": "spaced", "above": other, **rule} for other in others]}


@pytest.mark.parametrize(
    ("watches", "expected"),
    [
        ({"a": "", "b": "", "c": ""}, "abc"),
        ({"a": "", "e": "f", "b": "", "f": ""}, "afeb"),
        ({"a": "b", "b": "c", "c": ""}, "cba"),
        ({"a": "b", "b": "ac", "c": ""}, "cab"),
        ({"a": "az", "b": ""}, "ab"),
    ],
)
def test_a_watched_cell_moves_ahead_of_its_watcher(cold_lab, watches, expected):
    files = {name: cold_lab.cell(name, run=watching(*others)) for name, others in watches.items()}
    specs = {
        cold_lab.results.cell(name): plan_cell(load_cell(Path(file))).manifest
        for name, file in files.items()
    }

    assert "".join(cell.name for cell in watched_first(specs)) == expected


@pytest.mark.parametrize("ended", [False, True])
def test_cases_that_the_other_has_not_scored_are_counted(cold_lab, ended):
    lab = cold_lab
    store_cell(lab.cell("whole"), "results")
    store_cell(lab.cell("part"), "results", limit=8)
    cell = store_cell(lab.cell(run=watching("whole", "part")), "results")

    (warning,) = unchecked_cases(cell, ended=ended)

    assert "32 of 40 cases, which part has not scored" in warning


def test_a_stop_rule_fires_though_its_cell_was_given_first(lab):
    lab.serve(drift="13.0 E", cap=1)
    watcher = lab.cell("E", scripts={"*": "E"}, run=watching("F", action="stop"))

    said = lab.fleet("submit", watcher, lab.cell("F"), expect=1).stderr

    assert "spaced was 1, above F's 0" in said
    assert "has not scored" not in said
    first, second = (lab.results.cell(name).manifest().order.queued_at for name in "FE")
    assert first < second


def test_of_two_cells_that_watch_each_other_the_first_is_warned(lab):
    lab.serve()
    cells = lab.cell("E", cases=4, run=watching("F")), lab.cell("F", cases=4, run=watching("E"))

    said = lab.fleet("submit", *cells).stderr

    assert "cannot fire on 4 of 4 cases, which F has not scored" in said
    assert "which E has not scored" not in said
