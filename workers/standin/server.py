"""OpenAI's chat completions, answered by a bench's stand-in rule."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Collection
from dataclasses import replace

from aiohttp import web

from workers import limits
from workers.bench import UNDER_TEST, Bench, Reply, Request
from workers.blame import blame
from workers.client.retries import PROBE
from workers.providers.chat_format import completion_body, error_body, model_list, request_in
from workers.standin import CELL_HEADER, MODEL, ROLE_HEADER
from workers.standin.rules import as_reply, stand_in
from workers.usage import Tokens

CHARACTERS_PER_TOKEN = 4


class StandIn:
    """Serves several cells on any number of loopback ports. `CELL_HEADER` names a request's cell.

    `load` gives a cell's bench. It is called once, in a thread, at that cell's first completion.
    """

    def __init__(self, cells: Collection[str], load: Callable[[str], Bench]) -> None:
        self._cells = cells
        self._load = load
        self._benches: dict[str, asyncio.Task[Bench | str]] = {}
        self._runner = web.ServerRunner(web.Server(self._route, access_log=None))

    async def start(self, count: int) -> list[str]:
        """Open `count` ports, and return their base URLs."""
        await self._runner.setup()
        for _ in range(count):
            await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=limits.CAP).start()
        return [f"http://127.0.0.1:{port}/v1" for _, port in self._runner.addresses]

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _route(self, http: web.BaseRequest) -> web.Response:
        if http.path == "/v1/chat/completions":
            bench = await self._bench_of(http.headers.get(CELL_HEADER, ""))
            if isinstance(bench, str):
                return _error(400, bench)
            role = http.headers.get(ROLE_HEADER, UNDER_TEST)
            return _complete(bench, role, await http.content.read())
        if http.path == "/v1/models":
            return web.json_response(model_list(MODEL))
        return _error(404, "no such route")

    async def _bench_of(self, cell: str) -> Bench | str:
        """The cell's bench, or why there is none."""
        if cell not in self._cells:
            return f"the header {CELL_HEADER} names no cell of this rehearsal"
        if cell not in self._benches:
            self._benches[cell] = asyncio.create_task(asyncio.to_thread(self._try_load, cell))
        return await asyncio.shield(self._benches[cell])

    def _try_load(self, cell: str) -> Bench | str:
        try:
            return self._load(cell)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a bench may raise anything
            return f"the stand-in cannot load the bench: {blame(error)}"


def _complete(bench: Bench, role: str, raw: bytes) -> web.Response:
    try:
        body = json.loads(raw)
        request = replace(request_in(body), seed=body.get("seed"), role=role)
    except (ValueError, LookupError, TypeError, AttributeError):
        return _error(400, "the body is not a chat completion request")
    try:
        # A bench's rule knows only that bench's own questions.
        probed = request.messages == PROBE.messages
        reply = as_reply("OK") if probed else stand_in(bench, request)
        reply = _until_stop(reply, request)
        return web.json_response(completion_body(MODEL, reply, _tokens(request, reply)))
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a rule may raise anything
        return _error(400, f"the bench's stand-in raised {blame(error)}")


def _until_stop(reply: Reply, request: Request) -> Reply:
    found = [reply.text.index(stop) for stop in request.stop or () if stop in reply.text]
    if not found:
        return reply
    return as_reply(reply.text[: min(found)])


def _tokens(request: Request, reply: Reply) -> Tokens:
    asked = sum(len(str(message.get("content") or "")) for message in request.messages)
    answered = len(reply.text) + sum(len(str(call.arguments)) for call in reply.tool_calls)
    prompt, output = (size // CHARACTERS_PER_TOKEN + 1 for size in (asked, answered))
    return Tokens(uncached=prompt, output=output)


def _error(status: int, message: str) -> web.Response:
    return web.json_response(error_body(message), status=status)
