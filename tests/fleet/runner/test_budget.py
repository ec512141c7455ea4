"""Money: the ledger, and the budget that is never passed."""

import asyncio
import os
import random
import signal
from contextlib import ExitStack
from decimal import Decimal

import pytest

from fleet.errors import FleetError
from fleet.runner.budget import Account, Accounts
from tests.support.lab import wait_for
from tests.support.simulated_lab import in_simulated_lab
from tests.support.stored import store_cell, store_study
from workers.node.messages import Report
from workers.usage import Usage

PRICE = {"price": {"input": 0, "output": 1000}}
"""A reply from the test server has 10 tokens, so it costs a cent."""


def billed(*servers):
    return sum(server.output_tokens for server in servers) / Decimal(1000)


@pytest.mark.slow
def test_a_budget_stops_the_cell_and_a_higher_one_lets_it_finish(lab):
    servers = [lab.serve(name, venue=PRICE) for name in "ab"]
    settings = {"cases": 100, "model": {"max_tokens": 20}}

    table = lab.table("submit", lab.cell(**settings, run={"budget_usd": 0.5}), expect=3)
    assert Decimal("0.4") < billed(*servers) <= Decimal("0.5")
    assert table["usage"]["cost_usd"] == float(billed(*servers))
    assert "budget" in lab.fleet("resume", expect=3).stderr
    assert billed(*servers) <= Decimal("0.5")

    table = lab.table("submit", lab.cell(**settings, run={"budget_usd": 5}))
    assert table["complete"]
    assert table["usage"]["cost_usd"] == float(billed(*servers))


def test_a_budget_too_small_for_one_request_sends_none(lab):
    server = lab.serve(venue=PRICE)
    lab.fleet("submit", lab.cell(run={"budget_usd": 0.001}), expect=3)
    assert server.requests == 0


@pytest.mark.slow
def test_a_budget_holds_when_the_runner_is_killed(cold_lab):
    lab = cold_lab
    server = lab.serve(venue=PRICE, latency=0.2)
    cell = lab.cell(cases=1000, model={"max_tokens": 10}, run={"budget_usd": 3, "shard_size": 400})
    process = lab.spawn("submit", cell)
    wait_for(lambda: server.completions > 20)

    os.kill(lab.progress(committed=0).runner_pid, signal.SIGKILL)
    server.latency = 0.01

    table, said = process.communicate()
    assert "budget of $3 is spent" in said
    assert "counts against the budget beyond the cost" in table
    assert process.returncode == 3
    assert billed(server) <= 3


@pytest.mark.parametrize("seed", range(10))
def test_allowances_never_add_up_to_more_than_the_budget(cold_lab, seed):
    """Actors spend all that they may, and runners die without hearing of it."""
    draw = random.Random(seed)
    cell = store_cell(cold_lab.cell(cases=1, run={"budget_usd": 100}), "results")
    spent = {}
    account, writers = Account(cell), []
    for sequence in range(150):
        if draw.random() < 0.05:
            account, writers = Account(cell), []
        if not writers or draw.random() < 0.1:
            writers.append(account.open(cell, "a"))
        writer = draw.choice(writers)
        so_far = spent.get(writer, Decimal(0))
        report = Report(sequence, Usage(1, cost_usd=so_far), wanted_usd=so_far + draw.randint(0, 3))
        if draw.random() < 0.1:
            writer.close(report)
            writers.remove(writer)
        else:
            writer.record(report, playing=False)
            writer.top_up()
        if draw.random() < 0.7:
            asyncio.run(writer.save())
        if writer in writers:
            spent[writer] = draw.choice([so_far, writer.saved.granted_usd])

    assert 0 < sum(spent.values()) <= 100


@pytest.mark.parametrize("seed", range(3))
def test_a_studys_cells_never_pass_its_budget_or_their_own(cold_lab, seed):
    """Cells come and go, actors spend all that they may, and runners die."""
    draw, run = random.Random(seed), {"budget_usd": 50, "study_budget_usd": 100}
    file = cold_lab.cell(cases=1, run=run, matrix={"model.seed": [1, 2, 3]})
    spent = dict.fromkeys(store_study(file, cold_lab.results.folder), Decimal(0))
    accounts, running = Accounts(), {}
    for sequence in range(1, 60):
        if (cell := draw.choice(list(spent))) not in running:
            job = ExitStack()
            running[cell] = job, job.enter_context(accounts.of(cell.folder)).open(cell, "a")
        job, writer = running[cell]
        so_far = writer.saved.granted_usd
        writer.record(
            Report(sequence, Usage(1, cost_usd=so_far), wanted_usd=so_far + 3), playing=False
        )
        writer.top_up()
        asyncio.run(writer.save())
        spent[cell] += writer.saved.granted_usd - so_far
        for ended in list(running) if draw.random() < 0.05 else [cell] * (draw.random() < 0.3):
            running.pop(ended)[0].close()
    for job, _ in running.values():
        job.close()

    assert 99 < sum(spent.values()) <= 100
    assert max(spent.values()) <= 50


def test_only_one_runner_at_a_time_spends_a_studys_budget(cold_lab):
    file = cold_lab.cell(cases=1, run={"study_budget_usd": 1}, matrix={"model.seed": [1, 2]})
    one, other = store_study(file, cold_lab.results.folder)
    refused = pytest.raises(FleetError, match="another runner is spending")
    with Accounts().of(one.folder), refused, Accounts().of(other.folder):
        pass
    with Accounts().of(other.folder) as account:
        assert account.free == 1


def test_one_venue_never_borrows_the_whole_budget_from_another(cold_lab):
    cell = store_cell(cold_lab.cell(cases=1, run={"budget_usd": 1}), "results")
    account = Account(cell)
    greedy, modest = account.open(cell, "a"), account.open(cell, "b")
    for sequence in range(20):
        greedy.record(Report(sequence, wanted_usd=Decimal(5)), playing=False)
        greedy.top_up()

    need = Decimal("0.1")
    modest.record(Report(0, wanted_usd=need, starved_usd=need), playing=False)
    modest.top_up()

    assert modest.entry.granted_usd >= need


@in_simulated_lab
async def test_pauses_under_a_budget_lose_none_of_it(sim):
    server = await sim.serve(venue=PRICE, latency=1)
    cell = sim.store(cases=1000, model={"max_tokens": 10}, run={"budget_usd": 3})
    playing = sim.play(cell)
    for _ in range(2):
        await asyncio.sleep(10)
        sim.process.pause(20)
        await asyncio.sleep(20)

    assert (await playing).ending == "budget"

    assert Decimal("2.9") < billed(server) <= 3
    assert sum(entry.held_usd for entry in cell.ledger()) == billed(server)
