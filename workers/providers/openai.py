"""OpenAI's chat completions: any compatible server, and the base of the kinds that speak them."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import ClassVar

from workers.bench import Json, Message, Reply, Request
from workers.providers.base import (
    Body,
    Provider,
    ReadRoute,
    ServerInfo,
    count,
    string,
    table,
    tables,
)
from workers.settings import Thinking
from workers.usage import Tokens

# A server with no reasoning parser leaves the model's thoughts at the start of the text.
_THOUGHTS = re.compile(
    r"\s*(?:<think>|<\|channel>thought)(.*?)(?:</think>|<channel\|>|\Z)\s*", re.DOTALL
)
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


class OpenAICompatible(Provider):
    """A server of which nothing is known but that it speaks OpenAI's API."""

    route = "/chat/completions"
    lists_every_model: ClassVar[bool] = False
    """A gateway may serve more than it lists under /models."""

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        template, effort = template_thinking(thinking), reasoning_effort(thinking)
        if thinking == "off":
            # If both are refused, nothing is sent, and the check shows whether the model thinks.
            return [template, effort, {}]
        return [template | effort, template, effort]

    def translate(self, request: Request) -> Body:
        body: Body = {"messages": [self.outgoing(_as_message(each)) for each in request.messages]}
        if request.tools:
            body["tools"] = request.tools
        if request.schema is not None:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def outgoing(self, message: Message) -> Message:
        """A message of the history, as this kind takes it."""
        if "thinking_blocks" in message:
            return {key: value for key, value in message.items() if key != "thinking_blocks"}
        return message

    def reply(self, body: Body) -> tuple[Reply, bool] | None:
        choice = next(iter(tables(body.get("choices"))), {})
        message, finish = choice.get("message"), choice.get("finish_reason")
        if not isinstance(message, dict) or choice.get("error") or finish in ("error", "abort"):
            return None
        text = _text(message.get("content") or message.get("refusal"))
        if text is None:
            return None
        details = table(table(body.get("usage")).get("completion_tokens_details"))
        reasoning = _text(message.get("reasoning") or message.get("reasoning_content")) or ""
        if inline := _THOUGHTS.match(text):
            text, reasoning = text[inline.end() :], reasoning + inline[1]
        calls = []
        for position, call in enumerate(tables(message.get("tool_calls"))):
            function = table(call.get("function"))
            name, arguments = function.get("name"), function.get("arguments")
            calls.append(self.tool_call(position, call.get("id"), name, arguments))
        thinking = tables(message.get("thinking_blocks"))
        thought = bool(reasoning.strip() or thinking or count(details.get("reasoning_tokens")))
        return self.assemble(text, calls, thinking, cut_short=finish == "length"), thought

    def tokens(self, usage: Body) -> Tokens | None:
        prompt, output = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
        # No prompt is empty: a zero is a proxy's way of saying that it does not know.
        if not prompt or output is None:
            return None
        details = table(usage.get("prompt_tokens_details"))
        read = count(details.get("cached_tokens") or usage.get("cache_read_input_tokens")) or 0
        written = (
            details.get("cache_creation_tokens")
            or details.get("cache_write_tokens")
            or usage.get("cache_creation_input_tokens")
        )
        write = count(written) or 0
        if read + write > prompt:  # this server counts its cache apart from the prompt
            return Tokens(prompt, read, write, output)
        return Tokens(prompt - read - write, read, write, output)

    async def describe(self, read: ReadRoute) -> ServerInfo:
        name, listing = self.venue.served_name, await read(f"{self.venue.base_url}/models")
        cards = [card for card in tables(listing.get("data")) if string(card.get("id"))]
        exact = [card for card in cards if card["id"] == name]
        card = next(iter(exact or [card for card in cards if name in _other_names(card)]), None)
        if card is None:
            listed = [card["id"] for card in cards]
            # llama-server answers to any name, so its list is believed whatever the venue's kind.
            if cards and (self.lists_every_model or cards[0].get("owned_by") == "llamacpp"):
                raise self.wrong_model(listed)
            return ServerInfo(other_models=listed)
        lengths = [*map(card.get, _CONTEXT_FIELDS), table(card.get("meta")).get("n_ctx")]
        context = next(filter(None, map(count, lengths)), None)
        root = string(card.get("root"))
        return ServerInfo({"model": card["id"], "root": root, "context": context})

    @property
    def root_url(self) -> str:
        """Where the routes that are not OpenAI's start."""
        return self.venue.base_url.removesuffix("/v1")


def template_thinking(thinking: Thinking) -> Body:
    """Thinking as a switch in the model's chat template."""
    return {"chat_template_kwargs": {"enable_thinking": thinking != "off"}}


def reasoning_effort(thinking: Thinking) -> Body:
    """Thinking as OpenAI spells it."""
    return {"reasoning_effort": "none" if thinking == "off" else thinking}


def _as_message(message: Json) -> Message:
    if not isinstance(message, dict):
        raise TypeError(f"each message must be a dict, not {type(message).__name__}")
    return message


def _other_names(card: Body) -> list[Json]:
    """What else a listed model answers to, as Ollama or llama-server may be behind any kind."""
    names = [card["id"].removesuffix(":latest")]
    if card.get("owned_by") == "llamacpp":
        file = PurePosixPath(card["id"])
        aliases = card.get("aliases")
        names += [file.name, file.stem, *(aliases if isinstance(aliases, list) else ())]
    return names


def _text(content: Json) -> str | None:
    """The text of a string, of a list of parts or of nothing; `None` for anything else."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return None
    texts = (part.get("text") for part in tables(content) if part.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))
