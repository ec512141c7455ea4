import asyncio
from itertools import pairwise

import pytest
from aiohttp import web

from tests.support.server import after, error, is_check
from tests.support.sessions import served
from tests.support.simulation import until
from workers.client.errors import Failed, Rejected, VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.client.retries import BACKOFF
from workers.clock import now
from workers.records import to_json

PASSING = ["500", "529", "502-html", "200-html", "200-error", "no-choices", "drop", "cut"]
both_dialects = pytest.mark.parametrize("kind", ["vllm", "anthropic"])


@both_dialects
@served
async def test_passing_faults_are_retried_and_never_returned(server, connect, kind):
    session = connect(kind=kind)
    results = await session.ask_all(f"[[{fault}*2]]" for fault in [*PASSING, "pool-full"])
    assert {(result.attempts, result.reply.text[:6]) for result in results} == {(3, "answer")}
    assert session.meter.usage.requests == server.requests == 27
    assert session.meter.usage.tokens.input == server.input_tokens
    assert session.meter.usage.tokens.output == server.output_tokens
    assert session.meter.errors == {
        "server": 4,
        "throttled": 2,
        "malformed": 6,
        "dropped": 4,
        "pool_full": 2,
    }
    assert sum(session.meter.latency) == 9


@served
async def test_a_conversation_that_always_fails_fails_alone(connect):
    session = connect()
    *failures, healthy = await session.ask_all([*(f"[[{fault}]]" for fault in PASSING), "fine"])
    assert [type(failure) for failure in failures] == [Failed] * len(PASSING)
    assert healthy.attempts == (await session.ask("later")).attempts == 1


@served
async def test_a_conversation_that_is_always_throttled_does_not_cripple_the_venue(server, connect):
    server.answer = lambda body: (
        error(429, "rate_limit_error", "no") if "bad" in str(body) else None
    )
    server.latency, limiter = 0.1, Limiter(8)
    session = connect(limiter=limiter)
    bad = asyncio.create_task(session.ask("bad"))
    limits_seen = set()

    async def others():
        while not bad.done():
            await session.ask("good")
            limits_seen.add(limiter.limit)

    await asyncio.gather(*(others() for _ in range(12)))
    assert isinstance(bad.exception(), Failed)
    assert min(limits_seen) >= 2


@served
async def test_retry_after_is_obeyed(server, connect):
    began = now()
    await connect().ask("[[429*1]]")
    assert now() - began == pytest.approx(1 + 2 * server.latency)


@served
async def test_retries_back_off_within_their_bounds(server, connect):
    asked_at = []
    server.answer = lambda body: (
        None if is_check(body) else asked_at.append(now()) or error(500, "server_error", "broken")
    )
    with pytest.raises(Failed, match="after 7 attempts"):
        await connect().ask("hello")
    for (earlier, later), most in zip(pairwise(asked_at), BACKOFF, strict=True):
        assert most / 2 <= later - earlier <= most + 3 * server.latency


@served
async def test_a_hanging_conversation_gets_few_attempts(server, connect):
    with pytest.raises(Failed, match="no reply came in time"):
        await connect().ask("[[hang]]")
    assert server.seen["[[hang]]"] == 3


@pytest.mark.parametrize("fault", ["overflow", "400"])
@served
async def test_a_request_that_the_server_refuses_is_rejected_after_one_attempt(
    server, connect, fault
):
    with pytest.raises(Rejected, match="HTTP 400"):
        await connect().ask(f"[[{fault}]]")
    assert server.seen[f"[[{fault}]]"] == 1


@served
async def test_a_server_that_refuses_everything_is_out_and_rejects_nobody(server, connect):
    server.fault = "400"
    assert {type(result) for result in await connect().ask_all("abcdef")} == {VenueOut}


@pytest.mark.parametrize(("fault", "advice"), [("quota", "add credit"), ("401", "api_key_env")])
@served
async def test_no_credit_or_a_refused_key_stops_the_venue(server, connect, fault, advice):
    session, server.fault = connect(concurrency=1), fault
    results = await session.ask_all(["first", *(f"queued {n}" for n in range(9))])
    results += await session.ask_all(["later"])
    assert all(isinstance(result, VenueOut) and advice in str(result) for result in results)
    assert server.seen["Reply with the word OK."] == 1
    assert server.requests <= 3


