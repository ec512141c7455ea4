"""What fleet must get from every kind of server.

A model's words differ from one processor to the next, so a case compares a server with itself,
or asks what a grammar or a very clear question leaves in no doubt.
"""

import json

import pytest

from tests.conformance.servers import CONTEXT
from workers.bench import ANY_OBJECT, Request
from workers.client.errors import Rejected, VenueDown, VenueOut

STORY = "Tell a story."

with_tools = pytest.mark.only(on=lambda server: server.calls_tools)
with_tool_options = pytest.mark.only(on=lambda s: s.calls_tools and s.takes_tool_options)
with_given_text = pytest.mark.only(on=lambda server: server.say)


@pytest.fixture
def wild(server):
    """Settings under which two replies of six tokens are as good as never the same by chance."""
    hottest = 2.0 if server.kind == "vllm" else 3.0
    return {"temperature": hottest, "top_k": 50, "top_p": 1.0, "min_p": 0.0}


def tool(name, description):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    function = {"name": name, "description": description, "parameters": city}
    return {"type": "function", "function": function}


TOOLS = [tool("get_weather", "The weather in a city"), tool("get_time", "The time in a city")]
GET_TIME = {"type": "function", "function": {"name": "get_time"}}
WEATHER = "What is the weather in Paris?"


def user(text):
    return {"role": "user", "content": text}


async def chat(session, *messages, **fields):
    return await session.complete(Request(messages, **fields), 0)


async def story(session, trial=0, **fields):
    """The reply from a warm prompt cache, since a cold one changes the arithmetic."""
    await session.ask(STORY, stop=[" "])
    return (await session.ask(STORY, trial, **fields)).reply


