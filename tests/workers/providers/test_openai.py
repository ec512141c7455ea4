"""A reply means the same on every server, and only what the model said is its text."""

import pytest
from aiohttp import web

from tests.support.hosted import anthropic_message, chat_completion, gemini_429, refusal
from tests.support.server import error, is_check
from tests.support.sessions import served
from workers.bench import ANY_OBJECT, Request
from workers.client.errors import Failed, VenueDown, VenueOut
from workers.client.limiter import Limiter
from workers.clock import now

TOOLS = [{"type": "function", "function": {"name": "look"}}]
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}


def but_for_checks(answer):
    return lambda body: None if is_check(body) else answer()


def first_then_usual(server, answer):
    server.answer = lambda _: answer() if server.requests == 1 else None


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Maybe 12.\n</think>\n\n52"},
        {"content": "[THINK]Maybe 12.[/THINK]52"},
        {"content": "52", "reasoning": "Maybe 12."},
        {"content": "52", "reasoning_details": [{"type": "reasoning.text", "text": "Maybe 12."}]},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Maybe 12."}]},
                {"type": "text", "text": "52"},
            ]
        },
    ],
)
@served
async def test_reasoning_is_kept_apart_and_takes_no_venue_out(server, connect, message):
    server.answer = but_for_checks(lambda: chat_completion(message))
    session = connect(kind="openai")
    await session.check()
    completion = await session.ask("How many?")
    reply = completion.reply
    assert (reply.text, reply.message["content"], reply.reasoning) == ("52", "52", "Maybe 12.")
    assert (completion.thought, reply.model, session.health.fault) == (True, "test-model", None)


@pytest.mark.parametrize(("probed", "text"), [("Hm.\n</think>\n\nOK", ""), ("OK", "Maybe 12, or")])
@served
async def test_a_reply_cut_short_is_all_reasoning_if_the_template_opens_it(
    server, connect, probed, text
):
    cut = {"content": "Maybe 12, or"}
    server.answer = lambda body: probed if is_check(body) else chat_completion(cut, "length")
    session = connect(settings={"thinking": "low"})
    await session.check()
    assert (await session.ask("How many?")).reply.text == text


@served
async def test_gemmas_reasoning_with_no_parser_is_never_an_answer(server, connect):
    unparsed = "thought\nThe user wants a word.OK"
    server.answer = lambda _: unparsed
    with pytest.raises(VenueOut, match="--reasoning-parser gemma4"):
        await connect().check()

    server.answer = but_for_checks(lambda: unparsed)
    with pytest.raises(Failed, match="--reasoning-parser gemma4"):
        await connect(model="gemma", served_as=server.model).ask("Say a word")
    assert (await connect().ask("Write a poem")).reply.text == unparsed


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("openai", lambda: chat_completion({"content": ""}, "content_filter")),
        ("openai", lambda: chat_completion({"content": None, "refusal": "I can't."})),
        (
            "openai",
            lambda: web.json_response(
                {"choices": [{"finish_reason": "content_filter: X", "message": None}]}
            ),
        ),
        ("openai", lambda: refusal("The response was filtered", code="content_filter")),
        ("openai", lambda: refusal("Your prompt was flagged as potentially violating our policy")),
        ("openai", lambda: refusal("m requires moderation on P. Your input was flagged", 403)),
        ("openai", lambda: refusal("Content Exists Risk")),
        ("litellm", lambda: refusal("litellm.ContentPolicyViolationError: no")),
        ("anthropic", lambda: anthropic_message([], "refusal")),
        ("anthropic", lambda: refusal("Output blocked by content filtering policy")),
    ],
)
@served
async def test_a_refusal_or_a_filter_is_one_kind_of_reply_everywhere(server, connect, kind, answer):
    server.answer = lambda _: answer()
    completion = await connect(kind=kind).ask("Something grim")
    assert (completion.reply.stop_reason, completion.attempts) == ("refusal", 1)


@pytest.mark.parametrize(
    "quoted",
    [
        "what is a content filter?",
        "{'content': 'Failed to parse input at pos 3'}",
        '"Your request was rejected as a result of our safety system"',
    ],
)
@served
async def test_an_error_that_quotes_the_conversation_is_never_a_reply(server, connect, quoted):
    server.answer = but_for_checks(lambda: refusal(f"bad message: {quoted}"))
    [fault] = await connect().ask_all([quoted])
    assert "refused the request" in str(fault)


