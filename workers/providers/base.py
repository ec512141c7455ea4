"""The contract for a kind of server, and the lookup of each kind's class."""

from __future__ import annotations

import functools
import importlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from workers.bench import Json, Reply, Request, ToolCall
from workers.client.errors import (
    MESSAGES_LIKE,
    AttemptError,
    Cause,
    Misuse,
    Phrases,
    VenueOut,
    classify,
)
from workers.client.secrets import Secrets
from workers.providers.chat_format import assistant_message
from workers.records import Completion
from workers.settings import KINDS, SAMPLING, Identity, ModelSettings, Venue
from workers.usage import Tokens

if TYPE_CHECKING:  # the head validates settings without loading an HTTP library
    from workers.client.transport import Response

Body = dict[str, Json]
ReadRoute = Callable[[str], Awaitable[Body]]
"""Gets the JSON object at a URL, which is empty if the server has no such route."""
Fetch = Callable[[str], Json]
"""Gets the JSON at a path from the server's root, or `None` on any failure."""

USUAL_CAP = 4
MOST_TOKENS = 2**31 - 1
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


@dataclass
class ServerInfo:
    """What a server says of itself."""

    identity: Identity = field(default_factory=dict)
    other_models: list[str] = field(default_factory=list)
    """The models that it lists, if the venue's own is not among them."""
    tools_refusal: str | None = None
    """Why no request with tools may be sent to it."""


