"""A whole actor, called as the runner calls it, on a simulated clock."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.echo import Echo
from tests.support.nodes import LEASE_SECONDS, driven_actor
from tests.support.server import after
from tests.support.simulation import Process, simulated, until
from workers.clock import now
from workers.node import player, shard
from workers.node.endpoint import STALE_IDENTITY_SECONDS
from workers.node.held_shard import HOLD_SECONDS
from workers.node.lease import GRACE_SECONDS, RENEWAL_SECONDS

LONG = "x" * 100_000


def scored(numbers):
    return dict.fromkeys(numbers, "scored")


def asked(server):
    """The numbers of the cases that the server has answered."""
    return {int(prompt.partition(".")[0]) for prompt in server.seen if prompt[0].isdigit()}


async def lapse(node):
    """Stop renewing, and return as the lease runs out."""
    node.renewing = False
    await asyncio.sleep(node.heartbeats[-2].sent_at + LEASE_SECONDS - now())


@simulated
async def test_finished_conversations_are_handed_over_while_another_is_stuck():
    async with driven_actor(Echo({"cases": 6, "scripts": {"c0": "[[hang]]"}}), latency=1) as node:
        node.play()

        await asyncio.sleep(5)

        assert node.statuses == scored(range(1, 6))
        (result,) = node.results
        stored = shard.reader(result.content).read_all()["case_id"].to_pylist()
        assert (stored, result.is_last) == (["c1", "c2", "c3", "c4", "c5"], False)


@simulated
async def test_a_lapsed_lease_sends_nothing_loses_nothing_and_goes_on_when_renewed():
    async with driven_actor(Echo({"cases": 20, "calls": 3}), latency=0.9) as node:
        playing = node.play()
        await asyncio.sleep(2.5)
        await lapse(node)
        sent = node.server.requests

        await asyncio.sleep(600)
        assert node.server.requests == sent < 60
        assert node.statuses == scored(range(8))

        node.renewing = True
        await playing
        assert (node.statuses, node.returned) == (scored(range(20)), [])
        assert node.server.requests == 1 + 60
        assert not any(result.outage for result in node.results)


@simulated
async def test_requests_in_flight_are_dropped_after_the_grace_and_sent_again_later():
    async with driven_actor(Echo({"cases": 4}), hold=after(0)) as node:
        playing = node.play()
        await asyncio.sleep(2.5)
        await lapse(node)

        await asyncio.sleep(GRACE_SECONDS - 0.5)
        assert node.server.in_flight == 4
        await asyncio.sleep(0.6)
        assert node.server.in_flight == 0
        await asyncio.sleep(60)
        assert node.server.requests == 1 + 4

        node.renewing, node.server.hold = True, None
        await playing
        assert (node.statuses, node.returned) == (scored(range(4)), [])
        usage = (await node.call("close", "job")).usage
        assert usage.requests == node.server.requests == 1 + 8


@pytest.mark.parametrize("raised", [TimeoutError, RuntimeError])
@simulated
async def test_a_bench_whose_own_timeout_passes_while_the_lease_is_out_fails_no_case(raised):
    class Impatient(Echo):
        async def play(self, case, model):
            try:
                return await asyncio.wait_for(super().play(case, model), 10)
            except TimeoutError:
                raise raised from None

    async with driven_actor(Impatient({"cases": 60}), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(2.5)
        await lapse(node)
        await asyncio.sleep(60)

        node.renewing = True
        await playing

        assert node.returned
        assert node.statuses == scored(set(range(60)) - set(node.returned))


@simulated
async def test_conversations_that_have_begun_go_before_new_ones():
    async with driven_actor(Echo({"cases": 12, "calls": 5}), latency=1) as node:
        playing = node.play()
        for wave in (4, 8, 12):
            await until(lambda wave=wave: node.server.completions >= 1 + 5 * wave)
            assert asked(node.server) == set(range(wave))
        await playing


@simulated
async def test_no_conversation_begins_while_live_ones_hold_too_many_bytes(monkeypatch):
    class Lingering(Echo):
        async def play(self, case, model):
            result = await super().play(case, model)
            await asyncio.sleep(100)
            return result

    monkeypatch.setattr(player, "MOST_BYTES", 3 * len(LONG))
    async with driven_actor(Lingering({"scripts": {"*": LONG}}), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(90)
        assert asked(node.server) == set(range(8))
        await playing
        assert node.statuses == scored(range(40))


@simulated
async def test_uncollected_conversations_count_towards_the_bound(monkeypatch):
    monkeypatch.setattr(player, "MOST_BYTES", 3 * len(LONG))
    async with driven_actor(Echo({"scripts": {"*": LONG}}), latency=1) as node:
        node.accept()
        await asyncio.sleep(90)
        assert asked(node.server) == set(range(8))
        await node.collect()
        assert node.statuses == scored(range(40))


@simulated
async def test_conversations_that_each_pass_the_bound_alone_are_still_played(monkeypatch):
    monkeypatch.setattr(player, "MOST_BYTES", 1)
    async with driven_actor(Echo({"cases": 20, "calls": 3})) as node:
        await asyncio.wait_for(node.play(), 600)
        assert node.statuses == scored(range(20))


@simulated
async def test_a_call_that_outlives_its_conversation_takes_no_room_for_good(monkeypatch):
    class Forking(Echo):
        async def play(self, case, model):
            prompts = ("[[overflow]]", f"[[500*1]] {case.id} {LONG}")
            await asyncio.gather(*(model.chat([{"role": "user", "content": p}]) for p in prompts))

    monkeypatch.setattr(player, "MOST_BYTES", 3 * len(LONG))
    async with driven_actor(Forking(), latency=1) as node:
        await asyncio.wait_for(node.play(), 600)
        assert node.statuses == dict.fromkeys(range(40), "rejected")


@simulated
async def test_a_recall_returns_only_the_cases_that_have_sent_nothing():
    class Pondering(Echo):
        async def play(self, case, model):
            result = await super().play(case, model)
            await asyncio.sleep(100)
            return result

    async with driven_actor(Pondering(), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(2.5)

        await node.call("recall", "job")

        await asyncio.sleep(0.1)
        assert node.returned == list(range(12, 40))
        await playing
        assert node.statuses == scored(asked(node.server)) == scored(range(12))
        assert not any(result.suspects or result.outage for result in node.results)


@simulated
async def test_a_halt_keeps_what_finishes_within_the_grace_and_returns_the_rest():
    async with driven_actor(Echo({"scripts": {"c0": "[[hang]]"}}), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(1.5)
        began = now()

        await node.call("halt", "job")

        await playing
        assert now() - began == pytest.approx(GRACE_SECONDS)
        assert (node.statuses, node.returned) == (scored(range(1, 7)), [0, *range(7, 40)])
        assert not any(result.suspects for result in node.results)


@simulated
async def test_only_conversations_whose_request_was_in_flight_are_suspects_after_an_outage():
    async with driven_actor(Echo(), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(1.5)
        await node.server.close()
        await asyncio.sleep(10)
        assert node.results[-1].outage
        assert node.returned == list(range(node.returned[0], 40))

        await node.call("halt", "job")

        await playing
        assert (node.statuses, node.returned) == (scored(range(4)), list(range(4, 40)))
        suspects = [pair for result in node.results for pair in result.suspects.items()]
        assert sorted(suspects) == [(4, 1), (5, 1), (6, 1), (7, 1)]


@pytest.mark.parametrize("down", [5 + tenths / 10 for tenths in range(0, 30, 3)])
@simulated
async def test_conversations_go_on_after_an_outage_which_is_not_reported_again(down):
    async with driven_actor(Echo({"cases": 4, "calls": 5}), latency=1) as node:
        playing = node.play()
        await asyncio.sleep(2.5)
        await node.server.close()
        await asyncio.sleep(down)
        await node.server.open()
        await node.call("check", "job")
        before = len(node.results)

        await playing

        assert not any(result.outage for result in node.results[before:])
        assert (node.statuses, node.server.completions) == (scored(range(4)), 2 + 20)


@simulated
async def test_a_job_that_closes_while_its_shard_is_being_accepted_leaves_the_actor_working():
    async with driven_actor(Echo(), latency=1) as node:
        await asyncio.sleep(STALE_IDENTITY_SECONDS)
        await lapse(node)  # so that it waits to ask the server who it is
        accepting = node.accept()
        await node.call("close", "job")
        node.renewing = True
        await asyncio.wait_for(accepting, 60)

        await node.open(Echo(), "next")
        await asyncio.wait_for(node.play("next", 1), 60)

        assert node.statuses == scored(range(40))


@simulated
async def test_slow_encoding_holds_up_no_renewal(monkeypatch):
    encode, threads = shard.encode, []

    def slowly(*arguments, **options):
        threads.append(Process.current())
        threads[-1].pause(4 * LEASE_SECONDS)
        return encode(*arguments, **options)

    monkeypatch.setattr(shard, "encode", slowly)
    async with driven_actor(Echo(), latency=HOLD_SECONDS) as node:
        await node.play()

        assert set(threads) == {node.main}
        assert node.statuses == scored(range(40))
        assert all(heartbeat.lease_valid for heartbeat in node.heartbeats)
        gaps = [later.sent_at - earlier.sent_at for earlier, later in pairwise(node.heartbeats)]
        assert max(gaps) == pytest.approx(RENEWAL_SECONDS)
        assert max(heartbeat.blocked_seconds for heartbeat in node.heartbeats) > LEASE_SECONDS
