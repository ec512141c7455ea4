"""The whole client, against a real llama-server."""

import json

import pytest

from tests.support.llama import llama_server
from workers.client.errors import Rejected, VenueOut

pytestmark = pytest.mark.slow

KEY = "a-key-for-llama"


@pytest.fixture(scope="module")
def llama():
    with llama_server(context=256) as llama:
        yield llama


@pytest.fixture
def real(connect, llama):
    def real(**venue):
        usual = {"kind": "llamacpp", "url": llama.url, "model": llama.model, "prompt_cache": False}
        return connect(settings={"seed": 1, "temperature": 1.0, "max_tokens": 12}, **usual | venue)

    return real


async def test_a_seed_repeats_and_the_token_counts_are_the_servers(llama, real):
    before = llama.input_tokens, llama.output_tokens
    client = real(context=256)
    identity = (await client.check()).identity
    first, again, next_trial = [await client.ask("Tell a story.", trial) for trial in (0, 0, 1)]
    assert first.reply.text == again.reply.text != next_trial.reply.text
    assert first.reply.cut_short
    assert identity == await client.identify()
    assert client.meter.usage.tokens.input == llama.input_tokens - before[0]
    assert client.meter.usage.tokens.output == llama.output_tokens - before[1]


async def test_a_schema_binds_the_reply(real):
    reply = (await real().ask("Is water wet?", schema={"enum": ["yes", "no"]})).reply
    assert json.loads(reply.text) in ("yes", "no")


async def test_the_prompt_cache_is_counted_apart(real):
    client = real(prompt_cache=True)
    first, again = [(await client.ask("Name a colour.")).tokens for _ in range(2)]
    assert again.input == first.input
    assert again.cache_read > again.uncached


async def test_llama_servers_messages_route_takes_the_anthropic_dialect(real):
    completion = await real(kind="anthropic").ask("What is the capital of France?")
    assert completion.reply.text
    assert completion.tokens.input > 10


async def test_tools_that_the_template_drops_stop_the_venue(real):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    client = real()
    plain, offered = [await client.ask("Look it up.", tools=given) for given in (None, tools)]
    assert offered.tokens.input == plain.tokens.input, "the server does drop them"

    await client.check()
    with pytest.raises(VenueOut, match="chat template would drop them"):
        await client.ask("Look it up.", tools=tools)


async def test_an_overlong_prompt_is_rejected(real):
    with pytest.raises(Rejected, match="does not fit the context"):
        await real().ask("word " * 400)


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [({"model": "gemma"}, "served_as"), ({"context": 512}, "256 for each slot")],
)
async def test_a_wrong_setting_is_caught(real, wrong, advice):
    with pytest.raises(VenueOut, match=advice):
        await real(**wrong).check()


async def test_a_wrong_key_is_caught(real):
    with llama_server("--api-key", KEY, context=256) as locked:
        keyed = {"url": locked.url, "api_key_env": "LLAMA_KEY"}
        await real(**keyed, secrets={"LLAMA_KEY": KEY}).identify()
        with pytest.raises(VenueOut, match="check LLAMA_KEY"):
            await real(**keyed, secrets={"LLAMA_KEY": "not-the-key"}).check()
