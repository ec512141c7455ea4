"""Ask a running server what it is and what it serves."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from fleet.config import files
from fleet.errors import Refused, suggest
from workers.providers.base import USUAL_CAP, provider_class
from workers.providers.validate import validate
from workers.settings import KINDS, Kind, ModelSettings, Venue

TIMEOUT_SECONDS = 10
FALLBACK_KIND = "openai"
"""For a server that no provider recognises."""


@dataclass(frozen=True)
class Discovered:
    venue: Venue
    other_models: list[str]


def discover(url: str, model: str | None, api_key_env: str | None) -> Discovered:
    """A venue for the server at `url`, with `model` or else the first chat model that it lists."""
    root = re.sub(r"(/chat/completions|/models)?/*$", "", url, count=1)
    given = {"url": root if "://" in url else f"http://{root}", "api_key_env": api_key_env}
    draft = {"kind": FALLBACK_KIND, "model": "unknown", "concurrency": USUAL_CAP} | given
    venue = files.validate(Venue, draft, lambda key: Path("fleet init"))
    if refusals := validate(venue, ModelSettings(name=venue.model)).refusals:
        raise Refused(refusals[0])
    base = venue.base_url
    with httpx.Client(headers=_key(api_key_env), timeout=TIMEOUT_SECONDS, trust_env=False) as http:
        cards = _model_cards(http, f"{base}/models")
        chosen = model or next((name for name in cards if "embed" not in name), next(iter(cards)))
        if chosen not in cards:
            raise Refused(f"{base} does not serve {chosen!r}. {suggest(chosen, cards)}")
        kind, cap = _kind_and_cap(http, base.removesuffix("/v1"), cards[chosen])
    found = {"kind": kind, "url": base, "model": chosen, "concurrency": cap}
    return Discovered(venue.model_copy(update=found), [name for name in cards if name != chosen])


def _key(variable: str | None) -> dict[str, str]:
    if not variable:
        return {}
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise Refused(f"{variable} holds no key. Export it, and try again.")
    return {"authorization": f"Bearer {key}"}


def _model_cards(http: httpx.Client, url: str) -> dict[str, Any]:
    try:
        response = http.get(url)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Refused(f"Nothing answers at {url} ({error}). Start the server first.") from None
    if response.status_code in (401, 403):
        raise Refused(f"{url} wants a key that works. Name its variable with --api-key-env.")
    with suppress(ValueError, LookupError, TypeError):
        if cards := {str(card["id"]): card for card in response.json()["data"]}:
            return cards
    raise Refused(
        f"{url} lists no model (status {response.status_code}). Load one, or check that this is "
        "the base URL of an OpenAI-compatible server."
    )


def _kind_and_cap(http: httpx.Client, root: str, card: dict[str, Any]) -> tuple[Kind, int]:
    def fetch(route: str) -> Any:
        with suppress(httpx.HTTPError, ValueError):
            return http.get(root + route).raise_for_status().json()
        return None

    kinds = sorted(KINDS, key=lambda kind: provider_class(kind).recognition_order)
    kind = next((k for k in kinds if provider_class(k).recognises(card, fetch)), FALLBACK_KIND)
    return kind, provider_class(kind).default_cap(fetch)