@pytest.mark.parametrize(
    "answer",
    [
        lambda: chat_completion({"content": "Half"}, "model_length"),
        lambda: refusal(
            "No", code="json_validate_failed", failed_generation="max completion tokens reached"
        ),
        lambda: refusal("Could not finish the message because max_tokens or model output limit"),
    ],
)
@served
async def test_other_ways_to_run_out_of_tokens_are_cut_short(server, connect, answer):
    server.answer = lambda _: answer()
    session = connect(kind="openai")
    await session.check()
    reply = (await session.ask("Go on")).reply
    assert (reply.cut_short, reply.stop_reason) == (True, "length")


@served
async def test_a_reply_that_anthropic_says_to_discard_is_paid_for_and_asked_again(server, connect):
    use = {"type": "tool_use", "id": "t", "name": "look", "input": {}}
    first_then_usual(server, lambda: anthropic_message([use], "schema_enforcement_failed"))
    session = connect(kind="anthropic")
    completion = await session.ask("Look", tools=TOOLS)
    assert (completion.attempts, completion.reply.tool_calls) == (2, ())
    assert session.meter.usage.tokens.output == 20


FALLBACKS = [
    lambda: chat_completion({"content": "backup"}, model="backup-model"),
    lambda: chat_completion({"content": "backup"}, x_litellm_attempted_fallbacks="1"),
]


@pytest.mark.parametrize("fallback", FALLBACKS)
@served
async def test_another_models_reply_is_never_returned(server, connect, fallback):
    first_then_usual(server, fallback)
    session = connect(kind="litellm")
    assert (await session.ask("hello")).reply.text.startswith("answer")

    server.answer = lambda _: fallback()
    for asking in (session.ask("again"), session.check()):
        with pytest.raises(VenueDown, match="another model answered") as raised:
            await asking
        assert raised.type is VenueDown


@pytest.mark.parametrize(
    ("answered", "venue"),
    [
        ("org/test-model-2026-01-31", {}),
        ("weights/test-model", {}),
        ("flash", {"answers_as": "flash"}),
        ("gpt-4o-2024-08-06", {"model": "gpt-4o", "served_as": "test-model"}),
    ],
)
@served
async def test_another_name_for_the_model_is_accepted_and_kept(server, connect, answered, venue):
    server.answer = lambda _: chat_completion(
        {"content": "OK"}, model=answered, x_litellm_attempted_fallbacks="0"
    )
    session = connect(kind="openai", **venue)
    await session.check()
    assert (await session.ask("hello")).reply.model == answered


@pytest.mark.parametrize(("total", "output"), [(2020, 2000), (30, 10), (0, 10)])
@served
async def test_reasoning_that_shows_only_in_the_total_is_output(server, connect, total, output):
    server.answer = lambda _: chat_completion({"content": "OK"}, usage=(20, 10, total))
    completion = await connect(kind="openai").ask("hello")
    assert (completion.tokens.output, completion.thought) == (output, output > 10)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Look first."},
        {"reasoning_content": "Look first."},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "c2ln"}]},
        {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}]},
    ],
)
@served
async def test_reasoning_goes_back_under_the_name_that_it_came_in(server, connect, fields):
    message = {"role": "assistant", "content": "", "tool_calls": [CALL], **fields}
    server.answer = lambda _: chat_completion(message, "tool_calls")
    session = connect(kind="openai")
    reply = (await session.ask("Look", tools=TOOLS)).reply
    result = {"role": "tool", "tool_call_id": "c", "content": "found"}
    await session.complete(Request([reply.message, result], TOOLS), 0)
    assert (reply.stop_reason, server.last_request["messages"][0]) == ("tool_calls", message)


@pytest.mark.parametrize(
    ("answer", "least_wait"),
    [
        (lambda: gemini_429("Minute"), 4),
        (lambda: error(529, "overloaded_error", "Overloaded"), 0),
        (lambda: error(503, "", "server busy.  maximum pending requests exceeded"), 0),
        (lambda: error(503, "", "The request queue is full."), 0),
    ],
)
@served
async def test_a_crowded_server_is_sent_less(server, connect, answer, least_wait):
    first_then_usual(server, answer)
    session, began = connect(limiter=Limiter(8)), now()
    await session.ask("hello")
    assert session.meter.errors == {"throttled": 1}
    assert now() - began >= least_wait


