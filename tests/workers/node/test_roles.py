"""Conversations that call other roles, through the real runner and actors on a simulated clock."""

import asyncio
import json
from collections import Counter
from decimal import Decimal

import pytest

from fleet.analysis.stored import conversations, read_rows
from tests.support.server import error, is_check, last_message
from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until
from workers.clock import now

MODELS = {"user": {"name": "user-model", "max_tokens": 10}, "judge": {"name": "judge-model"}}
KIND = {"kind": {"rubric": "How kind?", "scale": [1, 5]}}
THREE_ROLES = {"roles": ["user"], "models": MODELS, "judges": KIND}


async def serve(sim, name, model, node, **settings):
    if model == "judge-model":
        settings.setdefault("answer", lambda _: "4")
    venue = {"model": model, "node": node} | settings.pop("venue", {})
    return await sim.serve(name, model=model, venue=venue, **{"latency": 1} | settings)


async def three_venues(sim, user=None, judge=None):
    return (
        await serve(sim, "a", "test-model", "n1", cap=6),
        await serve(sim, "u", "user-model", "n2", **{"cap": 3} | (user or {})),
        await serve(sim, "j", "judge-model", "n3", **{"cap": 2} | (judge or {})),
    )


def played(cell):
    return [each for _, each in conversations(read_rows(cell)[0])]


def assert_all_scored(sim, cell):
    assert Counter(sim.statuses(cell).values()) == {"scored": cell.manifest().planned}


@pytest.mark.slow
@pytest.mark.parametrize(("calls", "judging", "scarcest"), [(1, 1, 2), (3, 1, 1), (4, 3.5, 2)])
@in_simulated_lab
async def test_no_cap_is_passed_the_scarcest_is_full_and_few_are_half_played(
    sim, calls, judging, scarcest
):
    model, user, judge = servers = await three_venues(sim, judge={"latency": judging})
    cell, most_begun = sim.store(cases=60, calls=calls, **THREE_ROLES), 0
    playing, busy = sim.play(cell), []
    while not playing.done():
        await asyncio.sleep(0.13)
        begun = sum(prompt.endswith(".0") for prompt in user.seen)
        most_begun = max(most_begun, begun - judge.completions)
        busy += [servers[scarcest].in_flight] * (4 < judge.completions < 54)

    assert_all_scored(sim, cell)
    assert (model.peak <= 6, user.peak, judge.peak) == (True, 3, 2)
    assert sum(busy) / len(busy) > 0.97 * servers[scarcest].peak
    assert most_begun <= 3 * (6 + 3 + 2)
    steps = [("user", "u"), ("model", None)] * calls + [("judge", "j")]
    assert all([(c.role, c.completion.venue) for c in e.calls] == steps for e in played(cell))
    spent = {(entry.role, entry.venue): entry.usage.requests for entry in cell.ledger()}
    asked = [server.requests for server in servers]
    assert [spent["model", "a"], spent["user", "u"], spent["judge", "j"]] == asked


@in_simulated_lab
async def test_two_cells_with_their_roles_crossed_finish_at_cap_1(sim):
    servers = [
        await serve(sim, name, name, node, cap=1) for name, node in (("a", "n1"), ("b", "n2"))
    ]
    cells = [
        sim.store(
            own, calls=2, model={"name": own}, roles=["user"], models={"user": {"name": other}}
        )
        for own, other in ("ab", "ba")
    ]
    endings = await asyncio.gather(*map(sim.play, cells))
    assert [ended.ending for ended in endings] == ["done", "done"]
    assert [server.peak for server in servers] == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("share_draws", [False, True])
@in_simulated_lab
async def test_a_role_stays_on_one_of_its_venues_and_the_quicker_takes_more(sim, share_draws):
    await serve(sim, "a", "test-model", "n1", cap=16, latency=0.1)
    slow = await serve(sim, "slow", "user-model", "n2", cap=2, latency=3)
    quick = await serve(sim, "quick", "user-model", "n3", cap=2, latency=0.5)
    cell = sim.store(cases=96, calls=3, unit_size=2, roles=["user"], models=MODELS)
    await sim.play(cell, share_draws=share_draws)
    for each in played(cell):
        assert len({call.completion.venue for call in each.calls if call.role == "user"}) == 1
    assert quick.completions > 2 * slow.completions > 20


@pytest.mark.parametrize("seconds", [4, 60])
@in_simulated_lab
async def test_a_roles_outage_blames_no_conversation_and_no_other_venue(sim, seconds):
    model, _, judge = await three_venues(sim)
    playing = sim.play(cell := sim.store(**THREE_ROLES))
    await until(lambda: judge.completions > 8)
    await judge.close()
    await asyncio.sleep(seconds)
    await judge.open()

    assert (await playing).ending == "done"
    assert_all_scored(sim, cell)
    assert [line.split(":")[0] for line in sim.said.splitlines()] == [
        "j (as judge) is down",
        "j (as judge) is back.",
    ]
    asked_twice = sum(times > 1 for times in model.seen.values())
    assert asked_twice == 0 if seconds < 10 else 0 < asked_twice <= 33


@in_simulated_lab
async def test_a_cell_whose_judge_is_gone_lets_others_play_and_then_says_which_role(sim):
    _, _, judge = await three_venues(sim)
    judged = sim.play(cell := sim.store(run={"patience": 100}, **THREE_ROLES), rank=0)
    await until(lambda: judge.completions > 8)
    await judge.close()

    assert (await sim.play(sim.store("plain"), rank=1)).ending == "done"
    assert not judged.done()
    ended = await judged
    assert (ended.ending, list(ended.causes)) == ("stranded", ["j (as judge)"])
    assert ended.problem.startswith("j (as judge): the connection was refused")
    assert set(sim.statuses(cell).values()) == {"scored"}


