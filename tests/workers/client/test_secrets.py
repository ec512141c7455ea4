import traceback

import pytest
from aiohttp import web

from tests.support.server import error
from tests.support.sessions import served
from workers.client.errors import VenueOut

KEY = 'sk-planted/0123"4567+89'
KEYED = {"api_key_env": "TEST_KEY", "secrets": {"TEST_KEY": KEY}}


@served
async def test_the_shells_key_wins_over_the_nodes(server, connect, monkeypatch):
    server.key = KEY
    monkeypatch.setenv("TEST_KEY", f"{KEY}\n")
    await connect(api_key_env="TEST_KEY").check()
    monkeypatch.setenv("TEST_KEY", "stale")
    await connect(**KEYED).check()


@pytest.mark.parametrize("key", [KEY, "tiny"])
@served
async def test_a_refused_key_is_named_and_never_shown(server, connect, key):
    server.key = "another"
    with pytest.raises(VenueOut, match=r"the key \[hidden\] is unknown.*check TEST_KEY") as raised:
        await connect(api_key_env="TEST_KEY", secrets={"TEST_KEY": key}).check()
    assert key not in traceback.format_exception(raised.value)[-1]
    assert raised.value.__suppress_context__


@served
async def test_a_key_is_hidden_wherever_a_server_echoes_it(server, connect):
    call = {"id": KEY, "function": {"name": KEY, "arguments": {KEY: [KEY]}}}
    broken = {"id": "2", "function": {"name": "f", "arguments": KEY}}
    answers = {
        "reply": {"content": f"You sent {KEY}", "tool_calls": [call, broken]},
        "escaped": web.json_response({"echo": KEY}, status=413),
        "at the cut": error(413, "large", "x" * 290 + KEY),
    }
    server.answer = lambda body: answers.get(body["messages"][0]["content"])
    server.root = f"/weights/{KEY}"
    session = connect(**KEYED)
    for result in (await session.check(), *await session.ask_all(answers)):
        assert "[hidden]" in repr(result)
        assert "sk-plan" not in repr(result)


@pytest.mark.parametrize("key", ["EMPTY", "anything"])
@served
async def test_a_placeholder_key_does_not_rewrite_replies(server, connect, key):
    server.answer = lambda _: f"The box is {key}"
    session = connect(api_key_env="K", secrets={"K": key})
    assert (await session.ask("hello")).reply.text == f"The box is {key}"
