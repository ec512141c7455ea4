"""What only real sockets show, and the reading of `Retry-After`."""

import asyncio
import contextlib
import errno
import resource
import socket
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from tests.support.server import ModelServer
from tests.support.sessions import served_on_sockets
from workers import limits
from workers.client import retries, transport
from workers.client.errors import Cause, Rejected, VenueDown
from workers.client.transport import Response, connection_error
from workers.settings import Price
from workers.usage import Usage

PRICE = Price(input=1, output=1)


@served_on_sockets
async def test_a_refused_connection_puts_the_venue_down(connect):
    with socket.socket() as bound:  # and not listening
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(VenueDown, match="the connection was refused"):
            await connect(url=f"http://127.0.0.1:{bound.getsockname()[1]}").ask("hello")


@served_on_sockets
async def test_a_dropped_connection_is_retried(connect):
    session = connect()
    results = await session.ask_all(["[[drop*1]]", "[[cut*1]]"])
    assert [result.attempts for result in results] == [2, 2]
    assert session.meter.errors == {"dropped": 2}


@served_on_sockets
async def test_a_host_that_takes_no_connection_is_down(connect, monkeypatch):
    monkeypatch.setitem(transport.EXTENSIONS, "timeout", {"connect": 0.2})
    with contextlib.ExitStack() as stack:
        # With its backlog full, a listener leaves further connections unanswered.
        address = stack.enter_context(
            socket.create_server(("127.0.0.1", 0), backlog=0)
        ).getsockname()
        stack.enter_context(socket.create_connection(address))
        session = connect(url=f"http://127.0.0.1:{address[1]}", kind="anthropic", price=PRICE)
        with pytest.raises(VenueDown, match="cannot be reached"):
            await session.check()
    assert session.meter.usage == Usage()


@served_on_sockets
async def test_a_closed_idle_connection_is_no_outage(connect):
    async with ModelServer(keepalive=0.05) as server:
        session = connect(url=server.url)
        await session.ask("one")
        await asyncio.sleep(0.3)
        assert (await session.ask("two")).reply.text


@served_on_sockets
async def test_running_out_of_files_is_named(connect, monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF", (0.001,) * len(retries.BACKOFF))
    session = connect()
    await connect().check()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, hard))
    try:
        [result] = await session.ask_all(["hello"])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert type(result) is VenueDown
    assert "ulimit -n" in str(result)


@served_on_sockets
async def test_the_shells_proxy_is_ignored_and_the_venues_is_used(server, connect, monkeypatch):
    async with ModelServer() as proxy:
        address = proxy.url.removesuffix("/v1")
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, address)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        await connect().ask("direct")
        await connect(proxy=address).ask("by proxy")
    assert (list(server.seen), list(proxy.seen)) == (["direct"], ["by proxy"])


@served_on_sockets
async def test_a_proxys_password_goes_to_the_proxy(server, connect):
    session = connect(
        url="https://127.0.0.1:1/v1",
        proxy=server.url.removesuffix("/v1"),
        headers_env={"Proxy-Authorization": "LOGIN"},
        secrets={"LOGIN": "Basic bWU6cHc="},
    )
    with pytest.raises(VenueDown, match="the proxy answered 404"):
        await session.check()
    assert server.last_headers["proxy-authorization"] == "Basic bWU6cHc="


@served_on_sockets
async def test_a_reply_past_the_limit_is_refused_at_once(server, connect):
    server.answer = lambda _: web.Response(body=b" " * (limits.REPLY_BYTES + 1))
    with pytest.raises(Rejected, match="over the limit of 16 MB"):
        await connect().ask("hello")
    assert server.requests == 1


def test_running_out_of_files_is_a_local_fault():
    assert connection_error(OSError(errno.EMFILE, "Too many open files")).cause is Cause.LOCAL


def retry_after(headers):
    return Response("url", 429, headers, b"", None).retry_after


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "0.25"}, 0.25),
        ({"retry-after": "86400"}, 60),
        ({"retry-after": "Fri, 31 Dec 9999 23:59:59 GMT"}, 60),
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        *(({"retry-after": junk}, None) for junk in ("soon", "", "nan", "inf", "-1")),
        ({"retry-after": formatdate(0, usegmt=True)}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers) == seconds


def test_retry_after_as_a_date():
    assert 20 < retry_after({"retry-after": formatdate(time.time() + 50, usegmt=True)}) <= 50
