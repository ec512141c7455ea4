"""Actors that crash, freeze and fall silent: the real runner and actors, on a simulated clock."""

import asyncio
from collections import Counter

import pytest

from fleet.home import short_hash, state_folder
from fleet.runner.core import IDLE_ACTOR_SECONDS
from fleet.store import locks
from tests.support.server import last_message
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until
from workers.clock import now
from workers.node import actor


def is_case_7(body):
    return last_message(body) == "7.0"


@pytest.mark.parametrize(
    ("script", "cause"), [("exit", "process ended"), ("freeze", "blocked its actor for 30 s")]
)
@in_simulated_lab
async def test_a_conversation_that_ends_or_blocks_its_actor_is_rejected_alone(sim, script, cause):
    await sim.serve()
    cell = sim.store(cases=12, scripts={"c5": script})

    assert (await sim.play(cell)).ending == "done"

    assert sim.statuses(cell) == {f"c{n}": "rejected" if n == 5 else "scored" for n in range(12)}
    assert cause in sim.rows(cell)["c5"]["cause"]


@in_simulated_lab
async def test_a_node_that_is_cut_off_stops_sending_and_its_work_moves(sim):
    far = await sim.serve("far", latency=1, venue={"node": "n1"})
    await sim.serve("near", latency=1)
    cell = sim.store(cases=200)
    playing = sim.play(cell)
    await until(lambda: far.completions > 10)

    sim.cluster.cut("n1", 3600)
    await asyncio.sleep(10)
    assert "far is down: its node was silent" in sim.said
    asked = far.requests

    assert (await playing).ending == "done"
    assert (far.requests, far.in_flight) == (asked, 0)
    assert Counter(sim.statuses(cell).values()) == {"scored": 200}


@in_simulated_lab
async def test_the_cap_holds_when_an_actor_dies_and_its_server_is_slow_to_notice(sim):
    server = await sim.serve(cap=3, latency=4, notices_hang_up_after=1.9)
    sim.cluster.start_seconds = 0
    playing = sim.play(sim.store(cases=12))
    await until(lambda: server.in_flight == 3)

    sim.cluster.living[0].crash()

    assert (await playing).ending == "done"
    assert server.peak == 3


@in_simulated_lab
async def test_the_cap_holds_when_a_runner_follows_one_that_hung_up_and_exited(sim):
    server = await sim.serve(cap=3, latency=20, notices_hang_up_after=1.9)
    sim.cluster.start_seconds = 0
    cell = sim.store(cases=6)
    playing = sim.play(cell)
    await until(lambda: server.in_flight == 3)
    sim.stop(cell)
    await playing

    await sim.close_runner()
    sim.start_runner()

    assert (await sim.play(cell)).ending == "done"
    assert server.peak == 3


@pytest.mark.parametrize(("latency", "delay"), [(4, 0), (20, 0.3), (20, 0.8)])
@in_simulated_lab
async def test_the_cap_holds_when_a_runner_takes_over_from_one_whose_actor_lives_on(
    sim, latency, delay
):
    server = await sim.serve(cap=3, latency=latency, notices_hang_up_after=1.9)
    cell = sim.store(run={"shard_size": 4})
    sim.play(cell)
    await until(lambda: server.completions > 10)
    await asyncio.sleep(delay)  # so that the kill falls at another point between two renewals

    sim.kill_runner()
    await asyncio.sleep(0.1)
    sim.start_runner()

    assert (await sim.play(cell)).ending == "done"
    assert len(sim.rows(cell)) == 40
    assert server.peak == 3


@in_simulated_lab
async def test_a_takeover_waits_for_the_longer_of_the_two_leases(sim):
    server = await sim.serve(venue={"lease": 60})
    cell = sim.store(cases=400)
    sim.play(cell)
    await until(lambda: server.completions > 10)
    sim.kill_runner()
    await asyncio.sleep(10)
    asked = server.requests

    sim.venue("a", url=server.url, concurrency=4)
    sim.start_runner()
    playing = sim.play(cell)
    await asyncio.sleep(50)

    assert server.requests == asked
    assert (await playing).ending == "done"


