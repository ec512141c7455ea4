import asyncio
import resource

import pytest
from aiohttp import web

from tests.support.server import ModelServer, after, error
from workers import limits
from workers.client.errors import Failed, Rejected, VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.records import to_json

PASSING = ["500", "529", "502-html", "200-html", "200-error", "no-choices", "drop", "cut"]
both_dialects = pytest.mark.parametrize("kind", ["vllm", "anthropic"])


@both_dialects
async def test_passing_faults_are_retried_and_never_returned(server, connect, kind):
    client = connect(kind=kind)
    results = await client.ask_all(f"[[{fault}*2]]" for fault in [*PASSING, "pool-full"])
    assert {(result.attempts, result.reply.text[:6]) for result in results} == {(3, "answer")}
    assert client.meter.usage.requests == server.requests == 27
    assert client.meter.usage.tokens.input == server.input_tokens
    assert client.meter.usage.tokens.output == server.output_tokens
    assert client.meter.errors == {"server": 6, "malformed": 6, "dropped": 4, "pool_full": 2}
    assert sum(client.meter.latency) == 9


async def test_a_conversation_that_always_fails_fails_alone(connect):
    client = connect()
    *failures, healthy = await client.ask_all([*(f"[[{fault}]]" for fault in PASSING), "fine"])
    assert [type(failure) for failure in failures] == [Failed] * len(PASSING)
    assert healthy.attempts == (await client.ask("later")).attempts == 1


async def test_a_conversation_that_is_always_throttled_does_not_cripple_the_venue(server, connect):
    server.answer = lambda body: (
        error(429, "rate_limit_error", "no") if "bad" in str(body) else None
    )
    server.latency, gate = 0.01, Limiter(8)
    client = connect(gate=gate)
    bad = asyncio.create_task(client.ask("bad"))
    limits_seen = set()

    async def others():
        while not bad.done():
            await client.ask("good")
            limits_seen.add(gate.limit)

    await asyncio.gather(*(others() for _ in range(12)))
    assert isinstance(bad.exception(), Failed)
    assert min(limits_seen) >= 2


async def test_retry_after_is_obeyed(server, connect):
    await connect().ask("[[429*1]]")
    assert server.last - server.first >= 1


async def test_a_hanging_conversation_gets_few_attempts(server, connect):
    with pytest.raises(Failed, match="no reply came in time"):
        await connect(timeout=2.0).ask("[[hang]]")
    assert server.seen["[[hang]]"] == 3


@pytest.mark.parametrize("fault", ["overflow", "400"])
async def test_a_request_that_the_server_refuses_is_rejected_after_one_attempt(
    server, connect, fault
):
    with pytest.raises(Rejected, match="HTTP 400"):
        await connect().ask(f"[[{fault}]]")
    assert server.seen[f"[[{fault}]]"] == 1


async def test_a_server_that_refuses_everything_is_out_and_rejects_nobody(server, connect):
    server.fault = "400"
    assert {type(result) for result in await connect().ask_all("abcdef")} == {VenueOut}


@pytest.mark.parametrize(("fault", "advice"), [("quota", "add credit"), ("401", "api_key_env")])
async def test_no_credit_or_a_refused_key_stops_the_venue(server, connect, fault, advice):
    client = connect(concurrency=1)
    results = await client.ask_all([f"[[{fault}]]", "queued", "queued too"])
    results += await client.ask_all(["later"])
    assert all(isinstance(result, VenueOut) and advice in str(result) for result in results)
    assert server.requests == 1


@pytest.mark.parametrize("fault", ["500", "200-html", "drop", "hang"])
async def test_a_venue_that_answers_nobody_is_down_until_it_passes_a_check(server, connect, fault):
    server.fault = fault
    client = connect(timeout=2.0 if fault == "hang" else 60.0, concurrency=4)
    assert {type(result) for result in await client.ask_all("abcdef")} == {VenueDown}
    assert server.seen["Reply with the word OK."] <= 3
    server.fault = None
    with pytest.raises(VenueDown):
        await client.ask("too soon")
    await client.check()
    assert (await client.ask("back")).attempts == 1


