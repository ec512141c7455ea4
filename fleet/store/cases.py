"""A cell's cases, in the order of its plan, as a compact table."""

from __future__ import annotations

import hashlib
import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleet.errors import Refused
from fleet.store.manifest import CasesRecord
from workers.bench import Case, Json
from workers.columns import ColumnType, check_column_names, column_type, common_type
from workers.records import case_sha256, storable, to_json

SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "unit", "dials", "data", "sha256")])
BATCH = 10_000


def tabulate(cases: Iterable[Case], most_bytes: float = math.inf) -> pa.Table:
    """The cases as a table.

    Raises `ValueError` if one cannot be stored, an id is repeated, or they take too many bytes.
    """
    batches, remaining = [], _rows(cases, most_bytes)
    while rows := list(islice(remaining, BATCH)):
        batches.append(pa.RecordBatch.from_pylist(rows, SCHEMA))
    return pa.Table.from_batches(batches, SCHEMA)


def describe(cases: pa.Table) -> CasesRecord:
    """The manifest's record of these cases: their number, hash and dial types."""
    digest = hashlib.sha256()
    for batch in cases.select(["id", "sha256"]).sort_by("id").to_batches(BATCH):
        for pair in zip(*batch.to_pydict().values(), strict=True):
            digest.update(json.dumps(pair).encode())
    types: dict[str, set[ColumnType]] = {}
    for dials in cases["dials"].unique().to_pylist():
        for name, level in json.loads(str(dials)).items():
            types.setdefault(name, set()).update([] if level is None else [column_type(level)])
    check_column_names(tuple(types))
    # A dial that mixes numbers and words is text.
    dial_types = {name: common_type(kinds) or "VARCHAR" for name, kinds in types.items()}
    return CasesRecord(count=len(cases), sha256=digest.hexdigest(), dials=dial_types)


def unit_starts(cases: pa.Table) -> list[int]:
    """Where each unit begins in a plan, which holds them whole."""
    units = cases["unit"]
    differs = pc.not_equal(units[1:], units[:-1]).to_numpy(zero_copy_only=False)
    return [0, *(differs.nonzero()[0] + 1).tolist()]


def spread(cases: pa.Table, size: int) -> pa.Table:
    """Each unit in turn gives the case whose setting of the dials has been drawn least.

    `cases` is a plan, which holds whole units in a seeded order. Ties go by a case's hash, so the
    choice hangs on the cases alone, and a smaller slice is the start of a larger one.
    """
    if size < 1:
        raise Refused(f"The size must be at least 1, not {size}.")
    borders = [*unit_starts(cases), len(cases)]
    turns = deque(
        start + pc.sort_indices(cases["sha256"][start:stop]).to_numpy().astype(np.int64)
        for start, stop in islice(pairwise(borders), size)
    )
    encoded = cases["dials"].combine_chunks().dictionary_encode()
    settings, drawn = encoded.indices.to_numpy(), np.zeros(len(encoded.dictionary), np.int64)
    chosen: list[int] = []
    while turns and len(chosen) < size:
        left = turns.popleft()
        place = int(drawn[settings[left]].argmin())
        chosen.append(left[place])
        drawn[settings[left[place]]] += 1
        if len(left) > 1:
            turns.append(np.delete(left, place))
    return cases.take(pa.array(chosen, pa.int64()))


def ids(cases: pa.Table) -> list[str]:
    return list(map(str, cases["id"].to_pylist()))


def among(cases: pa.Table, wanted: set[str]) -> pa.Table:
    return cases.filter(pc.field("id").isin(pa.array(list(wanted), pa.string())))


def limited(cases: pa.Table, limit: int | None, *, pilot: bool) -> pa.Table:
    """The cases of a run with this limit, in the order of the plan."""
    if pilot and limit:
        return among(cases, set(ids(spread(cases, limit))))
    return cases.slice(0, limit)


def as_case(row: dict[str, Any], decode: Callable[[str], Json] = json.loads) -> Case:
    return Case(row["id"], row["unit"], decode(row["dials"]), decode(row["data"]))


def _rows(cases: Iterable[Case], most_bytes: float) -> Iterator[dict[str, str]]:
    seen, size = set[str](), 0
    decode = lru_cache(maxsize=256)(json.loads)  # neighbours have their dials or data in common
    for row in (_row(case, decode) for case in cases):
        if row["id"] in seen:
            raise ValueError(f"two cases have the id {row['id']!r}; each needs its own")
        seen.add(row["id"])
        size += len(f"{row['id']}{row['dials']}{row['data']}".encode())
        if size > most_bytes:
            raise ValueError(
                f"its cases are past the limit of {most_bytes:,} bytes. "
                "See that cases() ends, or split the cell."
            )
        yield row


def _row(case: Case, decode: Callable[[str], Json]) -> dict[str, str]:
    if not isinstance(case, Case):
        raise ValueError(f"cases() must yield Case objects, not {type(case).__name__}")
    for name, text in (("id", case.id), ("unit", case.unit)):
        if not isinstance(text, str) or not text or storable(text) != text:
            raise ValueError(f"a case's {name} must be plain text, not {text!r:.60}")
    try:
        row = {"id": case.id, "unit": case.unit, "data": to_json(case.data)}
        row["dials"] = to_json(dict(case.dials))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the dials and data of case {case.id!r} must be JSON: {error}") from None
    # Hashed as a node will see it, after the round trip through JSON.
    return row | {"sha256": case_sha256(as_case(row, decode))}
