"""Pauses, reloads and urgent cells, by the servers' own books, on the simulated clock."""

import asyncio
from collections import Counter

import pytest

from fleet.protocol import Changed, IdentityProbe, Notice, Progressed
from tests.support.simulated_lab import ORPHAN_SECONDS, in_simulated_lab
from tests.support.simulation import until
from workers.clock import now
from workers.node.lease import GRACE_SECONDS
from workers.settings import ModelSettings, Venue

JUDGED = {
    "models": {"judge": {"name": "judge-model"}},
    "judges": {"kind": {"rubric": "How kind?", "scale": [1, 5]}},
}


async def serve_judge(sim, name):
    venue = {"model": "judge-model"}
    return await sim.serve(name, model="judge-model", venue=venue, latency=1, answer=lambda _: "4")


async def assert_whole(sim, playing, cell):
    assert (await playing).ending == "done"
    assert Counter(sim.statuses(cell).values()) == {"scored": cell.manifest().planned}
    assert "venue_lost" not in {each.kind for each in sim.events if isinstance(each, Notice)}


async def requests_in(seconds, server):
    """Those that arrive in so long, once an order has had time to reach its actor."""
    await asyncio.sleep(0.1)
    before = server.requests
    await asyncio.sleep(seconds)
    return server.requests - before


@in_simulated_lab
async def test_a_pause_of_the_only_venue_spends_no_patience_and_asks_nothing_twice(sim):
    server = await sim.serve(latency=1)
    playing = sim.play(cell := sim.store(calls=3, run={"patience": 5}))
    await until(lambda: server.completions > 10)

    sim.pause("a", 200)

    assert await requests_in(199, server) == server.in_flight == 0
    assert sim.progress(cell).venues["a"].state == "paused"
    await assert_whole(sim, playing, cell)
    assert {times for text, times in server.seen.items() if text[0].isdigit()} == {1}


@pytest.mark.slow
@in_simulated_lab
async def test_a_paused_venue_ends_its_slow_requests_and_others_take_its_work(sim):
    slow, _ = await sim.serve("slow", latency=30), await sim.serve("b", cap=1, latency=1)
    playing = sim.play(cell := sim.store(cases=120))
    await until(lambda: slow.in_flight == 4)

    sim.pause("slow")

    await assert_whole(sim, playing, cell)
    assert slow.requests == slow.completions == 1 + 4
    assert Counter(row["venue"] for row in sim.rows(cell).values()) == {"slow": 4, "b": 116}


@in_simulated_lab
async def test_a_pause_holds_for_later_cells_and_runners_and_a_probe_is_told_of_it(sim):
    server = await sim.serve()
    sim.pause("a")
    sim.kill_runner()
    await asyncio.sleep(ORPHAN_SECONDS)
    sim.start_runner()
    playing = sim.play(cell := sim.store(run={"patience": 1}), fail_fast=True)
    probe = IdentityProbe(name="a", venue=Venue(**sim.venues["a"]), model=ModelSettings(name="m"))
    part = sim.play(sim.store("slice"), parent=sim.store("parent").folder)

    for ended in (await sim.run(probe), await part):
        assert (ended.causes["a"][:12], ended.can_recover) == ("it is paused", True)
    assert (await requests_in(100, server), sim.cluster.actors) == (0, [])
    sim.pause("a", 0)
    await assert_whole(sim, playing, cell)


@in_simulated_lab
async def test_a_paused_cell_can_be_cancelled(sim):
    server = await sim.serve(latency=1)
    playing = sim.play(cell := sim.store(calls=3))
    await until(lambda: server.completions > 20)
    sim.pause("a")
    await asyncio.sleep(60)
    sim.stop(cell, "cancelled")
    assert (await asyncio.wait_for(playing, 5)).ending == "cancelled"


@in_simulated_lab
async def test_a_cell_whose_judge_is_paused_lets_others_play(sim):
    await sim.serve(latency=1)
    judge = await serve_judge(sim, "j")
    playing = sim.play(cell := sim.store(run={"patience": 5}, **JUDGED), rank=0)
    await until(lambda: judge.completions > 8)

    sim.pause("j")

    assert (await sim.play(sim.store("plain"), rank=1)).ending == "done"
    assert await requests_in(60, judge) == 0
    sim.pause("j", 0)
    await assert_whole(sim, playing, cell)


