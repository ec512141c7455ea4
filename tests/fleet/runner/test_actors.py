"""Actors that crash, freeze and fall silent: the real runner and actors, on a simulated clock."""

import asyncio
from collections import Counter

import pytest

from fleet.home import short_hash, state_folder
from fleet.runner.core import IDLE_ACTOR_SECONDS
from fleet.store import locks
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until
from workers.clock import now
from workers.node import actor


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
async def test_the_cap_holds_when_a_runner_takes_over_from_one_whose_actor_lives_on(sim):
    server = await sim.serve(cap=3, latency=4)
    cell = sim.store(run={"shard_size": 4})
    sim.play(cell)
    await until(lambda: server.completions > 10)

    sim.kill_runner()
    await asyncio.sleep(0.1)
    sim.start_runner()

    assert (await sim.play(cell)).ending == "done"
    assert len(sim.rows(cell)) == 40
    assert server.peak == 3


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