@pytest.mark.parametrize(
    "quoted", ["my card has insufficient funds", "invalid API key", "use --tool-call-parser"]
)
@served
async def test_an_error_that_quotes_a_conversation_puts_no_venue_out(server, connect, quoted):
    server.answer = lambda body: (
        error(400, "invalid_request_error", f"bad message: {quoted}")
        if quoted in str(body)
        else None
    )
    session = connect()
    rejected, other = await session.ask_all([quoted, "hello"])
    assert type(rejected) is Rejected
    assert "the server refused the request" in str(rejected)
    assert (other.attempts, session.health.fault) == (1, None)


@served
async def test_credit_that_comes_just_after_an_error_costs_no_conversation(server, connect):
    no_credit = error(400, "invalid_request_error", "Your credit balance is too low")
    server.answer = lambda _: no_credit if server.requests == 1 else None
    assert (await connect().ask("hello")).attempts == 2


@pytest.mark.parametrize("fault", ["500", "200-html", "drop", "hang"])
@served
async def test_a_venue_that_answers_nobody_is_down_until_it_passes_a_check(server, connect, fault):
    server.fault = fault
    session = connect(concurrency=4)
    assert {type(result) for result in await session.ask_all("abcdef")} == {VenueDown}
    assert server.seen["Reply with the word OK."] <= 3
    server.fault = None
    with pytest.raises(VenueDown):
        await session.ask("too soon")
    assert type(session.health.fault) is VenueDown
    await session.check()
    assert session.health.fault is None
    assert (await session.ask("back")).attempts == 1


@pytest.mark.parametrize("outage", range(1, 14))
@served
async def test_an_outage_of_any_length_never_fails_a_conversation(server, connect, outage):
    server.answer = lambda _: (
        error(503, "unavailable", "loading") if server.requests <= outage else None
    )
    [result] = await connect().ask_all(["hello"])
    assert not isinstance(result, Failed | Rejected)


@served
async def test_a_restarted_server_must_be_checked_again(server, connect):
    server.hold = after(0)
    session = connect()
    asked = asyncio.create_task(session.ask("hello"))
    await until(lambda: server.in_flight)
    await server.close()
    with pytest.raises(VenueDown, match=r"refused at http://127\.0\.0\.1:\d+/v1/chat/completions"):
        await asked
    server.hold, server.version = None, "2.0"
    await server.open()
    with pytest.raises(VenueDown):
        await session.ask("hello")
    assert (await session.check()).identity["version"] == "2.0"


@served
async def test_a_route_that_once_answered_may_come_back(server, connect):
    session = connect()
    await session.check()
    server.answer = lambda _: web.Response(status=404, text="404 page not found")
    assert [type(result) for result in await session.ask_all(["hello"])] == [VenueDown]


@served
async def test_waiting_requests_hear_at_once_that_the_venue_is_out(server, connect):
    limiter = Limiter(2)
    session = connect(limiter=limiter)
    stuck = asyncio.create_task(session.ask("[[hang]]"))
    await until(lambda: server.in_flight)
    server.answer = lambda _: error(402, "billing_error", "no")
    limiter.on_change = lambda: setattr(limiter, "cap", 1)
    assert {type(result) for result in await session.ask_all("abcd")} == {VenueOut}
    stuck.cancel()


@served
async def test_nothing_is_sent_without_the_lease(server, connect):
    lease = [False]
    limiter = Limiter(8, may_send=lambda: lease[0])
    session = connect(limiter=limiter)
    calls = asyncio.gather(session.check(), session.ask("hello"))
    await asyncio.sleep(3600)
    assert server.last_target is None
    lease[0] = True
    limiter.wake()
    checked, completion = await calls
    assert (checked.identity["version"], completion.attempts) == ("1.0", 1)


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
@served
async def test_odd_text_is_made_storable_on_arrival(server, connect, kind, fault, text):
    reply = (await connect(kind=kind).ask(f"[[{fault}]]")).reply
    assert reply.text == reply.message["content"] == text
    assert to_json(reply.message).encode()
    assert server.requests == 1
