"""What can be said of a venue and a `[model]` table before any request is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from workers.bench import Json
from workers.client.secrets import HEADER_VALUE
from workers.providers.base import Provider, provider_for
from workers.settings import SAMPLING, Identity, ModelSettings, Venue

_SPELLINGS = {
    "name": ("model",),
    "seed": ("seed", "random_seed"),
    **{key: (key,) for key in SAMPLING},
    "max_tokens": (
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"),
        *("n_predict", "num_predict"),
    ),
    "thinking": (
        *("thinking", "think", "enable_thinking", "reasoning", "reasoning_effort", "effort"),
        *("reasoning_budget", "thinking_budget", "thinking_budget_tokens", "thinking_token_budget"),
    ),
}
_MODEL_KEYS = {field: key for key, fields in _SPELLINGS.items() for field in fields}
_SETTING_TABLES = ("chat_template_kwargs", "options", "output_config", "extra_body")
_FLEETS_OWN = ("messages", "system", "tools", "response_format", "stream", "n", "n_cmpl", "best_of")
_FRAMING = ("content-length", "transfer-encoding")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_SECRET_NAME = re.compile(
    r"(^|[-_])((api|access)?key|(access)?token|secret|passw(or)?d|auth(orization)?|cookie"
    r"|sig(nature)?|credentials?)$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"(^|/)(sk-[\w-]{16,}|hf_\w{16,})|^(bearer|basic) \S", re.IGNORECASE)


@dataclass(frozen=True)
class Validation:
    """What is wrong with a venue and a `[model]` table, as sentences for the user."""

    refusals: list[str]
    """Reasons not to run."""
    warnings: list[str]
    """Settings that the server would ignore."""


def validate(venue: Venue, model: ModelSettings) -> Validation:
    provider = provider_for(venue, model, {})
    refusals = [
        *provider.refusals(),
        *_refused_body(venue.extra_body, "extra_body"),
        *(
            refusal
            for level, body in venue.thinking_body.items()
            for refusal in _refused_body(body, f"thinking_body.{level}", may_set="thinking")
        ),
        *_refused_url(venue),
        *_refused_headers(venue),
    ]
    return Validation(refusals, list(_ignored(provider)))


def sampling_warning(
    model: ModelSettings, venues: Mapping[str, tuple[Venue, Identity]]
) -> str | None:
    """Name the sampling keys that a cell leaves to servers that may not agree on them."""
    known = {
        name: provider_for(venue, model, {}).default_sampling(identity)
        for name, (venue, identity) in venues.items()
    }
    differences = {}
    for key in model.left_to_server:
        defaults = {name: values.get(key) for name, values in known.items()}
        # Servers of one kind that report nothing are taken to agree.
        if len({venues[n][0].kind if d is None else d for n, d in defaults.items()}) > 1:
            differences[key] = ", ".join(
                f"{name} {'unknown' if value is None else format(value, 'g')}"
                for name, value in defaults.items()
            )
    if not differences:
        return None
    listed = "; ".join(f"{key}: {values}" for key, values in differences.items())
    return (
        f"The cell leaves sampling to servers whose defaults may differ ({listed}). "
        f"Set {', '.join(differences)} in [model]."
    )


def _refused_body(body: Mapping[str, Json], where: str, may_set: str = "") -> Iterator[str]:
    for field, value in body.items():
        if _MODEL_KEYS.get(field, may_set) != may_set:
            yield f"{where}.{field} sets the model's {_MODEL_KEYS[field]}: set that in [model]."
        elif field in _FLEETS_OWN:
            yield f"{where}.{field} changes the request that a bench makes: remove it."
        elif field == "api_key":
            yield f"{where}.{field} holds a key: name its variable in api_key_env instead."
        elif field in _SETTING_TABLES and isinstance(value, dict):
            yield from _refused_body(value, f"{where}.{field}", may_set)
        elif not _is_json(value):
            yield f"{where}.{field} holds a date or a number that JSON cannot carry: quote it."


def _is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _refused_url(venue: Venue) -> Iterator[str]:
    url = urlsplit(venue.url)
    in_query = any(_is_secret(name, value) for name, value in parse_qsl(url.query))
    if "@" in url.netloc or in_query or _SECRET_VALUE.search(url.path):
        yield (
            "url holds a key or password, and would be stored with the results: "
            "name its variable in api_key_env or headers_env instead."
        )
    if urlsplit(venue.proxy or "").password:
        yield (
            "proxy holds a password, and would be stored with the results: "
            "name a variable for Proxy-Authorization in headers_env instead."
        )


def _refused_headers(venue: Venue) -> Iterator[str]:
    for setting, headers in (("headers", venue.headers), ("headers_env", venue.headers_env)):
        for name in headers:
            if not _HEADER_NAME.fullmatch(name):
                yield f"{setting} has a name that HTTP cannot carry: use letters, digits and '-'."
            elif name.lower() in _FRAMING:
                yield f"{setting}.{name} is set for each request: remove it."
    for name, value in venue.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            continue
        if _is_secret(name, value):
            yield (
                f"headers.{name} looks like a secret, and would be stored with the results: "
                "name its variable in api_key_env or headers_env instead."
            )
        elif not HEADER_VALUE.fullmatch(value):
            yield f"headers.{name} has a character that HTTP cannot carry: use printable ASCII."


def _is_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))


def _ignored(provider: Provider) -> Iterator[str]:
    venue, model = provider.venue, provider.model
    for key in provider.ignored_keys:
        if getattr(model, key) is not None:
            effect = ", so replies will not repeat" if key == "seed" else ""
            yield f"This {venue.kind} venue ignores {key}{effect}."
    if venue.prompt_cache is not None and not provider.takes_prompt_cache:
        yield f"This {venue.kind} venue ignores prompt_cache: set the cache on the server."
    if model.thinking != "off" and not provider.has_thinking_levels:
        yield (
            f'On {venue.kind}, thinking = "{model.thinking}" only turns thinking on, '
            "unless the model's template has levels."
        )