@pytest.mark.parametrize("cap", [1, 9])
@in_simulated_lab
async def test_a_new_cap_holds_at_once_for_running_and_queued_cells(sim, cap):
    server = await sim.serve(latency=1)
    cells = [sim.store(name, cases=100) for name in "xy"]
    playing = [sim.play(cell, rank=rank) for rank, cell in enumerate(cells)]
    await until(lambda: server.completions > 10)

    sim.venue("a", concurrency=cap)
    for cell in cells:
        sim.reload(cell)
    await asyncio.sleep(1.1)
    server.peak = 0
    await asyncio.sleep(1)

    assert server.peak == cap
    for each, cell in zip(playing, cells, strict=True):
        await assert_whole(sim, each, cell)
        assert cell.manifest().venues["a"].concurrency == cap
    assert server.peak == cap
    changed = [each.job for each in sim.events if isinstance(each, Changed)]
    assert [job.venues["a"].concurrency for job in changed] == [cap, cap]


@pytest.mark.parametrize("name", ["a", "b"])
@in_simulated_lab
async def test_a_venue_is_replaced_under_its_own_name_or_another(sim, name):
    old = await sim.serve("a", latency=5)
    await serve_judge(sim, "unused")
    playing = sim.play(cell := sim.store())
    await until(lambda: old.completions > 5)

    sim.remove("a")
    new = await sim.serve(name, latency=1)
    sim.reload(cell)

    assert await requests_in(8, old) == 0
    assert sim.progress(cell).venues[name].state == "up"
    await assert_whole(sim, playing, cell)
    assert old.requests + new.requests == 40 + 2
    last = next(each.progress for each in reversed(sim.events) if isinstance(each, Progressed))
    assert sum(venue.roles["model"].requests for venue in last.venues.values()) == 40 + 2


@in_simulated_lab
async def test_a_judges_venue_is_replaced(sim):
    await sim.serve(latency=0.1)
    old = await serve_judge(sim, "j")
    playing = sim.play(cell := sim.store(cases=80, **JUDGED))
    await until(lambda: old.completions > 8)

    sim.remove("j")
    new = await serve_judge(sim, "k")
    sim.reload(cell)

    assert await requests_in(5, old) == 0
    await assert_whole(sim, playing, cell)
    assert new.completions > 60


@pytest.mark.parametrize("gone", ["a", "j"])
@in_simulated_lab
async def test_a_cell_that_is_left_with_no_venue_for_a_role_stops_and_says_so(sim, gone):
    await sim.serve(latency=1)
    judge = await serve_judge(sim, "j")
    playing = sim.play(cell := sim.store(**JUDGED))
    await until(lambda: judge.completions > 12)

    sim.remove(gone)
    sim.reload(cell)

    ended = await asyncio.wait_for(playing, 10)
    assert (ended.ending, "removed from the venues file" in ended.causes[gone]) == (
        "stranded",
        True,
    )
    assert set(sim.statuses(cell).values()) == {"scored"}


@in_simulated_lab
async def test_a_venue_that_was_out_for_its_key_plays_with_a_new_one(sim):
    await sim.serve("a", cap=1, latency=1)
    keyed = await sim.serve("b", key="new", venue={"api_key_env": "KEY"})
    playing = sim.play(cell := sim.store(), secrets={"KEY": "old"})
    await until(lambda: "b is out" in sim.said)
    sim.change(cell, secrets={"KEY": "new"})
    assert ((await playing).causes, keyed.completions > 20) == ({}, True)


@in_simulated_lab
async def test_an_added_venue_must_be_in_parity_even_if_it_is_listed_first(sim):
    first = await sim.serve("a", cap=1, latency=0.5)
    cell = sim.store(run={"require_parity": True}, cases=30, calls=2)
    playing = sim.play(cell, rank=1)
    await until(lambda: first.completions > 4)

    await sim.serve("drifts", drift=".0")
    await sim.serve("same")
    sim.venue("a", **sim.remove("a"))
    sim.reload(cell)

    await assert_whole(sim, playing, cell)
    assert {row["venue"] for row in sim.rows(cell).values()} == {"a", "same"}
    assert "drifts is left out, as it did not match a" in sim.said


@in_simulated_lab
async def test_parity_waits_for_a_paused_reference_past_its_patience(sim):
    await sim.serve("a"), await sim.serve("b")
    sim.pause("a", 100)
    cell = sim.store(cases=8, run={"patience": 5})
    await assert_whole(sim, sim.play(cell, require_parity=True, fail_fast=True), cell)


