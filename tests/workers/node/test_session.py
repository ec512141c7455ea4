"""The whole session, against a real llama-server."""

import json

import pytest

from tests.support.llama import llama_server
from tests.support.sessions import served_on_sockets
from workers.client.errors import Rejected, VenueOut

pytestmark = pytest.mark.slow

KEY = "a-key-for-llama"


@pytest.fixture(scope="module")
def llama():
    with llama_server(context=256) as llama:
        yield llama


def real(connect, llama, **venue):
    usual = {"kind": "llamacpp", "url": llama.url, "model": llama.model, "prompt_cache": False}
    return connect(settings={"seed": 1, "temperature": 1.0, "max_tokens": 12}, **usual | venue)


@served_on_sockets
async def test_a_seed_repeats_and_the_token_counts_are_the_servers(connect, llama):
    before = llama.input_tokens, llama.output_tokens
    session = real(connect, llama, context=256)
    await session.check()
    first, again, next_trial = [await session.ask("Tell a story.", trial) for trial in (0, 0, 1)]
    assert first.reply.text == again.reply.text != next_trial.reply.text
    assert first.reply.cut_short
    await session.confirm_identity()
    assert session.meter.usage.tokens.input == llama.input_tokens - before[0]
    assert session.meter.usage.tokens.output == llama.output_tokens - before[1]


@served_on_sockets
async def test_a_schema_binds_the_reply(connect, llama):
    reply = (await real(connect, llama).ask("Is water wet?", schema={"enum": ["yes", "no"]})).reply
    assert json.loads(reply.text) in ("yes", "no")


@served_on_sockets
async def test_the_prompt_cache_is_counted_apart(connect, llama):
    session = real(connect, llama, prompt_cache=True)
    first, again = [(await session.ask("Name a colour.")).tokens for _ in range(2)]
    assert again.input == first.input
    assert again.cache_read > again.uncached


@served_on_sockets
async def test_llama_servers_messages_route_takes_the_anthropic_dialect(connect, llama):
    completion = await real(connect, llama, kind="anthropic").ask("What is the capital of France?")
    assert completion.reply.text
    assert completion.tokens.input > 10


@served_on_sockets
async def test_tools_that_the_template_drops_stop_the_venue(connect, llama):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    session = real(connect, llama)
    plain, offered = [await session.ask("Look it up.", tools=given) for given in (None, tools)]
    assert offered.tokens.input == plain.tokens.input, "the server does drop them"

    await session.check()
    with pytest.raises(VenueOut, match="chat template would drop them"):
        await session.ask("Look it up.", tools=tools)


@served_on_sockets
async def test_an_overlong_prompt_is_rejected(connect, llama):
    with pytest.raises(Rejected, match="does not fit the context"):
        await real(connect, llama).ask("word " * 400)


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [({"model": "gemma"}, "served_as"), ({"context": 512}, "256 for each slot")],
)
@served_on_sockets
async def test_a_wrong_setting_is_caught(connect, llama, wrong, advice):
    with pytest.raises(VenueOut, match=advice):
        await real(connect, llama, **wrong).check()


@served_on_sockets
async def test_a_wrong_key_is_caught(connect, llama):
    with llama_server("--api-key", KEY, context=256) as locked:
        keyed = {"url": locked.url, "api_key_env": "LLAMA_KEY"}
        await real(connect, llama, **keyed, secrets={"LLAMA_KEY": KEY}).check()
        with pytest.raises(VenueOut, match="check LLAMA_KEY"):
            await real(connect, llama, **keyed, secrets={"LLAMA_KEY": "not-the-key"}).check()
