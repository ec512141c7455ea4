import json
import subprocess
import sys

import pytest

from workers.client.errors import Cause
from workers.client.transport import Response
from workers.providers.base import provider_for
from workers.settings import KINDS, ModelSettings, Venue


def cause(status, body):
    """What every kind makes of a response: they must agree, as a gateway may front any server."""
    response = Response("url", status, {}, json.dumps(body).encode(), body)
    venues = (Venue(kind=k, url="http://127.0.0.1:1", model="m", concurrency=1) for k in KINDS)
    [agreed] = {provider_for(v, ModelSettings(name="m"), {}).error(response).cause for v in venues}
    return agreed


def error(message, **fields):
    return {"error": {"message": message, **fields}}


SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}


@pytest.mark.parametrize(
    ("status", "body", "meaning"),
    [
        (429, error("See your plan", type="insufficient_quota"), Cause.CREDIT),
        (429, error("Inactive", code="billing_not_active"), Cause.CREDIT),
        (429, error("Stopped", **SPEND_CAP), Cause.CREDIT),
        (429, error("You exceeded your current quota"), Cause.CREDIT),
        (400, error("You have reached your specified API usage limits"), Cause.CREDIT),
        (400, error("Your credit balance is too low"), Cause.CREDIT),
        (422, error("Budget has been exceeded! Current cost: 1.2"), Cause.CREDIT),
        (403, {"detail": "Monthly credits exhausted"}, Cause.CREDIT),
        (402, "", Cause.CREDIT),
        (500, error("Failed to parse input at pos 0: Your credit balance is $40"), Cause.UNPARSED),
        (500, error("error parsing tool call: raw='your message was too long'"), Cause.UNPARSED),
        (429, error("Quota exceeded for requests per minute"), Cause.THROTTLED),
        (429, error("Rate limit reached. Add a payment method under billing"), Cause.THROTTLED),
        (429, error("Too many tokens, reduce the length or wait"), Cause.THROTTLED),
        (200, error("upstream", type="rate_limit_error"), Cause.THROTTLED),
        (400, {"object": "error", "message": "maximum context length is 8"}, Cause.OVERFLOW),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum"), Cause.OVERFLOW),
        (400, error("Too big", code="context_length_exceeded"), Cause.OVERFLOW),
        (500, error("litellm.ContextWindowExceededError: too big"), Cause.OVERFLOW),
        (413, "<h1>Too Large</h1>", Cause.OVERFLOW),
        (500, error("Context size has been exceeded."), Cause.POOL_FULL),
        (500, {"error": "context deadline exceeded"}, Cause.SERVER),
        (401, {"error": "Unauthorized"}, Cause.KEY),
        (400, error("API key not valid"), Cause.KEY),
        (400, error("No connected db."), Cause.KEY),
        (400, error('"auto" tool choice requires --enable-auto-tool-choice'), Cause.SETTING),
        (400, error("max_tokens: 90000 > 64000, which is the maximum allowed"), Cause.SETTING),
        (400, error("Invalid model name passed in model=x"), Cause.NOT_FOUND),
        (308, None, Cause.NOT_FOUND),
        (408, None, Cause.SERVER),
        (529, error("Overloaded", type="overloaded_error"), Cause.THROTTLED),
        (200, error("the upstream failed"), Cause.MALFORMED),
    ],
)
def test_an_error_is_classed_by_its_meaning(status, body, meaning):
    assert cause(status, body) is meaning


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("chat_loading", Cause.LOADING),
        ("context_overflow", Cause.OVERFLOW),
        ("malformed_json", Cause.SERVER),
        ("missing_messages", Cause.INVALID),
        ("wrong_api_key", Cause.KEY),
    ],
)
def test_llama_servers_own_errors(llama_replies, name, meaning):
    assert cause(**llama_replies[name]) is meaning


@pytest.mark.parametrize(("length", "meaning"), [(400, Cause.CREDIT), (401, Cause.INVALID)])
def test_only_the_first_400_characters_of_a_message_are_read(length, meaning):
    assert cause(400, error("insufficient funds".rjust(length))) is meaning


@pytest.mark.parametrize(
    ("opening", "meaning"),
    [
        ("The account says:", Cause.CREDIT),
        ("Failed to parse:", Cause.INVALID),
        ("Error parsing:", Cause.INVALID),
        ("See failed_generation:", Cause.INVALID),
    ],
)
def test_what_a_server_quotes_of_the_models_words_is_not_read(opening, meaning):
    assert cause(400, error(f"{opening} my card has insufficient funds")) is meaning


def test_errors_can_be_imported_without_an_http_stack():
    code = "import sys, workers.client.errors; print({'aiohttp', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
