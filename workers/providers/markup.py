"""The markup for reasoning and tool calls that a server leaves in a reply's text."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

_OPENER = r"<think>|<\|channel>thought|\[THINK\]"
_CLOSER = r"</think>|<channel\|>|\[/THINK\]"
_LEADING_BLOCK = re.compile(rf"\s*(?:{_OPENER})(.*?)(?:{_CLOSER}|\Z)\s*", re.DOTALL)
_CODE = r"```.*?```|`[^`\n]+`"
# A model writes these tags hard against its text, or on their own line. A sentence about one sets
# it off with spaces or quotes.
_LONE_CLOSER = re.compile(
    rf"""{_CODE}|(?P<opened>{_OPENER})"""
    rf"""|(?P<tag>(?:{_CLOSER})(?=\n\n)|(?<![ ("'`])(?:{_CLOSER})(?! [a-z]|[.,;:)'`]))\s*""",
    re.DOTALL,
)
_CALL_TAG = r"(?:<tool_call>|<\|tool_call\|?>|\[TOOL_CALLS\])(?=\s*[{\[<]|\w|\s*\Z)"
_GEMMA_CALL = r"\Acall:[\w.-]+\{"  # what is left when its special tokens are stripped
_CALL_OPENER = re.compile(rf"{_CODE}|(?P<tag>{_CALL_TAG}|{_GEMMA_CALL})", re.DOTALL)


class Split(NamedTuple):
    answer: str
    markup: str
    """The reasoning, or the tool call."""


def leading_reasoning(text: str) -> Split | None:
    """Split off a block of reasoning that opens the text. One that never closes is all of it."""
    block = _LEADING_BLOCK.match(text)
    return Split(text[block.end() :], block[1]) if block else None


def unopened_reasoning(text: str) -> Split | None:
    """Split off reasoning that only closes, as its opening tag was in the chat template."""
    if not re.search(_CLOSER, text) or _is_json(text):
        return None
    for found in _LONE_CLOSER.finditer(text):
        if found["opened"]:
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
