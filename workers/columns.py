"""Dials and facts become SQL columns beside the built-in ones: their names and types."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from workers.bench import Json

ColumnType = Literal["BOOLEAN", "BIGINT", "DOUBLE", "VARCHAR", "JSON"]

BUILT_IN = frozenset(
    {
        *("cell", "case_id", "trial", "unit", "venue", "status", "cause", "outcome"),
        *("transcript_sha256", "case_sha256", "dials", "facts", "record"),
    }
)


@lru_cache(maxsize=1024)
def check_column_names(names: tuple[str, ...]) -> None:
    """Refuse names that would hide a built-in column, or each other. SQL ignores case."""
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"a dial or fact is named {name!r}. Give it a name")
        if name.lower() in BUILT_IN:
            raise ValueError(
                f"the dial or fact {name!r} is named like a built-in column. Rename it"
            )
        if name.lower() in seen:
            raise ValueError(f"two dials or facts are named {name!r}. Rename one")
        seen.add(name.lower())


def column_type(value: Json) -> ColumnType:
    match value:
        case bool():
            return "BOOLEAN"
        case int():
            return "BIGINT" if -(2**63) <= value < 2**63 else "DOUBLE"
        case float():
            return "DOUBLE"
        case str():
            return "VARCHAR"
    return "JSON"


def common_type(types: set[ColumnType]) -> ColumnType | None:
    """The one type that holds all of these, if there is one. Nulls alone are JSON."""
    if types == {"BIGINT", "DOUBLE"}:
        return "DOUBLE"
    return None if len(types) > 1 else next(iter(types), "JSON")
