"""Shared and stored draws in a running job, on servers that never repeat themselves."""

import asyncio
import shutil
from collections import defaultdict

import pytest

import fleet
from fleet.store.manifest import Source
from tests.support.simulated_lab import ORPHAN_SECONDS, in_simulated_lab
from tests.support.simulation import until

ALIKE = {"distinct": 1, "model": {"seed": None}}
"""Every conversation asks the same, so only the rules keep their draws apart."""


def replies(sim, cell):
    """Each conversation's, by case and trial."""
    query = f"SELECT * FROM calls WHERE cell = '{cell.name}' ORDER BY position"
    found = defaultdict(list)
    for call in fleet.sql(query, results=sim.results.folder):
        found[call["case_id"], call["trial"]].append(call["text"])
    return {key: tuple(texts) for key, texts in found.items()}


def taking(cell, *sources, named=True):
    with cell.editing() as manifest:
        manifest.order.sources = [Source(folder=each.name, named=named) for each in sources]
    return cell


def asked(*servers):
    return sum(server.seen["0.0"] + server.seen["0.1"] for server in servers)


@pytest.mark.parametrize("shard_size", [1, 3, 96])
@in_simulated_lab
async def test_each_unit_and_trial_has_draws_of_its_own_on_any_venue(sim, shard_size):
    a = await sim.serve("a", latency=0.3, answer=lambda _: f"a{a.completions}")
    b = await sim.serve("b", latency=2, answer=lambda _: f"b{b.completions}")
    cell = sim.store(cases=80, calls=2, trials=2, run={"shard_size": shard_size}, **ALIKE)

    assert (await sim.play(cell, reuse=True, share_draws=True)).ending == "done"

    sharers = defaultdict(set)
    for (case, trial), texts in replies(sim, cell).items():
        sharers[texts].add((int(case[1:]) // 4, trial))
    assert [len(units) for units in sharers.values()] == [1] * 40
    assert asked(a, b) == 80
    assert asked(a) > asked(b) > 0


@in_simulated_lab
async def test_a_mismatch_ends_only_the_reuse_that_needs_proof(sim):
    server = await sim.serve(unsteady=True)
    cell = sim.store(cases=400, distinct=1)
    await sim.play(cell, reuse=True, share_draws=True)

    assert "shared only within a unit" in sim.said
    assert asked(server) == len(set(replies(sim, cell).values())) == 100


@in_simulated_lab
async def test_a_resume_takes_up_the_draws_of_a_unit_that_was_begun(sim):
    server = await sim.serve(unsteady=True)
    cell = sim.store(cases=8, **ALIKE)
    await sim.play(cell, share_draws=True, limit=2)
    await sim.play(cell, share_draws=True)

    assert asked(server) == len(set(replies(sim, cell).values())) == 2


@in_simulated_lab
async def test_a_new_arm_asks_only_from_where_it_diverges(sim):
    server = await sim.serve(unsteady=True)
    old = sim.store("old", trials=2, **ALIKE)
    await sim.play(old)
    new = taking(sim.store("new", trials=2, calls=2, **ALIKE), old)
    await sim.play(new)

    assert {key: texts[:1] for key, texts in replies(sim, new).items()} == replies(sim, old)
    assert (server.seen["0.0"], server.seen["0.1"]) == (80, 80)


@pytest.mark.parametrize("share", [False, True])
@in_simulated_lab
async def test_a_draw_that_the_case_lacks_is_its_units_first_only_under_unit(sim, share):
    await sim.serve(unsteady=True)
    old = sim.store("old", cases=4, **ALIKE)
    await sim.play(old, limit=2)
    new = taking(sim.store("new", cases=4, **ALIKE), old)
    await sim.play(new, share_draws=share)

    order = [(case, 0) for case in old.cases()["id"].to_pylist()]
    was, now = replies(sim, old), [replies(sim, new)[key] for key in order]
    assert now[:2] == [was[key] for key in order[:2]]
    assert (now[2:] == [now[0], now[0]]) if share else (len(set(now)) == 4)


@in_simulated_lab
async def test_sources_go_in_the_order_listed(sim):
    await sim.serve(unsteady=True)
    short, long = sim.store("short", **ALIKE), sim.store("long", calls=2, **ALIKE)
    await asyncio.gather(sim.play(short), sim.play(long))
    new = taking(sim.store("new", calls=2, **ALIKE), short, long)
    await sim.play(new)

    first, second = replies(sim, short), replies(sim, long)
    assert replies(sim, new) == {key: (first[key][0], second[key][1]) for key in first}


@pytest.mark.slow
@pytest.mark.parametrize("share", [False, True])
@in_simulated_lab
async def test_a_cell_that_is_killed_ends_whole_even_if_its_source_has_gone(sim, share):
    await sim.serve(unsteady=True, latency=1)
    old = sim.store("old", cases=200, **ALIKE)
    await sim.play(old, share_draws=share)
    new = taking(sim.store("new", cases=200, calls=2, **ALIKE), old)
    sim.play(new, share_draws=share)
    await until(lambda: (progress := sim.progress(new)) and progress.committed)
    sim.kill_runner()
    await asyncio.sleep(ORPHAN_SECONDS)
    kept = replies(sim, new)
    shutil.rmtree(old.folder)
    sim.start_runner()

    assert (await sim.play(new, share_draws=share)).ending == "done"
    assert 0 < len(kept) < len(replies(sim, new)) == 200
    assert kept.items() <= replies(sim, new).items()
    assert "no more replies are taken from old" in sim.said


@pytest.mark.parametrize(("named", "ending", "scored"), [(True, "changed", 0), (False, "done", 40)])
@in_simulated_lab
async def test_nothing_is_taken_from_other_weights(sim, named, ending, scored):
    server = await sim.serve(unsteady=True)
    old = sim.store("old", **ALIKE)
    await sim.play(old)
    server.root = "another-model/test-model"
    new = taking(sim.store("new", **ALIKE), old, named=named)

    assert (await sim.play(new)).ending == ending
    assert len(set(replies(sim, new).values()) - set(replies(sim, old).values())) == scored
    assert "another-model" in sim.said


@pytest.mark.parametrize(("root", "ending"), [("w/other", "changed"), ("b/test-model", "done")])
@in_simulated_lab
async def test_a_venue_that_played_only_the_source_is_compared_and_named(sim, root, ending):
    await sim.serve("a")
    await sim.serve("b", root=root)
    old = sim.store("old", **ALIKE)
    await sim.play(old)
    new = taking(sim.store("new", **ALIKE), old)

    assert (await sim.play(new, venues={"a": sim.job(new).venues["a"]})).ending == ending
    (table,) = fleet.table(new)
    assert (f"b played it with {root}" in " ".join(table.notes)) == (ending == "done")


@in_simulated_lab
async def test_a_named_source_that_has_played_nothing_stops_the_cell_before_it_asks(sim):
    server = await sim.serve()
    ended = await sim.play(taking(sim.store("new"), sim.store("old")))

    assert "no replies from old, as it has played nothing" in ended.why
    assert not server.requests
