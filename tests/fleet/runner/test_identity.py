import asyncio

from fleet.protocol import IdentityProbe
from fleet.runner.metrics import catalog
from tests.support.simulated_lab import in_simulated_lab


def probe(sim, cell, *, paid=True):
    paying = {"folder": cell.slice("parity", "a").folder, "parent": cell.folder} if paid else {}
    cell.slice("parity", "a").folder.mkdir(parents=True)
    venue = sim.job(cell).venues["a"]
    return IdentityProbe(name="a", venue=venue, model=cell.manifest().model, **paying)


@in_simulated_lab
async def test_a_probe_costs_one_request_which_its_cell_pays_for_and_sends_no_bench(sim):
    server = await sim.serve(version="7")
    cell = sim.store()

    ended = await sim.run(probe(sim, cell))

    assert (ended.ending, ended.identities["a"]["version"]) == ("done", "7")
    assert [entry.usage.requests for entry in cell.ledger()] == [server.requests] == [1]
    assert dict(sim.metrics.shown()[0].readings())[catalog.REQUESTS("a")] == 1
    (actor,) = sim.cluster.actors
    assert [arguments[2] for method, arguments in actor.calls if method == "open"] == [None]


@in_simulated_lab
async def test_a_probe_keeps_within_its_cells_budget(sim):
    server = await sim.serve(venue={"price": {"input": 1000, "output": 1000}})

    ended = await sim.run(probe(sim, sim.store(run={"budget_usd": 0.001})))

    assert (ended.ending, server.requests) == ("budget", 0)


@in_simulated_lab
async def test_a_probe_of_a_server_that_hangs_can_be_stopped(sim):
    server = await sim.serve(fault="hang")
    probing = sim.run(task := probe(sim, sim.store(), paid=False))
    await asyncio.sleep(5)

    sim.stop(task)

    ended = await probing
    await asyncio.sleep(0.1)
    assert (ended.ending, server.requests, server.in_flight) == ("interrupted", 1, 0)
