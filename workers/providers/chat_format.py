"""A reply in OpenAI's shape, as fleet hands it to a bench or serves it over loopback."""

from __future__ import annotations

import json
from collections.abc import Sequence

from workers.bench import Json, Message, Reply, ToolCall
from workers.records import to_json
from workers.usage import Tokens


def assistant_message(text: str, calls: Sequence[ToolCall]) -> Message:
    """A message that any venue accepts as history, even where the model's call was broken."""
    message: Message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": to_json(call.arguments)},
            }
            for call in calls
        ]
    return message


def requested_schema(response_format: Json) -> dict[str, Json] | None:
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
    raise ValueError("`response_format` must be text, json_object, or json_schema with a schema")


def completion_body(model: str, reply: Reply, tokens: Tokens | None) -> Message:
    choice = {"index": 0, "message": _message(reply), "finish_reason": _finish_reason(reply)}
    return _head(model, "chat.completion") | {"choices": [choice]} | _usage(tokens)


def event_stream(model: str, reply: Reply, tokens: Tokens | None, *, with_usage: bool) -> str:
    """The whole reply in one piece: no part is sent before it is known to stand."""
    message = _message(reply)
    if calls := message.get("tool_calls"):
        message["tool_calls"] = [{"index": number, **call} for number, call in enumerate(calls)]
    chunks: list[Message] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(reply)}]},
    ]
    if with_usage:
        chunks.append({"choices": [], **_usage(tokens)})
    events = [json.dumps(_head(model, "chat.completion.chunk") | chunk) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))


def model_list(model: str) -> Message:
    card = {"id": model, "object": "model", "created": 0, "owned_by": "fleet"}
    return {"object": "list", "data": [card]}


def error_body(message: str) -> Message:
    return {"error": {"message": message, "type": "fleet_error", "param": None, "code": None}}


def _head(model: str, kind: str) -> Message:
    """The fields that open a body. No clock or random id, so that a bench stays repeatable."""
    return {"id": "chatcmpl-fleet", "created": 0, "model": model, "object": kind}


def _message(reply: Reply) -> Message:
    return {"role": "assistant", "content": reply.text, **reply.message}


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.cut_short else "tool_calls" if reply.tool_calls else "stop"


def _usage(tokens: Tokens | None) -> Message:
    if not tokens:
        return {}
    return {
        "usage": {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": tokens.input + tokens.output,
            "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
        }
    }
