"""The settings that travel from the head to a node: a venue, and a cell's `[model]` table."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from workers import limits


def _is_variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("must be the name of an environment variable, never the secret itself")
    return name


def reworded(advice: str) -> WrapValidator:
    """A validator that reports `advice` in place of the pattern that a string does not match."""

    def validate(value: object, inner: ValidatorFunctionWrapHandler) -> object:
        try:
            return inner(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(validate)


# The providers import this module, so their names are read from the folder instead.
_PROVIDER_MODULES = {path.stem for path in Path(__file__).parent.glob("providers/[a-z]*.py")}
_SHARED_MODULES = {"base", "chat_format", "identify", "markup", "model_names", "validate"}
KINDS = tuple(sorted(_PROVIDER_MODULES - _SHARED_MODULES))
"""The kinds of server. Each is the name of a module in `workers.providers`."""
if TYPE_CHECKING:
    Kind = str
else:
    Kind = Literal[KINDS]

SAMPLING = ("temperature", "top_p", "top_k", "min_p")
"""The sampling keys of `[model]`."""
Thinking = Literal["off", "low", "medium", "high"]
Dollars = Annotated[Decimal, Field(ge=0, strict=False)]
Text = Annotated[str, Field(min_length=1)]

Identity = dict[str, Any]
"""What a venue is, as far as that can change an answer.

From the settings: `kind`, `served_as`, `extra_body`, `thinking_body`, `prompt_cache` and
`revision`. From the server: `model`, `root`, `context`, `version`, `sampling` and `api`. What is
unknown is left out.
"""

Variable = Annotated[str, AfterValidator(_is_variable)]

NODE_NAME = r"^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$"  # what a Ray label may hold
NODE_NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
NodeName = Annotated[str, Field(pattern=NODE_NAME), reworded(f"must be {NODE_NAME_RULE}")]


class Settings(BaseModel):
    """A table that a user wrote: no unknown keys, and no guessing at types."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )


class ModelSettings(Settings):
    """The model and how it samples. What is left out is not sent."""

    name: Text
    """The `model` of the venues that may play the cell."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """Trial n uses this plus n."""
    seed_by: Literal["cell", "unit"] = "cell"
    """With `unit`, each unit and trial gets a seed of its own, hashed from `seed`."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """Sampling temperature."""
    top_k: Annotated[int, Field(ge=0)] | None = None
    """Sample among this many likeliest tokens."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Sample among the tokens that hold this much probability."""
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    """Drop tokens less likely than this fraction of the likeliest."""
    max_tokens: Annotated[int, Field(ge=1)] = 4096
    """The longest reply, thinking included."""
    thinking: Thinking = "off"
    """How much the model reasons before it answers."""

    @property
    def left_to_server(self) -> list[str]:
        """The sampling keys that are not set. At temperature 0, none can change a reply."""
        return [key for key in SAMPLING if getattr(self, key) is None and self.temperature != 0]

    @field_validator("seed_by")
    @classmethod
    def _has_a_seed(cls, value: str, info: ValidationInfo) -> str:
        if value == "unit" and info.data.get("seed", 0) is None:
            raise ValueError("needs a `seed` to hash")
        return value


class Price(Settings):
    """Dollars for a million tokens."""

    input: Dollars
    """Prompt tokens that no cache touched."""
    output: Dollars
    """Reply tokens, thinking included."""
    cache_read: Dollars | None = None
    """Prompt tokens read from the cache. Defaults to the input price."""
    cache_write: Dollars | None = None
    """Prompt tokens written to the cache. Defaults to the input price."""


class Venue(Settings):
    """One model server, the node that calls it, and a cap on requests in flight."""

    kind: Kind
    """The server's dialect; `openai` is any compatible server."""
    url: Text
    """The base URL, as seen from the node."""
    model: Text
    """The name that cells use."""
    concurrency: Annotated[int, Field(ge=1, le=limits.CAP)]
    """The most requests in flight on this server."""
    served_as: Text | None = None
    """The server's own name for the model, where it differs."""
    answers_as: Text | None = None
    """The model's name in the server's replies, where that is unlike `served_as`."""
    node: NodeName | None = None
    """The node that the actor is pinned to. Defaults to the head."""
    context: Annotated[int, Field(ge=1)] | None = None
    """The context length that the server must report."""
    revision: Text | None = None
    """The revision of the weights, recorded as part of the venue's identity."""
    image_digest: Text | None = None
    """The server's container image, recorded with the results."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key."""
    price: Price | None = None
    """Without it the venue counts as free."""
    timeout: Annotated[float, Field(gt=0)] = 300
    """Seconds that one request may take, from the moment it is sent."""
    lease: Annotated[float, Field(ge=3)] = 5
    """Seconds for which its actor goes on sending when it does not hear from the head."""
    start_timeout: Annotated[float, Field(gt=0)] = 600
    """Seconds that its actor may take to start."""
    rpm: Annotated[float, Field(gt=0)] | None = None
    """The most requests to start in a minute."""
    proxy: Text | None = None
    """An HTTP proxy. The shell's proxy variables are never used."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Headers for every request."""
    headers_env: dict[str, Variable] = Field(default_factory=dict)
    """Headers whose values are secret, each with the variable that holds it."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Fields added to every request. They may not set a `[model]` key."""
    thinking_body: dict[Thinking, dict[str, Any]] = Field(default_factory=dict)
    """For a level of `thinking`, the fields that say it to this server, in place of fleet's."""
    prompt_cache: bool | None = None
    """Turn the server's prompt cache on or off. Defaults to the server's own choice."""

    @property
    def served_name(self) -> str:
        return self.served_as or self.model

    @property
    def secret_names(self) -> list[str]:
        """The environment variables that this venue reads."""
        return [name for name in (self.api_key_env, *self.headers_env.values()) if name]

    @property
    def server(self) -> str:
        """The server as seen from its node. Venues that name the same one share a cap."""
        return f"{self.address} on {self.node or 'the head'}"

    @property
    def address(self) -> str:
        """Host, port and path, the same for any spelling of one server's URL."""
        url = urlsplit(self.base_url)
        host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
        port = url.port or (443 if url.scheme == "https" else 80)
        return f"{host}:{port}{url.path.removesuffix('/v1')}"

    @property
    def base_url(self) -> str:
        """Where the API's routes start, from any way of writing `url`."""
        url = urlsplit(self.url)
        given = url.path.rstrip("/").removesuffix("/api/chat")
        path = re.sub(r"/(chat/completions|messages)$", "", given)
        if path == given and not re.search(r"/v\d", path):
            path += "/v1"
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"

    @field_validator("url", "proxy")
    @classmethod
    def _is_plain_http(cls, value: str | None) -> str | None:
        if value is None:
            return None
        with suppress(ValueError):  # urllib's own message would repeat a password
            url = urlsplit(value)
            if url.scheme in ("http", "https") and url.hostname and url.port != 0:
                return value
        raise ValueError("must look like http://127.0.0.1:8000/v1")