def called(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


async def test_the_server_says_what_it_is_and_stays_so(connect, server):
    session = await connect()
    await session.ask(STORY)
    await session.confirm_identity()

    assert session.identity.keys() >= set(server.reports)
    assert session.identity["model"].removesuffix(":latest") == server.model
    assert session.identity.get("context", CONTEXT) == CONTEXT


async def test_a_model_that_it_does_not_have_is_refused(connect):
    with pytest.raises(VenueOut, match="lists no model 'absent'"):
        await connect(served_as="absent")


@pytest.mark.only(on=lambda server: server.kind == "litellm")
async def test_a_fallback_to_another_model_is_refused(connect):
    with pytest.raises(VenueDown, match="another model answered"):
        await connect(served_as="broken")


async def test_a_reply_has_its_tokens_and_the_name_of_its_model(connect, server):
    session = await connect(max_tokens=40)
    completion = await session.ask("What is the capital of France? Answer in one word.")

    reply, tokens = completion.reply, completion.tokens
    assert "Paris" in reply.text
    assert (reply.stop_reason, reply.cut_short, reply.reasoning) == ("stop", False, "")
    assert reply.model.removesuffix(":latest") == server.model
    assert 0 < tokens.output < 40


async def test_a_cached_prompt_counts_in_full_and_once(connect):
    session = await connect(max_tokens=1)
    short, long, again = [await session.ask("Go" + " on" * words) for words in (1, 11, 11)]

    assert short.tokens.input + 10 == long.tokens.input == again.tokens.input


async def test_a_reply_that_runs_out_of_tokens_is_cut_short(connect):
    completion = await (await connect(max_tokens=3)).ask(STORY)

    assert (completion.reply.stop_reason, completion.reply.cut_short) == ("length", True)
    assert completion.tokens.output == 3


async def test_a_reply_ends_before_a_stop_string(connect):
    session = await connect()
    whole = await story(session)
    word = whole.text.split()[2]
    stopped = await story(session, stop=["never said", f" {word}"])

    assert stopped.text == whole.text.partition(f" {word}")[0]
    assert stopped.stop_reason == "stop"


async def test_a_seed_repeats_and_the_next_trial_differs(connect, wild):
    session = await connect(**wild)
    first, again, next_trial = [(await story(session, trial)).text for trial in (0, 0, 1)]

    assert first == again != next_trial


async def test_every_sampling_key_arrives(connect, wild):
    """Each of these alone leaves only the likeliest token."""
    narrow = {"temperature": 0.0, "top_k": 1, "top_p": 0.000001, "min_p": 1.0}
    texts = {
        key: (await story(await connect(**wild | {key: value}))).text
        for key, value in narrow.items()
    }
    free = await story(await connect(**wild))

    assert texts == dict.fromkeys(narrow, texts["temperature"])
    assert free.text != texts["temperature"]


@pytest.mark.parametrize("closed", [{"additionalProperties": False}, {}], ids=["closed", "open"])
async def test_a_schema_binds_the_reply(connect, closed):
    properties = {"zq": {"enum": ["xv", "kj"]}}
    schema = {"type": "object", "properties": properties, "required": ["zq"]} | closed
    reply = (await (await connect(max_tokens=40)).ask("Is water wet?", schema=schema)).reply

    assert json.loads(reply.text)["zq"] in ("xv", "kj")


@pytest.mark.only(on=lambda server: server.kind != "litellm")
async def test_json_mode_gives_an_object(connect):
    session = await connect(max_tokens=12)
    reply = (await session.ask("Name one colour.", schema=ANY_OBJECT)).reply

    assert reply.text.lstrip().startswith("{")


async def test_a_developer_message_reaches_the_prompt(connect):
    session = await connect(max_tokens=1)
    short, long = [
        await chat(session, {"role": "developer", "content": "Go" + " on" * words}, user(STORY))
        for words in (1, 11)
    ]

    assert long.tokens.input == short.tokens.input + 10


HALF_FULL = [user("Go" + " on" * (CONTEXT // 2)), {"role": "assistant", "content": "Yes."}]


@pytest.mark.parametrize(
    "messages",
    [[user("Go" + " on" * CONTEXT)], [*HALF_FULL, *HALF_FULL, user(STORY)]],
    ids=["message", "history"],
)
async def test_a_prompt_over_the_context_is_rejected_and_the_venue_plays_on(connect, messages):
    session = await connect(max_tokens=1)
    with pytest.raises(Rejected, match="does not fit the context"):
        await chat(session, *messages)

    assert (await session.ask(STORY)).reply.text


@pytest.mark.only(on=lambda server: not server.calls_tools)
async def test_tools_that_the_template_would_drop_are_refused(connect):
    session = await connect()
    with pytest.raises(VenueOut, match="tools"):
        await session.ask(WEATHER, tools=TOOLS)


@with_tools
async def test_a_tool_is_called_and_its_result_is_read(connect):
    session = await connect(max_tokens=60)
    first = (await session.ask(WEATHER, tools=TOOLS)).reply
    assert called(first) == [("get_weather", {"city": "Paris"})]
    assert (first.stop_reason, first.text) == ("tool_calls", "")

    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "17 degrees"}
    second = (await chat(session, user(WEATHER), first.message, result, tools=TOOLS)).reply
    assert "17" in second.text
    assert second.stop_reason == "stop"


@with_tools
async def test_tool_choice_none_forbids_a_call(connect):
    session = await connect(max_tokens=40)
    reply = (await session.ask(WEATHER, tools=TOOLS, tool_choice="none")).reply

    assert not reply.tool_calls
    assert reply.stop_reason in ("stop", "length")


@with_tool_options
async def test_tool_choice_required_forces_a_call(connect):
    session = await connect(max_tokens=60)
    free = (await session.ask("Hello!", tools=TOOLS)).reply
    forced = (await session.ask("Hello!", tools=TOOLS, tool_choice="required")).reply

    assert free.stop_reason == "stop"
    assert forced.tool_calls or forced.cut_short  # llama-server lets it talk, but not end


@pytest.mark.only(on=lambda s: s.calls_tools and s.kind in ("llamacpp", "vllm"))
async def test_tool_choice_names_the_tool(connect):
    session = await connect(max_tokens=60)
    reply = (await session.ask(WEATHER, tools=TOOLS, tool_choice=GET_TIME)).reply

    assert [call.name for call in reply.tool_calls] == ["get_time"]
    assert reply.stop_reason == "tool_calls"


@with_tool_options
async def test_parallel_tool_calls_can_be_turned_off(connect):
    session = await connect(max_tokens=80)
    question = "What is the weather in Paris and in Rome?"
    both = (await session.ask(question, tools=TOOLS, parallel_tool_calls=True)).reply
    assert called(both) == [("get_weather", {"city": city}) for city in ("Paris", "Rome")]
    assert len({call.id for call in both.tool_calls}) == 2

    one = (await session.ask(question, tools=TOOLS, parallel_tool_calls=False)).reply
    assert called(one) == called(both)[:1]


@pytest.mark.only(on=lambda server: not server.takes_tool_options)
@pytest.mark.parametrize(
    ("option", "value"),
    [("tool_choice", "required"), ("tool_choice", GET_TIME), ("parallel_tool_calls", False)],
    ids=["required", "named", "parallel"],
)
async def test_a_tool_option_that_it_would_ignore_is_refused(connect, option, value):
    session = await connect()
    with pytest.raises(VenueOut, match=option):
        await session.ask(WEATHER, tools=TOOLS, **{option: value})


@pytest.mark.only(on=lambda server: server.kind == "litellm")
@pytest.mark.parametrize(
    ("option", "question", "fields"),
    [
        ("tool_choice", WEATHER, {"tools": TOOLS, "tool_choice": GET_TIME}),
        ("JSON mode", "Name one colour.", {"schema": ANY_OBJECT}),
    ],
    ids=["named", "json"],
)
async def test_an_option_that_is_ignored_behind_a_proxy_is_named(connect, option, question, fields):
    """llama-server takes neither as OpenAI spells it."""
    session = await connect(max_tokens=60)
    with pytest.raises(VenueOut, match=f"ignores `?{option}"):
        await session.ask(question, **fields)


@with_tools
async def test_half_a_tool_call_is_cut_short_and_cannot_be_run(connect):
    reply = (await (await connect(max_tokens=14)).ask(WEATHER, tools=TOOLS)).reply

    assert reply.stop_reason == "length"
    assert all(call.error for call in reply.tool_calls)


@pytest.mark.only(on=lambda server: server.kind == "vllm")  # llama-server's grammar prevents one
async def test_a_broken_tool_call_is_the_models_mistake(connect, server):
    broken = '<tool_call>\n{"name": "get_weather", "arguments": {"city": Paris}}\n</tool_call>'
    session = await connect(max_tokens=60, extra_body=server.say(broken))
    completion = await session.ask(WEATHER, tools=TOOLS)

    reply = completion.reply
    assert (reply.stop_reason, reply.text, completion.attempts) == ("malformed", "", 1)
    assert "Paris" in reply.tool_calls[0].error


@with_given_text
@pytest.mark.parametrize("opener", ["<think>\n", ""], ids=["opened", "opened by the template"])
async def test_reasoning_is_kept_apart_from_the_answer(connect, server, opener):
    said = server.say(f"{opener}12 or 52.\n</think>\n\n52")
    session = await connect(max_tokens=40, thinking="low", extra_body=said)
    completion = await session.ask("What is 4 times 13?")

    assert completion.reply.text.strip() == "52"
    assert completion.reply.reasoning.strip() == "12 or 52."
    assert completion.thought


@with_given_text
async def test_a_reply_that_only_mentions_the_end_of_reasoning_is_whole(connect, server):
    text = "Use:\n```\n</think>\n```"
    session = await connect(max_tokens=40)
    session.spec.venue.extra_body.update(server.say(text))  # only now, or the probe would say it
    completion = await session.ask("Which tag ends reasoning?")

    assert (completion.reply.text, completion.thought) == (text, False)
