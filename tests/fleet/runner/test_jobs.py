"""Jobs against servers that misbehave: the real runner and actors, on a simulated clock."""

import asyncio
import errno
from collections import Counter

import pytest

from fleet.store.cell import StoredCell
from tests.support.server import after, error, is_check, last_message
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until
from workers.clock import now

PASSING = ["429", "429-date", "500", "529", "502-html", "200-html", "200-error", "no-choices"]
PASSING += ["drop", "cut", "hang", "pool-full"]


def played_by(sim, cell):
    return Counter(row["venue"] for row in sim.rows(cell).values() if row["status"] == "scored")


def is_down(sim, cell, venue="a"):
    return (progress := sim.progress(cell)) and progress.venues[venue].state == "down"


@pytest.mark.slow
@in_simulated_lab
async def test_a_fault_that_passes_costs_nothing_and_one_that_stays_fails_its_conversation(sim):
    await sim.serve(cap=16)
    endings = {f"[[{fault}*1]]": "scored" for fault in PASSING}
    endings |= {f"[[{fault}]]": "failed" for fault in PASSING} | {"[[overflow]]": "rejected"}
    scripts = {f"c{n}": marker for n, marker in enumerate(endings)}
    cell = sim.store(cases=60, scripts=scripts)

    assert (await sim.play(cell)).ending == "done"

    expected = {f"c{n}": endings.get(scripts.get(f"c{n}"), "scored") for n in range(60)}
    assert sim.statuses(cell) == expected
    assert "is down" not in sim.said, "no venue is blamed for a conversation"


@in_simulated_lab
async def test_a_failed_conversation_is_played_again_by_the_next_job(sim):
    failing = {"3.0"}
    await sim.serve(
        answer=lambda body: error(500, "x", "no") if last_message(body) in failing else None
    )
    cell = sim.store()
    await sim.play(cell)
    assert sim.statuses(cell)["c3"] == "failed"

    failing.clear()
    await sim.play(cell)

    assert Counter(sim.statuses(cell).values()) == {"scored": 40}


@in_simulated_lab
async def test_a_server_that_stops_for_a_minute_costs_no_conversation(sim):
    server = await sim.serve(latency=1)
    cell = sim.store(cases=60, calls=2)
    playing = sim.play(cell)
    await until(lambda: server.completions >= 30)

    await server.close()
    await asyncio.sleep(60)
    assert is_down(sim, cell)
    await server.open()

    assert (await playing).ending == "done"
    assert played_by(sim, cell) == {"a": 60}
    assert (sim.said.count("a is down"), sim.said.count("a is back")) == (1, 1)
    (actor,) = sim.cluster.actors
    assert [method for method, _ in actor.calls].count("open") == 1, "the bench is sent once"


@in_simulated_lab
async def test_a_server_that_comes_back_changed_stays_out(sim):
    server = await sim.serve(hold=after(10))
    cell = sim.store()
    playing = sim.play(cell)
    await until(lambda: server.completions >= 10)

    await server.close()
    await until(lambda: is_down(sim, cell))
    server.version, server.hold, answered = "2.0", None, server.completions
    await server.open()

    ended = await playing
    assert ended.ending == "stranded"
    assert 'version: was "1.0", now "2.0"' in ended.causes["a"]
    assert server.completions == answered + 1, "only its check"


@in_simulated_lab
async def test_a_server_that_changes_while_a_job_waits_its_turn_plays_none_of_it(sim):
    server = await sim.serve(latency=10, cap=1)
    first, second = sim.store("first", cases=8), sim.store("second", cases=8)
    ahead, behind = sim.play(first, rank=1), sim.play(second, rank=2)
    await until(lambda: second.manifest().venues)

    server.root = "weights/another"

    assert ((await ahead).ending, (await behind).ending) == ("stranded", "stranded")
    assert sim.rows(second) == {}


@pytest.mark.parametrize("fault", ["quota", "hang"])
@in_simulated_lab
async def test_a_venue_that_fails_mid_run_leaves_its_work_to_the_others(sim, fault):
    failing = await sim.serve("a")
    failing.answer = lambda _: setattr(failing, "fault", fault if failing.completions > 5 else None)
    await sim.serve("b", hold=lambda _: not failing.fault)
    cell = sim.store(cases=80)

    assert (await sim.play(cell)).ending == "done"

    assert played_by(sim, cell).total() == 80
    assert played_by(sim, cell)["b"] > 65


@in_simulated_lab
async def test_a_venue_that_rejects_everything_is_left_out(sim):
    def picky(body):
        return None if is_check(body) else error(400, "invalid_request_error", "I will not")

    await sim.serve("a", answer=picky)
    await sim.serve("b", latency=1)
    cell = sim.store(cases=400, run={"shard_size": 8})

    await sim.play(cell)

    assert "a is out: it rejects all that it is asked" in sim.said
    assert 32 <= Counter(sim.statuses(cell).values())["rejected"] <= 48


@in_simulated_lab
async def test_a_conversation_that_brings_its_server_down_fails_alone(sim):
    server = await sim.serve()
    poisoned = asyncio.Event()

    def answer(body):
        if "poison" in last_message(body):
            poisoned.set()
            return error(500, "server_error", "dying")
        return None

    async def restart_when_poisoned():
        while await poisoned.wait():
            await server.close()
            await asyncio.sleep(20)
            poisoned.clear()
            await server.open()

    server.answer = answer
    restarting = asyncio.create_task(restart_when_poisoned())
    cell = sim.store(cases=12, scripts={"c1": "poison"})

    assert (await sim.play(cell)).ending == "done"

    restarting.cancel()
    assert sim.statuses(cell) == {f"c{n}": "failed" if n == 1 else "scored" for n in range(12)}


