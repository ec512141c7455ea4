"""What every dialect does: a request into a server's words, and its reply back."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from workers.bench import Json, Reply, Request, ToolCall
from workers.client import kinds
from workers.client.errors import MESSAGES_LIKE, Misuse
from workers.client.keys import Keys
from workers.providers.chat_format import assistant_message
from workers.settings import ModelSettings, Venue
from workers.usage import Tokens

Body = dict[str, Json]

MOST_TOKENS = 2**31 - 1
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class Dialect(ABC):
    route: ClassVar[str]

    def __init__(self, venue: Venue, model: ModelSettings, keys: Keys) -> None:
        self.venue = venue
        self.model = model
        self.keys = keys
        self._seeded = "seed" not in kinds.ignored_keys(venue)
        self._spellings = kinds.thinking_spellings(venue, model.thinking)
        self._sampling = kinds.sampling(venue, model)
        self._limit_name = "max_tokens"

    def headers(self) -> dict[str, str]:
        return {}

    def seed(self, request: Request, trial: int) -> int | None:
        """The seed to send, if there is one and this kind takes it."""
        seed = self.model.seed if request.seed is None else request.seed
        if seed is not None and not isinstance(seed, int):
            raise Misuse(f"a seed must be a whole number, not {seed!r:.100}")
        return seed + trial if seed is not None and self._seeded else None

    def encode(self, request: Request, seed: int | None, max_tokens: int) -> bytes:
        body = {"model": self.venue.served_name, self._limit_name: max_tokens, **self._sampling}
        body |= self._spellings[0]
        if seed is not None:
            body["seed"] = seed
        try:
            body = _merge(self.venue.extra_body, _merge(body, self.translate(request)))
            return _encode(body).encode(errors="replace")
        except (TypeError, LookupError, AttributeError, ValueError, RecursionError) as error:
            problem = self.keys.quote(f"{type(error).__name__}: {error}")
            raise Misuse(
                f"the request is not in OpenAI's shape ({problem}). {MESSAGES_LIKE}"
            ) from None

    def respell(self, refusal: str) -> bool:
        """Say the same settings another way, if a refusal names a field that has one."""
        if self._limit_name == "max_tokens" and "max_completion_tokens" in refusal:
            self._limit_name = "max_completion_tokens"
            return True
        named = {field for field in self._spellings[0] if re.search(rf"\b{field}\b", refusal)}
        others = [spelling for spelling in self._spellings if named.isdisjoint(spelling)]
        if not named or not others:
            return False
        self._spellings = others
        return True

    @abstractmethod
    def translate(self, request: Request) -> Body:
        """The fields for messages, tools and schema."""

    @abstractmethod
    def reply(self, body: Body) -> tuple[Reply, bool] | None:
        """The reply, and whether the model reasoned; `None` if the body holds no completion."""

    @abstractmethod
    def tokens(self, usage: Body) -> Tokens | None:
        """The counts, or `None` if any that matters is missing."""

    def tool_call(self, position: int, call_id: Json, name: Json, arguments: Json) -> ToolCall:
        """A call whose arguments came as an object, or as JSON text that should hold one."""
        named = isinstance(call_id, str) and call_id
        call_id = self.keys.clean(call_id) if named else f"call{position:05}"
        name = self.keys.clean(name) if isinstance(name, str) and name else "unnamed"
        try:
            parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
            if isinstance(parsed, dict):
                return ToolCall(call_id, name, self.keys.clean_json(parsed))
        except (ValueError, RecursionError):
            pass
        written = self.keys.clean(arguments if isinstance(arguments, str) else repr(arguments))
        return ToolCall(call_id, name, {}, f"the arguments are not a JSON object: {written}")

    def assemble(
        self, text: str, calls: Sequence[ToolCall], thinking: list[Json], *, cut_short: bool
    ) -> Reply:
        text = self.keys.clean(text)
        message = assistant_message(text, calls)
        if thinking:
            message["thinking_blocks"] = self.keys.clean_json(thinking)
        return Reply(text, tuple(calls), message, cut_short)


def count(value: Json) -> int | None:
    """A token count, where the value is a believable one."""
    believable = type(value) in (int, float) and 0 <= value <= MOST_TOKENS and value == int(value)
    return int(value) if believable else None


def table(value: Json) -> Body:
    """An optional JSON object."""
    return value if isinstance(value, dict) else {}


def tables(value: Json) -> list[Body]:
    """The objects in an optional JSON array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _merge(under: Body, over: Body) -> Body:
    """Both bodies, with a table that is in each, such as `chat_template_kwargs`, joined."""
    merged = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = under[key] | over[key]
    return merged
