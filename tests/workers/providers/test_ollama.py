"""Ollama's own API, against a test server. tests/conformance runs the real one."""

import pytest
from aiohttp import web

from tests.support.sessions import served
from workers.bench import Request, ToolCall
from workers.client.errors import Rejected, VenueOut
from workers.usage import Tokens

TOOLS = [{"type": "function", "function": {"name": "look"}}]
RELEASED = {"kind": "ollama", "model": "test-model:latest", "root": "d1", "version": "0.24.0"}


def chat(message, done_reason="stop"):
    body = {"model": "test-model", "message": {"role": "assistant", **message}, "done": True}
    counts = {"prompt_eval_count": 20, "eval_count": 5}
    return lambda: web.json_response(body | counts | {"done_reason": done_reason})


def serve(server, path, body, status=200):
    server.routes[path] = lambda: web.json_response(body, status=status)


@pytest.fixture(autouse=True)
def ollama(server):
    serve(server, "/v1/models", {"data": [{"id": "test-model:latest"}]})
    serve(server, "/api/version", {"version": "0.24.0"})
    serve(server, "/api/tags", {"models": [{"name": "test-model:latest", "digest": "d1"}]})
    server.routes["/api/chat"] = chat({"content": "OK"})


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/chat/completions", "/api/chat"])
@served
async def test_every_key_arrives_with_no_penalty_and_no_truncation(server, connect, ending):
    sampling = {"temperature": 0.5, "top_p": 0.9, "top_k": 64, "min_p": 0.1, "seed": 7}
    url = server.url.removesuffix("/v1") + ending
    session = connect(kind="ollama", url=url, settings=sampling | {"max_tokens": 9})
    checked = await session.check()
    completion = await session.ask("hello", stop=["END"])

    penalties = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
    assert server.last_request == {
        "model": "test-model",
        "messages": [{"role": "user", "content": "hello"}],
        "options": sampling | penalties | {"num_predict": 9, "stop": ["END"]},
        **dict.fromkeys(("think", "stream", "truncate", "shift"), False),
    }
    assert (completion.reply.text, completion.tokens) == ("OK", Tokens(20, 0, 0, 5))
    assert checked.identity == RELEASED | {"served_as": "test-model", "api": "native"}
    assert not checked.warnings


@served
async def test_an_extra_body_written_for_v1_keeps_its_effect(server, connect):
    extra = {"frequency_penalty": 0.5, "stop": "\n", "keep_alive": "1h", "options": {"num_ctx": 99}}
    await connect(kind="ollama", extra_body=extra).check()
    options = server.last_request["options"]
    assert (options["frequency_penalty"], options["stop"], options["num_ctx"]) == (0.5, ["\n"], 99)
    assert server.last_request["keep_alive"] == "1h"


@served
async def test_a_tool_round_with_an_image_and_thinking(server, connect):
    call = {"function": {"name": "look", "arguments": {"id": 7}}}
    server.routes["/api/chat"] = chat({"content": "", "thinking": "Look.", "tool_calls": [call]})
    session = connect(kind="ollama", settings={"thinking": "low"})
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = [{"role": "user", "content": [{"type": "text", "text": "This"}, image]}]

    reply = (await session.complete(Request(history, TOOLS), 0)).reply
    history += [reply.message, {"role": "tool", "tool_call_id": "call00000", "content": "found"}]
    await session.complete(Request(history, TOOLS), 0)

    assert reply.tool_calls == (ToolCall("call00000", "look", {"id": 7}),)
    assert (reply.reasoning, reply.stop_reason) == ("Look.", "tool_calls")
    user, assistant, result = server.last_request["messages"]
    assert user == {"role": "user", "content": "This", "images": ["AAAA"]}
    assert (assistant["thinking"], assistant["tool_calls"][0]["function"]) == (
        "Look.",
        call["function"],
    )
    assert result["tool_name"] == "look"


@served
async def test_a_model_without_levels_is_just_told_to_think(server, connect):
    said = {"error": 'think value "low" is not supported for this model'}
    server.routes["/api/chat"] = lambda: (
        chat({"content": "OK", "thinking": "Hm."})()
        if server.last_request["think"] is True
        else web.json_response(said, status=400)
    )
    assert not (await connect(kind="ollama", settings={"thinking": "low"}).check()).warnings


@served
async def test_a_long_prompt_is_rejected(server, connect):
    serve(server, "/api/chat", {"error": "the input length exceeds the context length"}, 400)
    with pytest.raises(Rejected, match="does not fit the context"):
        await connect(kind="ollama").ask("long")


@served
async def test_a_cell_that_began_on_v1_goes_on_there_as_the_same_venue(server, connect):
    known = RELEASED | {"served_as": "test-model"}
    checked = await connect(kind="ollama", known=known).check()
    assert (server.last_target, checked.identity) == ("/v1/chat/completions", known)
    assert server.last_request["reasoning_effort"] == "none"
    assert "this cell began there" in checked.warnings[0]


@pytest.mark.parametrize(
    ("version", "why"), [(None, "cannot be reached"), ("0.9.6", "0.9.6 cannot refuse")]
)
@served
async def test_v1_is_used_with_a_warning_where_the_own_api_cannot_be(server, connect, version, why):
    serve(server, "/api/version", {"version": version}, 200 if version else 404)
    [warning] = (await connect(kind="ollama").check()).warnings
    assert server.last_target == "/v1/chat/completions"
    assert why in warning
    assert "OLLAMA_CONTEXT_LENGTH" in warning


@served
async def test_an_image_by_address_is_not_dropped(connect):
    image = {"type": "image_url", "image_url": {"url": "http://127.0.0.1/a.png"}}
    with pytest.raises(VenueOut, match="cannot honour"):
        await connect(kind="ollama").ask([image])
