"""A cell holds only its own model's replies, and pays what the server bills."""

from decimal import Decimal

import pytest
from aiohttp import web

from fleet.store import ledger
from fleet.store.manifest import VenueRecord
from tests.support.hosted import chat_completion
from tests.support.server import is_check
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until

OWN, OTHER = "weights/test-model", "weights/other"


def spaced(sim, cell):
    """The conversations in which a reply ended in a space, as the other model's do."""
    rows = sim.rows(cell, "facts").values()
    return [row for row in rows if '"spaced":true' in row["facts"]]


async def serve_swappable(sim, name="a", **settings):
    server = await sim.serve(name, **settings)
    server.answer = lambda _: "own" if server.root == OWN else "other "
    return server


@pytest.mark.parametrize("latency", [0.01, 0.7])
@pytest.mark.parametrize("swap_after", [3, 41, 118])
@in_simulated_lab
async def test_a_model_swapped_mid_run_leaves_nothing_in_the_cell(sim, latency, swap_after):
    server = await sim.serve(latency=latency)

    def answer(_):
        server.root = OTHER if server.completions >= swap_after else OWN
        return "own" if server.root == OWN else "other "

    server.answer, cell = answer, sim.store(cases=60, calls=2)

    ended = await sim.play(cell)

    assert ended.ending == "stranded"
    assert f'root: was "{OWN}", now "{OTHER}"' in ended.causes["a"]
    assert not spaced(sim, cell)

    server.root, server.answer = OWN, lambda _: "own"
    assert (await sim.play(cell)).ending == "done"
    assert list(sim.statuses(cell).values()) == ["scored"] * 60


@in_simulated_lab
async def test_another_venue_plays_the_doubtful_conversations_again(sim):
    swapped = await serve_swappable(sim, latency=0.5)
    await serve_swappable(sim, "b", latency=0.5)
    cell = sim.store(cases=100, calls=2)
    playing = sim.play(cell)
    await until(lambda: swapped.completions > 30)
    swapped.root = OTHER

    assert (await playing).ending == "done"
    assert (len(sim.rows(cell)), spaced(sim, cell)) == (100, [])


@in_simulated_lab
async def test_a_swap_is_caught_though_the_server_is_at_first_too_busy_to_say(sim):
    server = await serve_swappable(sim, latency=0.5)
    cell = sim.store(cases=100)
    playing = sim.play(cell)
    await until(lambda: server.completions > 30)
    failures = [503, 503]
    server.root = OTHER
    server.routes["/version"] = lambda: web.json_response(
        {"version": "1.0"}, status=failures.pop() if failures else 200
    )

    assert (await playing).ending == "stranded"
    assert not spaced(sim, cell)


@in_simulated_lab
async def test_hidden_reasoning_is_billed_and_passes_the_budget_only_by_what_is_in_flight(sim):
    price = {"price": {"input": 0, "output": 10}}
    server = await sim.serve(cap=4, latency=1, venue=price)
    billed = []

    def answer(body):
        billed.append(output := 10 if is_check(body) else 2000)
        return chat_completion({"content": "OK"}, usage=(20, 10, 20 + output))

    server.answer = answer
    for name, budget, most in (("ample", 0.25, 0.25), ("small", 0.01, 4 * 0.02 + 0.0001)):
        billed.clear()
        run = {"budget_usd": budget}
        cell = sim.store(name, cases=60, model={"max_tokens": 16}, run=run)

        assert (await sim.play(cell)).ending == "budget"

        cost = Decimal(sum(billed)) / 100_000
        assert ledger.total_usage(cell.ledger()).cost_usd == cost
        assert Decimal("0.02") <= cost <= Decimal(str(most))


@in_simulated_lab
async def test_a_check_that_waits_for_a_model_says_so(sim):
    server = await sim.serve(latency=25)
    cell = sim.store(cases=4)
    playing = sim.play(cell, fail_fast=True)
    await until(lambda: "waiting up to timeout = 300 s" in sim.said)
    assert server.completions == 0
    assert (await playing).ending == "done"


@pytest.mark.parametrize(
    ("kind", "advice"), [("vllm", "VLLM_BATCH_INVARIANT=1"), ("llamacpp", "prompt_cache = false")]
)
@in_simulated_lab
async def test_the_end_of_reuse_says_what_would_make_the_server_repeat(sim, kind, advice):
    await sim.serve(unsteady=True, venue={"kind": kind})
    await sim.play(sim.store(distinct=4), reuse=True)
    assert advice in sim.said


@in_simulated_lab
async def test_a_cell_begun_on_ollamas_v1_finishes_there_on_all_its_venues(sim):
    for name in "ab":
        server = await sim.serve(name, venue={"kind": "ollama"})
        server.routes["/api/version"] = lambda: web.json_response({"version": "0.24.0"})
    cell = sim.store(cases=200)
    released = {"kind": "ollama", "served_as": "test-model", "model": "test-model"}
    released |= {"context": 262_144, "version": "0.24.0"}
    with cell.editing() as manifest:
        manifest.venues["a"] = VenueRecord(identity=released, concurrency=4)

    ended = await sim.play(cell)

    assert (ended.ending, ended.identities) == ("done", {"a": released, "b": released})