@in_simulated_lab
async def test_a_server_that_another_runner_holds_is_waited_for(sim):
    server = await sim.serve()
    job = sim.job(sim.store())
    with locks.acquire(state_folder("servers") / short_hash(job.venues["a"].server)):
        playing = sim.run(job)
        await asyncio.sleep(100)
        assert "a runner of another version, installation or cluster holds" in sim.said
        assert server.last_target is None

    assert (await playing).ending == "done"


@in_simulated_lab
async def test_an_actor_of_another_version_never_plays(sim, monkeypatch):
    server = await sim.serve()
    with monkeypatch.context() as patch:
        patch.setattr(actor, "source_version", lambda: "9.9+upgraded")
        ended = await sim.play(sim.store(), fail_fast=True)

    assert "has fleet 9.9+upgraded" in ended.causes["a"]
    assert server.last_target is None


@in_simulated_lab
async def test_an_actor_serves_the_jobs_that_follow_and_is_then_let_go(sim):
    await sim.serve()
    await sim.play(sim.store("first"))
    await asyncio.sleep(IDLE_ACTOR_SECONDS - 2)
    await sim.play(sim.store("second"))
    ended_at = now()
    assert len(sim.cluster.actors) == 1

    await until(lambda: not sim.cluster.living)

    assert now() - ended_at == pytest.approx(IDLE_ACTOR_SECONDS, abs=2)


@pytest.mark.parametrize("seconds", [8, 600])
@pytest.mark.parametrize("paused", ["runner", "everything"])
@in_simulated_lab
async def test_a_pause_stops_requests_and_costs_no_conversation(sim, paused, seconds):
    server = await sim.serve(latency=1)
    cell = sim.store(cases=200, calls=2)
    playing = sim.play(cell)
    await until(lambda: server.completions > 30)

    for process in [sim.process, *(sim.cluster.living if paused == "everything" else [])]:
        process.pause(seconds)
    await asyncio.sleep(5.1)
    asked = server.requests
    await asyncio.sleep(seconds - 5.2)
    assert server.requests == asked

    assert (await playing).ending == "done"
    assert Counter(sim.statuses(cell).values()) == {"scored": 200}
    assert server.requests <= 400 + 1 + 4, "its check, and again those that were in flight"
    assert "is down" not in sim.said


@in_simulated_lab
async def test_a_bench_that_holds_the_gil_for_longer_than_a_lease_is_waited_for(sim):
    await sim.serve(answer=lambda body: sim.cluster.living[0].pause(8 * is_case_7(body)))
    cell = sim.store()

    assert (await sim.play(cell)).ending == "done"

    assert Counter(sim.statuses(cell).values()) == {"scored": 40}
    assert "a is slow" in sim.said
    assert "is down" not in sim.said


@pytest.mark.parametrize(("start_timeout", "ending"), [(600, "done"), (100, "unreachable")])
@in_simulated_lab
async def test_a_slow_start_is_named_and_waited_for_up_to_its_limit(sim, start_timeout, ending):
    await sim.serve(venue={"start_timeout": start_timeout})
    sim.cluster.start_seconds = 300

    assert (await sim.play(sim.store(), fail_fast=True)).ending == ending

    assert "a is slow: its actor has not started after 20 s" in sim.said


@in_simulated_lab
async def test_a_slow_disk_lets_no_lease_run_out(sim):
    await sim.serve(latency=1, venue={"price": {"input": 1, "output": 1}})
    asyncio.get_running_loop().thread_seconds = lambda: 20

    assert (await sim.play(sim.store(run={"budget_usd": 5}))).ending == "done"

    assert "its actor" not in sim.said
    assert "is down" not in sim.said


@in_simulated_lab
async def test_cases_that_had_not_begun_when_actors_died_are_no_suspects(sim):
    server = await sim.serve(latency=10)
    cell = sim.store(cases=200)
    playing = sim.play(cell)
    for _ in range(2):
        await until(lambda: server.in_flight == 4)
        await asyncio.sleep(2)
        sim.cluster.living[0].crash()
        await until(lambda: not server.in_flight)

    assert (await playing).ending == "done"

    shards = [
        arguments[2] for method, arguments in sim.cluster.actors[-1].calls if method == "accept"
    ]
    assert 4 <= sum(len(items) == 1 and items[0].number < 96 for items in shards) <= 20
