"""The endpoint alone, with no bench, on a simulated clock."""

import asyncio
from decimal import Decimal

import pytest

from tests.support.nodes import served_endpoint
from tests.support.simulation import simulated
from workers.bench import Request
from workers.client.errors import VenueDown
from workers.node.endpoint import STALE_IDENTITY_SECONDS


def ask(endpoint, session, times):
    requests = (Request([{"role": "user", "content": f"{session} {n}"}]) for n in range(times))
    asking = (endpoint.complete(session, request, 0) for request in requests)
    return asyncio.gather(*asking, return_exceptions=True)


@simulated
async def test_sessions_share_the_lowest_cap_unless_one_in_use_names_its_own():
    async with served_endpoint(latency=1) as (endpoint, server, open_session):
        await open_session("wide", concurrency=9)
        await open_session("narrow", concurrency=3)
        await asyncio.gather(ask(endpoint, "wide", 20), ask(endpoint, "narrow", 20))
        assert server.peak == 3

        await open_session("timed", cap=12)
        await endpoint.acquire("timed")
        await ask(endpoint, "timed", 20)
        assert server.peak == 12

        await endpoint.acquire("narrow")
        assert endpoint.limiter.cap == 3


@simulated
async def test_a_suspension_fails_one_sessions_waiting_requests_until_it_passes_a_check():
    async with served_endpoint(latency=1) as (endpoint, _, open_session):
        await open_session("one", concurrency=2)
        await open_session("other")
        asked = ask(endpoint, "one", 6), ask(endpoint, "other", 2)
        await asyncio.sleep(0.5)

        endpoint.suspend("one", VenueDown("told to"))

        one, other = await asyncio.gather(*asked)
        assert [isinstance(each, VenueDown) for each in one + other] == [0, 0, 1, 1, 1, 1, 0, 0]
        assert (endpoint.outage("one").cause, endpoint.outage("other")) == ("told to", None)
        await endpoint.check("one")
        assert endpoint.outage("one") is None


@pytest.mark.parametrize(("idle", "noticed"), [(1, False), (STALE_IDENTITY_SECONDS + 1, True)])
@simulated
async def test_a_server_that_has_stood_idle_is_asked_who_it_is(idle, noticed):
    async with served_endpoint() as (endpoint, server, open_session):
        await open_session("one")
        server.root = "weights/another"
        await asyncio.sleep(idle)

        await endpoint.acquire("one")

        assert bool(endpoint.outage("one")) == noticed


@simulated
async def test_a_budgeted_session_sends_only_what_it_has_been_granted():
    async with served_endpoint() as (endpoint, server, open_session):
        opening = asyncio.create_task(
            open_session("one", budgeted=True, price={"input": 0, "output": 1000})
        )
        await asyncio.sleep(60)
        assert (server.requests, endpoint.is_short_of_money("one")) == (0, True)

        endpoint.grant("one", endpoint.reports()["one"].starved_usd)

        await opening
        assert endpoint.reports()["one"].usage.cost_usd == Decimal("0.01")
