import asyncio
import random
from unittest import mock

import pytest

from tests.support.server import after
from tests.support.sessions import served
from tests.support.simulation import until
from workers.bench import Request
from workers.client import reuse
from workers.client.errors import Rejected
from workers.client.retries import Requester
from workers.clock import now


async def proven(connect, **how):
    session = connect(reuse=True, **how)
    with mock.patch.object(reuse, "PROOFS", 2):
        await session.ask_all("aabb")
    assert session.reuse.state == "on"
    return session


@served
async def test_sixty_four_different_requests_must_repeat_first(server, connect):
    session = connect(reuse=True)
    results = await session.ask_all(["same"] * 70 + [str(n) for n in range(62)] * 2)
    assert session.reuse.state == "proving"
    assert not any(result.reused for result in results)
    first, _ = await session.ask_all(["last", "last"])
    assert session.reuse.state == "on"
    again = await session.ask("last")
    assert (again.reused, again.reply, again.tokens) == (True, first.reply, first.tokens)
    assert (server.seen["last"], session.meter.usage.reused) == (2, 1)


@served
async def test_repeats_that_prove_nothing_give_way_to_other_work(server, connect):
    session = connect(reuse=True, concurrency=2)
    await session.ask_all(str(n) for n in range(64) for _ in range(10))
    assert server.requests < 64 * 2 + 20


@pytest.mark.parametrize("age", [0, 6, 60])
@served
async def test_repeats_give_way_only_while_their_conversation_is_young(server, connect, age):
    session = connect(reuse=True, concurrency=1)
    await session.ask_all("aa")
    server.latency, began = 0.75, now()
    requester = Requester(began_at=began - age - 0.001)  # before the others
    others = asyncio.create_task(session.ask_all(map(str, range(30))))
    await asyncio.sleep(0.5)

    request = Request([{"role": "user", "content": "a"}])
    await session.complete(request, 0, requester)

    deferred = max(reuse.LONGEST_DEFERRAL - age, 0)
    assert deferred + server.latency < now() - began <= deferred + 2 * server.latency + 0.01
    await others


@served
async def test_reuse_changes_no_reply_and_no_token(connect, monkeypatch):
    monkeypatch.setattr(reuse, "PROOFS", 8)
    texts = random.Random(1).choices("abcdefghijklmnopqrstuvwxyz", k=200)
    plain, reused = [await connect(reuse=on).ask_all(texts) for on in (False, True)]
    assert [(r.reply, r.tokens) for r in plain] == [(r.reply, r.tokens) for r in reused]
    assert sum(result.reused for result in reused) > 150


@served
async def test_an_unsteady_venue_is_never_reused(server, connect):
    server.unsteady = True
    session = connect(reuse=True)
    results = await session.ask_all([str(n) for n in range(70)] * 3)
    assert session.reuse.state == "broken"
    assert len({result.reply.text for result in results}) == server.requests == 210


@served
async def test_a_venue_that_turns_unsteady_is_caught_within_a_hundred_repeats(server, connect):
    session = await proven(connect)
    server.unsteady = True
    reused = [(await session.ask("a")).reused for _ in range(110)]
    assert reused == [True] * 99 + [False] * 11
    assert session.reuse.state == "broken"


@pytest.mark.parametrize(
    ("kind", "settings", "repeats"),
    [
        ("vllm", {}, False),
        ("vllm", {"temperature": 0.0}, True),
        ("anthropic", {"seed": 1}, False),
        ("anthropic", {"temperature": 0.0}, True),
    ],
)
@served
async def test_only_a_request_that_is_meant_to_repeat_counts(
    connect, monkeypatch, kind, settings, repeats
):
    monkeypatch.setattr(reuse, "PROOFS", 1)
    session = connect(reuse=True, kind=kind, settings=settings)
    await session.ask_all("aa")
    assert session.reuse.state == ("on" if repeats else "proving")


@served
async def test_another_trial_seed_or_schema_is_another_request(connect):
    session = await proven(connect)
    for difference in ({"trial": 1}, {"seed": 7}, {"schema": {"type": "object"}}):
        assert not (await session.ask("a", **difference)).reused


@served
async def test_requests_in_flight_share_one(server, connect):
    session = await proven(connect)
    results = await session.ask_all(["new"] * 5)
    assert server.seen["new"] == 1
    assert len({result.reply.text for result in results}) == 1


@pytest.mark.parametrize("cancelled", [0, 1], ids=["the sender", "a sharer"])
@served
async def test_cancelling_one_sharer_leaves_the_others(server, connect, cancelled):
    session = await proven(connect)
    server.hold = after(0)
    tasks = [asyncio.create_task(session.ask("new")) for _ in range(4)]
    await until(lambda: server.in_flight)
    tasks.pop(cancelled).cancel()
    server.hold = None
    assert len({result.reply.text for result in await asyncio.gather(*tasks)}) == 1
    assert server.seen["new"] <= 2


@served
async def test_sharers_share_a_fault_but_it_is_not_remembered(server, connect):
    session = await proven(connect)
    assert {type(result) for result in await session.ask_all(["[[overflow*1]]"] * 3)} == {Rejected}
    assert not (await session.ask("[[overflow*1]]")).reused


@served
async def test_tool_calls_are_compared_without_their_ids(server, connect):
    function = {"name": "look", "arguments": '{"for": 1}'}
    server.answer = lambda _: {"tool_calls": [{"id": f"id{server.requests}", "function": function}]}
    session = await proven(connect)
    function["arguments"] = '{"for": true}'
    await session.ask_all("a" * 100)
    assert session.reuse.state == "broken"


@served
async def test_the_memory_is_bounded(connect, monkeypatch):
    monkeypatch.setattr(reuse, "MEMORY_BYTES", 10 * reuse.ENTRY_BYTES)
    session = await proven(connect, concurrency=1)
    await session.ask_all(map(str, range(20)))
    assert (await session.ask("19")).reused
    assert not (await session.ask("0")).reused


@served
async def test_a_venue_with_a_new_identity_starts_over(server, connect):
    session = await proven(connect)
    await session.check()
    await session.check()
    assert session.reuse.state == "on"
    server.version = "2.0"
    await session.check()
    assert session.reuse.state == "proving"
    assert not (await session.ask("a")).reused


@served
async def test_parallel_branches_stay_in_step_when_their_replies_are_reused(server, connect):
    async def branch(text):
        for _ in range(3):
            assert (await session.ask(text)).reused
            order.append(text)

    session, order = await proven(connect), []
    await asyncio.gather(*map(branch, "ab"))

    assert order == [*"ababab"]
