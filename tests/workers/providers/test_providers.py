import json
import shutil
import subprocess
import sys

import pytest
from aiohttp import web
from anthropic.types import Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tests.support.lab import PROJECT
from tests.support.sessions import served
from workers.bench import Request, ToolCall
from workers.client.errors import AttemptError, Rejected
from workers.client.transport import Response
from workers.providers.base import provider_for
from workers.settings import ModelSettings, Venue
from workers.usage import Tokens

HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": "look", "description": "Look", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "wait"}},
]
SAMPLING = {"temperature": 1.0, "top_p": 0.95, "top_k": 64, "min_p": 0.0}
TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
TEMPLATE_ON = {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_effort": "low"}
DISABLED = {"thinking": {"type": "disabled"}}
ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}
THOUGHT = {"type": "thinking", "thinking": "", "signature": "c2lnbmVk"}


def provider(kind="vllm", model=None, **venue):
    venue = Venue(kind=kind, url="http://127.0.0.1:1", model="m", concurrency=1, **venue)
    return provider_for(venue, ModelSettings(name="m", **model or {}), {})


def sent(speaker, request=None, trial=0):
    request = request or Request(HELLO)
    return json.loads(speaker.encode(request, speaker.seed(request, trial)))


def fields(speaker):
    always = ("model", "messages", "max_tokens")
    return {key: value for key, value in sent(speaker).items() if key not in always}


def read(message, **choice):
    return provider().reply({"choices": [{"message": message, **choice}]}, Request(HELLO))


@pytest.mark.parametrize(
    ("kind", "name", "off", "on"),
    [
        ("vllm", "gemma", TEMPLATE_OFF, TEMPLATE_ON),
        ("llamacpp", "gemma", TEMPLATE_OFF, TEMPLATE_ON),
        ("openai", "gemma", TEMPLATE_OFF, TEMPLATE_ON),
        ("litellm", "gemma", TEMPLATE_OFF | DISABLED, TEMPLATE_ON),
        ("litellm", "claude-haiku-5-5", DISABLED, {"reasoning_effort": "low"}),
        ("anthropic", "claude-haiku-5-5", DISABLED, ADAPTIVE),
    ],
)
def test_thinking_is_said_in_each_servers_words_and_nothing_else_is_sent(kind, name, off, on):
    assert fields(provider(kind, served_as=name)) == off
    assert fields(provider(kind, {"thinking": "low"}, served_as=name)) == on


def test_sampling_is_sent_where_it_means_something():
    model = SAMPLING | {"seed": 0}
    assert fields(provider("vllm", model)) == model | TEMPLATE_OFF
    assert "seed" not in fields(provider("anthropic", {"seed": 1}))


@pytest.mark.parametrize(
    ("cell", "asked", "seed"), [(10, None, 12), (10, 0, 2), (None, 5, 7), (None, None, None)]
)
def test_the_trial_is_added_to_any_seed(cell, asked, seed):
    assert sent(provider(model={"seed": cell}), Request(HELLO, seed=asked), 2).get("seed") == seed


def test_extra_body_joins_the_cells_own_tables():
    extra = {"chat_template_kwargs": {"persona": "nurse"}, "stop": ["\n"]}
    assert fields(provider("llamacpp", extra_body=extra, prompt_cache=False)) == {
        "chat_template_kwargs": {"persona": "nurse", "enable_thinking": False},
        "stop": ["\n"],
        "cache_prompt": False,
    }


@pytest.mark.parametrize("kind", ["vllm", "anthropic"])
@pytest.mark.parametrize("messages", ["Hello", [None], None])
def test_a_misshapen_request_is_rejected(kind, messages):
    with pytest.raises(Rejected, match="not in OpenAI's shape"):
        sent(provider(kind), Request(messages))


@pytest.mark.parametrize(
    ("name", "start", "tokens", "cut_short"),
    [
        ("chat", "The capital of France is Paris.", Tokens(37, 0, 0, 8), False),
        ("chat_json_schema", '{"answer": "yes"}', Tokens(36, 24, 0, 7), False),
        ("context_full_while_generating", "user\n", Tokens(1011, 0, 0, 13), True),
    ],
)
def test_llama_servers_own_replies(llama_replies, name, start, tokens, cut_short):
    body = llama_replies[name]["body"]
    reply, thought = provider("llamacpp").reply(body, Request(HELLO))
    assert (reply.text.startswith(start), reply.cut_short, thought) == (True, cut_short, False)
    assert provider("llamacpp").tokens(body["usage"]) == tokens


@pytest.mark.parametrize(
    ("message", "text", "thought"),
    [
        ({"content": None, "reasoning": "Yes, I think"}, "", True),
        ({"content": "No", "reasoning_content": "Yes?"}, "No", True),
        ({"content": "<think>Yes?</think>\n\nNo"}, "No", True),
        ({"content": "<think>Yes, or"}, "", True),
        ({"content": "<think>\n\n</think>No"}, "No", False),
        ({"content": " Write <think> first "}, " Write <think> first ", False),
        ({"content": None, "refusal": "I can't"}, "I can't", False),
        ({"content": [{"type": "text", "text": "No"}]}, "No", False),
    ],
)
def test_reasoning_is_never_the_answer(message, text, thought):
    reply, reasoned = read(message)
    assert (reply.text, reasoned) == (text, thought)


