"""The markup for reasoning and tool calls that a server leaves in a reply's text."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

_OPENER = r"<think>|<\|channel>thought|\[THINK\]"
_CLOSER = r"</think>|<channel\|>|\[/THINK\]"
_LEADING_BLOCK = re.compile(rf"\s*(?:{_OPENER})(.*?)(?:{_CLOSER}|\Z)\s*", re.DOTALL)
_FIRST_CLOSER = re.compile(rf"(?P<tag>{_CLOSER})\s*")
_CODE = r"^ *(?P<fence>```|~~~).*?(?:^ *(?P=fence)|\Z)|^(?:    |\t)[^\n]*|`[^`\n]+`"
# A model ends its reasoning at the start of a line, after a sentence or hard against a word.
# Text about the tag sets it off with spaces or quotes.
_AFTER_REASONING = r"(?:^|(?<=[\w.!?)])|(?<=[.!?] ))"
_LONE_CLOSER = re.compile(
    rf"{_CODE}|(?P<opened>(?:{_OPENER})(?! ))"
    rf"|(?P<tag>{_AFTER_REASONING}(?:{_CLOSER})(?![.,;:)'`\\])|(?<! )(?:{_CLOSER})(?=\n\n))\s*",
    re.DOTALL | re.MULTILINE,
)
_CALL_TAG = r"(?:<tool_call>|<\|tool_call\|?>|\[TOOL_CALLS\])(?=\s*[{\[<]|\w|\s*\Z)"
_GEMMA_CALL = r"\Acall:[\w.-]+\{"  # what is left when its special tokens are stripped
_CALL_OPENER = re.compile(rf"{_CODE}|(?P<tag>{_CALL_TAG}|{_GEMMA_CALL})", re.DOTALL | re.MULTILINE)


class Split(NamedTuple):
    answer: str
    markup: str
    """The reasoning, or the tool call."""


def leading_reasoning(text: str) -> Split | None:
    """Split off a block of reasoning that opens the text. One that never closes is all of it."""
    block = _LEADING_BLOCK.match(text)
    return Split(text[block.end() :], block[1]) if block else None


def unopened_reasoning(text: str, *, expected: bool = False) -> Split | None:
    """Split off reasoning that only closes, as its opening tag was in the chat template.

    Unless that is `expected`, a tag that the text seems only to mention is passed over.
    """
    if not (first := _FIRST_CLOSER.search(text)) or _is_json(text):
        return None
    if expected:
        return Split(text[first.end() :], text[: first.start()])
    for found in _LONE_CLOSER.finditer(text):
        if found["opened"] or found[0] == text:
            break
        if found["tag"]:
            return Split(text[found.end() :], text[: found.start()])
    return None


def unparsed_call(text: str) -> Split | None:
    """Split off a tool call that the server could not parse, and so passed on as text."""
    found = next((found for found in _CALL_OPENER.finditer(text) if found["tag"]), None)
    return Split(text[: found.start()].rstrip(), text[found.start() :]) if found else None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
