"""A LiteLLM proxy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import ClassVar

from workers.bench import Message, Request
from workers.client.errors import Cause, Phrases
from workers.client.secrets import Secrets
from workers.providers.anthropic import BETWEEN_TOOLS, Anthropic, claude_refusals
from workers.providers.base import Body, Fetch
from workers.providers.openai import (
    NO_THINKING,
    OpenAICompatible,
    reasoning_effort,
    template_thinking,
)
from workers.settings import ModelSettings, Venue

_CLAUDE = re.compile("claude|anthropic|haiku|sonnet|opus", re.IGNORECASE)


class LiteLLM(OpenAICompatible):
    """Any server may be behind it. Claude is known by the model's name, and keeps its own rules."""

    error_phrases: ClassVar[Phrases] = {
        Cause.CREDIT: (r"budget.{0,20}(exceeded|exhausted|reached)|exceeded.{0,20}budget",),
        Cause.KEY: (r"no connected db",),  # given any key but its master key
        Cause.FILTERED: (r"litellm\.contentpolicyviolationerror",),
    }
    repeat_advice = "Make the server behind it repeat, and route the model to that one alone."
    recognition_order = 2

    def __init__(self, venue: Venue, model: ModelSettings, secrets: Secrets) -> None:
        self._is_claude = bool(_CLAUDE.search(venue.served_name))
        if self._is_claude:
            self.ignored_keys, self.takes_prompt_cache = Anthropic.ignored_keys, True
        super().__init__(venue, model, secrets)

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        effort = reasoning_effort(thinking)
        if self._is_claude:
            return [NO_THINKING, BETWEEN_TOOLS] if thinking == "off" else [effort]
        if thinking == "off":
            template = template_thinking(thinking)
            return [template | NO_THINKING, template, NO_THINKING, effort, {}]
        return super().thinking_spellings()

    def translate(self, request: Request) -> Body:
        body = super().translate(request)
        if self._is_claude and self.venue.prompt_cache:
            body["cache_control_injection_points"] = [
                {"location": "message", "role": "system"},
                {"location": "message", "index": -1},
            ]
        return body

    def outgoing(self, message: Message) -> Message:
        # It would put a sentence of its own in place of empty text beside a tool call.
        blank = message.get("tool_calls") and not message.get("content")
        return message | {"content": None} if blank else message

    def refusals(self) -> Iterator[str]:
        yield from super().refusals()
        if self._is_claude:
            # Of the two values that Haiku takes, LiteLLM passes only this one on.
            yield from claude_refusals(self, haiku_takes={"temperature": 1.0})

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return isinstance(fetch("/health/liveliness"), str)
