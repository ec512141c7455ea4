import pytest
from aiohttp import web

from tests.support.server import error
from tests.support.sessions import served
from workers.client.errors import VenueDown, VenueOut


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


@served
async def test_ollamas_identity(server, connect):
    serve(server, "/v1/models", {"data": [{"id": "test-model:latest"}]})
    serve(server, "/api/version", {"version": "0.20"})
    serve(server, "/api/tags", {"models": [{"name": "test-model:latest", "digest": "d1"}]})
    checked = await connect(kind="ollama", context=4096).check()
    assert (checked.identity["root"], checked.identity["version"]) == ("d1", "0.20")
    assert "unconfirmed" in checked.warnings[0]
    assert "OLLAMA_CONTEXT_LENGTH" in checked.warnings[1]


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
