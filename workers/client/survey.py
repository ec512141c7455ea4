"""What a server says of itself, and whether that is what the venue's settings promise."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePosixPath

from workers.bench import Json
from workers.client.dialect import Body, count, table, tables
from workers.client.errors import VenueOut
from workers.client.sender import Sender
from workers.client.trouble import Cause, Trouble
from workers.settings import Identity, ModelSettings, Venue

DROPS_TOOLS = (
    "the bench offers tools, and the server's chat template would drop them without a word: "
    "serve a model, or a --chat-template-file, that has tools"
)

_ABSENT = (Cause.NOT_FOUND, Cause.FORBIDDEN, Cause.INVALID)
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")
_LLAMA_SAMPLING = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "dynatemp_range"),
    *("repeat_penalty", "presence_penalty", "frequency_penalty"),
    *("dry_multiplier", "xtc_probability", "mirostat"),
)


@dataclass
class Survey:
    identity: Identity
    listed: list[str] = field(default_factory=list)
    """The models on offer, if the venue's own is not among them."""
    drops_tools: bool = False


async def survey(sender: Sender) -> Survey:
    """Read the identity routes. One that does not exist is passed over; one that fails raises."""
    venue = sender.venue
    found = Survey({})
    facts: Body = {
        "kind": venue.kind,
        "served_as": venue.served_name,
        "extra_body": venue.extra_body or None,
        "revision": venue.revision,
        "prompt_cache": venue.prompt_cache,
    }
    if venue.kind != "anthropic":
        facts |= await _model_card(sender, found)
        facts |= await _native(sender, found, facts.get("model"))
    found.identity = {key: value for key, value in facts.items() if value is not None}
    return found


async def _model_card(sender: Sender, found: Survey) -> Body:
    venue, url = sender.venue, f"{sender.wire.base}/models"
    cards = [c for c in tables((await _read(sender, url)).get("data")) if _string(c.get("id"))]
    exact = [card for card in cards if card["id"] == venue.served_name]
    card = next(iter(exact or [c for c in cards if venue.served_name in _other_names(c)]), None)
    if card is None:
        found.listed = [card["id"] for card in cards]
        # A gateway may serve more than it lists. llama-server answers to any name at all.
        gateway = venue.kind in ("openai", "litellm")
        if cards and (not gateway or cards[0].get("owned_by") == "llamacpp"):
            raise wrong_model(sender, found.listed)
        return {}
    lengths = [*(card.get(name) for name in _CONTEXT_FIELDS), table(card.get("meta")).get("n_ctx")]
    context = next(filter(None, map(count, lengths)), None)
    return {"model": card["id"], "root": _string(card.get("root")), "context": context}


def _other_names(card: Body) -> list[Json]:
    names = [card["id"].removesuffix(":latest")]
    if card.get("owned_by") == "llamacpp":
        file = PurePosixPath(card["id"])
        aliases = card.get("aliases")
        names += [file.name, file.stem, *(aliases if isinstance(aliases, list) else ())]
    return names


async def _native(sender: Sender, found: Survey, model: str | None) -> Body:
    """What only this kind's own routes tell."""
    root = sender.wire.base.removesuffix("/v1")
    match sender.venue.kind:
        case "vllm":
            return {"version": _string((await _read(sender, f"{root}/version")).get("version"))}
        case "ollama":
            version = (await _read(sender, f"{root}/api/version")).get("version")
            tags = tables((await _read(sender, f"{root}/api/tags")).get("models"))
            digest = next((tag.get("digest") for tag in tags if tag.get("name") == model), None)
            return {"version": _string(version), "root": _string(digest)}
        case "llamacpp":
            props = await _read(sender, f"{root}/props")
            found.drops_tools = (
                table(props.get("chat_template_caps")).get("supports_tools") is False
            )
            return _llama_facts(props)
        case _:
            return {}


def _llama_facts(props: Body) -> Body:
    settings = table(props.get("default_generation_settings"))
    params = table(settings.get("params"))
    numbers = [key for key in _LLAMA_SAMPLING if isinstance(params.get(key), int | float)]
    facts = {
        "root": _string(props.get("model_path")),
        "context": count(settings.get("n_ctx")),
        "version": _string(props.get("build_info")),
        "sampling": {key: round(params[key], 6) for key in numbers},
    }
    return {key: value for key, value in facts.items() if value}


async def _read(sender: Sender, url: str) -> Body:
    response = await sender.get(url)
    if response.status != 200 or response.json is None or table(response.json).get("error"):
        trouble = response.trouble()
        if trouble.cause in _ABSENT:
            return {}
        raise trouble
    try:
        return table(sender.dialect.keys.clean_json(response.json))
    except ValueError as error:
        raise Trouble(Cause.MALFORMED, str(error), url=url) from None


def _string(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def wrong_model(sender: Sender, listed: list[str]) -> VenueOut:
    offered = sender.dialect.keys.quote(", ".join(map(repr, listed)))
    return VenueOut(
        f"{sender.wire.base}/models lists no model {sender.venue.served_name!r}, only {offered}: "
        "load that model or change `model`; if it is the same by another name, set `served_as`"
    )


def require_context(sender: Sender, identity: Identity) -> None:
    venue, max_tokens = sender.venue, sender.dialect.model.max_tokens
    context = identity.get("context")
    if context and venue.context and context != venue.context:
        per_slot = " for each slot" if venue.kind == "llamacpp" else ""
        raise VenueOut(
            f"{sender.wire.base} reports a context of {context}{per_slot}, not {venue.context}: "
            "start the server with that context, or change `context`"
        )
    if context and venue.kind == "vllm" and max_tokens >= context:
        raise VenueOut(
            f"{sender.wire.base} has a context of {context}, so max_tokens = {max_tokens} leaves "
            "no room for a prompt: lower `max_tokens` in [model]"
        )


def warnings(found: Survey, venue: Venue, model: ModelSettings, *, thought: bool) -> list[str]:
    """What a user should know of a venue that has passed its check."""
    always_thinks = venue.kind in ("vllm", "llamacpp", "ollama")
    sentences = (
        (
            thought and model.thinking == "off",
            'The model reasoned although thinking = "off": turn thinking off on the server.',
        ),
        (
            not thought and model.thinking != "off" and always_thinks,
            f'The model showed no reasoning although thinking = "{model.thinking}": '
            "see whether it can think.",
        ),
        (
            venue.context and "context" not in found.identity,
            f"The server reports no context length, so context = {venue.context} is unconfirmed.",
        ),
        (
            venue.kind == "ollama",
            "Ollama drops a long conversation's oldest messages without an error: "
            "set OLLAMA_CONTEXT_LENGTH above the longest.",
        ),
        (
            found.listed,
            f"The server answers to {venue.served_name!r} but does not list it, "
            "so the model is unconfirmed.",
        ),
    )
    return [sentence for holds, sentence in sentences if holds]