@in_simulated_lab
async def test_with_no_venue_a_job_waits_out_its_patience_unless_it_needs_one_now(sim):
    await (await sim.serve()).close()
    cell = sim.store(run={"patience": 600})

    assert (await sim.play(cell, fail_fast=True)).ending == "unreachable"
    assert now() < 10
    ended = await sim.play(cell)

    assert (ended.ending, ended.can_recover) == ("unreachable", True)
    assert 600 < now() < 620


@in_simulated_lab
async def test_a_venue_whose_check_outlasts_the_cell_is_named(sim):
    await sim.serve("a")
    await sim.serve("late", fault="hang")
    cell = sim.store(run={"gather": 0})

    await sim.play(cell)

    assert sim.said.count("took no part") == sim.said.count("late took no part") == 1
    assert played_by(sim, cell) == {"a": 40}


@in_simulated_lab
async def test_a_stop_commits_what_is_finished_and_waits_for_the_requests_in_flight(sim):
    server = await sim.serve(latency=1)
    cell = sim.store(cases=400, run={"shard_size": 200})
    playing = sim.play(cell)
    await until(lambda: server.completions > 20)

    sim.stop(cell, "cancelled")

    assert (await playing).ending == "cancelled"
    assert len(sim.rows(cell)) == server.completions - 1 < 30
    assert sum(entry.usage.requests for entry in cell.ledger()) == server.requests
    assert "is down" not in sim.said


@in_simulated_lab
async def test_a_full_disk_stops_the_cell_that_met_it_and_no_other(sim, monkeypatch):
    await sim.serve()
    full, other = sim.store("full"), sim.store("other")
    commit = StoredCell.commit

    def commit_unless_full(cell, content):
        if cell == full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return commit(cell, content)

    monkeypatch.setattr(StoredCell, "commit", commit_unless_full)

    broken, done = await asyncio.gather(sim.play(full), sim.play(other))

    assert (broken.ending, done.ending) == ("broken", "done")
    assert "Make room on the disk" in broken.why
    assert len(sim.rows(other)) == 40


@in_simulated_lab
async def test_a_conversation_is_kept_within_seconds_whatever_its_shard_is_doing(sim):
    server = await sim.serve(latency=2)
    cell = sim.store(cases=400, scripts={"c0": "[[hang]]"})
    sim.play(cell)

    for _ in range(12):
        finished = server.completions - 1
        await asyncio.sleep(5)
        assert finished <= sim.progress(cell).finished == len(sim.rows(cell))
    assert finished > 50


@in_simulated_lab
async def test_the_parts_of_a_slow_cell_are_merged_into_few_shards(sim):
    await sim.serve(latency=5)
    cell = sim.store(cases=200, run={"shard_size": 50})

    await sim.play(cell)

    assert len(sim.rows(cell)) == 200
    assert len(list(cell.folder.rglob("*.parquet"))) <= 10, "of some 50 parts"


@in_simulated_lab
async def test_conversations_that_have_begun_go_before_new_ones(sim):
    server = await sim.serve(latency=10)
    cell = sim.store(cases=200, calls=10)
    sim.play(cell)

    await until(lambda: server.completions > 120)
    await asyncio.sleep(5)

    assert len(sim.rows(cell)) >= 8, "of the 12 that so many calls could have finished"


@pytest.mark.slow
@in_simulated_lab
async def test_a_server_that_keeps_going_down_is_used_for_most_of_its_up_time(sim):
    server = await sim.serve(latency=1)
    cell = sim.store(cases=120, calls=3)
    playing = sim.play(cell)
    while not playing.done():
        await asyncio.sleep(5)
        await server.close()
        await asyncio.sleep(3)
        await server.open()

    assert played_by(sim, cell) == {"a": 120}
    seconds_busy, seconds_up = 120 * 3 / 4, now() * 5 / 8
    assert seconds_busy > seconds_up / 2


@pytest.mark.slow
@in_simulated_lab
async def test_a_conversation_that_always_fails_after_an_outage_is_not_played_for_ever(sim):
    server = await sim.serve(
        latency=1,
        answer=lambda body: error(500, "x", "no") if last_message(body) == "0.59" else None,
    )
    cell = sim.store(cases=1, calls=60, run={"reuse": "off"})
    playing = sim.play(cell)
    while not playing.done():
        await until(lambda: playing.done() or server.seen["0.5"])
        server.seen.clear()
        await server.close()
        await asyncio.sleep(40)
        await server.open()

    assert sim.statuses(cell) == {"c0": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("calls", [1, 3])
@in_simulated_lab
async def test_a_slow_venue_delays_the_end_by_one_of_its_conversations_at_most(sim, calls):
    await sim.serve("fast", latency=0.1)
    await sim.play(sim.store("alone", cases=800, calls=calls))
    alone = now()
    await sim.serve("slow", latency=4)
    cell = sim.store(cases=800, calls=calls)

    await sim.play(cell)

    assert played_by(sim, cell)["slow"]
    assert now() - alone <= alone + 4 * calls


@in_simulated_lab
async def test_queued_cells_cost_a_server_nothing_until_their_turn_is_near(sim):
    server = await sim.serve(latency=1)
    cells = [sim.store(f"n{n}", cases=24) for n in range(8)]
    playing = [sim.play(cell, rank=rank) for rank, cell in enumerate(cells)]

    await until(lambda: server.seen["0.0"])

    assert [bool(cell.manifest().venues) for cell in cells[4:]] == [False] * 4
    assert {ended.ending for ended in await asyncio.gather(*playing)} == {"done"}
