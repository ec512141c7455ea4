"""Ollama, through its own /api/chat.

Its /v1 routes cut a long prompt without a word, drop `top_k` and `min_p`, and add a repetition
penalty. They serve only a cell that began on them, and a server whose own API cannot be used.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from workers.bench import Json, Message, Request
from workers.client.errors import Cause, Phrases
from workers.providers.base import Body, Fetch, ReadRoute, ServerInfo, string, table, tables
from workers.providers.openai import OpenAICompatible, reasoning_effort
from workers.records import Completion
from workers.settings import SAMPLING, Identity

if TYPE_CHECKING:
    from workers.client.transport import Response

FIRST_TO_REFUSE_TRUNCATION = (0, 12, 9)
"""The oldest version known to take `truncate` and `shift`."""
_V1_SAMPLING = {"temperature": 1.0, "top_p": 1.0}
"""What /v1 puts for keys that are left out. Both routes get them, so that such cells compare."""
_NO_PENALTIES = {"repeat_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_OPTIONS = (*SAMPLING, *_NO_PENALTIES, "seed", "stop", "num_ctx")
"""Fields that /api/chat reads only under `options`."""
_V1_CAVEAT = (
    "It is asked through /v1, as {}. There Ollama ignores top_k and min_p, may add a repetition "
    "penalty, and drops a long conversation's oldest messages without an error: set "
    "OLLAMA_CONTEXT_LENGTH above the longest."
)


class Ollama(OpenAICompatible):
    """Translates to and from OpenAI's shape at the edge, so both routes share all the rest."""

    error_phrases: ClassVar[Phrases] = {
        Cause.SETTING: (r"does not support (tools|thinking)",),
        Cause.THROTTLED: (r"maximum pending requests exceeded",),
        Cause.UNPARSED: (
            r"error parsing tool call|^xml syntax error|^failed to parse xml",
            r"^expected element type <",
        ),
    }
    repeat_advice = "Start it with OLLAMA_NUM_PARALLEL=1."
    lists_every_model = True
    shows_reasoning = True
    recognition_order = 1  # after the kinds that a model's card names, which costs no request
    _native = True

    @property
    def url(self) -> str:
        return f"{self.root_url}/api/chat" if self._native else super().url

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        if not self._native:
            return [reasoning_effort(thinking)]
        return [{"think": False}] if thinking == "off" else [{"think": thinking}, {"think": True}]

    def translate(self, request: Request) -> Body:
        if request.tool_choice == "none":
            request = replace(request, tools=None, tool_choice=None, parallel_tool_calls=None)
        if request.tool_choice:
            raise self.cannot_honour("a tool_choice that forces a call")
        if request.parallel_tool_calls is False:
            raise self.cannot_honour("parallel_tool_calls = false")
        return super().translate(request)

    def body(self, request: Request, seed: int | None) -> Body:
        body = super().body(request, seed)
        if not self._native:
            return body
        options = _V1_SAMPLING | _NO_PENALTIES | table(body.get("options"))
        options |= {key: body.pop(key) for key in _OPTIONS if key in body}
        options["num_predict"] = body.pop("max_tokens")
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        if body.pop("response_format", None):
            body["format"] = "json" if request.json_mode else request.schema
        messages = self._native_messages(body["messages"])
        whole = {"stream": False, "truncate": False, "shift": False}
        return body | whole | {"messages": messages, "options": options}

    def completion(self, response: Response, request: Request) -> Completion:
        if self._native and table(response.json).get("done") is True:
            response = replace(response, json=_as_chat_completion(response.json))
        return super().completion(response, request)

    def default_sampling(self, identity: Identity) -> Mapping[str, float]:
        return _V1_SAMPLING

    async def describe(self, read: ReadRoute) -> ServerInfo:
        info = await super().describe(read)
        version = string((await read(f"{self.root_url}/api/version")).get("version"))
        tags = tables((await read(f"{self.root_url}/api/tags")).get("models"))
        model = info.identity.get("model")
        digest = next((tag.get("digest") for tag in tags if tag.get("name") == model), None)
        info.identity |= {"version": version, "root": string(digest)}
        reason = self._reason_for_v1(version)
        if self._native != (reason is None):
            self._native = reason is None
            self.reset_spellings()
        if reason:
            info.caveats.append(_V1_CAVEAT.format(reason))
        else:
            info.identity["api"] = "native"
        return info

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return "version" in table(fetch("/api/version"))

    @classmethod
    def default_cap(cls, fetch: Fetch) -> int:
        return 1  # it serves one request at a time unless told otherwise

    def _reason_for_v1(self, version: str | None) -> str | None:
        if self.known and "api" not in self.known:
            return "this cell began there"
        if not version:
            return "its /api routes cannot be reached"
        # A build from source is 0.0.0.
        numbers = tuple(map(int, re.findall(r"\d{1,6}", version)[:3]))
        if any(numbers) and numbers < FIRST_TO_REFUSE_TRUNCATION:
            return f"version {version} cannot refuse a long prompt"
        return None

    def _native_messages(self, messages: Sequence[Message]) -> list[Message]:
        tool_names: dict[Json, str] = {}
        native = []
        for message in messages:
            calls = [_native_call(call) for call in message.get("tool_calls") or ()]
            tool_names |= {call["id"]: call["function"]["name"] for call in calls}
            text, images = self._text_and_images(message.get("content") or "")
            optional = {
                "images": images,
                "thinking": message.get("reasoning"),
                "tool_calls": calls,
                "tool_call_id": (answered := message.get("tool_call_id")),
                "tool_name": answered and tool_names.get(answered),
            }
            given = {key: value for key, value in optional.items() if value}
            native.append({"role": message["role"], "content": text, **given})
        return native

    def _text_and_images(self, content: Json) -> tuple[str, list[str]]:
        if isinstance(content, str):
            return content, []
        texts, images = [], []
        for part in content:
            if part["type"] == "text":
                texts.append(part["text"])
            elif part["type"] == "image_url" and part["image_url"]["url"].startswith("data:"):
                images.append(part["image_url"]["url"].partition(",")[2])
            else:
                raise self.cannot_honour("content that is neither text nor an inline image")
        return "\n\n".join(texts), images


def _native_call(call: Message) -> Message:
    function = call["function"]
    arguments = function.get("arguments") or {}
    parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"id": call.get("id"), "function": {"name": function["name"], "arguments": parsed}}


def _as_chat_completion(body: Body) -> Body:
    message = table(body.get("message"))
    # Any other reason means that the model was only loaded, or that its runner went away.
    finish = body["done_reason"] if body.get("done_reason") in ("stop", "length") else "abort"
    choice = {"message": message | {"reasoning": message.get("thinking")}, "finish_reason": finish}
    usage = {
        "prompt_tokens": body.get("prompt_eval_count"),
        "completion_tokens": body.get("eval_count", 0),
        "prompt_tokens_details": {"cached_tokens": body.get("prompt_eval_cached_count")},
    }
    return {"model": body.get("model"), "choices": [choice], "usage": usage}
