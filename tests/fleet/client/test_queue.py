"""Several commands and cells at once."""

import json
import os
import signal

import pytest

from fleet.client import queue
from fleet.home import state_folder
from tests.support.lab import until_said, wait_for
from tests.support.server import after
from tests.support.stored import store_cell


def state(lab, cell, *options):
    return lab.table(*options, "status", cell)["state"]


@pytest.mark.slow
def test_three_submits_share_one_cap_and_outlive_their_runner(cold_lab):
    lab = cold_lab
    server = lab.serve(cap=5, latency=0.05, hold=after(40))
    names = ["one", "two", "three"]
    processes = [
        lab.spawn("--results", name, "submit", lab.cell(name, cases=200, run={"shard_size": 10}))
        for name in names
    ]
    wait_for(lambda: server.completions >= 40 and server.in_flight == 5)
    wait_for(lambda: len(lab.json("status")) == 3)
    (runner,) = {cell["progress"]["runner_pid"] for cell in lab.json("status") if cell["progress"]}

    os.kill(runner, signal.SIGKILL)
    server.hold = None

    said = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], said
    assert any("the runner has died" in text for text in said)
    assert server.peak == 5
    assert [lab.table("--results", name, "table")["scored"] for name in names] == [200] * 3


@pytest.mark.slow
def test_detached_cells_go_in_order_and_can_be_watched_and_cancelled_from_anywhere(lab):
    server = lab.serve(latency=0.1)
    first = lab.cell("first", cases=5000, run={"shard_size": 8})
    lab.fleet("submit", first, lab.cell("second", cases=8), "--detach")
    lab.progress("first")
    elsewhere = ("--results", lab.folder / "elsewhere")

    assert state(lab, "first", *elsewhere) == "running"
    assert state(lab, "second", *elsewhere) == "queued"
    assert "4/4" in wait_for(lambda: "4/4" in (out := lab.fleet("status").stdout) and out)
    assert "already in the queue" in lab.fleet("submit", first, "--fresh", expect=2).stderr

    lab.fleet(*elsewhere, "cancel", "first")

    assert "complete." in lab.fleet("logs", "second", "--follow").stdout
    assert [cell["state"] for cell in lab.json("status")] == ["cancelled", "complete"]
    assert lab.json("resume") == []
    assert server.peak == 4


@pytest.mark.slow
def test_a_second_submit_of_a_running_cell_follows_it(lab):
    server = lab.serve(hold=after(10))
    lab.fleet("submit", lab.cell(), "--detach")

    second = lab.spawn("submit", "cell.toml")
    until_said(second, "following")
    server.hold = None

    assert "40 scored" in second.communicate()[0]
    assert {server.seen[f"{n}.0"] for n in range(40)} == {1}


@pytest.mark.slow
def test_resume_everywhere_finds_cells_in_other_folders(lab):
    for left_by_another_test in queue.queued():
        queue.dequeue(left_by_another_test)
    server = lab.serve()
    lab.fleet("submit", lab.cell(run={"patience": 0}), "--limit", 4)
    server.stop()
    lab.fleet("resume", "cell", expect=3)
    server.start()

    ran = lab.spawn("--results", "none", "resume", "--everywhere", "--format", "json")

    tables = {table["name"]: table for table in json.loads(ran.communicate()[0])}
    assert tables["cell"]["complete"]


def test_an_unreadable_cell_holds_back_neither_status_nor_resume(lab):
    lab.serve()
    store_cell(lab.cell("good"), "results", limit=4)
    (store_cell(lab.cell("bad"), "results").folder / "manifest.json").write_text("{")

    assert {cell["name"]: cell["state"] for cell in lab.json("status")} == {
        "good": "interrupted",
        "bad": "unreadable",
    }
    assert lab.table("resume", expect=3)["complete"]


def test_a_cell_that_ends_as_the_queue_is_read_is_passed_over(cold_lab):
    cell = store_cell(cold_lab.cell(), "results", limit=1)
    queue.enqueue(cell)
    (state_folder("queue") / "listed-but-gone").symlink_to("nowhere")
    assert queue.queued() == [cell]


def test_deleting_a_running_cells_folder_stops_that_cell_alone(lab):
    server = lab.serve(hold=after(10))
    process = lab.spawn("submit", lab.cell("doomed"), lab.cell("spared"), "--format", "json")
    wait_for(lambda: server.completions >= 10)

    lab.results.cell("doomed").folder.rename(lab.folder / "trash")
    server.hold = None

    printed, said = process.communicate()
    assert process.returncode == 3, said
    assert "doomed was deleted or moved" in said
    assert [(t["name"], t["scored"]) for t in json.loads(printed)] == [("spared", 40)]


@pytest.mark.parametrize("form", ["text", "json"])
def test_logs_pass_over_lines_that_fleet_did_not_write(cold_lab, form):
    cell = store_cell(cold_lab.cell(), "results", limit=0)
    nested = ['{"a":' * depth + "1" + "}" * depth for depth in (900, 100_000)]
    lines = ["7", '"text"', "[1]", "null", '{"torn', *nested, '{"event": "whole"}']
    cell.log_path.write_text("\n".join(lines) + "\n")

    (line,) = cold_lab.fleet("logs", "cell", "--format", form).stdout.splitlines()

    assert "whole" in line
