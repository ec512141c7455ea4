"""A bench for a user with no code: one conversation for each row of a file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, field_validator

from workers.bench import Bench, Case, Model, Rate, Result, Turn
from workers.records import to_json

from .cases import read_cases

LETTER_OR_DIGIT = "[0-9a-z\u00c0-\u052f]"  # Latin, Greek and Cyrillic: scripts that space words
CONTEXT = 8
"""The characters on each side of a match that show whether it is part of something longer."""

_MINUS = re.compile("[\u2010-\u2013\u2212]")
_JOINT = "[.,:/^\u2044]"
_NUMBER = re.compile(r"[-.$€£]*\d")
_NUMBER_BEFORE = re.compile(
    rf"(?:\d{_JOINT}?|\de-|(?<![\w.)])\.|(?<!{LETTER_OR_DIGIT})-[$€£*]*)$"  # 3/4, 1e-4, .4, -$4
)
_NUMBER_AFTER = re.compile(rf"{_JOINT}\d")

NOT_JUDGED = (
    "No row has a value in a column named `expected`, so no reply is judged right or wrong."
)
ANSWERED = {"answered": Rate("outcome <> 'empty'"), "cut_short": Rate("cut_short")}
MATCHED = {
    "exact": Rate("outcome = 'exact'", of="has_expected"),
    "contained": Rate("outcome IN ('exact', 'contained')", of="has_expected"),
}


class PromptsParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    file: Path
    """A CSV, TSV or JSON Lines file with a `prompt` or `messages` column."""
    encoding: str = "utf-8"
    """The file's encoding, by any name that Python knows."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError('is not an encoding. Try "utf-8", "cp1252" or "utf-16"') from None
        return encoding


class Prompts(Bench):
    Params = PromptsParams
    params: PromptsParams

    @cached_property
    def _cases(self) -> list[Case]:
        return read_cases(self.params.file, self.params.encoding)

    @property
    def measures(self) -> Mapping[str, Rate]:  # type: ignore[override]
        scored = any("expected" in case.data for case in self._cases)
        return MATCHED | ANSWERED if scored else ANSWERED

    @property
    def note(self) -> str | None:  # type: ignore[override]
        return None if "exact" in self.measures else NOT_JUDGED

    def cases(self) -> Iterator[Case]:
        return iter(self._cases)

    async def play(self, case: Case, model: Model) -> Result:
        messages, expected = case.data["messages"], case.data.get("expected")
        reply = await model.chat(messages)
        asked = [Turn(message["role"], _text(message.get("content"))) for message in messages]
        return Result(
            [*asked, Turn("assistant", reply.text)],
            outcome=judge(reply.text, expected),
            facts={"has_expected": expected is not None, "cut_short": reply.cut_short},
            reason=None if expected is None else f"Expected: {expected}",
        )


def judge(reply: str, expected: str | None) -> str:
    """Letter case and spacing aside. A part of a longer word or number is not contained."""
    reply = _plain(reply)
    if not reply:
        return "empty"
    if expected is None:
        return "answered"
    expected = _plain(expected)
    if reply == expected:
        return "exact"
    starts = (found.start() for found in re.finditer(f"(?={re.escape(expected)})", reply))
    return "contained" if any(_stands_alone(expected, reply, at) for at in starts) else "wrong"


def _stands_alone(expected: str, reply: str, start: int) -> bool:
    end = start + len(expected)
    before, after = reply[max(0, start - CONTEXT) : start], reply[end : end + CONTEXT]
    in_word = any(
        re.fullmatch(f"{LETTER_OR_DIGIT}{{2}}", edge)
        for edge in (before[-1:] + expected[0], expected[-1] + after[:1])
    )
    in_number = (_NUMBER.match(expected) and _NUMBER_BEFORE.search(before)) or (
        expected[-1].isdigit() and _NUMBER_AFTER.match(after)
    )
    return not (in_word or in_number)


def _plain(text: str) -> str:
    return " ".join(_MINUS.sub("-", text.casefold()).split())


def _text(content: object) -> str:
    return content if isinstance(content, str) else to_json(content)
