"""vLLM."""

from __future__ import annotations

from typing import ClassVar

from workers.client.errors import Cause, Phrases, VenueOut
from workers.providers.base import Body, Fetch, ReadRoute, ServerInfo, string
from workers.providers.openai import OpenAICompatible, reasoning_effort, template_thinking


class VLLM(OpenAICompatible):
    error_phrases: ClassVar[Phrases] = {
        Cause.SETTING: (r"enable.auto.tool.choice|tool.call.parser",)
    }
    lists_every_model = True
    has_thinking_levels = False
    shows_reasoning = True

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        template = template_thinking(thinking)
        return [template if thinking == "off" else template | reasoning_effort(thinking)]

    async def describe(self, read: ReadRoute) -> ServerInfo:
        info = await super().describe(read)
        info.identity["version"] = string((await read(f"{self.root_url}/version")).get("version"))
        return info

    def require_context(self, context: int) -> None:
        super().require_context(context)
        if (max_tokens := self.model.max_tokens) >= context:
            raise VenueOut(
                f"{self.venue.base_url} has a context of {context}, so max_tokens = {max_tokens} "
                "leaves no room for a prompt: lower `max_tokens` in [model]"
            )

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return card.get("owned_by") == "vllm"