@pytest.mark.parametrize("outage", range(1, 14))
async def test_an_outage_of_any_length_never_fails_a_conversation(server, connect, outage):
    server.answer = lambda _: (
        error(503, "unavailable", "loading") if server.requests <= outage else None
    )
    [result] = await connect().ask_all(["hello"])
    assert not isinstance(result, Failed | Rejected)


async def test_a_restarted_server_must_be_checked_again(server, connect, until):
    server.hold = after(0)
    client = connect()
    asked = asyncio.create_task(client.ask("hello"))
    await until(lambda: server.in_flight)
    server.stop()
    with pytest.raises(VenueDown, match=r"refused at http://127\.0\.0\.1:\d+/v1/chat/completions"):
        await asked
    server.hold, server.version = None, "2.0"
    server.start()
    with pytest.raises(VenueDown):
        await client.ask("hello")
    assert (await client.check()).identity["version"] == "2.0"


async def test_a_route_that_once_answered_may_come_back(server, connect):
    client = connect()
    await client.check()
    server.answer = lambda _: web.Response(status=404, text="404 page not found")
    assert [type(result) for result in await client.ask_all(["hello"])] == [VenueDown]


async def test_waiting_requests_hear_at_once_that_the_venue_is_out(server, connect, until):
    gate = Limiter(2)
    client = connect(gate=gate)
    stuck = asyncio.create_task(client.ask("[[hang]]"))
    await until(lambda: server.in_flight)
    server.answer = lambda _: error(402, "billing_error", "no")
    gate.on_change = lambda: setattr(gate, "cap", 1)
    assert {type(result) for result in await client.ask_all("abcd")} == {VenueOut}
    stuck.cancel()


async def test_a_closed_idle_connection_is_no_outage(connect):
    with ModelServer(keepalive=0.05) as server:
        client = connect(url=server.url)
        await client.ask("one")
        await asyncio.sleep(0.3)
        assert (await client.ask("two")).reply.text


async def test_nothing_is_sent_without_the_lease(server, connect):
    lease = [False]
    client = connect(may_send=lambda: lease[0])
    for call in (client.check, lambda: client.ask("hello")):
        with pytest.raises(VenueDown, match="lease"):
            await call()
    assert server.last_target is None
    lease[0] = True
    assert await client.ask("hello")


async def test_running_out_of_files_is_named(connect):
    client = connect()
    await connect().check()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        [result] = await client.ask_all(["hello"])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert type(result) is VenueDown
    assert "ulimit -n" in str(result)


async def test_the_shells_proxy_is_ignored_and_the_venues_is_used(server, connect, monkeypatch):
    with ModelServer() as proxy:
        address = proxy.url.removesuffix("/v1")
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, address)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        await connect().ask("direct")
        await connect(proxy=address).ask("by proxy")
    assert (list(server.seen), list(proxy.seen)) == (["direct"], ["by proxy"])


async def test_a_proxys_password_goes_to_the_proxy(server, connect):
    client = connect(
        url="https://127.0.0.1:1/v1",
        proxy=server.url.removesuffix("/v1"),
        headers_env={"Proxy-Authorization": "LOGIN"},
        secrets={"LOGIN": "Basic bWU6cHc="},
    )
    with pytest.raises(VenueDown, match="the proxy answered 404"):
        await client.check()
    assert server.last_headers["proxy-authorization"] == "Basic bWU6cHc="


@both_dialects
@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("null", ""),
        ("empty", ""),
        ("surrogate", "broken \ufffd pair"),
        ("nul", "before\ufffdafter"),
        pytest.param("huge", "many " * 200_000, id="huge"),
    ],
)
async def test_odd_text_is_made_storable_on_arrival(server, connect, kind, fault, text):
    reply = (await connect(kind=kind).ask(f"[[{fault}]]")).reply
    assert reply.text == reply.message["content"] == text
    assert to_json(reply.message).encode()
    assert server.requests == 1


async def test_a_reply_past_the_limit_is_refused_at_once(server, connect):
    server.answer = lambda _: web.Response(body=b" " * (limits.REPLY_BYTES + 1))
    with pytest.raises(Rejected, match="over the limit of 16 MB"):
        await connect().ask("hello")
    assert server.requests == 1
