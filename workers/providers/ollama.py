"""Ollama, through its OpenAI-compatible routes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from workers.client.errors import Cause, Phrases
from workers.providers.base import Body, Fetch, ReadRoute, ServerInfo, string, table, tables
from workers.providers.openai import OpenAICompatible, reasoning_effort
from workers.settings import Identity


class Ollama(OpenAICompatible):
    error_phrases: ClassVar[Phrases] = {Cause.SETTING: (r"does not support (tools|thinking)",)}
    lists_every_model = True
    ignored_keys = ("top_k", "min_p")
    shows_reasoning = True
    caveats = (
        "Ollama drops a long conversation's oldest messages without an error: "
        "set OLLAMA_CONTEXT_LENGTH above the longest.",
    )
    recognition_order = 1  # after the kinds that a model's card names, which costs no request

    def thinking_spellings(self) -> list[Body]:
        return [reasoning_effort(self.model.thinking)]

    def default_sampling(self, identity: Identity) -> Mapping[str, float]:
        return {"temperature": 1.0, "top_p": 1.0}

    async def describe(self, read: ReadRoute) -> ServerInfo:
        info = await super().describe(read)
        version = (await read(f"{self.root_url}/api/version")).get("version")
        tags = tables((await read(f"{self.root_url}/api/tags")).get("models"))
        model = info.identity.get("model")
        digest = next((tag.get("digest") for tag in tags if tag.get("name") == model), None)
        info.identity |= {"version": string(version), "root": string(digest)}
        return info

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        return "version" in table(fetch("/api/version"))

    @classmethod
    def default_cap(cls, fetch: Fetch) -> int:
        return 1  # it serves one request at a time unless told otherwise
