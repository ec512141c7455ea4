import asyncio
import random
import time

import pytest

from tests.support.server import until_peak
from workers.client import limiter as gate_module
from workers.client.limiter import Limiter


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_slots_go_in_order_of_arrival_and_are_refilled_at_once():
    gate, order, falls = Limiter(1), [], []
    gate.on_change = lambda: falls.append(gate.waiting)

    async def take(name, **how):
        await gate.acquire(**how)
        order.append(name)

    tasks = [asyncio.create_task(take(name)) for name in "abc"]
    tasks.append(asyncio.create_task(take("probe", urgent=True)))
    await settle()
    for _ in range(3):
        gate.release()
        assert gate.in_flight == 1
    await asyncio.gather(*tasks)
    assert order == ["a", "probe", "b", "c"]
    assert falls == [2, 1, 0]


@pytest.mark.parametrize("seed", range(20))
async def test_no_slot_is_lost_or_overdrawn_whatever_is_cancelled_or_changed(seed):
    chance, gate = random.Random(seed), Limiter(3)

    async def hold():
        await gate.acquire()
        try:
            for _ in range(chance.randrange(6)):
                await asyncio.sleep(0)
        finally:
            gate.release()

    tasks = []
    for _ in range(300):
        before = gate.in_flight
        tasks.append(asyncio.create_task(hold()))
        if chance.random() < 0.4:
            chance.choice(tasks[-8:]).cancel()
        if chance.random() < 0.1:
            gate.cap = chance.randint(1, 5)
        await asyncio.sleep(0)
        assert gate.in_flight <= max(gate.cap, before)
        assert not gate.waiting or gate.in_flight >= gate.cap
    await asyncio.gather(*tasks, return_exceptions=True)
    assert (gate.in_flight, gate.waiting) == (0, 0)


async def test_pushback_finds_what_the_server_holds_and_the_gate_climbs_back(monkeypatch):
    monkeypatch.setattr(gate_module, "CALM", 0)
    gate = Limiter(16)
    for _ in range(16):
        await gate.acquire()
    for _ in range(12):
        gate.slow()
        gate.release()
    assert gate.limit == 4
    for _ in range(4 + 5 + 7 + 11):
        gate.answered()
    assert gate.limit == 16


async def test_a_pause_holds_everyone_and_counts_as_waiting():
    gate = Limiter(4)
    await gate.acquire()
    began = time.monotonic()
    gate.slow(pause=0.2)
    gate.release()
    waiter = asyncio.create_task(gate.acquire())
    await asyncio.sleep(0)
    assert gate.waiting == 1
    await waiter
    assert time.monotonic() - began >= 0.2


async def test_a_lull_comes_only_when_nobody_waits():
    gate = Limiter(1)
    await gate.acquire()
    lull, waiter = gate.lull(), asyncio.create_task(gate.acquire())
    await settle()
    gate.release()
    await waiter
    assert not lull.done()
    gate.release()
    assert lull.done()


async def test_clients_of_one_server_share_its_cap(server, connect):
    server.latency, server.hold, gate = 0.2, until_peak(5), Limiter(5)
    await asyncio.gather(*(connect(gate=gate).ask_all(map(str, range(6))) for _ in range(2)))
    assert (server.peak, server.completions) == (5, 12)


async def test_rpm_holds_across_clients(connect):
    gate, began = Limiter(8), time.monotonic()
    await asyncio.gather(*(connect(gate=gate, rpm=1200.0).ask_all("abcd") for _ in range(2)))
    assert time.monotonic() - began >= 7 * 0.05


async def test_a_server_with_a_lower_limit_than_the_cap_costs_no_conversation(server, connect):
    server.latency, server.refuse_over = 0.02, 3
    results = await connect(concurrency=16).ask_all(map(str, range(120)))
    assert not [result for result in results if isinstance(result, Exception)]
    assert 0 < server.refused < 60


async def test_the_timeout_starts_when_the_request_is_sent(connect, until):
    gate = Limiter(1)
    await gate.acquire()
    client = connect(gate=gate, timeout=3.0)
    asked = asyncio.create_task(client.ask("patient"))
    await until(lambda: gate.waiting)
    await asyncio.sleep(3.1)
    gate.release()
    assert (await asked).attempts == 1
