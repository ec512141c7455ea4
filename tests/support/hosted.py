"""Bodies as hosted services send them. No such service was run.

Replies are checked against the types of OpenAI's and Anthropic's SDKs. The wording of errors is
from the services' docs and from other people's public reports.
"""

import functools

from aiohttp import web


@functools.cache
def _types():
    from anthropic.types import Message
    from openai.types.chat import ChatCompletion

    return ChatCompletion, Message


def chat_completion(message, finish="stop", *, model="test-model", usage=(20, 10, 30), **headers):
    """`finish` is left out of the check, as other makers add to OpenAI's values."""
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
    counts = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), usage, strict=True))
    body = {"id": "c", "object": "chat.completion", "created": 0, "model": model, "usage": counts}
    if not isinstance(message.get("content"), list):  # Mistral's own shape
        _types()[0].model_validate(body | {"choices": [choice]})
    body["choices"] = [choice | {"finish_reason": finish}]
    return web.json_response(body, headers={k.replace("_", "-"): v for k, v in headers.items()})


def anthropic_message(blocks, stop_reason="end_turn"):
    body = {"id": "m", "type": "message", "role": "assistant", "model": "test-model"}
    body |= {"content": blocks, "stop_reason": stop_reason}
    body["usage"] = {"input_tokens": 20, "output_tokens": 10}
    _types()[1].model_validate(body)
    return web.json_response(body)


def refusal(message, status=400, **fields):
    error = {"message": message, "type": "invalid_request_error", **fields}
    return web.json_response({"error": error}, status=status)


def gemini_429(period):
    details = [
        {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]},
        {"retryDelay": "4s"},
    ]
    message = "You exceeded your current quota. " + "See the docs. " * 40 + "Please retry in 4s."
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return web.json_response([{"error": error}], status=429)
