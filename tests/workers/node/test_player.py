"""The player on a real endpoint, with no runner, on a simulated clock."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.echo import Echo
from tests.support.nodes import served_endpoint
from tests.support.simulation import simulated, until
from workers.client.errors import VenueDown
from workers.clock import now
from workers.node import shard
from workers.node.messages import BenchSpec, Item
from workers.node.player import Player


@asynccontextmanager
async def playing(bench, **server):
    """A player with the bench on the session `job`, whose cap is 4."""
    async with served_endpoint(**server) as (endpoint, server, open_session):
        player = Player(endpoint)
        running = asyncio.create_task(player.run())
        await open_session("job")
        player.add_bench("job", BenchSpec(None, "a", "stamp", 200, 600), bench)
        yield player, endpoint, server
        running.cancel()


def items(bench, numbers):
    cases = list(bench.cases())
    return [Item(n, cases[n], 0, 0) for n in numbers]


@simulated
async def test_slots_stay_full_across_the_border_of_two_shards():
    bench = Echo({"cases": 40})
    async with playing(bench, latency=1) as (player, _, server):
        began = now()
        await player.accept("job", 0, items(bench, range(20)))
        assert server.completions < 1 + 20
        await player.accept("job", 1, items(bench, range(20, 40)))

        first, second = await player.collect(0), await player.collect(1)

        assert now() - began == pytest.approx(10, abs=0.1)
    assert (set(first.statuses), set(second.statuses)) == (set(range(20)), set(range(20, 40)))
    stored = shard.reader(first.content).read_all()["case_id"].to_pylist()
    assert stored == [f"c{n}" for n in range(20)]


@simulated
async def test_a_suspended_sessions_shard_ends_with_what_had_finished():
    bench = Echo({"cases": 40})
    async with playing(bench, latency=1) as (player, endpoint, server):
        accepting = asyncio.create_task(player.accept("job", 0, items(bench, range(40))))
        await until(lambda: server.completions > 8)

        endpoint.suspend("job", VenueDown("told to"))
        player.wake()

        await accepting
        result = await player.collect(0)
    assert result.outage.cause == "told to"
    assert len(result.statuses) == server.completions - 1 == 12


@simulated
async def test_a_shard_ends_even_if_something_escapes_from_a_conversation():
    class Escaping(Echo):
        async def play(self, case, model):
            raise GeneratorExit

    bench = Escaping()
    async with playing(bench) as (player, _, _):
        await player.accept("job", 0, items(bench, range(40)))
        result = await player.collect(0)

    assert (result.statuses, result.outage.permanent) == ({}, True)
    assert "GeneratorExit" in result.outage.cause
