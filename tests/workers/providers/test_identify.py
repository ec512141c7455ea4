import pytest
from aiohttp import web

from tests.support.hosted import refusal
from tests.support.server import error
from tests.support.sessions import served
from workers.client.errors import VenueDown, VenueOut
from workers.clock import now

DISABLED, BETWEEN_TOOLS = {"type": "disabled"}, {"type": "between_tools"}
BUDGET = {"type": "enabled", "budget_tokens": 3072}


def serve(server, path, body):
    server.routes[path] = lambda: web.json_response(body)


@pytest.fixture
def llama(server, llama_replies):
    serve(server, "/v1/models", llama_replies["models"]["body"])
    serve(server, "/props", llama_replies["props"]["body"])
    server.model = "smollm2-135m-q8_0"


@served
async def test_a_check_gives_a_steady_identity_and_one_real_completion(server, connect):
    session = connect(revision="abc", context=262_144, extra_body={"repetition_penalty": 1.1})
    checked = await session.check()
    await session.confirm_identity()
    assert checked.identity == {
        "kind": "vllm",
        "served_as": "test-model",
        "extra_body": {"repetition_penalty": 1.1},
        "revision": "abc",
        "model": "test-model",
        "root": "weights/test-model",
        "context": 262_144,
        "version": "1.0",
    }
    assert (checked.warnings, server.completions, session.meter.usage.requests) == ([], 1, 1)


@served
async def test_llama_servers_identity(llama, connect):
    checked = await connect(kind="llamacpp", prompt_cache=False).check()
    identity = checked.identity
    assert (identity["context"], identity["version"]) == (1024, "b1-3c585b3")
    assert (identity["sampling"]["min_p"], identity["prompt_cache"]) == (0.05, False)
    assert not checked.warnings


@served
async def test_tools_are_never_sent_to_a_server_that_would_drop_them(llama, server, connect):
    session = connect(kind="llamacpp")
    await session.check()
    await session.ask("A question with no tools.")
    asked = server.completions

    with pytest.raises(VenueOut, match="chat template would drop them"):
        await session.ask("Look it up.", tools=[{"type": "function", "function": {"name": "look"}}])

    assert server.completions == asked


@pytest.mark.parametrize("route", ["/v1/models", "/version"])
@pytest.mark.parametrize("status", [200, 429, 503])
@served
async def test_a_failing_route_never_gives_another_identity(server, connect, route, status):
    server.routes[route] = lambda: web.Response(status=status, text="<p>Wait</p>")
    with pytest.raises(VenueDown) as raised:
        await connect().check()
    assert raised.type is VenueDown


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1?tenant=a"])
@served
async def test_any_spelling_of_the_url_works(server, connect, ending):
    await connect(url=server.url.removesuffix("/v1") + ending).check()
    assert server.last_target == "/v1/chat/completions" + "?tenant=a" * ("?" in ending)


@pytest.mark.parametrize(
    ("venue", "advice"),
    [
        ({"api_key_env": "UNSET_KEY"}, "UNSET_KEY is not set"),
        ({"api_key_env": "UNSET_KEY", "kind": "anthropic"}, "UNSET_KEY is not set"),
        ({"api_key_env": "K", "secrets": {"K": "two\nlines"}}, "K holds a character"),
        ({"model": "tset-model"}, "only 'test-model': load that model .* `served_as`"),
        (
            {"model": "tset-model", "kind": "openai"},
            "only 'test-model': load that model .* `served_as`",
        ),
        ({"model": "tset-model", "kind": "anthropic"}, "/v1/messages .*`served_as`"),
        ({"context": 8192}, "262144, not 8192"),
        ({"settings": {"max_tokens": 262_144}}, "lower `max_tokens`"),
    ],
)
@served
async def test_a_wrong_setting_is_one_line_that_says_what_to_change(connect, venue, advice):
    with pytest.raises(VenueOut, match=advice) as raised:
        await connect(**venue).check()
    assert "\n" not in str(raised.value)


@served
async def test_a_wrong_path_shows_the_url_tried(server, connect):
    with pytest.raises(VenueOut, match=r"/gateway/v1/chat/completions .*check `url`"):
        await connect(url=server.url.replace("/v1", "/gateway")).check()


@pytest.mark.parametrize("kind", ["llamacpp", "openai"])
@served
async def test_a_wrong_name_is_caught_though_llama_server_would_answer(
    server, llama, connect, kind
):
    server.model = "gemma"
    with pytest.raises(VenueOut, match=r"smollm2-135m-q8_0\.gguf"):
        await connect(kind=kind).check()


@served
async def test_a_server_is_not_trusted_on_its_routes_alone(server, connect):
    server.fault = "hang"
    with pytest.raises(VenueDown, match="no reply came in time"):
        await connect().check()


@pytest.mark.parametrize("kind", ["vllm", "anthropic"])
@served
async def test_thinking_that_should_be_off_is_flagged(server, connect, kind):
    server.thinking = 5
    [warning] = (await connect(kind=kind).check()).warnings
    assert 'reasoned although thinking = "off"' in warning


