"""Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import ClassVar

from workers.bench import Json, Message, Reply, Request, StopReason
from workers.client.errors import AttemptError, Cause, Phrases
from workers.providers.base import Body, Provider, count, string, table, tables
from workers.providers.chat_format import is_object, subschemas
from workers.providers.openai import NO_THINKING
from workers.usage import Tokens

NEWEST_VERSION = "2026-10-21"
OLDER_VERSION = "2023-06-01"
BETWEEN_TOOLS: Body = {"thinking": {"type": "between_tools"}}
"""The nearest to off that Sonnet 5.5 has. Its notes between tool calls come as thinking blocks."""
THINKING_BUDGETS = {"low": 1024, "medium": 2048, "high": 8192}
"""For models that take no effort, such as Haiku 4.5. The lowest is the least that they take."""
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_STOP_REASONS: Mapping[str, StopReason] = {
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    "refusal": "refusal",
}
_THINKING = ("thinking", "redacted_thinking")
_INLINE_IMAGE = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class Anthropic(Provider):
    route = "/messages"
    seed_advice = "Anthropic takes none, so its replies need not repeat."
    repeat_advice = "Anthropic takes no seed, so nothing makes it repeat."
    error_phrases: ClassVar[Phrases] = {
        Cause.CREDIT: (r"credit balance", r"reached your specified"),
        Cause.FILTERED: (r"output blocked by content filtering policy",),
        Cause.SETTING: (
            r"> (tool choice|stop sequences|output config\.format\.schema):",
            r"thinking may not be enabled when tool choice",
        ),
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
        if thinking == "off":
            return [NO_THINKING, BETWEEN_TOOLS]
        budget = max(
            THINKING_BUDGETS["low"], min(THINKING_BUDGETS[thinking], self.model.max_tokens * 3 // 4)
        )
        return [
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": thinking}},
            {"thinking": {"type": "enabled", "budget_tokens": budget}},
        ]

    def translate(self, request: Request) -> Body:
        system, turns = _turns(request.messages)
        body: Body = {"messages": turns}
        if system:
            body["system"] = system
        if request.tools:
            body["tools"] = [_tool(tool["function"]) for tool in request.tools]
        if request.tool_choice or request.parallel_tool_calls is False:
            body["tool_choice"] = _tool_choice(request)
        if request.stop:
            body["stop_sequences"] = request.stop
        if request.schema is not None:
            schema = self._closed(request.schema)
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if self.venue.prompt_cache:
            # Conversations share the system prompt, few-shot requests share all but their last
            # turn, and a conversation's next request shares the whole of this one.
            for blocks in (system, turns[-2]["content"] if len(turns) > 1 else []):
                if blocks:
                    blocks[-1] = blocks[-1] | CACHE_MARK
            body |= CACHE_MARK
        return body

    def reply(self, body: Body, request: Request) -> tuple[Reply, bool] | None:
        if not isinstance(body.get("content"), list):
            return None
        if (stopped := str(body.get("stop_reason"))) == "schema_enforcement_failed":
            raise AttemptError(Cause.DISCARDED, stopped, tokens=None)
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
            text,
            calls,
            _STOP_REASONS.get(stopped, "stop"),
            reasoning="".join(string(block.get("thinking")) or "" for block in thinking),
            model=body.get("model"),
            to_send_back={"thinking_blocks": thinking} if thinking else None,
        )
        thought = bool(thinking or count(details.get("thinking_tokens")))
        only_notes = request.tools and self.spellings[0] == BETWEEN_TOOLS
        return reply, thought and not only_notes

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

    def _closed(self, schema: Mapping[str, Json]) -> Json:
        """The API wants every object closed. A reply with only the listed keys still fits."""
        closed = deepcopy(schema)
        for each in filter(is_object, subschemas(closed)):
            if not each.get("properties") and each.get("additionalProperties") is not False:
                raise self.cannot_honour("JSON mode, or an object whose keys are not listed")
            each["additionalProperties"] = False
        return closed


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


def _tool_choice(request: Request) -> Body:
    if request.tool_choice == "none":
        return {"type": "none"}
    choice: Body = {"type": "any" if request.tool_choice else "auto"}
    if name := request.chosen_tool:
        choice = {"type": "tool", "name": name}
    if request.parallel_tool_calls is False:
        choice["disable_parallel_tool_use"] = True
    return choice
