"""From the rows of a prompts file to cases, or a message with the line that is wrong."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from workers.bench import Case, Json, Message, Scalar
from workers.columns import check_column_names
from workers.records import to_json

from .rows import KNOWN, BadLine, Row, read_rows

Dials = dict[str, Mapping[str, Scalar]]
"""The level that each text stands for, by column."""

FACTS = ("has_expected", "cut_short")
NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
"""With no leading zero, as 007 is a code."""


def read_cases(path: Path, encoding: str) -> list[Case]:
    try:
        return _cases(list(read_rows(_decoded(path, encoding), path.suffix)))
    except BadLine as error:
        raise ValueError(f"{path}, {error}") from None


def _decoded(path: Path, encoding: str) -> str:
    with suppress(UnicodeError):
        # NULs are what UTF-16 leaves when it is read as UTF-8.
        if "\0" not in (text := path.read_bytes().decode(encoding)):
            return text
    raise ValueError(
        f"{path} is not {encoding.upper()} text, or holds a NUL. Save it as UTF-8, or set "
        'params.encoding to what it is, such as "cp1252" or "utf-16".'
    )


def _cases(rows: list[tuple[int, Row]]) -> list[Case]:
    has_ids = any(_text(row.get("id")) for _, row in rows)
    dials = _dials([row for _, row in rows])
    lines: dict[str, int] = {}
    cases = []
    for position, (line, row) in enumerate(rows, start=1):
        try:
            case = _case(row, _text(row.get("id")) if has_ids else str(position), dials)
        except (ValueError, RecursionError) as error:
            raise BadLine(line, str(error)) from None
        if (first := lines.setdefault(case.id, line)) != line:
            raise BadLine(line, f"the id {case.id!r} is also on line {first}. Give each its own.")
        cases.append(case)
    return cases


def _case(row: Row, case_id: str, dials: Dials) -> Case:
    data: dict[str, Json] = {"messages": _messages(row)}
    if not case_id:
        raise ValueError("this row has no id, though others do. Give it one.")
    if expected := _text(row.get("expected")):
        data["expected"] = expected
    setting = {name: levels.get(_text(row.get(name))) for name, levels in dials.items()}
    try:
        check_column_names((*dials, *FACTS))
    except ValueError as error:
        raise ValueError(f"{error} in the header.") from None
    return Case(case_id, _text(row.get("unit")), setting, data)


def _messages(row: Row) -> list[Message]:
    prompt, messages = _verbatim(row.get("prompt")), row.get("messages")
    if bool(prompt.strip()) == bool(messages):
        raise ValueError(
            "this row has both a prompt and messages. Keep one."
            if messages
            else "this row has no prompt. Give it one, or remove the row."
        )
    system = _verbatim(row.get("system"))
    opening = [{"role": "system", "content": system}] if system.strip() else []
    if not messages:
        return [*opening, {"role": "user", "content": prompt}]
    with suppress(ValueError):
        listed = json.loads(messages) if isinstance(messages, str) else messages
        if listed and isinstance(listed, list) and all(map(_is_message, listed)):
            return [*opening, *listed]
    raise ValueError('messages must be JSON like [{"role": "user", "content": "Hello"}].')


def _is_message(message: Json) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str) and len(message) > 1


def _verbatim(value: Json) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def _text(value: Json) -> str:
    return _verbatim(value).strip()


def _dials(rows: list[Row]) -> Dials:
    names = sorted({name for row in rows for name in row} - KNOWN)
    return {name: _levels({_text(row.get(name)) for row in rows} - {""}) for name in names}


def _levels(texts: set[str]) -> Mapping[str, Scalar]:
    """A table's cells are all text, so a column is typed by how all of its values are written."""
    if all(text.lower() in ("true", "false") for text in texts):
        return {text: text.lower() == "true" for text in texts}
    if all(map(NUMBER.fullmatch, texts)):
        numbers = {text: float(text) for text in texts}
        if len(set(numbers.values())) == len(texts):  # 1.1 and 1.10 are versions
            return {text: int(n) if n.is_integer() else n for text, n in numbers.items()}
    return {text: text for text in texts}