@served
async def test_a_server_that_refuses_a_spelling_is_told_another_way(server, connect):
    refusals = {
        "chat_template_kwargs": "Unknown parameter: 'chat_template_kwargs'.",
        "max_tokens": "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        "top_k": "Unknown parameter: 'top_k'.",
    }

    def strict(body):
        return next(
            (error(400, "invalid", said) for f, said in refusals.items() if f in body), None
        )

    server.answer = strict
    session = connect(kind="openai")
    await session.check()
    await session.ask("hello")
    assert server.last_request["max_completion_tokens"] == 4096
    assert server.last_request["reasoning_effort"] == "none"
    with pytest.raises(VenueOut, match="top_k"):
        await connect(kind="openai", settings={"top_k": 5}).check()


def thinks_unless(field, value):
    thought = {"role": "assistant", "content": "OK", "reasoning_content": "Hm."}
    return lambda body: None if body.get(field) == value else thought


def claude_that_takes(spelled):
    def answer(body):
        kind = body["thinking"]["type"]
        if kind != spelled:
            return refusal(f'"thinking.type.{kind}" is not supported for this model.')
        assert body["thinking"].get("budget_tokens", 1024) in range(1024, body["max_tokens"])
        return None

    return answer


def mistral(body):
    unknown = [field for field in ("chat_template_kwargs", "seed") if field in body]
    detail = [{"type": "extra_forbidden", "loc": ["body", field]} for field in unknown]
    return web.json_response({"message": {"detail": detail}}, status=422) if unknown else None


@pytest.mark.parametrize(
    ("kind", "thinking", "answer", "field", "value"),
    [
        ("openai", "off", thinks_unless("thinking", DISABLED), "thinking", DISABLED),
        ("litellm", "off", thinks_unless("reasoning_effort", "none"), "reasoning_effort", "none"),
        ("anthropic", "off", claude_that_takes("between_tools"), "thinking", BETWEEN_TOOLS),
        ("anthropic", "high", claude_that_takes("enabled"), "thinking", BUDGET),
        ("openai", "off", mistral, "random_seed", 1),
    ],
)
@served
async def test_the_spelling_that_works_is_found_and_kept(
    server, connect, kind, thinking, answer, field, value
):
    server.answer = answer
    session = connect(kind=kind, settings={"thinking": thinking, "seed": 1})
    assert not (await session.check()).warnings
    asked = server.requests
    await session.check()
    assert not (await session.ask("hello")).thought
    assert (server.last_request[field], server.requests) == (value, asked + 2)


@served
async def test_a_model_that_thinks_under_every_spelling_keeps_the_first(server, connect):
    server.answer = thinks_unless("never", True)
    session = connect(kind="openai")
    [warning] = (await session.check()).warnings
    await session.ask("hello")
    assert "thinking_body" in warning
    assert server.last_request["chat_template_kwargs"] == {"enable_thinking": False}


@served
async def test_a_model_that_cannot_be_off_is_out(server, connect):
    server.answer = claude_that_takes("adaptive")
    with pytest.raises(VenueOut, match=r"thinking\.type\.disabled.*change that in \[model\]"):
        await connect(kind="anthropic").check()


@served
async def test_a_venue_may_state_its_own_spelling(server, connect):
    own = {"reasoning": {"enabled": False}}
    checked = await connect(kind="openai", thinking_body={"off": own, "low": {}}).check()
    assert server.last_request.keys() == {"model", "messages", "max_tokens", "seed", "reasoning"}
    assert checked.identity["thinking_body"] == own


@pytest.mark.parametrize("reports_it", [True, False])
@served
async def test_max_tokens_that_fills_the_context_is_refused_on_any_server(
    server, connect, reports_it
):
    server.context = 4096 if reports_it else None
    server.answer = lambda body: (
        refusal("The maximum context length is 4096") if body["max_tokens"] >= 4096 else None
    )
    with pytest.raises(VenueOut, match="lower `max_tokens`"):
        await connect(kind="openai").check()


@pytest.mark.parametrize("status", [200, 500])
@served
async def test_a_server_whose_model_list_is_broken_plays(server, connect, status):
    server.routes["/v1/models"] = lambda: web.Response(status=status)
    assert "model" not in (await connect(kind="openai").check()).identity
    with pytest.raises(VenueDown):  # one that has listed it is only down, and has not changed
        await connect(kind="openai", known={"model": "test-model"}).check()


@served
async def test_llama_servers_router_is_asked_about_the_model(llama, server, connect, llama_replies):
    router = {"role": "router", "model_path": "none"}
    server.routes["/props"] = lambda: web.json_response(
        llama_replies["props"]["body"] if "model=smollm2" in server.last_target else router
    )
    checked = await connect(kind="llamacpp", url=f"{server.url}?tenant=a").check()
    assert checked.identity["context"] == 1024


@pytest.mark.parametrize("how", ["answers late", "says that it is loading"])
@served
async def test_a_check_waits_for_a_model_to_load_until_the_timeout(server, connect, how):
    def load_for(seconds):
        ready = now() + seconds
        if how == "answers late":
            server.latency = seconds
        else:
            server.answer = lambda _: error(503, "", "Loading model") if now() < ready else None

    load_for(25)
    assert (await connect().check()).identity
    load_for(25)
    with pytest.raises(VenueDown, match="raise `timeout`"):
        await connect(timeout=20).check()
