"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from workers.bench import Json, Message, Reply, Request
from workers.client.errors import Cause, Phrases
from workers.providers.base import Body, Provider, count, table, tables
from workers.usage import Tokens

NEWEST_VERSION = "2026-10-21"
OLDER_VERSION = "2023-06-01"
NO_THINKING: Body = {"thinking": {"type": "disabled"}}
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded")
_THINKING = ("thinking", "redacted_thinking")
_INLINE_IMAGE = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class Anthropic(Provider):
    route = "/messages"
    seed_advice = "Anthropic takes none, so its replies need not repeat."
    error_phrases: ClassVar[Phrases] = {
        Cause.CREDIT: (r"credit balance", r"reached your specified")
    }
    ignored_keys = ("seed",)
    takes_prompt_cache = True

    @property
    def version(self) -> str:
        """The venue's own header, else the newest API version that takes the cell's settings."""
        for name, value in self.venue.headers.items():
            if name.lower() == "anthropic-version":
                return value
        return OLDER_VERSION if self.sampling else NEWEST_VERSION

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": self.version}

    def auth(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        adaptive = {"thinking": {"type": "adaptive"}, "output_config": {"effort": thinking}}
        return [NO_THINKING if thinking == "off" else adaptive]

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

    def refusals(self) -> Iterator[str]:
        yield from super().refusals()
        haiku_takes = {"temperature": 1.0, "top_p": 0.99}
        yield from claude_refusals(self, haiku_takes, newest_api=self.version >= NEWEST_VERSION)


def claude_refusals(
    provider: Provider, haiku_takes: Mapping[str, float], *, newest_api: bool = False
) -> Iterator[str]:
    """The sampling that Claude refuses. Haiku 5.5 takes any one of `haiku_takes`, and no more."""
    name, sent = provider.venue.served_name, dict(provider.sampling)
    if sent.pop("min_p", None) is not None:
        yield "Anthropic has no min_p: remove it from [model]."
    if newest_api:
        for key in sent:
            yield f"This anthropic-version refuses {key}: remove it from [model], or the header."
    elif re.search(r"haiku-5[-.]5", name):
        for key, value in sent.items():
            if haiku_takes.get(key) != value or (key == "top_p" and "temperature" in sent):
                yield f"{name} refuses {key} = {value:g}: remove it from [model]."
    elif sent.get("temperature", 0) > 1:
        yield "Anthropic refuses a temperature above 1: lower it in [model]."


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
