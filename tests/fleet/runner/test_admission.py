"""`require_parity`: through the real command, and on a simulated clock."""

import asyncio

import pytest

from fleet.store import locks
from tests.support.lab import wait_for
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until

GATED = {"require_parity": True, "shard_size": 8}


@pytest.mark.slow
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


def test_without_its_reference_a_cell_is_refused_and_the_others_of_the_command_play(lab):
    lab.serve("a").stop()
    lab.serve("b")

    result = lab.fleet("submit", lab.cell(run=GATED), lab.cell("free"), expect=3)

    assert "Under require_parity the others must match it" in result.stderr
    assert [(table["name"], table["scored"]) for table in lab.json("table") if table["scored"]] == [
        ("free", 40)
    ]


@pytest.mark.slow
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


def venues_of(sim, cell):
    return {row["venue"] for row in sim.rows(cell).values()}


@pytest.mark.slow
@in_simulated_lab
async def test_a_venue_that_was_down_plays_its_slice_when_it_returns_and_then_joins(sim):
    await sim.serve("a", latency=5)
    late = await sim.serve("late", cap=16, latency=1)
    await late.close()
    cell = sim.store(cases=100, run=GATED | {"patience": 10})
    playing = sim.play(cell, require_parity=True)
    await until(lambda: (progress := sim.progress(cell)) and progress.committed)

    await late.open()

    assert (await playing).ending == "done"
    assert "late is in parity with a: 100 of 100" in sim.said
    assert sim.said.count("late is down") == 1
    assert (len(sim.rows(cell)), venues_of(sim, cell)) == (100, {"a", "late"})
    assert cell.log_path.read_text().count("taken by a runner") == 1, "it joined the job as it ran"


@in_simulated_lab
async def test_a_reference_that_has_changed_is_left_out_and_its_old_slice_still_decides(sim):
    a, _ = await sim.serve("a"), await sim.serve("b")
    cell = sim.store(run=GATED)
    await sim.play(cell, require_parity=True, limit=8)
    played_by_a = {case for case, row in sim.rows(cell).items() if row["venue"] == "a"}
    a.version, asked = "2.0", a.requests

    assert (await sim.play(cell, require_parity=True)).ending == "done"

    assert "a is out: it has changed since this cell began" in sim.said
    assert {case for case, row in sim.rows(cell).items() if row["venue"] == "a"} == played_by_a
    assert (len(sim.rows(cell)), a.requests) == (40, asked + 1)


@in_simulated_lab
async def test_a_cell_waits_for_the_parity_command_and_can_be_stopped_meanwhile(sim):
    a, _ = await sim.serve("a"), await sim.serve("b")
    cell = sim.store(run=GATED)
    with locks.acquire(cell.lock_path("parity")):
        playing = sim.play(cell, require_parity=True)
        await asyncio.sleep(60)
        sim.stop(cell, "cancelled")
        assert (await playing).ending == "cancelled"

    assert "waiting for `fleet parity`" in sim.said
    assert a.last_target is None
