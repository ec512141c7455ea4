"""A played conversation, as shards store it.

What belongs to one conversation is not frozen, as frozen dataclasses are slow to build.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from operator import attrgetter
from types import NoneType
from typing import Literal

from workers.bench import UNDER_TEST, Case, Json, Message, Reply, Request, ToolCall, Turn
from workers.pieces import REFERENCE_BYTES, Pieces
from workers.usage import Tokens

Status = Literal["scored", "rejected", "failed"]

OVERHEAD_BYTES = 400
"""Roughly what the objects of a conversation, a call or a turn take beside their text."""
_SCALARS = frozenset({str, int, float, bool, NoneType})


@dataclass(frozen=True)
class Completion:
    """A reply, with how it was obtained. Conversations may share one, so nothing may edit it."""

    reply: Reply
    tokens: Tokens | None = None
    """`None` where the server gave no count."""
    thought: bool = False
    """The model reasoned, whether or not the server showed its reasoning."""
    reused: bool = False
    seconds: float = 0.0
    attempts: int = 1
    source: str | None = None
    """For a reply that was reused without proof: the cell that it is from, or `OWN_UNIT`."""
    cost_usd: float | None = None
    """The price of `tokens` on the venue that answered, whether or not the reply was reused."""
    venue: str | None = None
    """For another role than the one under test, the venue that answered."""

    @cached_property
    def reply_json(self) -> str:
        """What the reply holds beyond a call's own columns, so that a replay can give it whole."""
        calls = [asdict(call) for call in self.reply.tool_calls]
        return to_json({"message": self.reply.message, "tool_calls": calls})

    def as_reused(self, source: str | None = None) -> Completion:
        """As it is given to a conversation that did not ask for it."""
        return replace(self, reused=True, source=source, attempts=0, seconds=0.0)


@dataclass(slots=True)
class Call:
    """One question to the model, with both sides as JSON taken before the bench could edit them."""

    asked: str | Pieces
    """The request, whole or in pieces that it shares with the conversation's other calls."""
    reply: str
    completion: Completion
    unanswered: int = 0
    """How often its conversation had made the same request, and got no reply."""
    role: str = UNDER_TEST

    @property
    def request(self) -> str:
        return self.asked if isinstance(self.asked, str) else "".join(self.asked)

    @property
    def reply_size(self) -> int:
        """Roughly the bytes that it holds beside its request. The reply is held as JSON too."""
        reply = self.completion.reply
        return OVERHEAD_BYTES + len(reply.text) + len(reply.reasoning) + 2 * len(self.reply)


@dataclass(slots=True)
class Conversation:
    """One case and trial, played to an end. Text is storable, and JSON is already encoded."""

    case: Case
    trial: int
    status: Status
    cause: str | None = None
    """Why it was rejected or failed."""
    raised: bool = False
    """The cause is an exception in the bench."""
    outcome: str | None = None
    reason: str | None = None
    facts: dict[str, Json] = field(default_factory=dict)
    record: str = "null"
    turns: Sequence[StoredTurn] = ()
    calls: Sequence[Call] = ()
    started_at: float = 0.0
    seconds: float = 0.0
    judgements: Mapping[str, Json] = field(default_factory=dict)
    """By judge, its `answer` and `reason`. An answer of `None` is unknown."""
    faulted_role: str | None = None
    """The role whose call left it rejected or failed."""
    stop: str | None = None
    """The message of the `StopCell` that ended it."""


def size_of(conversation: Conversation) -> int:
    """Roughly the bytes that it holds, beside its case."""
    size = OVERHEAD_BYTES + len(conversation.record)
    size += sum(OVERHEAD_BYTES + len(t.text) + len(t.tool_calls or "") for t in conversation.turns)
    pieces: set[str] = set()
    for call in conversation.calls:
        if isinstance(call.asked, str):
            size += call.reply_size + len(call.asked)
        else:
            size += call.reply_size + REFERENCE_BYTES * len(call.asked)
            pieces.update(call.asked)
    return size + sum(map(len, pieces))


@dataclass(slots=True, unsafe_hash=True)  # a bench's tests may keep turns in a set
class StoredTurn:
    """A turn without server-made ids: tool calls are numbered through the conversation."""

    speaker: str
    text: str
    tool_calls: str | None = None
    """JSON: a list of `{number, name, arguments}`."""
    answers: int | None = None
    """The number of the tool call whose result this is."""


turn_values = attrgetter("speaker", "text", "tool_calls", "answers")
"""A `StoredTurn` as a tuple."""


def storable(text: str) -> str:
    """Replace what UTF-8 files and SQL engines cannot hold: lone surrogates and NULs."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def to_json(value: Json, *, sort_keys: bool = False) -> str:
    return storable(_encoder(sort_keys).encode(value))


@cache
def _encoder(sort_keys: bool) -> json.JSONEncoder:
    return json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=sort_keys
    )


def copy_json(value: Json) -> Json:
    """A deep copy of a value that has no cycle, several times as quick as `deepcopy` for JSON."""
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _SCALARS else copy_json(v) for k, v in value.items()}
    if kind is list or kind is tuple:
        return kind(map(copy_json, value))
    return value if kind in _SCALARS else deepcopy(value)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def case_sha256(case: Case) -> str:
    """What two cells must agree on, beside the id, for a case to pair."""
    return sha256(to_json([case.unit, dict(case.dials), case.data], sort_keys=True))


def transcript_sha256(turns: Sequence[StoredTurn]) -> str:
    return sha256(to_json(list(map(turn_values, turns))))


def request_json(request: Request) -> str:
    given = {name: value for name, value in vars(request).items() if value is not None}
    if request.role == UNDER_TEST:
        del given["role"]
    return to_json(given)


def store_turns(transcript: Sequence[Turn]) -> list[StoredTurn]:
    numbers: dict[str | None, int] = {}
    made = 0
    turns = []
    for turn in transcript:
        if not isinstance(turn.speaker, str) or not isinstance(turn.text, str):
            raise TypeError(f"a Turn's speaker and text must be strings, not {turn!r:.100}")
        calls = []
        for call in turn.tool_calls or ():
            call_id, name, arguments = _parts(call)
            numbers[call_id] = made
            calls.append({"number": made, "name": name, "arguments": arguments})
            made += 1
        answers = numbers.get(turn.tool_call_id) if turn.tool_call_id else None
        listed = to_json(calls) if calls else None
        turns.append(StoredTurn(storable(turn.speaker), storable(turn.text), listed, answers))
    return turns


def _parts(call: ToolCall | Message) -> tuple[str | None, str, Json]:
    if isinstance(call, ToolCall):
        return call.id, call.name, call.error or call.arguments
    function = call.get("function", call)
    return call.get("id"), function["name"], function.get("arguments")
