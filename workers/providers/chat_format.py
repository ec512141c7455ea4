"""Requests and replies in OpenAI's shape, as benches write them and fleet serves them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from workers.bench import ANY_OBJECT, Json, Message, Reply, Request, ToolCall
from workers.records import to_json
from workers.usage import Tokens

_FINISH_REASONS = {"length": "length", "refusal": "content_filter"}
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
_NAMED_SUBSCHEMAS = ("properties", "$defs", "definitions")
_NEVER_STRICT = {"oneOf", "allOf", "not", "if", "patternProperties", "uniqueItems", "prefixItems"}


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


def request_in(body: Message) -> Request:
    """What a body asks, less its seed. Raises `ValueError` for an unknown `response_format`."""
    schema: Json = None
    strict: Json = None
    match body.get("response_format"):
        case None | {"type": "text"}:
            pass
        case {"type": "json_object"}:
            schema = dict(ANY_OBJECT)
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)} as given}:
            strict = None if given.get("strict") == can_be_strict(schema) else given.get("strict")
        case _:
            raise ValueError(
                "`response_format` must be text, json_object, or json_schema with a schema"
            )
    return Request.of(
        body["messages"],
        tools=body.get("tools") or None,
        schema=schema,
        strict=strict,
        stop=body.get("stop"),
        tool_choice=body.get("tool_choice"),
        parallel_tool_calls=False if body.get("parallel_tool_calls") is False else None,
    )


def subschemas(schema: Json) -> Iterator[Message]:
    """A JSON Schema, and every schema inside it."""
    found = [schema]
    for each in found:
        if isinstance(each, list):
            found += each
        elif isinstance(each, dict):
            yield each
            for key, inner in each.items():
                if key in _SUBSCHEMAS:
                    found.append(inner)
                elif key in _NAMED_SUBSCHEMAS:
                    found += inner.values()


def is_object(schema: Message) -> bool:
    """Whether a schema describes a JSON object."""
    return "properties" in schema or "object" in (schema.get("type") or ())


def can_be_strict(schema: Json) -> bool:
    """OpenAI's rule: it is an object, and each object requires all its keys and allows no more."""
    if not is_object(schema):
        return False
    for each in subschemas(schema):
        if not _NEVER_STRICT.isdisjoint(each) or (is_object(each) and not _is_closed(each)):
            return False
    return True


def _is_closed(schema: Message) -> bool:
    all_required = set(schema.get("required", ())) == set(schema.get("properties", ()))
    return all_required and schema.get("additionalProperties") is False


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


def model_card(model: str) -> Message:
    return {"id": model, "object": "model", "created": 0, "owned_by": "fleet"}


def model_list(model: str) -> Message:
    return {"object": "list", "data": [model_card(model)]}


def error_body(message: str) -> Message:
    return {"error": {"message": message, "type": "fleet_error", "param": None, "code": None}}


def _head(model: str, kind: str) -> Message:
    """The fields that open a body. No clock or random id, so that a bench stays repeatable."""
    return {"id": "chatcmpl-fleet", "created": 0, "model": model, "object": kind}


def _message(reply: Reply) -> Message:
    return {"role": "assistant", "content": reply.text, **reply.message}


def _finish_reason(reply: Reply) -> str:
    return _FINISH_REASONS.get(reply.stop_reason, "tool_calls" if reply.tool_calls else "stop")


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
