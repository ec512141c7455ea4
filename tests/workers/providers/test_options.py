"""What `chat` asks for reaches every kind of server, or fleet says that it cannot."""

import json

import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.workers.providers.test_providers import HELLO, TOOLS, conforms, provider, sent
from workers.bench import Request
from workers.client.errors import VenueOut
from workers.providers.chat_format import request_in
from workers.records import request_json
from workers.settings import KINDS

LOOK = {"type": "function", "function": {"name": "look"}}
OPEN = {"type": "object", "properties": {"id": {"type": "string"}}}
CLOSED = OPEN | {"required": ["id"], "additionalProperties": False}
OPTIONS = {
    "stop": {"stop": "END"},
    "none": {"tools": TOOLS, "tool_choice": "none"},
    "required": {"tools": TOOLS, "tool_choice": "required"},
    "named": {"tools": TOOLS, "tool_choice": LOOK},
    "one call": {"tools": TOOLS, "parallel_tool_calls": False},
    "json mode": {"json_mode": True},
    "schema": {"schema": CLOSED},
}
REFUSED = {"ollama": {"required", "named", "one call"}, "anthropic": {"json mode"}}
SDK_TYPES = {
    "openai": TypeAdapter(CompletionCreateParamsNonStreaming),
    "anthropic": TypeAdapter(MessageCreateParamsNonStreaming),
}


def body_for(kind, venue=None, **options):
    return sent(provider(kind, **venue or {}), Request.of(HELLO, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_no_option_is_dropped(kind):
    bodies = [body_for(kind, tools=TOOLS)]
    for name, options in OPTIONS.items():
        if name in REFUSED.get(kind, ()):
            with pytest.raises(VenueOut, match=f"which {kind} cannot honour"):
                body_for(kind, **options)
        else:
            bodies.append(body_for(kind, **{"tools": TOOLS} | options))
    assert len(set(map(json.dumps, bodies))) == len(bodies)


@pytest.mark.parametrize("kind", SDK_TYPES)
def test_each_option_fits_the_makers_sdk(kind):
    for name in OPTIONS.keys() - REFUSED.get(kind, set()):
        body = body_for(kind, {"thinking_body": {"off": {}}}, **OPTIONS[name])
        assert conforms(body, SDK_TYPES[kind].validate_python(body)), name


@pytest.mark.parametrize(
    ("options", "choice"),
    [
        ({"tool_choice": "required"}, {"type": "any"}),
        ({"tool_choice": LOOK}, {"type": "tool", "name": "look"}),
        ({"parallel_tool_calls": False}, {"type": "auto", "disable_parallel_tool_use": True}),
        ({"tool_choice": "none", "parallel_tool_calls": False}, {"type": "none"}),
    ],
)
def test_anthropics_tool_choice(options, choice):
    assert body_for("anthropic", tools=TOOLS, **options)["tool_choice"] == choice


def test_llama_server_is_offered_only_the_tool_that_is_chosen():
    body = body_for("llamacpp", tools=TOOLS, tool_choice=LOOK)
    assert (body["tools"], body["tool_choice"]) == (TOOLS[:1], "required")


@pytest.mark.parametrize(
    ("schema", "asked", "strict"),
    [
        (CLOSED, None, True),
        (CLOSED, False, False),
        (OPEN, None, False),
        (OPEN, True, True),
        (CLOSED | {"required": []}, None, False),
        (CLOSED | {"properties": {"id": {"type": "array", "items": OPEN}}}, None, False),
        (CLOSED | {"$defs": {"inner": OPEN}}, None, False),
        ({"type": "array", "items": CLOSED}, None, False),
    ],
)
def test_a_schema_is_strict_only_where_it_qualifies(schema, asked, strict):
    given = body_for("openai", schema=schema, strict=asked)["response_format"]["json_schema"]
    assert (given["strict"], given["schema"]) == (strict, schema)


def test_json_mode_is_sent_as_json_mode():
    assert body_for("openai", json_mode=True)["response_format"] == {"type": "json_object"}


def test_a_venues_stop_strings_hold_beside_the_benchs():
    assert body_for("vllm", {"extra_body": {"stop": "\n"}}, stop="END")["stop"] == ["\n", "END"]


@pytest.mark.parametrize("kind", ["openai", "vllm", "llamacpp", "ollama"])
def test_a_developer_message_is_sent_as_system(kind):
    body = sent(provider(kind), Request([{"role": "developer", "content": "Be brief"}]))
    assert body["messages"] == [{"role": "system", "content": "Be brief"}]


@pytest.mark.parametrize("options", [*OPTIONS.values(), {"schema": CLOSED, "strict": False}])
def test_a_request_is_the_same_after_a_trip_through_openais_shape(options):
    assert request_in(body_for("openai", **options)) == Request.of(HELLO, **options)


def test_options_that_ask_for_nothing_leave_a_request_as_it_was_stored():
    plain = Request.of(HELLO, TOOLS, stop=[], tool_choice="auto", json_mode=False)
    assert json.loads(request_json(plain)) == {"messages": HELLO, "tools": TOOLS}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tool_choice": "required"}, "none of the `tools`"),
        ({"tools": TOOLS, "tool_choice": "any"}, "'any' chooses none"),
        ({"tools": TOOLS[1:], "tool_choice": LOOK}, "look"),
        ({"temperature": 1}, "takes no 'temperature'"),
    ],
)
def test_a_wrong_option_is_named(options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        Request.of(HELLO, **options)