def test_an_aborted_generation_is_no_reply():
    assert read({"content": "Half a"}, finish_reason="abort") is None


@pytest.mark.parametrize(
    "usage",
    [
        {},
        {"prompt_tokens": 5, "completion_tokens": None},
        {"prompt_tokens": 0, "completion_tokens": 0},
    ],
)
def test_missing_counts_are_unknown_not_zero(usage):
    assert provider().tokens(usage) is None


def test_a_total_alone_gives_the_output():
    assert provider().tokens({"prompt_tokens": 20, "total_tokens": 50}) == Tokens(20, output=30)


@pytest.mark.parametrize("arguments", ["", "[]", "{not json", '{"a": NaN}', '{"a": 1e999}', None])
def test_broken_arguments_are_shown_to_the_bench_and_the_history_stays_valid(arguments):
    reply, _ = read(
        {"tool_calls": [{"id": "c", "function": {"name": "f", "arguments": arguments}}]}
    )
    [call] = reply.tool_calls
    assert call.arguments == {}
    assert call.error.endswith(f"not a JSON object: {arguments}")
    assert reply.message["tool_calls"][0]["function"]["arguments"] == "{}"


def conforms(value, checked):
    """Whether validation kept all of `value`: it drops unknown keys, and reads lists lazily."""
    if isinstance(value, dict):
        return all(key in checked and conforms(item, checked[key]) for key, item in value.items())
    if isinstance(value, list):
        return all(conforms(*pair) for pair in zip(value, checked, strict=True))
    return value == checked


@pytest.mark.parametrize("thinking", ["off", "high"])
@served
async def test_a_tool_round_with_anthropic_fits_its_sdks_types(server, connect, thinking):
    use = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"id": "7"}}
    answer = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-5-5",
        "content": [THOUGHT, {"type": "text", "text": ""}, use, use | {"id": "toolu_2"}],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 3, "output_tokens": 9, "cache_read_input_tokens": 600},
    }
    Message.model_validate(answer)
    server.answer = lambda _: web.json_response(answer)
    session = connect(
        kind="anthropic",
        answers_as="claude-haiku-5-5",
        settings={"thinking": thinking},
        prompt_cache=True,
        api_key_env="K",
        headers_env={"anthropic-workspace-id": "W"},
        secrets={"K": "the-api-key", "W": "wrkspc_01"},
    )
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": [picture]}]
    first = await session.complete(Request(history, TOOLS), 0)
    assert first.reply.tool_calls[0] == ToolCall("toolu_1", "look", {"id": "7"})
    assert (first.tokens, first.thought) == (Tokens(3, 600, 0, 9), True)

    history += [
        first.reply.message,
        {"role": "tool", "tool_call_id": "toolu_1", "content": "found"},
        {"role": "user", "content": "Hurry"},
        {"role": "tool", "tool_call_id": "toolu_2", "content": ""},
    ]
    await session.complete(Request(history, TOOLS, SCHEMA), 0)
    body, headers = server.last_request, server.last_headers
    types = TypeAdapter(MessageCreateParamsNonStreaming)
    assert conforms(body, types.validate_python(body))
    assert not conforms(body | {"seed": 1}, types.validate_python(body | {"seed": 1}))
    _, assistant, results = (turn["content"] for turn in body["messages"])
    assert assistant[:2] == [THOUGHT, use]
    assert [block["type"] for block in results] == ["tool_result", "tool_result", "text"]
    assert body["tools"][0]["input_schema"] == SCHEMA
    assert body["output_config"]["format"]["schema"] == SCHEMA | {"additionalProperties": False}
    assert json.dumps(body).count("cache_control") == 3
    assert (headers["x-api-key"], headers["anthropic-workspace-id"]) == ("the-api-key", "wrkspc_01")


def test_anthropic_is_asked_in_the_version_that_takes_the_cells_sampling():
    assert provider("anthropic").headers() == {"anthropic-version": "2026-10-21"}
    assert provider("anthropic", {"temperature": 1.0}).headers() == {
        "anthropic-version": "2023-06-01"
    }


def test_an_empty_reply_can_be_sent_back_to_any_venue():
    reply, _ = provider("anthropic").reply(
        {"content": [THOUGHT], "stop_reason": "max_tokens"}, Request(HELLO)
    )
    assert (reply.text, reply.cut_short) == ("", True)
    history = Request([*HELLO, reply.message, *HELLO])
    assert [turn["role"] for turn in sent(provider("anthropic"), history)["messages"]] == ["user"]
    assert sent(provider(), history)["messages"][1] == {"role": "assistant", "content": ""}


