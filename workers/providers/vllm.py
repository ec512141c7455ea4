"""vLLM."""

from __future__ import annotations

from typing import ClassVar

from workers.client.errors import Cause, Phrases
from workers.providers.base import Body, Fetch, ReadRoute, ServerInfo, string
from workers.providers.openai import OpenAICompatible, reasoning_effort, template_thinking


class VLLM(OpenAICompatible):
    error_phrases: ClassVar[Phrases] = {
        Cause.SETTING: (r"enable.auto.tool.choice|tool.call.parser",)
    }
    repeat_advice = "Start it with VLLM_BATCH_INVARIANT=1."
    lists_every_model = True
    may_ignore_options = False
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

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return card.get("owned_by") == "vllm"
