"""The Parquet form of a batch of played conversations.

Columns may be added, to conversations or calls, within a format: one that a file lacks is null.
"""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
import pyarrow.parquet as pq

from workers.bench import UNDER_TEST, Reply, ToolCall
from workers.columns import ColumnType, column_type
from workers.pieces import Pieces
from workers.records import (
    Call,
    Completion,
    Conversation,
    case_sha256,
    storable,
    to_json,
    transcript_sha256,
    turn_values,
)
from workers.usage import Tokens

COMPRESSION: Final = "zstd"
STAMP_KEY = b"fleet.stamp"
"""In the file's metadata: the stamp of the results folder that it was played for."""
FACTS_KEY = b"fleet.facts"
"""In the file's metadata: JSON that lists the types which each fact has in this file."""

FactTypes = dict[str, set[ColumnType]]


def _fields(**types: Any) -> list[pa.Field[Any]]:
    return [pa.field(name, kind) for name, kind in types.items()]


_TURN = _fields(speaker=pa.string(), text=pa.string(), tool_calls=pa.string(), answers=pa.int32())
_CALL = _fields(
    # Either the whole request, or its pieces as positions in the conversation's `pieces`.
    request=pa.string(),
    text=pa.string(),
    reply=pa.string(),
    cut_short=pa.bool_(),
    thought=pa.bool_(),
    reused=pa.bool_(),
    attempts=pa.int32(),
    seconds=pa.float64(),
    uncached_tokens=pa.int64(),
    cache_read_tokens=pa.int64(),
    cache_write_tokens=pa.int64(),
    output_tokens=pa.int64(),
    pieces=pa.list_(pa.int32()),
    stop_reason=pa.string(),
    model=pa.string(),
    reasoning=pa.string(),
    source=pa.string(),
    unanswered=pa.int32(),
    # Both are null for the model under test, whose venue is its conversation's.
    role=pa.string(),
    venue=pa.string(),
    cost_usd=pa.float64(),
)
SCHEMA = pa.schema(
    _fields(
        case_id=pa.string(),
        trial=pa.int32(),
        generation=pa.int32(),
        unit=pa.string(),
        dials=pa.string(),
        case_sha256=pa.string(),
        venue=pa.string(),
        status=pa.string(),
        cause=pa.string(),
        raised=pa.bool_(),
        outcome=pa.string(),
        reason=pa.string(),
        facts=pa.string(),
        record=pa.string(),
        transcript_sha256=pa.string(),
        started_at=pa.float64(),
        seconds=pa.float64(),
        # Sums over `calls`, so that a table need not read the nested columns.
        call_count=pa.int32(),
        reused_count=pa.int32(),
        input_tokens=pa.int64(),
        output_tokens=pa.int64(),
        turns=pa.list_(pa.struct(_TURN)),
        calls=pa.list_(pa.struct(_CALL)),
        pieces=pa.list_(pa.string()),
        # The calls that have a `source`: how many, and as JSON how many from each.
        taken_count=pa.int32(),
        sources=pa.string(),
        turn_count=pa.int32(),
        cost_usd=pa.float64(),
        judgements=pa.string(),
    )
)


def parquet(table: pa.Table, **options: Any) -> bytes:
    """Any table as the contents of a Parquet file."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression=COMPRESSION, **options)
    return sink.getvalue().to_pybytes()


def reader(source: bytes | Path) -> pq.ParquetReader:
    """Open a Parquet file or its contents, at less cost than `pq.ParquetFile`."""
    file = pq.ParquetReader()
    file.open(pa.BufferReader(source) if isinstance(source, bytes) else pa.OSFile(str(source), "r"))
    return file


def encode(
    conversations: Sequence[Conversation],
    *,
    venue: str,
    stamp: str,
    generations: Iterable[int] | None = None,
) -> bytes:
    """One shard file. `generations` goes with `conversations`, and defaults to all zero."""
    numbers = [0] * len(conversations) if generations is None else generations
    rows = [_row(c, venue, number) for c, number in zip(conversations, numbers, strict=True)]
    schema = SCHEMA.with_metadata(metadata(stamp, _fact_types(conversations)))
    return parquet(pa.Table.from_pylist(rows, schema), write_statistics=False)


def metadata(stamp: str, fact_types: FactTypes) -> dict[bytes, str]:
    listed = {name: sorted(types) for name, types in fact_types.items()}
    return {STAMP_KEY: stamp, FACTS_KEY: json.dumps(listed)}


def request_of(call: Mapping[str, Any], pieces: Sequence[str] | None) -> str | Pieces:
    """A stored call's request as `Call` holds it. `pieces` are those of its conversation."""
    if pieces and call["pieces"]:
        return tuple(pieces[position] for position in call["pieces"])
    return str(call["request"])