@in_simulated_lab
async def test_nothing_is_asked_of_the_model_until_every_role_has_a_venue(sim):
    model, *_ = await three_venues(sim, judge={"key": "secret"})
    ended = await sim.play(sim.store(**THREE_ROLES), fail_fast=True)
    assert (ended.ending, model.completions) == ("unreachable", 1)
    assert "the key was refused" in ended.causes["j (as judge)"]


@pytest.mark.parametrize("fault", ["crash", "cut"])
@in_simulated_lab
async def test_the_judges_node_is_lost_and_nothing_is_lost_or_overspent(sim, fault):
    price = {"venue": {"price": {"input": 0, "output": 1000}}}
    *_, judge = await three_venues(sim, judge=price)
    models = MODELS | {"judge": {"name": "judge-model", "max_tokens": 10}}
    cell = sim.store(run={"budget_usd": 2}, **THREE_ROLES | {"models": models})
    playing = sim.play(cell)
    await until(lambda: judge.completions > 8)
    if fault == "crash":
        next(actor for actor in sim.cluster.living if actor.node.name == "n3").crash()
    else:
        sim.cluster.cut("n3", 90)

    assert (await playing).ending == "done"
    assert_all_scored(sim, cell)
    assert judge.peak == 2
    assert "a is down" not in sim.said
    assert (
        judge.completions * Decimal("0.01") <= sum(entry.held_usd for entry in cell.ledger()) <= 2
    )


@in_simulated_lab
async def test_one_budget_holds_over_all_roles(sim):
    price = {"venue": {"price": {"input": 0, "output": 1000}}}
    _, user, judge = await three_venues(sim, user=price, judge=price)
    models = MODELS | {"judge": {"name": "judge-model", "max_tokens": 10}}
    cell = sim.store(run={"budget_usd": 0.5}, **THREE_ROLES | {"models": models})
    assert (await sim.play(cell)).ending == "budget"
    assert 30 < user.completions + judge.completions <= 50
    assert set(sim.statuses(cell).values()) == {"scored"}


@pytest.mark.slow
@in_simulated_lab
async def test_a_node_that_cannot_reach_a_role_says_so_and_others_play(sim):
    await three_venues(sim)
    await serve(sim, "b", "test-model", "n2")
    sim.cluster.parted.append({"n1", "n3"})
    assert (await sim.play(cell := sim.store(**THREE_ROLES))).ending == "done"
    assert {row["venue"] for row in sim.rows(cell).values()} == {"b"}
    assert "a is down: its node cannot reach the actor of j, which plays judge" in sim.said


@in_simulated_lab
async def test_no_answer_of_a_judge_that_was_swapped_is_kept(sim):
    *_, judge = await three_venues(sim)
    playing = sim.play(cell := sim.store(**THREE_ROLES))
    await until(lambda: judge.completions > 20)
    judge.root, judge.answer = "weights/other", lambda _: "1"

    assert (await playing).ending == "stranded"
    assert {json.loads(row["facts"])["kind"] for row in sim.rows(cell, "facts").values()} == {4}
    assert "j (as judge) is out: it has changed since this cell began" in sim.said


@in_simulated_lab
async def test_a_role_that_rejects_everything_is_named_and_puts_no_other_venue_out(sim):
    def too_long(body):
        return None if is_check(body) else error(400, "bad", "the prompt is too long")

    await three_venues(sim, user={"answer": too_long})
    await serve(sim, "b", "test-model", "n2")
    await sim.play(cell := sim.store(cases=120, **THREE_ROLES))
    assert {row["cause"][:34] for row in sim.rows(cell).values()} == {
        "user on u: the prompt does not fit"
    }
    assert sim.said == ""


@in_simulated_lab
async def test_a_request_that_keeps_ending_a_roles_server_cannot_hold_the_cell_for_ever(sim):
    async def restart():
        await user.close()
        await asyncio.sleep(3)
        await user.open()

    def crash(body):
        if "poison" in last_message(body):
            restarts.append(asyncio.create_task(restart()))
            return error(500, "server_error", "out of memory")
        return None

    (_, user, _), restarts = await three_venues(sim, user={"answer": crash, "cap": 1}), []
    cell = sim.store(cases=8, scripts={"c3": "poison"}, **THREE_ROLES)
    assert (await sim.play(cell)).ending == "done"
    assert [case for case, status in sim.statuses(cell).items() if status != "scored"] == ["c3"]
    assert "user on u" in sim.rows(cell)["c3"]["cause"]


@in_simulated_lab
async def test_a_judge_does_without_a_schema_on_a_venue_that_takes_none(sim):
    def no_schemas(body):
        return (
            error(400, "bad", "response_format is unavailable")
            if "response_format" in body
            else "2"
        )

    await three_venues(sim, judge={"answer": no_schemas})
    await sim.play(cell := sim.store(cases=4, **THREE_ROLES))
    assert {json.loads(row["facts"])["kind"] for row in sim.rows(cell, "facts").values()} == {2}
    assert "j: It takes no schema" in sim.said


@in_simulated_lab
async def test_a_stopped_cell_asks_its_roles_no_more(sim):
    _, user, _ = await three_venues(sim, user={"cap": 1})
    playing = sim.play(cell := sim.store(**THREE_ROLES))
    await until(lambda: user.completions > 5)
    sim.stop(cell)
    began = now()
    await playing
    asked = user.requests
    await asyncio.sleep(30)
    assert (user.requests, now() - began < 36) == (asked, True)
    assert all(entry.settled for entry in cell.ledger())
