"""A trouble in words: what happened, where, and what to change."""

from __future__ import annotations

from workers import limits
from workers.client.errors import VenueDown, VenueOut
from workers.client.keys import Keys
from workers.client.trouble import LASTING, Cause, Trouble
from workers.settings import Venue

_WHAT = {
    Cause.REFUSED: "the connection was refused",
    Cause.UNREACHABLE: "the host cannot be reached",
    Cause.LOCAL: "this node, not the server, ran out of open files",
    Cause.TIMEOUT: "no reply came in time",
    Cause.DROPPED: "the connection was lost",
    Cause.MALFORMED: "the answer was not a model server's reply",
    Cause.SERVER: "the server failed",
    Cause.THROTTLED: "the server asks for fewer requests",
    Cause.POOL_FULL: "the server's shared context is full",
    Cause.OVERFLOW: "the prompt does not fit the context",
    Cause.OVERSIZED: f"the reply is over the limit of {limits.REPLY_BYTES // limits.MEGABYTE} MB",
    Cause.INVALID: "the server refused the request",
    Cause.FORBIDDEN: "access was denied",
    Cause.NOT_FOUND: "there is no such route or model",
    Cause.KEY: "the key was refused",
    Cause.CREDIT: "the account is out of credit",
    Cause.SETTING: "the server refuses a setting",
}
_CHANGE = {
    Cause.REFUSED: "start the server, or correct `url`",
    Cause.UNREACHABLE: "check `url` and the network",
    Cause.LOCAL: "raise `ulimit -n` there, or lower `concurrency`",
    Cause.TIMEOUT: "look at the server, or raise `timeout`",
    Cause.THROTTLED: "lower `concurrency` or set `rpm`",
    Cause.POOL_FULL: "lower `concurrency`, or give the server more context",
    Cause.OVERFLOW: "give the server more context",
    Cause.OVERSIZED: "lower `max_tokens` in [model]",
    Cause.INVALID: "change that in [model] or `extra_body`",
    Cause.MALFORMED: "check `url` and `kind`",
    Cause.NOT_FOUND: "check `url`, `kind` and `served_as`",
    Cause.CREDIT: "add credit or raise its limit, then resume",
    Cause.SETTING: "change it in the cell or on the server",
}

_CHANGE_FOR_ONE = {
    Cause.INVALID: "mend that in the bench",
    **dict.fromkeys((Cause.MALFORMED, Cause.NOT_FOUND), "look at the server's log"),
}
"""Where the venue answers others, its settings are not at fault."""


def conversation_fault(trouble: Trouble, keys: Keys, attempts: int | None = None) -> str:
    """The words for a trouble that one request met, on a venue that answers others."""
    tried = f", after {attempts} attempts" if attempts else ""
    change = _CHANGE_FOR_ONE.get(trouble.cause) or _change(trouble)
    return f"{_describe(trouble, keys)}{tried}: {change}"


def venue_fault(trouble: Trouble, venue: Venue, keys: Keys, *, has_answered: bool) -> VenueDown:
    """The fault for a trouble that is the venue's, not one conversation's."""
    change = _change(trouble)
    if trouble.cause in (Cause.KEY, Cause.FORBIDDEN):
        names = " and ".join(venue.secret_names)
        change = f"check {names}" if names else "set `api_key_env` to the variable with the key"
    # A gateway has no route to a server that is restarting.
    misplaced = has_answered and trouble.cause is Cause.NOT_FOUND
    fault = VenueOut if trouble.cause in LASTING and not misplaced else VenueDown
    return fault(f"{_describe(trouble, keys)}: {change}")


def _describe(trouble: Trouble, keys: Keys) -> str:
    status = f"HTTP {trouble.status}" if trouble.status else ""
    evidence = ": ".join(part for part in (status, keys.quote(trouble.detail)) if part)
    line = f"{_WHAT[trouble.cause]} at {keys.clean(trouble.url)}"
    return f"{line} ({evidence})" if evidence else line


def _change(trouble: Trouble) -> str:
    return _CHANGE.get(trouble.cause, "look at the server's log")
