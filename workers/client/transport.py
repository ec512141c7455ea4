"""HTTP to one venue."""

from __future__ import annotations

import asyncio
import errno
import functools
import json
import math
import re
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from workers import __version__, limits
from workers.bench import Json
from workers.client.errors import LONGEST_WAIT, AttemptError, Cause, VenueOut
from workers.client.secrets import Secrets
from workers.settings import Venue

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 4.0
"""vLLM and llama-server close an idle connection after five."""
PROXY_LOGIN = "proxy-authorization"
_COMMON_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"fleet/{__version__}",
}


@dataclass(frozen=True, slots=True)
class Response:
    """A whole response, of any status."""

    url: str
    status: int
    headers: Mapping[str, str]
    """By name in lower case. The values of one that is repeated are joined with commas."""
    raw: bytes
    json: Json
    """`None` where the body is not JSON."""

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks for, bounded; `None` where it asks nothing readable."""
        for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
            seconds = _seconds(self.headers.get(name, ""), scale)
            if seconds is not None and math.isfinite(seconds) and seconds > 0:
                return min(seconds, LONGEST_WAIT)
        return None


class Transport:
    """A pool of connections to one venue, opened by the first request.

    The venue's own headers override `headers`. `auth` gives those that carry its API key.
    """

    def __init__(
        self,
        venue: Venue,
        secrets: Secrets,
        headers: dict[str, str],
        auth: Callable[[str], dict[str, str]],
    ) -> None:
        self._venue = venue
        self._secrets = secrets
        self._auth = auth
        own = {name.lower(): value for name, value in venue.headers.items()}
        self._headers = _COMMON_HEADERS | headers | own
        self._tunnel_headers: dict[str, str] = {}
        self._pool: aiohttp.ClientSession | None = None
        self._closed = False
        self._urls: dict[str, URL] = {}
        self._deadlines: dict[asyncio.Timeout, None] = {}
        """Of the exchanges under way, less those that `drop` has ended."""

    async def exchange(self, url: str, body: bytes | None, seconds: float) -> Response:
        """POST a body, or GET without one. Raises `AttemptError` if no response comes in time."""
        if self._closed:  # it was waiting for a slot
            raise AttemptError(Cause.UNREACHABLE, "its session is closed", url=url)
        pool = self._pool or self._open()
        address = self._urls.get(url) or self._parse(url)
        deadline = asyncio.timeout(seconds)
        self._deadlines[deadline] = None
        try:
            async with (
                deadline,
                pool.request(
                    "GET" if body is None else "POST",
                    address,
                    data=body,
                    allow_redirects=False,
                    headers=self._headers,  # as the pool's defaults, a proxy would see the key
                    proxy_headers=self._tunnel_headers,
                ) as response,
            ):
                raw = await _read(response)
        except aiohttp.ClientError as caught:  # first, as one of these is a TimeoutError too
            error = connection_error(caught)
        except TimeoutError:
            if deadline in self._deadlines:
                error = AttemptError(Cause.TIMEOUT, f"waited {seconds:g} s", tokens=None)
            else:
                error = AttemptError(Cause.DROPPED, "as its actor's lease ran out", tokens=None)
        except (OSError, UnicodeError) as caught:
            error = connection_error(caught)
        else:
            if raw is not None:
                return Response(url, response.status, _headers(response), raw, _decode(raw))
            error = AttemptError(Cause.OVERSIZED, tokens=None)
        finally:
            self._deadlines.pop(deadline, None)
        error.url = url
        raise error

    def drop(self) -> None:
        """End every exchange under way, as if its connection had been lost."""
        deadlines, self._deadlines = self._deadlines, {}
        for deadline in deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    async def aclose(self) -> None:
        self._closed = True
        if self._pool:
            await self._pool.close()

    def _open(self) -> aiohttp.ClientSession:
        venue, secrets = self._venue, self._secrets
        if problem := secrets.problem():
            raise VenueOut(problem)
        auth = self._auth(secrets[venue.api_key_env]) if venue.api_key_env else {}
        own = {name.lower(): secrets[variable] for name, variable in venue.headers_env.items()}
        self._headers |= auth | own
        if venue.proxy and _is_https(venue.url) and PROXY_LOGIN in self._headers:
            # Inside the tunnel it would reach the server instead of the proxy.
            self._tunnel_headers[PROXY_LOGIN] = self._headers.pop(PROXY_LOGIN)
        uses_tls = _is_https(venue.url) or _is_https(venue.proxy or "")
        self._pool = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=IDLE_SECONDS, ssl=_ssl_context() if uses_tls else True
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=venue.proxy,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        )
        return self._pool

    def _parse(self, url: str) -> URL:
        query, joiner = urlsplit(self._venue.url).query, "&" if "?" in url else "?"
        whole = f"{url}{joiner}{query}" if query else url
        try:
            # A gateway may have signed the URL, so its escapes stay as they were written.
            self._urls[url] = URL(whole, encoded=bool(re.fullmatch("[!-~]+", whole)))
        except ValueError:
            raise VenueOut(
                f"{self._secrets.quote(url)} is not a valid URL: correct `url`"
            ) from None
        return self._urls[url]


def connection_error(error: BaseException) -> AttemptError:
    """Classify a failure of the connection."""
    code = getattr(error, "errno", None)
    if code in (errno.EMFILE, errno.ENFILE):
        return AttemptError(Cause.LOCAL)
    if code == errno.ECONNREFUSED:
        proxy = isinstance(error, aiohttp.ClientProxyConnectionError)
        return AttemptError(Cause.REFUSED, "by the proxy" if proxy else "")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return AttemptError(Cause.UNREACHABLE, "no connection was made in time")
    if isinstance(error, aiohttp.ClientConnectorError):
        return AttemptError(Cause.UNREACHABLE, str(error.os_error))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return AttemptError(Cause.UNREACHABLE, f"the proxy answered {error.status}")
    return AttemptError(Cause.DROPPED, type(error).__name__, tokens=None)


def _is_https(url: str) -> bool:
    return urlsplit(url).scheme == "https"


def _seconds(value: str, scale: int) -> float | None:
    try:
        return float(value) / scale
    except ValueError:
        pass
    try:
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None


def _headers(response: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}


async def _read(response: aiohttp.ClientResponse) -> bytes | None:
    """The body, or `None` as soon as it passes the limit."""
    chunks, size = [], 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > limits.REPLY_BYTES:
            return None
        chunks.append(chunk)
    return b"".join(chunks)


def _decode(raw: bytes) -> Json:
    try:
        return json.loads(raw.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    """Trusts certifi's authorities, or those of `SSL_CERT_FILE` or `SSL_CERT_DIR`."""
    import httpx  # slow to import, and most venues are plain HTTP

    return httpx.create_ssl_context()
