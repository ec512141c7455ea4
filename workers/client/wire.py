"""HTTP to one venue."""

from __future__ import annotations

import asyncio
import functools
import json
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from workers import __version__, limits
from workers.bench import Json
from workers.client.errors import VenueOut
from workers.client.keys import Keys
from workers.client.trouble import Cause, Trouble, of_exception, of_response
from workers.settings import Venue

CONNECT_SECONDS = 5.0
IDLE_SECONDS = 4.0
"""vLLM and llama-server close an idle connection after five."""
_COMMON_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"fleet/{__version__}",
}
EXTENSIONS = {"timeout": {"connect": CONNECT_SECONDS}}


@dataclass(frozen=True, slots=True)
class Response:
    url: str
    status: int
    headers: httpx.Headers
    raw: bytes
    json: Json
    """`None` where the body is not JSON."""

    def trouble(self) -> Trouble:
        trouble = of_response(self.status, self.headers, self.json, self.raw)
        trouble.url = self.url
        return trouble


class Wire:
    def __init__(self, venue: Venue, keys: Keys, headers: dict[str, str]) -> None:
        self.base = venue.base_url
        self._venue = venue
        self._keys = keys
        own = {name.lower(): value for name, value in venue.headers.items()}
        self._headers = httpx.Headers(_COMMON_HEADERS | headers | own)
        self._transport: AiohttpTransport | None = None
        self._urls: dict[str, httpx.URL] = {}

    async def exchange(self, url: str, body: bytes | None, seconds: float) -> Response:
        """POST a body, or GET without one, within a deadline. Raises `Trouble` for no response."""
        transport = self._transport or self._open()
        request = httpx.Request(
            "GET" if body is None else "POST",
            self._urls.get(url) or self._parse(url),
            headers=self._headers,
            content=body,
            extensions=EXTENSIONS,
        )
        try:
            async with asyncio.timeout(seconds):
                response = await transport.handle_async_request(request)
                raw = await _read(response)
        except TimeoutError:
            trouble = Trouble(Cause.TIMEOUT, f"waited {seconds:g} s", tokens=None)
        except (httpx.HTTPError, aiohttp.ClientError, OSError, UnicodeError) as error:
            trouble = of_exception(error)
        else:
            if raw is not None:
                return Response(url, response.status_code, response.headers, raw, _decode(raw))
            trouble = Trouble(Cause.OVERSIZED, tokens=None)
        trouble.url = url
        raise trouble

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def _open(self) -> AiohttpTransport:
        """Used without an AsyncClient, whose cookies and proxy variables are unwanted."""
        self._headers.update(self._keys.headers())
        proxy = httpx.Proxy(self._venue.proxy) if self._venue.proxy else None
        if proxy and self.base.startswith("https:") and "proxy-authorization" in self._headers:
            # Inside the tunnel it would reach the server instead of the proxy.
            proxy.headers["proxy-authorization"] = self._headers.pop("proxy-authorization")
        pool = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
        self._transport = AiohttpTransport(verify=_ssl_context(), limits=pool, proxy=proxy)
        return self._transport

    def _parse(self, url: str) -> httpx.URL:
        query = urlsplit(self._venue.url).query
        try:
            self._urls[url] = httpx.URL(f"{url}?{query}" if query else url)
        except (httpx.InvalidURL, UnicodeError):
            raise VenueOut(f"{self._keys.quote(url)} is not a valid URL: correct `url`") from None
        return self._urls[url]


async def _read(response: httpx.Response) -> bytes | None:
    """The body, or `None` as soon as it passes the limit."""
    chunks, size = [], 0
    try:
        async for chunk in response.aiter_bytes():
            size += len(chunk)
            if size > limits.REPLY_BYTES:
                return None
            chunks.append(chunk)
    finally:
        await response.aclose()
    return b"".join(chunks)


def _decode(raw: bytes) -> Json:
    try:
        return json.loads(raw.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
