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


async def collect_all(player, number):
    results = [await player.collect(number)]
    while not results[-1].is_last:
        results.append(await player.collect(number))
    return results


def finished(results):
    return [number for result in results for number in result.statuses]


@simulated
async def test_slots_stay_full_across_the_border_of_two_shards():
    bench = Echo({"cases": 40})
    async with playing(bench, latency=1) as (player, _, server):
        began = now()
        await player.accept("job", 0, items(bench, range(20)))
        assert server.completions < 1 + 20
        await player.accept("job", 1, items(bench, range(20, 40)))

        first, second = await collect_all(player, 0), await collect_all(player, 1)

        assert now() - began == pytest.approx(10, abs=0.1)
    assert (finished(first), finished(second)) == (list(range(20)), list(range(20, 40)))
    parts = [shard.reader(result.content).read_all() for result in first + second]
    stored = [case for part in parts for case in part["case_id"].to_pylist()]
    assert stored == [f"c{n}" for n in range(40)]


@simulated
async def test_a_halted_sessions_shard_ends_with_what_had_finished():
    bench = Echo({"cases": 40})
    async with playing(bench, latency=1) as (player, endpoint, server):
        accepting = asyncio.create_task(player.accept("job", 0, items(bench, range(40))))
        await until(lambda: server.completions > 8)

        endpoint.halt("job", VenueDown("told to"))
        player.wake()

        await accepting
        results = await collect_all(player, 0)
    assert {result.outage.cause for result in results} == {"told to"}
    assert len(finished(results)) == server.completions - 1 == 12
    assert sorted(number for each in results for number in each.returned) == list(range(12, 40))


@simulated
async def test_a_shard_ends_even_if_something_escapes_from_a_conversation():
    class Escaping(Echo):
        async def play(self, case, model):
            raise GeneratorExit

    bench = Escaping()
    async with playing(bench) as (player, _, _):
        await player.accept("job", 0, items(bench, range(40)))
        results = await collect_all(player, 0)

    assert (finished(results), results[-1].outage.permanent) == ([], True)
    assert "GeneratorExit" in results[-1].outage.cause