class Provider(ABC):
    """All that fleet knows about one kind of server, bound to a venue and a cell's `[model]`.

    A provider opens no connection. A subclass sets `route`, writes the abstract methods, and
    overrides whatever else differs for its kind.
    """

    route: ClassVar[str]
    """Where completions are posted, after the base URL."""
    error_phrases: ClassVar[Phrases] = {}
    """Its own wording of errors. It is looked for on every kind, as a gateway may pass it on."""
    ignored_keys: tuple[str, ...] = ()
    """The `[model]` keys that mean nothing to it, and so are not sent."""
    largest_seed: ClassVar[int] = 2**63 - 1
    takes_prompt_cache: bool = False
    """Whether a request can turn its prompt cache on or off."""
    has_thinking_levels: ClassVar[bool] = True
    """False where any level only turns thinking on."""
    shows_reasoning: ClassVar[bool] = False
    """Whether a model that is told to think does so visibly, even for the probe."""
    context_scope: ClassVar[str] = ""
    """What its reported context applies to, in words that follow the number."""
    caveats: ClassVar[tuple[str, ...]] = ()
    """Warnings for every venue of this kind that passes its check."""
    cache_advice: ClassVar[str] = "Turn it off on the server."
    """What `fleet parity` says of a prompt cache that may be changing its replies."""
    seed_advice: ClassVar[str | None] = None
    """What `fleet parity` says if it need not repeat itself, even in a cell with a seed."""
    recognition_order: ClassVar[int] = 0
    """`fleet init` tries the lowest first."""

    def __init__(self, venue: Venue, model: ModelSettings, secrets: Secrets) -> None:
        self.venue = venue
        self.model = model
        self.secrets = secrets
        values = {key: getattr(model, key) for key in SAMPLING if key not in self.ignored_keys}
        self.sampling = {key: value for key, value in values.items() if value is not None}
        """The sampling values that are sent."""
        self._spellings = self.thinking_spellings()
        self._limit_name = "max_tokens"

    # Requests

    @abstractmethod
    def translate(self, request: Request) -> Body:
        """The body's fields for messages, tools, schema and prompt cache."""

    @abstractmethod
    def thinking_spellings(self) -> list[Body]:
        """The ways to say the cell's `thinking` in a body, best first. See `respell`."""

    def headers(self) -> dict[str, str]:
        """The headers of every request, with names in lower case."""
        return {}

    def auth(self, key: str) -> dict[str, str]:
        """The headers that carry an API key."""
        return {"authorization": f"Bearer {key}"}

    def seed(self, request: Request, trial: int) -> int | None:
        """The seed to send, if there is one and this kind takes it."""
        seed = self.model.seed if request.seed is None else request.seed
        if seed is not None and not isinstance(seed, int):
            raise Misuse(f"a seed must be a whole number, not {seed!r:.100}")
        return seed + trial if seed is not None and "seed" not in self.ignored_keys else None

    def encode(self, request: Request, seed: int | None, max_tokens: int) -> bytes:
        """The body to post. Raises `Misuse` for a misshapen request."""
        body = {"model": self.venue.served_name, self._limit_name: max_tokens, **self.sampling}
        body |= self._spellings[0]
        if seed is not None:
            body["seed"] = seed
        try:
            body = _merge(self.venue.extra_body, _merge(body, self.translate(request)))
            return _encode(body).encode(errors="replace")
        except (TypeError, LookupError, AttributeError, ValueError, RecursionError) as error:
            problem = self.secrets.quote(f"{type(error).__name__}: {error}")
            raise Misuse(
                f"the request is not in OpenAI's shape ({problem}). {MESSAGES_LIKE}"
            ) from None

    def respell(self, refusal: str) -> bool:
        """Switch to another spelling of a field that a refusal names. False if there is none."""
        if self._limit_name == "max_tokens" and "max_completion_tokens" in refusal:
            self._limit_name = "max_completion_tokens"
            return True
        named = {field for field in self._spellings[0] if re.search(rf"\b{field}\b", refusal)}
        others = [spelling for spelling in self._spellings if named.isdisjoint(spelling)]
        if not named or not others:
            return False
        self._spellings = others
        return True

    # Replies

    @abstractmethod
    def reply(self, body: Body) -> tuple[Reply, bool] | None:
        """The reply, and whether the model reasoned; `None` if the body holds no completion."""

    @abstractmethod
    def tokens(self, usage: Body) -> Tokens | None:
        """The counts in a body's `usage`, or `None` if any that matters is missing."""

    def completion(self, response: Response, seconds: float, attempts: int) -> Completion:
        """The completion in a response. Raises `AttemptError` if it holds none."""
        body = table(response.json)
        tokens = self.tokens(table(body.get("usage")))
        try:
            whole = 200 <= response.status < 300 and not body.get("error")
            read = self.reply(body) if whole else None
        except (ValueError, RecursionError):  # JSON that no shard could hold
            read = None
        if read is None:
            error = self.error(response)
            error.tokens = tokens or error.tokens
            raise error
        reply, thought = read
        return Completion(reply, tokens, thought, seconds=seconds, attempts=attempts)

    def error(self, response: Response) -> AttemptError:
        """What went wrong, for a response that is not what was asked for."""
        error = classify(response.status, response.json, response.raw, _all_error_phrases())
        error.url, error.retry_after = response.url, response.retry_after
        return error

    def tool_call(self, position: int, call_id: Json, name: Json, arguments: Json) -> ToolCall:
        """A call whose arguments came as an object, or as JSON text that should hold one."""
        named = isinstance(call_id, str) and call_id
        call_id = self.secrets.clean(call_id) if named else f"call{position:05}"
        name = self.secrets.clean(name) if isinstance(name, str) and name else "unnamed"
        try:
            parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
            if isinstance(parsed, dict):
                return ToolCall(call_id, name, self.secrets.clean_json(parsed))
        except (ValueError, RecursionError):
            pass
        written = self.secrets.clean(arguments if isinstance(arguments, str) else repr(arguments))
        return ToolCall(call_id, name, {}, f"the arguments are not a JSON object: {written}")

    def assemble(
        self, text: str, calls: Sequence[ToolCall], thinking: list[Json], *, cut_short: bool
    ) -> Reply:
        """A reply from its parts, with any secret hidden."""
        text = self.secrets.clean(text)
        message = assistant_message(text, calls)
        if thinking:
            message["thinking_blocks"] = self.secrets.clean_json(thinking)
        return Reply(text, tuple(calls), message, cut_short)

    # Settings and identity

    def refusals(self) -> Iterator[str]:
        """The reasons why this kind cannot run the cell's settings, each a sentence."""
        if self.model.seed is not None and self.model.seed > self.largest_seed:
            yield f"seed must be at most {self.largest_seed} on {self.venue.kind}."

    def default_sampling(self, identity: Identity) -> Mapping[str, float]:
        """The server's values for sampling keys that are not sent, as far as they are known."""
        return table(identity.get("sampling"))

    async def describe(self, read: ReadRoute) -> ServerInfo:
        """Read the server's identity routes. Raises `VenueOut` if it serves another model."""
        return ServerInfo()

    def require_context(self, context: int) -> None:
        """Raise `VenueOut` if the context that the server reports does not suit the settings."""
        venue = self.venue
        if venue.context and context != venue.context:
            raise VenueOut(
                f"{venue.base_url} reports a context of {context}{self.context_scope}, "
                f"not {venue.context}: start the server with that context, or change `context`"
            )

    def wrong_model(self, listed: list[str]) -> VenueOut:
        """The fault of a server that has only these other models."""
        venue, offered = self.venue, self.secrets.quote(", ".join(map(repr, listed)))
        return VenueOut(
            f"{venue.base_url}/models lists no model {venue.served_name!r}, only {offered}: load "
            "that model or change `model`; if it is the same by another name, set `served_as`"
        )

    # For `fleet init`

    @classmethod
    def recognises(cls, card: Body, fetch: Fetch) -> bool:
        """Whether the server that lists this card under /models is of this kind."""
        return False

    @classmethod
    def default_cap(cls, fetch: Fetch) -> int:
        """The `concurrency` to write for a server of this kind."""
        return USUAL_CAP


def provider_for(venue: Venue, model: ModelSettings, secrets: Mapping[str, str]) -> Provider:
    """The venue's provider. The environment supplies any secret that is not given."""
    return provider_class(venue.kind)(venue, model, Secrets(venue, secrets))


@functools.cache
def provider_class(kind: str) -> type[Provider]:
    """The one subclass of `Provider` that the kind's module defines."""
    module = importlib.import_module(f"{__package__}.{kind}")
    classes = (value for value in vars(module).values() if isinstance(value, type))
    [found] = (c for c in classes if issubclass(c, Provider) and c.__module__ == module.__name__)
    return found


@functools.cache
def _all_error_phrases() -> Phrases:
    own = [provider_class(kind).error_phrases for kind in KINDS]
    return {cause: [p for phrases in own for p in phrases.get(cause, ())] for cause in Cause}


def count(value: Json) -> int | None:
    """A token count, where the value is a believable one."""
    believable = type(value) in (int, float) and 0 <= value <= MOST_TOKENS and value == int(value)
    return int(value) if believable else None


def string(value: Json) -> str | None:
    """A JSON string, unless it is empty."""
    return value if isinstance(value, str) and value else None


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
