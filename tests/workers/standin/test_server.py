import json
import pickle
import subprocess
import sys

import pytest

from workers.bench import Request, ToolCall
from workers.client.errors import Rejected
from workers.client.limiter import Limiter
from workers.loader import BenchCode
from workers.node.session import VenueSession
from workers.settings import ModelSettings, Venue

BENCH = b"""
from workers.bench import Bench, Reply, ToolCall

print("noise on import")


class Echo(Bench):
    def cases(self): ...
    def play(self, case, model): ...

    def standin(self, request):
        if request.tools:
            return Reply("", [ToolCall("c1", "look", {"id": 7})])
        rules = {"seed": f"{request.seed} {request.schema}", "pass": None}
        return rules[request.messages[-1]["content"]]
"""


@pytest.fixture(scope="module")
def urls():
    command = [sys.executable, "-m", "workers.standin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        pickle.dump((BenchCode("echo:Echo", {}, {}, {"echo.py": BENCH}), 2), process.stdin)
        process.stdin.flush()
        yield json.loads(process.stdout.readline())
        process.stdin.close()
        assert process.wait(60) == 0


@pytest.fixture(params=[0, 1])
async def client(urls, request):
    url = urls[request.param]
    venue = Venue(kind="vllm", url=url, model="m", served_as="stand-in", concurrency=2)
    model = ModelSettings(name="m", seed=4)
    client = VenueSession(venue, model, {}, Limiter(2), reuse=False, budgeted=False)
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


async def test_a_rule_may_call_tools(client):
    completion = await ask(client, "", tools=[{"type": "function", "function": {"name": "look"}}])
    assert completion.reply.tool_calls == (ToolCall("c1", "look", {"id": 7}),)


async def test_a_rule_that_raises_rejects_that_conversation_by_name(client):
    with pytest.raises(Rejected, match="stand-in raised KeyError: 'unforeseen'"):
        await ask(client, "unforeseen")