def decode_call(row: Mapping[str, Any], pieces: Sequence[str] | None) -> Call:
    rest = json.loads(row["reply"])
    tool_calls = [ToolCall(**call) for call in rest["tool_calls"]]
    added = {name: row[name] for name in ("stop_reason", "model", "reasoning") if row.get(name)}
    reply = Reply(row["text"], tool_calls, rest["message"], row["cut_short"], **added)
    how = {name: row[name] for name in ("thought", "reused", "seconds", "attempts")}
    how |= {name: row.get(name) for name in ("source", "venue", "cost_usd")}
    completion = Completion(reply, tokens_of(row), **how)
    unanswered, role = row.get("unanswered") or 0, row.get("role") or UNDER_TEST
    return Call(request_of(row, pieces), row["reply"], completion, unanswered, role)


def tokens_of(call: Mapping[str, Any]) -> Tokens | None:
    """Of a stored call. `None` where the server gave no count."""
    counts = [call[f"{kind.name}_tokens"] for kind in fields(Tokens)]
    return None if None in counts else Tokens(*counts)


def add_fact_types(known: FactTypes, more: FactTypes) -> None:
    for name, types in more.items():
        known.setdefault(name, set()).update(types)


def fact_types_in(file: pq.ParquetReader) -> FactTypes:
    listed = json.loads((file.metadata.metadata or {})[FACTS_KEY])
    return {name: set(types) for name, types in listed.items()}


def _fact_types(conversations: Iterable[Conversation]) -> FactTypes:
    types: FactTypes = {}
    for conversation in conversations:
        for name, value in conversation.facts.items():
            seen = types.setdefault(name, set())
            if value is not None:
                seen.add(column_type(value))
    return types


def _row(conversation: Conversation, venue: str, generation: int) -> dict[str, Any]:
    case, scored = conversation.case, conversation.status == "scored"
    completions = [call.completion for call in conversation.calls]
    tokens = [completion.tokens for completion in completions if completion.tokens]
    sources = [completion.source for completion in completions if completion.source]
    costs = [each.cost_usd for each in completions if each.cost_usd is not None]
    positions: dict[str, int] = defaultdict(count().__next__)
    calls = [_call(call, positions) for call in conversation.calls]
    return {
        "case_id": case.id,
        "trial": conversation.trial,
        "generation": generation,
        "unit": case.unit,
        "dials": to_json(dict(case.dials)),
        "case_sha256": case_sha256(case),
        "venue": venue,
        "status": conversation.status,
        "cause": conversation.cause,
        "raised": conversation.raised,
        "outcome": conversation.outcome,
        "reason": conversation.reason,
        "facts": to_json(conversation.facts),
        "record": conversation.record,
        "transcript_sha256": transcript_sha256(conversation.turns) if scored else None,
        "started_at": conversation.started_at,
        "seconds": conversation.seconds,
        "call_count": len(completions),
        "reused_count": sum(completion.reused for completion in completions),
        "input_tokens": sum(each.input for each in tokens),
        "output_tokens": sum(each.output for each in tokens),
        "turns": list(map(turn_values, conversation.turns)),
        "calls": calls,
        "pieces": list(positions),
        "taken_count": len(sources),
        "sources": _counted(*sources) if sources else None,
        "turn_count": len(conversation.turns),
        "cost_usd": sum(costs) if len(costs) == len(completions) else None,
        "judgements": to_json(dict(conversation.judgements)) if conversation.judgements else None,
    }


@lru_cache(maxsize=256)
def _counted(*sources: str) -> str:
    return to_json(Counter(sources))


def _call(call: Call, positions: dict[str, int]) -> dict[str, Any]:
    """`positions` numbers the conversation's pieces as they are first looked up."""
    whole = isinstance(call.asked, str)
    completion, reply, tokens = call.completion, call.completion.reply, call.completion.tokens
    return {
        "request": call.asked if whole else None,
        "pieces": None if whole else list(map(positions.__getitem__, call.asked)),
        "text": reply.text,
        "reply": call.reply,
        "stop_reason": reply.stop_reason,
        "model": reply.model and storable(reply.model),
        "reasoning": storable(reply.reasoning),
        "cut_short": reply.cut_short,
        "thought": completion.thought,
        "reused": completion.reused,
        "source": completion.source,
        "unanswered": call.unanswered,
        "role": None if call.role == UNDER_TEST else call.role,
        "venue": completion.venue,
        "cost_usd": completion.cost_usd,
        "attempts": completion.attempts,
        "seconds": completion.seconds,
        "uncached_tokens": tokens and tokens.uncached,
        "cache_read_tokens": tokens and tokens.cache_read,
        "cache_write_tokens": tokens and tokens.cache_write,
        "output_tokens": tokens and tokens.output,
    }