@pytest.mark.parametrize("is_queued", [False, True])
@in_simulated_lab
async def test_an_urgent_cell_does_not_wait_for_the_shard_of_another(sim, is_queued):
    server = await sim.serve(cap=2, latency=1)
    long, urgent = sim.store("long", cases=200), sim.store(cases=4, scripts={"*": "urgent"})
    playing = sim.play(long, rank=1)
    jumping = sim.play(urgent, rank=2) if is_queued else None
    await until(lambda: server.completions > 6)

    asked_at = now()
    if is_queued:
        sim.change(urgent, rank=0)

    await assert_whole(sim, jumping or sim.play(urgent, rank=0), urgent)
    assert now() - asked_at < 10
    await assert_whole(sim, playing, long)


@in_simulated_lab
async def test_a_venue_that_is_removed_while_its_actor_starts_is_never_asked(sim):
    await sim.serve("a", latency=1)
    gone = await sim.serve("gone")
    playing = sim.play(cell := sim.store())
    await until(lambda: len(sim.cluster.actors) == 2)

    sim.remove("gone")
    sim.reload(cell)

    await assert_whole(sim, playing, cell)
    assert gone.requests == 0


@in_simulated_lab
async def test_a_cap_that_is_lowered_while_its_actor_starts_holds(sim):
    server = await sim.serve(latency=1)
    playing = sim.play(cell := sim.store())
    await until(lambda: sim.cluster.actors)

    sim.venue("a", concurrency=1)
    sim.reload(cell)

    await assert_whole(sim, playing, cell)
    assert server.peak == 1


@in_simulated_lab
async def test_a_probe_that_a_pause_overtakes_does_not_wait_for_its_end(sim):
    server = await sim.serve()
    probe = IdentityProbe(name="a", venue=Venue(**sim.venues["a"]), model=ModelSettings(name="m"))
    probing = sim.run(probe)
    await until(lambda: sim.cluster.actors)

    sim.pause("a")

    assert (await asyncio.wait_for(probing, 10)).causes["a"].startswith("it is paused")
    assert server.requests == 0


@pytest.mark.slow
@in_simulated_lab
async def test_an_added_venue_is_not_judged_by_a_slice_that_a_paused_one_has_yet_to_play(sim):
    first = await sim.serve("a", cap=1, latency=0.5)
    playing = sim.play(cell := sim.store(run={"require_parity": True}, cases=30), rank=1)
    await until(lambda: first.completions > 4)
    sim.pause("a", 60)

    await sim.serve("drifts", drift=".0"), await sim.serve("same")
    sim.reload(cell)

    await assert_whole(sim, playing, cell)
    assert {row["venue"] for row in sim.rows(cell).values()} == {"a", "same"}


@in_simulated_lab
async def test_under_parity_the_only_venue_takes_a_new_setting(sim):
    server = await sim.serve(latency=1)
    playing = sim.play(cell := sim.store(run={"require_parity": True}), rank=1)
    await until(lambda: server.completions > 4)

    sim.venue("a", timeout=77)
    sim.reload(cell)

    await assert_whole(sim, playing, cell)


@pytest.mark.slow
@in_simulated_lab
async def test_a_users_venue_that_is_removed_during_parity_is_asked_no_more(sim):
    await sim.serve("a", latency=0.1), await sim.serve("b", latency=0.1)
    old = await serve_judge(sim, "j")
    cell = sim.store(roles=["user"], models={"user": {"name": "judge-model"}})
    playing = sim.play(cell, require_parity=True, rank=1)
    await until(lambda: old.completions > 8)

    sim.remove("j")
    await serve_judge(sim, "k")
    sim.reload(cell)

    await asyncio.sleep(GRACE_SECONDS)
    assert await requests_in(5, old) == 0
    await assert_whole(sim, playing, cell)


@pytest.mark.slow
@in_simulated_lab
async def test_a_cell_jumps_the_queue_with_its_parity_slices(sim):
    a, _ = [await sim.serve(name, cap=2, latency=1) for name in "ab"]
    playing = sim.play(long := sim.store("long", cases=300), rank=1)
    urgent = sim.store(cases=4, scripts={"*": "urgent"})
    jumping = sim.play(urgent, require_parity=True, rank=2)
    await until(lambda: a.completions > 10)

    asked_at = now()
    sim.change(urgent, rank=0.5)

    await assert_whole(sim, jumping, urgent)
    assert now() - asked_at < 30
    await assert_whole(sim, playing, long)
