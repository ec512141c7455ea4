import asyncio
import random

import pytest

from tests.support.server import until_peak
from tests.support.sessions import served
from tests.support.simulation import simulated, until
from workers.client.limiter import CALM, FIRST, Limiter
from workers.clock import now


async def let_tasks_run():
    for _ in range(5):
        await asyncio.sleep(0)


@simulated
async def test_slots_go_by_priority_then_arrival_and_are_refilled_at_once():
    limiter, order, falls = Limiter(1), [], []
    limiter.on_change = lambda: falls.append(limiter.waiting)

    async def take(name, **how):
        await limiter.acquire(**how)
        order.append(name)

    tasks = [asyncio.create_task(take(name)) for name in "abc"]
    tasks.append(asyncio.create_task(take("older", priority=-1)))
    tasks.append(asyncio.create_task(take("probe", priority=FIRST)))
    await let_tasks_run()
    for _ in range(4):
        limiter.release()
        await asyncio.sleep(0)
        assert limiter.in_flight == 1
    await asyncio.gather(*tasks)
    assert order == ["a", "probe", "older", "b", "c"]
    assert falls == [3, 2, 1, 0]


@simulated
async def test_a_holder_that_asks_again_at_once_goes_before_a_later_priority():
    limiter = Limiter(1)
    await limiter.acquire(priority=1)
    later = asyncio.create_task(limiter.acquire(priority=2))
    await let_tasks_run()
    limiter.release()
    await limiter.acquire(priority=1)
    await let_tasks_run()
    assert not later.done()


@simulated
async def test_a_slot_that_was_given_just_before_sending_was_forbidden_is_not_used():
    lease = [False]
    limiter = Limiter(1, may_send=lambda: lease[0])
    waiter = asyncio.create_task(limiter.acquire())
    await let_tasks_run()
    lease[0] = True
    limiter.wake()
    lease[0] = False
    await let_tasks_run()
    assert (waiter.done(), limiter.in_flight, limiter.waiting) == (False, 0, 1)
    lease[0] = True
    limiter.wake()
    await waiter
    assert (limiter.in_flight, limiter.waiting) == (1, 0)


@pytest.mark.parametrize("seed", range(20))
@simulated
async def test_no_slot_is_lost_or_overdrawn_whatever_is_cancelled_or_changed(seed):
    chance, limiter = random.Random(seed), Limiter(3)

    async def hold():
        await limiter.acquire()
        try:
            for _ in range(chance.randrange(6)):
                await asyncio.sleep(0)
        finally:
            limiter.release()

    async def see_that_free_slots_are_given_out():
        free = min(limiter.waiting, limiter.cap - limiter.in_flight)
        waited = len(falls)
        await asyncio.sleep(0)
        assert free <= 0 or len(falls) > waited

    tasks, falls = [], []
    limiter.on_change = lambda: falls.append(limiter.waiting)
    for _ in range(300):
        before = limiter.in_flight
        tasks.append(asyncio.create_task(hold()))
        if chance.random() < 0.4:
            chance.choice(tasks[-8:]).cancel()
        if chance.random() < 0.1:
            limiter.cap = chance.randint(1, 5)
        await see_that_free_slots_are_given_out()
        assert limiter.in_flight <= max(limiter.cap, before)
    await asyncio.gather(*tasks, return_exceptions=True)
    assert (limiter.in_flight, limiter.waiting) == (0, 0)


@simulated
async def test_pushback_finds_what_the_server_holds_and_the_limit_climbs_back():
    limiter = Limiter(16)
    for _ in range(16):
        await limiter.acquire()
    for _ in range(12):
        limiter.slow()
        limiter.release()
    for _ in range(100):
        limiter.answered()
    assert limiter.limit == 4
    await asyncio.sleep(CALM)
    for _ in range(4 + 5 + 7 + 11):
        limiter.answered()
    assert limiter.limit == 16


@simulated
async def test_a_pause_holds_everyone_and_counts_as_waiting():
    limiter = Limiter(4)
    await limiter.acquire()
    began = now()
    limiter.slow(pause=0.2)
    limiter.release()
    waiter = asyncio.create_task(limiter.acquire())
    await asyncio.sleep(0)
    assert limiter.waiting == 1
    await waiter
    assert now() - began == pytest.approx(0.2)


@simulated
async def test_a_slot_is_idle_only_when_nobody_waits():
    limiter = Limiter(1)
    await limiter.acquire()
    idle, waiter = limiter.wait_idle(), asyncio.create_task(limiter.acquire())
    await let_tasks_run()
    limiter.release()
    await waiter
    await let_tasks_run()
    assert not idle.done()
    limiter.release()
    await asyncio.sleep(0)
    assert idle.done()


@served
async def test_clients_of_one_server_share_its_cap(server, connect):
    server.latency, server.hold, limiter = 0.2, until_peak(5), Limiter(5)
    await asyncio.gather(*(connect(limiter=limiter).ask_all(map(str, range(6))) for _ in range(2)))
    assert (server.peak, server.completions) == (5, 12)


@served
async def test_rpm_holds_across_clients(connect):
    limiter, began = Limiter(8), now()
    await asyncio.gather(*(connect(limiter=limiter, rpm=1200.0).ask_all("abcd") for _ in range(2)))
    assert now() - began == pytest.approx(7 * 0.05 + connect.server.latency)


@served
async def test_a_server_with_a_lower_limit_than_the_cap_costs_no_conversation(server, connect):
    server.latency, server.refuse_over = 0.02, 3
    results = await connect(concurrency=16).ask_all(map(str, range(120)))
    assert not [result for result in results if isinstance(result, Exception)]
    assert 0 < server.refused < 60


@served
async def test_the_timeout_starts_when_the_request_is_sent(connect):
    limiter = Limiter(1)
    await limiter.acquire()
    session = connect(limiter=limiter, timeout=300.0)
    asked = asyncio.create_task(session.ask("patient"))
    await until(lambda: limiter.waiting)
    await asyncio.sleep(301)
    limiter.release()
    assert (await asked).attempts == 1
