"""What only real sockets show, and the reading of `Retry-After`."""

import asyncio
import contextlib
import errno
import gzip
import os
import resource
import socket
import ssl
import time
from email.utils import formatdate
from unittest import mock

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.server import ModelServer
from tests.support.sessions import served_on_sockets
from workers import limits
from workers.bench import Reply
from workers.client import retries, transport
from workers.client.errors import Cause, Rejected, VenueDown
from workers.client.secrets import Secrets
from workers.client.transport import Response, connection_error
from workers.providers.chat_format import completion_body
from workers.settings import Price, Venue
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
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.2)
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
async def test_a_tunnels_proxy_gets_its_password_and_not_the_servers_key(server, connect):
    session = connect(
        url="https://127.0.0.1:1/v1",
        proxy=server.url.removesuffix("/v1"),
        headers_env={"Proxy-Authorization": "LOGIN"},
        api_key_env="KEY",
        secrets={"LOGIN": "Basic bWU6cHc=", "KEY": "for-the-server-only"},
    )
    with pytest.raises(VenueDown, match="the proxy answered 404"):
        await session.check()
    assert server.last_headers["proxy-authorization"] == "Basic bWU6cHc="
    assert "for-the-server-only" not in str(server.last_headers)


@served_on_sockets
async def test_a_redirect_is_not_followed_and_a_cookie_is_not_kept(server, connect):
    async with ModelServer() as elsewhere:
        moved = {"location": f"{elsewhere.url}/chat/completions", "set-cookie": "seen=1"}
        server.answer = lambda _: web.Response(status=307, headers=moved)
        session = connect(url=server.url.replace("127.0.0.1", "localhost"))  # as a cookie needs
        for _ in range(2):
            with pytest.raises(VenueDown):
                await session.check()
    assert not elsewhere.requests
    assert "cookie" not in server.last_headers


async def test_a_urls_escapes_are_sent_as_written_and_a_repeated_header_is_read_whole():
    async def echo(request):
        return web.Response(text=request.raw_path, headers=[("X-Hops", "0"), ("x-hops", "1")])

    async with RawTestServer(echo) as server:
        url = f"http://127.0.0.1:{server.port}/a%3Ab/v1?route=c%2Fd"
        venue = Venue(kind="openai", url=url, model="m", concurrency=1)
        pool = transport.Transport(venue, Secrets(venue, {}), {}, dict)
        response = await pool.exchange(f"{venue.base_url}/models", None, 60)
        await pool.aclose()
    assert response.raw == b"/a%3Ab/v1/models?route=c%2Fd"
    assert response.headers["x-hops"] == "0, 1"


@served_on_sockets
async def test_https_is_checked_against_the_authorities_of_ssl_cert_file(connect, tmp_path):
    authority, own = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(own)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def answer(_):
        return web.json_response(completion_body("m", Reply("secure"), None))

    async def ask(**environment):
        transport._ssl_context.cache_clear()
        with mock.patch.dict(os.environ, environment):
            return await connect(url=f"https://127.0.0.1:{secure.port}/v1", model="m").ask("hello")

    secure = RawTestServer(answer)
    await secure.start_server(ssl=own)
    async with secure:
        assert (await ask(SSL_CERT_FILE=str(tmp_path / "ca.pem"))).reply.text == "secure"
        with pytest.raises(VenueDown, match="CERTIFICATE_VERIFY_FAILED"):
            await ask()


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
@served_on_sockets
async def test_a_reply_past_the_limit_is_refused_at_once(server, connect, encoding):
    body = b" " * (limits.REPLY_BYTES + 1)
    sent = gzip.compress(body) if encoding == "gzip" else body
    server.answer = lambda _: web.Response(body=sent, headers={"content-encoding": encoding})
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