def test_litellm_gets_thinking_blocks_back_and_no_empty_text_beside_a_call():
    call = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
    reply, _ = read({"content": "", "tool_calls": [call], "thinking_blocks": [THOUGHT]})
    [message] = sent(provider("litellm"), Request([reply.message]))["messages"]
    assert (message["content"], message["thinking_blocks"]) == (None, [THOUGHT])


odd_text = st.sampled_from(["", "\ud83d", "\0", "text", '{"a": "\\ud83d"}', "[" * 2000, "<think>"])
odd = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | odd_text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(odd_text, inner, max_size=2),
    max_leaves=3,
)


def spoilt(value):
    """`value`, with any one part of it replaced by anything."""
    if isinstance(value, dict):
        inside = (
            spoilt(item).map(lambda new, k=key: value | {k: new}) for key, item in value.items()
        )
        return st.one_of(odd, *inside)
    if isinstance(value, list):
        return st.one_of(odd, *(spoilt(item).map(lambda new: [new, *value]) for item in value))
    return odd


CHAT = {
    "choices": [
        {
            "finish_reason": "stop",
            "message": {
                "content": [{"type": "text", "text": "a"}],
                "reasoning": "b",
                "refusal": None,
                "thinking_blocks": [THOUGHT],
                "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}],
            },
        }
    ],
    "usage": {
        "prompt_tokens": 5,
        "completion_tokens": 1,
        "prompt_tokens_details": {"cached_tokens": 1, "cache_creation_tokens": 1},
    },
    "error": None,
}
MESSAGES = {
    "content": [
        THOUGHT,
        {"type": "text", "text": "a"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}},
    ],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 5, "output_tokens": 1, "cache_read_input_tokens": 1},
}
ERROR = {"error": {"message": "a", "type": "b", "code": 1, "details": {"error_code": "c"}}}


@settings(max_examples=500)
@given(
    st.tuples(st.just("litellm"), spoilt(CHAT) | spoilt(ERROR))
    | st.tuples(st.just("anthropic"), spoilt(MESSAGES))
)
def test_any_body_gives_a_storable_reply_or_a_classed_error(case):
    kind, body = case
    speaker = provider(kind)
    try:
        completion = speaker.completion(Response("url", 200, {}, b"", body), Request(HELLO, TOOLS))
    except AttemptError as error:
        said = speaker.secrets.quote(error.detail)
    else:
        reply, tokens = completion.reply, completion.tokens or Tokens()
        said = reply.text + completion.reply_json
        assert min(tokens.uncached, tokens.cache_read, tokens.cache_write, tokens.output) >= 0
        assert sent(speaker, Request([*HELLO, reply.message]))
    assert b"\0" not in said.encode()


NEW_KIND = """
from workers.client.errors import Cause
from workers.providers.openai import OpenAICompatible

class Acme(OpenAICompatible):
    error_phrases = {Cause.CREDIT: ("the jar is empty",)}
    ignored_keys = ("seed",)

    def thinking_spellings(self):
        return [{"ponder": self.model.thinking}]

    def auth(self, key):
        return {"x-acme-key": key}

    @classmethod
    def recognises(cls, card, fetch):
        return card["id"] == "test-model"
"""
PLAY_NEW_KIND = """
import asyncio, json
from fleet.starter.discover import discover
from tests.support.server import ModelServer, error
from tests.support.sessions import Connector
from workers.settings import Venue

async def play(server):
    session = Connector(server)(kind="acme", api_key_env="K", secrets={"K": "the-api-key"})
    await session.check()
    text = (await session.ask("hello")).reply.text
    server.answer = lambda _: error(500, "acme", "The jar is empty")
    [fault] = await session.ask_all(["hello"])
    await session.aclose()
    return {"text": text, "fault": str(fault), "body": server.last_request}

with ModelServer(answer=lambda _: "hi") as server:
    seen = asyncio.run(play(server)) | {"key": server.last_headers["x-acme-key"]}
    seen["discovered"] = discover(server.url, None, None).venue.kind
seen["kinds"] = Venue.model_json_schema()["properties"]["kind"]["enum"]
print(json.dumps(seen))
"""


def test_a_new_kind_of_server_is_one_new_file(tmp_path):
    unneeded = shutil.ignore_patterns("benches", "__pycache__")
    shutil.copytree(PROJECT / "workers", tmp_path / "workers", ignore=unneeded)
    (tmp_path / "workers/providers/acme.py").write_text(NEW_KIND)
    code = f"import sys; sys.path[:0] = {[str(tmp_path), str(PROJECT)]}{PLAY_NEW_KIND}"

    seen = json.loads(subprocess.check_output([sys.executable, "-c", code]))

    assert (seen["text"], seen["key"], seen["discovered"]) == ("hi", "the-api-key", "acme")
    assert (seen["body"]["ponder"], "seed" in seen["body"]) == ("off", False)
    assert "out of credit" in seen["fault"]
    assert {"acme", "vllm"} < set(seen["kinds"])
