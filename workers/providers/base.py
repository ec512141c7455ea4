"""The contract for a kind of server, and the lookup of each kind's class."""

from __future__ import annotations

import functools
import importlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from workers.bench import Json, Reply, Request, StopReason, ToolCall
from workers.client.errors import (
    MESSAGES_LIKE,
    STOP_REASONS,
    AttemptError,
    Cause,
    Misuse,
    Phrases,
    VenueOut,
    classify,
)
from workers.client.retries import PROBE
from workers.client.secrets import Secrets
from workers.providers.chat_format import assistant_message
from workers.providers.model_names import same_model
from workers.records import Completion, sha256, to_json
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
SEEDS = 2**31 - 1
"""Every server takes a seed below this."""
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
    caveats: list[str] = field(default_factory=list)
    """Warnings for its user, a sentence each."""


class Provider(ABC):
    """All that fleet knows about one kind of server, bound to a venue and a cell's `[model]`.

    A provider opens no connection. A subclass sets `route`, writes the abstract methods, and
    overrides whatever else differs for its kind.
    """

    route: ClassVar[str]
    """What follows the base URL in `url`."""
    error_phrases: ClassVar[Phrases] = {}
    """Its own wording of errors. It is looked for on every kind, as a gateway may pass it on."""
    ignored_keys: tuple[str, ...] = ()
    """The `[model]` keys that mean nothing to it, and so are not sent."""
    other_names: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """For a setting, another name that some servers want, and a pattern in their refusal."""
    largest_seed: ClassVar[int] = 2**63 - 1
    takes_prompt_cache: bool = False
    """Whether a request can turn its prompt cache on or off."""
    can_force_tool_calls: ClassVar[bool] = True
    has_thinking_levels: ClassVar[bool] = True
    """False where any level only turns thinking on."""
    shows_reasoning: ClassVar[bool] = False
    """Whether a model that is told to think does so visibly, even for the probe."""
    context_scope: ClassVar[str] = ""
    """What its reported context applies to, in words that follow the number."""
    repeat_advice: ClassVar[str] = "Turn off the server's batching and prompt cache, if it can."
    """What would make this kind answer a repeated request with the same reply."""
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
        self.reset_spellings()
        self.known: Identity = {}
        """The venue as its last check found it, or else as the cell's results record it."""
        self.aliases: list[str] = []
        """The names under which the server lists the model's weights."""
        self._renamed: dict[str, str] = {}

    # Requests

    @functools.cached_property
    def url(self) -> str:
        """Where completions are posted."""
        return self.venue.base_url + self.route

    @abstractmethod
    def translate(self, request: Request) -> Body:
        """The body's fields for all of a request but its seed, and for the prompt cache.

        Raises `cannot_honour` for any part that this kind has no way to say.
        """

    @abstractmethod
    def thinking_spellings(self) -> list[Body]:
        """The ways to say the cell's `thinking` in a body, best first."""

    def reset_spellings(self) -> None:
        """List the ways to say `thinking` in `spellings`. The first is sent; a check picks one."""
        own = self.venue.thinking_body.get(self.model.thinking)
        self.spellings = self.thinking_spellings() if own is None else [own]

    def headers(self) -> dict[str, str]:
        """The headers of every request, with names in lower case."""
        return {}

    def auth(self, key: str) -> dict[str, str]:
        """The headers that carry an API key."""
        return {"authorization": f"Bearer {key}"}

    def seed(self, request: Request, trial: int, unit: str = "") -> int | None:
        """The seed to send, if there is one and this kind takes it."""
        seed = self.model.seed if request.seed is None else request.seed
        if seed is not None and not isinstance(seed, int):
            raise Misuse(f"a seed must be a whole number, not {seed!r:.100}")
        if seed is None or "seed" in self.ignored_keys:
            return None
        if self.model.seed_by == "unit" and seed >= 0:  # a negative seed asks for a random one
            return int(sha256(to_json([seed, unit, trial])), 16) % SEEDS
        return seed + trial

    def encode(self, request: Request, seed: int | None) -> bytes:
        """The body to post. Raises `Misuse` for a misshapen request, or else `VenueOut`."""
        try:
            return _encode(self.body(request, seed)).encode(errors="replace")
        except (TypeError, LookupError, AttributeError, ValueError, RecursionError) as error:
            problem = self.secrets.quote(f"{type(error).__name__}: {error}")
            raise Misuse(
                f"the request is not in OpenAI's shape ({problem}). {MESSAGES_LIKE}"
            ) from None

    def body(self, request: Request, seed: int | None) -> Body:
        """The request joined with the cell's settings and the venue's `extra_body`."""
        settings = {"max_tokens": self.model.max_tokens, **self.sampling, **self.spellings[0]}
        if seed is not None:
            settings["seed"] = seed
        named = {self._renamed.get(key, key): value for key, value in settings.items()}
        asked = _merge({"model": self.venue.served_name, **named}, self.translate(request))
        return _merge(self.venue.extra_body, asked)

    def cannot_honour(self, what: str) -> VenueOut:
        """The fault for a part of a request that this kind would drop."""
        return VenueOut(
            f"the bench asks for {what}, which {self.venue.kind} cannot honour: "
            "leave that out, or play the cell on another kind of server"
        )

    def rename(self, refusal: str) -> bool:
        """Switch to the other name of a setting that a refusal is about. False if there is none."""
        for key, (name, sign) in self.other_names.items():
            if key not in self._renamed and re.search(sign, refusal):
                self._renamed[key] = name
                return True
        return False

    def is_about_thinking(self, refusal: str) -> bool:
        """Whether a refusal names a field of the spelling that is sent."""
        return any(re.search(rf"\b{field}\b", refusal) for field in _fields(self.spellings[0]))

    # Replies

    @abstractmethod
    def reply(self, body: Body, request: Request) -> tuple[Reply, bool] | None:
        """The reply, and whether the model reasoned; `None` if the body holds no completion.

        Raises `AttemptError` for a completion that must not be scored.
        """

    @abstractmethod
    def tokens(self, usage: Body) -> Tokens | None:
        """The counts in a body's `usage`, or `None` if any that matters is missing."""

    def completion(self, response: Response, request: Request) -> Completion:
        """The completion in a response. Raises `AttemptError` if it holds none to score."""
        tokens = self.tokens(table(table(response.json).get("usage")))
        try:
            reply, thought = self._read(response, request)
            self._require_own_model(response, reply)
        except AttemptError as error:
            error.url, error.tokens = response.url, tokens or error.tokens
            if error.cause is Cause.UNPARSED and request == PROBE:
                error.cause = Cause.SERVER  # one that cannot parse a word can parse nothing
            if error.cause not in STOP_REASONS:
                raise
            return Completion(self._reply_in(error, request), error.tokens)
        return Completion(reply, tokens, thought)

    def error(self, response: Response) -> AttemptError:
        """What went wrong, for a response that is not what was asked for."""
        error = classify(response.status, response.json, response.raw, _all_error_phrases())
        error.url, error.retry_after = response.url, response.retry_after or error.retry_after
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

    def broken_call(self, written: str) -> ToolCall:
        """What stands for a call that the server could not parse."""
        error = f"the server could not parse the call: {self.secrets.clean(written)}"
        return replace(self.tool_call(0, None, None, {}), error=error)

    def assemble(
        self,
        text: str,
        calls: Sequence[ToolCall],
        stop_reason: StopReason,
        *,
        reasoning: str = "",
        model: Json = None,
        to_send_back: Body | None = None,
    ) -> Reply:
        """A reply from its parts, with any secret hidden. `to_send_back` joins its message."""
        clean = self.secrets.clean
        text = clean(text)
        message = assistant_message(text, calls) | self.secrets.clean_json(to_send_back or {})
        return Reply(
            text,
            tuple(calls),
            message,
            stop_reason=stop_reason,
            reasoning=clean(reasoning.strip()),
            model=clean(model) if string(model) else None,
        )

    def _read(self, response: Response, request: Request) -> tuple[Reply, bool]:
        body = table(response.json)
        whole = 200 <= response.status < 300 and not body.get("error")
        with suppress(ValueError, RecursionError):  # JSON that no shard could hold
            if whole and (read := self.reply(body, request)):
                return read
        raise self.error(response)

    def _require_own_model(self, response: Response, reply: Reply) -> None:
        """Raise `AttemptError` if another model answered, as after a gateway's fallback."""
        venue = self.venue
        names = [venue.served_name, venue.answers_as, *map(self.known.get, ("model", "root"))]
        names += self.aliases
        if not same_model(venue.model, venue.served_name):  # else it would admit any date
            names.append(venue.model)
        if reply.model and not any(same_model(reply.model, name) for name in names if name):
            detail = f"{reply.model!r}, not {venue.served_name!r}"
            raise AttemptError(Cause.OTHER_MODEL, detail, tokens=None)
        # LiteLLM may be behind a venue of any kind.
        if response.headers.get("x-litellm-attempted-fallbacks", "0") != "0":
            raise AttemptError(Cause.OTHER_MODEL, "LiteLLM fell back to it", tokens=None)

    def _reply_in(self, error: AttemptError, request: Request) -> Reply:
        broken = error.cause is Cause.UNPARSED and request.tools
        calls = [self.broken_call(error.detail)] if broken else []
        return self.assemble("", calls, STOP_REASONS[error.cause])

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


def _fields(body: Body) -> Iterator[str]:
    for key, value in body.items():
        yield key
        yield from _fields(table(value))


def _merge(under: Body, over: Body) -> Body:
    """Both bodies, with the tables that are in each joined, and so their stop strings."""
    merged = under | over
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = under[key] | over[key]
        elif key in ("stop", "stop_sequences") and under[key]:
            always = [under[key]] if isinstance(under[key], str) else under[key]
            merged[key] = [*always, *over[key]]
    return merged
