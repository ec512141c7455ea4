"""Several jobs in one runner, on a simulated clock."""

import asyncio
from itertools import cycle

from tests.support.simulated_lab import in_simulated_lab
from tests.support.simulation import until


@in_simulated_lab
async def test_a_cell_that_is_slow_to_load_keeps_its_place(sim):
    server = await sim.serve(cap=1)
    cells = [sim.store(name, scripts={"*": name}) for name in ("first", "second")]
    asyncio.get_running_loop().thread_seconds = cycle([30, *[0] * 1000]).__next__
    loading = asyncio.Lock()

    await asyncio.gather(*(sim.run(sim.job(c, rank=n), loading) for n, c in enumerate(cells)))

    asked = [prompt.split()[-1] for prompt in server.seen if prompt[0].isdigit()]
    assert asked == ["first"] * 40 + ["second"] * 40


@in_simulated_lab
async def test_jobs_share_a_servers_cap_and_an_earlier_rank_overtakes(sim):
    server = await sim.serve(cap=3, latency=1)
    long, short = sim.store("long", cases=200, run={"shard_size": 8}), sim.store("short", cases=8)
    behind = sim.play(long, rank=2)
    await until(lambda: server.completions > 10)

    await sim.play(short, rank=1)

    assert sim.progress(long).committed < 40
    assert ((await behind).ending, server.peak) == ("done", 3)
