"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from workers.bench import Json, Message, Reply, Request
from workers.client import kinds
from workers.client.dialect import Body, Dialect, count, table, tables
from workers.usage import Tokens

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded")
_THINKING = ("thinking", "redacted_thinking")
_INLINE_IMAGE = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class MessagesDialect(Dialect):
    route = "/messages"

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": kinds.anthropic_version(self.venue, self.model)}

    def translate(self, request: Request) -> Body:
        system, turns = _turns(request.messages)
        body: Body = {"messages": turns}
        if system:
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        if request.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if self.venue.prompt_cache:
            # Conversations share the system prompt, few-shot requests share all but their last
            # turn, and a conversation's next request shares the whole of this one.
            for blocks in (system, turns[-2]["content"] if len(turns) > 1 else []):
                if blocks:
                    blocks[-1] = blocks[-1] | CACHE_MARK
            body |= CACHE_MARK
        return body

    def reply(self, body: Body) -> tuple[Reply, bool] | None:
        if not isinstance(body.get("content"), list):
            return None
        blocks = tables(body["content"])
        texts = (block.get("text") for block in blocks if block.get("type") == "text")
        text = "".join(text for text in texts if isinstance(text, str))
        calls = [
            self.tool_call(position, block.get("id"), block.get("name"), block.get("input"))
            for position, block in enumerate(blocks)
            if block.get("type") == "tool_use"
        ]
        thinking = [block for block in blocks if block.get("type") in _THINKING]
        details = table(table(body.get("usage")).get("output_tokens_details"))
        reply = self.assemble(
            text, calls, thinking, cut_short=body.get("stop_reason") in _CUT_SHORT
        )
        return reply, bool(thinking or count(details.get("thinking_tokens")))

    def tokens(self, usage: Body) -> Tokens | None:
        uncached, output = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        if uncached is None or output is None:
            return None
        read = count(usage.get("cache_read_input_tokens")) or 0
        write = count(usage.get("cache_creation_input_tokens")) or 0
        return Tokens(uncached, read, write, output)


def _turns(messages: Sequence[Message]) -> tuple[list[Body], list[Body]]:
    """The system prompt, and turns that alternate, with tool results first in theirs."""
    system: list[Body] = []
    turns: list[Body] = []
    for message in messages:
        blocks = _blocks(message)
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] in ("system", "developer") and not turns:
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
            turns[-1]["content"].sort(key=lambda block: block["type"] != "tool_result")
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return system, turns


def _blocks(message: Message) -> list[Body]:
    content = _content(message.get("content"))
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": _call_id(message["tool_call_id"])}
        return [result | {"content": content} if content else result]
    content += [_tool_use(call) for call in message.get("tool_calls") or ()]
    return [*message.get("thinking_blocks", ()), *content] if content else []


def _content(content: Json) -> list[Body]:
    """Blocks for a string or a list of parts, less blank text, which the API refuses."""
    parts: Json = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [
        _image(part["image_url"]["url"]) if part["type"] == "image_url" else part
        for part in parts or ()
        if part["type"] != "text" or part["text"].strip()
    ]


def _image(url: str) -> Body:
    if inline := _INLINE_IMAGE.fullmatch(url):
        source = {"type": "base64", "media_type": inline[1], "data": inline[2]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _tool_use(call: Message) -> Body:
    function = call["function"]
    arguments = function.get("arguments")
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        arguments = {}
    call_id = _call_id(call["id"])
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": table(arguments)}


def _call_id(call_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _tool(function: Message) -> Body:
    schema = {"type": "object"} | (function.get("parameters") or {})
    optional = {key: function[key] for key in ("description", "strict") if function.get(key)}
    return {"name": function["name"], **optional, "input_schema": schema}
