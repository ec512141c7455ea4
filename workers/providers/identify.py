"""Ask a server what it is and how it spells settings, and warn of what is left in doubt."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from workers.client.errors import AttemptError, Cause
from workers.client.transport import Response
from workers.providers.base import Body, Provider, ServerInfo, table
from workers.records import Completion

Probe = Callable[[], Awaitable[Completion]]

_REFUSALS = (Cause.INVALID, Cause.SETTING)
_NO_SUCH_ROUTE = (Cause.NOT_FOUND, Cause.FORBIDDEN, Cause.INVALID)


async def identify(provider: Provider, get: Callable[[str], Awaitable[Response]]) -> ServerInfo:
    """Join what the venue's settings and the server's routes say of its identity.

    A route that does not exist is passed over. One that fails raises `AttemptError`.
    """

    async def read(url: str) -> Body:
        return _route_body(provider, await get(url))

    venue, info = provider.venue, await provider.describe(read)
    facts: Body = {
        "kind": venue.kind,
        "served_as": venue.served_name,
        "extra_body": venue.extra_body or None,
        "thinking_body": venue.thinking_body.get(provider.model.thinking),
        "revision": venue.revision,
        "prompt_cache": venue.prompt_cache,
        **info.identity,
    }
    info.identity = {key: value for key, value in facts.items() if value is not None}
    return info


def _route_body(provider: Provider, response: Response) -> Body:
    if response.status != 200 or response.json is None or table(response.json).get("error"):
        error = provider.error(response)
        if error.cause in _NO_SUCH_ROUTE:
            return {}
        raise error
    try:
        return table(provider.secrets.clean_json(response.json))
    except ValueError as unstorable:
        raise AttemptError(Cause.MALFORMED, str(unstorable), url=response.url) from None


async def negotiate(provider: Provider, probe: Probe) -> Completion:
    """Probe with each way to say `thinking`, and leave the provider with the first that works.

    If a model that should not think does so under all, the first that the server takes is kept.
    Raises `AttemptError` if it takes none.
    """
    spellings, refusals = provider.spellings, []
    best: tuple[Body, Completion] | None = None
    try:
        for spelling in spellings:
            provider.spellings = [spelling]
            try:
                probed = await _probe_renaming(provider, probe)
            except AttemptError as error:
                about_it = best or provider.is_about_thinking(error.detail)
                if error.cause not in _REFUSALS or not about_it:
                    raise
                refusals.append(error)
                continue
            if not probed.thought or provider.model.thinking != "off":
                best = spelling, probed
                break
            best = best or (spelling, probed)
    finally:
        provider.spellings = spellings
    if not best:
        raise refusals[0]
    provider.spellings = [best[0]]
    return best[1]


async def _probe_renaming(provider: Provider, probe: Probe) -> Completion:
    while True:
        try:
            return await probe()
        except AttemptError as error:
            if error.cause not in _REFUSALS or not provider.rename(error.detail):
                raise


def warnings(provider: Provider, info: ServerInfo, *, thought: bool) -> list[str]:
    """What a user should know of a venue that has passed its check."""
    venue, model = provider.venue, provider.model
    sentences = (
        (
            thought and model.thinking == "off",
            'The model reasoned although thinking = "off": turn thinking off on the server, or '
            "give the venue a `thinking_body`.",
        ),
        (
            not thought and model.thinking != "off" and provider.shows_reasoning,
            f'The model showed no reasoning although thinking = "{model.thinking}": '
            "see whether it can think.",
        ),
        (
            venue.context and "context" not in info.identity,
            f"The server reports no context length, so context = {venue.context} is unconfirmed.",
        ),
        *((True, caveat) for caveat in info.caveats),
        (
            info.other_models,
            f"The server answers to {venue.served_name!r} but does not list it, "
            "so the model is unconfirmed.",
        ),
    )
    return [sentence for holds, sentence in sentences if holds]
