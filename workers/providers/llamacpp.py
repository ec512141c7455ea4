"""llama.cpp's llama-server."""

from __future__ import annotations

from typing import ClassVar
from urllib.parse import urlencode

from workers.bench import Request
from workers.client.errors import Cause, Phrases
from workers.providers.base import Body, Fetch, ReadRoute, ServerInfo, count, string, table
from workers.providers.openai import OpenAICompatible, reasoning_effort, template_thinking

_DROPS_TOOLS = (
    "the bench offers tools, and the server's chat template would drop them without a word: "
    "serve a model, or a --chat-template-file, that has tools"
)
_SAMPLERS = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "dynatemp_range"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty"),
    *("dry_multiplier", "xtc_probability", "mirostat"),
)


class LlamaCpp(OpenAICompatible):
    error_phrases: ClassVar[Phrases] = {
        Cause.POOL_FULL: (r"context size has been exceeded", r"no slots? available"),
        Cause.SETTING: (r"--jinja",),
        Cause.LOADING: (r"loading model",),
        Cause.UNPARSED: (
            r"failed to parse input at pos|model produced output that does not match",
        ),
    }
    lists_every_model = True
    may_ignore_options = False
    largest_seed = 2**32 - 2
    repeat_advice = "Set concurrency = 1 and prompt_cache = false for it."
    cache_advice = "Set prompt_cache = false for it."
    takes_prompt_cache = True
    has_thinking_levels = False
    shows_reasoning = True
    context_scope = " for each slot"

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        template = template_thinking(thinking)
        return [template if thinking == "off" else template | reasoning_effort(thinking)]

    def translate(self, request: Request) -> Body:
        body = super().translate(request)
        if name := request.chosen_tool:  # it would take a choice by name for "auto"
            body["tools"] = [tool for tool in body["tools"] if tool["function"]["name"] == name]
            body["tool_choice"] = "required"
        if request.json_mode:  # its own JSON mode has an empty schema, which allows any value
            body["response_format"]["schema"] = request.schema
        if self.venue.prompt_cache is not None:
            body["cache_prompt"] = self.venue.prompt_cache
        return body

    async def describe(self, read: ReadRoute) -> ServerInfo:
        info = await super().describe(read)
        props = await read(f"{self.root_url}/props")
        # A cell that recorded the router's own placeholder must find that again to resume.
        if props.get("role") == "router" and self.known.get("root") != "none":
            model = urlencode({"model": info.identity.get("model") or self.venue.served_name})
            props = await read(f"{self.root_url}/props?{model}")
        info.identity |= _identity(props)
        if table(props.get("chat_template_caps")).get("supports_tools") is False:
            info.tools_refusal = _DROPS_TOOLS
        return info

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return card.get("owned_by") == "llamacpp"

    @classmethod
    def default_cap(cls, fetch: Fetch) -> int:
        match fetch("/props"):
            case {"total_slots": int(slots)} if slots > 0:
                return slots
        return super().default_cap(fetch)


def _identity(props: Body) -> Body:
    settings = table(props.get("default_generation_settings"))
    params = table(settings.get("params"))
    numbers = [key for key in _SAMPLERS if isinstance(params.get(key), int | float)]
    facts = {
        "root": string(props.get("model_path")),
        "context": count(settings.get("n_ctx")),
        "version": string(props.get("build_info")),
        "sampling": {key: round(params[key], 6) for key in numbers},
    }
    return {key: value for key, value in facts.items() if value}
