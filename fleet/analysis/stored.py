"""Read back the conversations of a cell that count, a shard at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fleet.analysis.rows import Rows
from fleet.analysis.sandbox import Sandbox
from fleet.store.cell import StoredCell
from fleet.store.shards import KEY
from workers.bench import Case
from workers.node.shard import decode_call
from workers.records import Conversation

PLAIN = ("trial", "status", "cause", "raised", "record", "seconds")


def read_rows(cell: StoredCell, columns: Sequence[str] = ()) -> tuple[Rows, list[str]]:
    """The rows that count, and a warning for each damaged shard."""
    with Sandbox() as sandbox:
        rows = Rows.read(cell, sandbox, columns)
    damaged = rows.scan.damaged.items()
    return rows, [f"{path.parent.name}/{path.name} is left out, as {why}." for path, why in damaged]


def conversations(rows: Rows) -> Iterator[tuple[str, Conversation]]:
    """Each conversation with its venue. It has no turns or facts, and its case no dials or data."""
    counted = defaultdict(set)
    for row in rows.counted.to_pylist():
        counted[row["shard"]].add(tuple(row[name] for name in KEY))
    columns = list({*KEY, *PLAIN, "venue", "unit", "calls", "pieces"})
    for number, keys in sorted(counted.items()):
        stored = rows.scan.open(rows.scan.whole[number]).read(columns, use_threads=False)
        wanted = pa.array({case_id for case_id, *_ in keys}, pa.string())
        for row in stored.filter(pc.is_in(stored["case_id"], wanted)).to_pylist():
            if (key := tuple(row[name] for name in KEY)) in keys:
                keys.remove(key)
                yield row["venue"], _conversation(row)


def _conversation(row: dict[str, Any]) -> Conversation:
    plain = {name: row[name] for name in PLAIN}
    calls = [decode_call(call, row.get("pieces")) for call in row["calls"]]
    return Conversation(Case(row["case_id"], row["unit"]), calls=calls, **plain)
