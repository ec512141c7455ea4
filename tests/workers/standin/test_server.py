import asyncio
import threading

import pytest

from tests.support.sessions import Asker
from workers.bench import Request, ToolCall
from workers.client.errors import Rejected
from workers.client.limiter import Limiter
from workers.loader import BenchCode
from workers.node.messages import SessionSpec
from workers.settings import ModelSettings, Venue
from workers.standin import CELL_HEADER
from workers.standin.server import StandIn

BENCH = b"""
from workers.bench import Bench, Reply, ToolCall


class Echo(Bench):
    def cases(self): ...
    def play(self, case, model): ...

    def standin(self, request):
        if request.tools:
            return Reply("", [ToolCall("c1", "look", {"id": 7})])
        rules = {"seed": f"{request.seed} {request.schema}", "pass": None}
        return rules[request.messages[-1]["content"]]
"""


@pytest.fixture
def loads():
    """The cell and the thread of each load."""
    return []


@pytest.fixture
async def url(tmp_path, loads):
    def load(cell):
        loads.append((cell, threading.current_thread()))
        return BenchCode("echo:Echo", {}, {}, {"echo.py": BENCH}).load(tmp_path)

    server = StandIn({"asked", "queued"}, load)
    yield (await server.start(2))[-1]
    await server.stop()


@pytest.fixture
async def client(url):
    settings = {"served_as": "stand-in", "concurrency": 2, "headers": {CELL_HEADER: "asked"}}
    venue = Venue(kind="vllm", url=url, model="m", **settings)
    model = ModelSettings(name="m", seed=4)
    client = Asker(SessionSpec(venue, model), Limiter(2))
    yield client
    await client.aclose()


async def ask(client, text, **fields):
    return await client.complete(Request([{"role": "user", "content": text}], **fields), 0)


async def test_it_passes_a_check_that_the_rule_knows_nothing_of(client):
    checked = await client.check()
    assert (checked.identity["model"], checked.warnings) == ("stand-in", [])


async def test_the_rule_sees_the_whole_request(client):
    completion = await ask(client, "seed", schema={"type": "string"})
    assert completion.reply.text == "4 {'type': 'string'}"
    assert (completion.tokens.input, completion.tokens.output) == (2, 6)
    assert (await ask(client, "pass")).reply.text.startswith("No model answered")


async def test_a_reply_ends_before_a_stop_string(client):
    assert (await ask(client, "pass", stop=[" (", " ans"])).reply.text == "No model"


async def test_a_rule_may_call_tools(client):
    completion = await ask(client, "", tools=[{"type": "function", "function": {"name": "look"}}])
    assert completion.reply.tool_calls == (ToolCall("c1", "look", {"id": 7}),)


async def test_a_rule_that_raises_rejects_that_conversation_by_name(client):
    with pytest.raises(Rejected, match="stand-in raised KeyError: 'unforeseen'"):
        await ask(client, "unforeseen")


async def test_a_bench_is_loaded_once_when_first_asked_and_off_the_event_loop(client, loads):
    assert loads == []

    await asyncio.gather(ask(client, "pass"), ask(client, "seed"))

    ((cell, thread),) = loads
    assert cell == "asked"
    assert thread is not threading.current_thread()