@pytest.mark.parametrize(
    "answer", [lambda: gemini_429("Day"), lambda: refusal("Rate limit: free-models-per-day", 429)]
)
@served
async def test_a_quota_that_names_a_day_takes_the_venue_out(server, connect, answer):
    server.answer = lambda _: answer()
    with pytest.raises(VenueOut, match="out of credit"):
        await connect().ask("hello")


@pytest.mark.parametrize(
    "answer",
    [
        lambda: error(500, "server_error", "Failed to parse input at pos 0: <look id="),
        lambda: refusal("Failed to call", code="tool_use_failed", failed_generation="<look id="),
        lambda: web.json_response(
            {"error": "error parsing tool call: raw='<look id='"}, status=500
        ),
        lambda: chat_completion({"content": "<tool_call>\n<look id="}),
    ],
)
@served
async def test_a_call_that_the_server_cannot_parse_is_the_models_mistake(server, connect, answer):
    server.answer = lambda _: answer()
    reply = (await connect().ask("Look", tools=TOOLS)).reply
    [call] = reply.tool_calls
    assert (reply.text, reply.stop_reason, call.arguments, server.requests) == (
        "",
        "malformed",
        {},
        1,
    )
    assert "<look id=" in call.error


@served
async def test_history_that_the_server_cannot_parse_is_not(server, connect):
    said = "Failed to parse tool call arguments as JSON"
    server.answer = but_for_checks(lambda: error(500, "server_error", said))
    with pytest.raises(Failed, match=said):
        await connect().ask("Look", tools=TOOLS)


@pytest.mark.parametrize(
    ("option", "field", "said"),
    [
        ({"tools": TOOLS}, "tools", "Function tools with reasoning_effort are not supported for m"),
        ({"schema": {"type": "string"}}, "response_format", "response_format type is unavailable"),
        ({"tools": TOOLS}, "tools", "tool choice requires --enable-auto-tool-choice"),
    ],
)
@served
async def test_an_option_that_the_server_refuses_is_named_as_a_setting(
    server, connect, option, field, said
):
    server.answer = lambda body: refusal(said) if field in body else None
    with pytest.raises(VenueOut, match=f"refuses a setting.*{said}"):
        await connect(kind="openai").ask("hello", **option)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"tool_choice": "required"}, {"content": "No."}),
        ({"tool_choice": "none"}, {"tool_calls": [CALL]}),
        (
            {"tool_choice": {"type": "function", "function": {"name": "leap"}}},
            {"tool_calls": [CALL]},
        ),
        ({"schema": ANY_OBJECT}, {"content": "Blue."}),
    ],
)
@served
async def test_a_reply_that_ignores_an_option_is_never_returned(server, connect, option, message):
    server.answer = lambda _: chat_completion(message)
    tools = [*TOOLS, {"type": "function", "function": {"name": "leap"}}]
    with pytest.raises(VenueOut, match=r"ignores (`tool_choice`|JSON mode)"):
        await connect(kind="openai").ask("hello", tools=tools, **option)


@served
async def test_a_server_that_can_parse_nothing_fails_its_check(server, connect):
    server.answer = lambda _: error(500, "server_error", "Failed to parse input at pos 0: OK")
    with pytest.raises(VenueDown, match="Failed to parse"):
        await connect().check()


@served
async def test_another_date_than_the_one_asked_for_is_another_model(server, connect):
    server.model = "gpt-4o-2024-05-13"
    server.answer = lambda _: chat_completion({"content": "OK"}, model="gpt-4o-2024-08-06")
    with pytest.raises(VenueDown, match="another model answered"):
        await connect(kind="openai", model="gpt-4o", served_as=server.model).check()


@served
async def test_any_name_that_is_listed_for_the_same_weights_is_the_model(server, connect):
    roots = {"primary": "w", "test-model": "w", "adapter": "lora"}
    cards = [{"id": name, "root": root} for name, root in roots.items()]
    server.routes["/v1/models"] = lambda: web.json_response({"data": cards})
    server.answer = lambda _: chat_completion({"content": "OK"}, model="primary")
    await connect().check()
    server.answer = lambda _: chat_completion({"content": "OK"}, model="adapter")
    with pytest.raises(VenueDown, match="another model answered"):
        await connect().check()
