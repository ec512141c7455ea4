"""`require_parity`, through the real command, runner, Ray and HTTP."""

import pytest

from tests.support.lab import wait_for

GATED = {"require_parity": True, "shard_size": 8}


def test_only_matching_venues_play_and_that_holds_when_detached_and_resumed(lab):
    servers = [lab.serve("a"), lab.serve("b"), lab.serve("studio", drift="17.0")]
    cell = lab.cell(run=GATED)

    lab.fleet("submit", cell, "--detach", "--limit", 24)
    wait_for(lambda: lab.table("status")["state"] == "limited")
    assert "studio is left out, as it did not match a: 39 of 40" in lab.fleet("logs", "cell").stdout

    servers[1].stop()
    table = lab.table("resume", "cell")

    assert table["complete"]
    assert set(table["venues"]) == {"a", "b"}
    assert not any("parity" in note for note in table["notes"])
    assert servers[2].seen["17.0"] == 1, "its stored slice is not played again"
    assert table["usage"]["requests"] == sum(server.requests for server in servers)


def test_one_venue_plays_no_slice_and_a_change_of_venue_is_pointed_out(lab):
    a = lab.serve("a")
    lab.serve("b")
    lab.fleet("submit", lab.cell(run=GATED | {"venues": ["a"]}), "--limit", 4)
    assert a.requests == 1 + 4

    moved = lab.fleet("submit", lab.cell(run=GATED | {"venues": ["b"]}))
    assert "require_parity cannot compare with a" in moved.stderr


@pytest.mark.slow
def test_a_venue_that_was_down_plays_its_slice_when_it_returns_and_then_joins(lab):
    slice_and_more = 576 + 20
    lab.serve("a", hold=lambda a: a.completions > slice_and_more > late.completions)
    late = lab.serve("late", cap=16)
    late.stop()

    run = lab.spawn("submit", lab.cell(cases=800, run=GATED))
    lab.progress()
    late.start()
    _, said = run.communicate()

    assert run.returncode == 0, said
    assert "late is in parity with a: 576 of 576" in said
    table = lab.table("table")
    assert (table["scored"], set(table["venues"])) == (800, {"a", "late"})


def test_without_its_reference_a_cell_is_refused_and_the_others_of_the_command_play(lab):
    lab.serve("a").stop()
    lab.serve("b")

    result = lab.fleet("submit", lab.cell(run=GATED), lab.cell("free"), expect=3)

    assert "Under require_parity the others must match it" in result.stderr
    assert [(table["name"], table["scored"]) for table in lab.json("table") if table["scored"]] == [
        ("free", 40)
    ]


def test_a_cell_can_be_interrupted_and_cancelled_while_its_slices_play(lab):
    a = lab.serve("a", latency=1)
    lab.serve("b", latency=1)
    run = lab.spawn("submit", lab.cell(cases=600, run=GATED))
    wait_for(lambda: a.requests > 2)
    run.terminate()
    assert run.wait() == 130
    assert lab.table("status")["state"] == "interrupted"

    asked, run = a.requests, lab.spawn("resume")
    wait_for(lambda: a.requests > asked + 2)
    assert "Another command" in lab.fleet("parity", "cell", expect=2).stderr
    lab.fleet("cancel", "cell")

    assert run.wait() == 3
    assert (lab.table("status")["state"], lab.table("status")["scored"]) == ("cancelled", 0)
