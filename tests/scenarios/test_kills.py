"""However a run is ended, a resume gives an unbroken run's results."""

import os
import signal

import pytest

from fleet.store import locks
from tests.support.lab import wait_for
from tests.support.server import after


def committed(lab):
    return {row["n"] for row in lab.sql("SELECT n FROM cell")}


def asked(server):
    return {int(prompt.split(".")[0]) for prompt in server.seen if prompt[0].isdigit()}


@pytest.mark.slow
def test_after_two_sigkills_every_case_is_there_once(cold_lab):
    lab = cold_lab
    server = lab.serve(cap=4, latency=0.05)
    settings = {"cases": 400, "calls": 2, "run": {"shard_size": 8}}
    kept = set()
    for command in (["submit", lab.cell(**settings)], ["resume"]):
        server.hold = after(server.completions + 300)  # the kill nearly always comes sooner
        process = lab.spawn(*command)
        runner = lab.progress(committed=len(kept) + 1).runner_pid
        process.kill()
        os.kill(runner, signal.SIGKILL)
        wait_for(lambda: not locks.is_held(lab.results.cell("cell").lock_path("writer")))
        assert asked(server).isdisjoint(kept), "committed work was asked again"
        kept = committed(lab)
        assert 0 < len(kept) < 400
        server.seen.clear()

    server.hold, server.latency = None, 0.005
    table = lab.json("submit", "cell.toml", lab.cell("unbroken", **settings))

    assert {server.seen[f"{n}.0"] for n in kept} == {1}, "only the unbroken run asked for these"
    assert lab.transcripts("cell") == lab.transcripts("unbroken")
    assert table[0]["measures"] == table[1]["measures"]
    assert table[0]["played"] == table[1]["played"]
    checked = lab.table("verify", "cell")
    assert (checked["settled"], checked["repeats"]) == (400, 0)
    assert server.peak == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_commits_what_is_finished_and_says_how_to_resume(lab, number):
    server = lab.serve(latency=0.1)
    process = lab.spawn("submit", lab.cell(cases=2000, run={"shard_size": 1000}))
    wait_for(lambda: server.completions > 20)

    process.send_signal(number)
    _, said = process.communicate()

    assert process.returncode == 130
    assert "fleet resume cell" in said
    assert "Traceback" not in said
    assert 20 <= len(committed(lab)) < 1000, "part of an unfinished shard is kept"
    assert lab.table("table")["usage"]["output_tokens"] == server.output_tokens


@pytest.mark.slow
def test_a_killed_command_ends_its_cell_and_leaves_it_to_resume(lab):
    server = lab.serve(hold=after(10))
    process = lab.spawn("submit", lab.cell())
    wait_for(lambda: server.completions >= 10)

    process.kill()
    wait_for(lambda: not locks.is_held(lab.results.cell("cell").lock_path("writer")))

    assert lab.table("status")["state"] == "interrupted"
    server.hold = None
    assert lab.table("resume")["scored"] == 40


@pytest.mark.slow
def test_a_conversation_that_kills_its_actor_is_rejected_alone(lab):
    lab.serve()

    table = lab.table("submit", lab.cell(cases=12, scripts={"c5": "exit"}), expect=1)

    assert (table["scored"], table["complete"]) == (11, True)
    (row,) = lab.sql("SELECT case_id, cause FROM conversations WHERE status = 'rejected'")
    assert row["case_id"] == "c5"
    assert "process ended" in row["cause"]
