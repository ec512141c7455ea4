"""What a stand-in answers."""

from __future__ import annotations

from dataclasses import replace

from workers.bench import Bench, Reply, Request
from workers.judges import is_judges, stand_in_judgement
from workers.providers.chat_format import assistant_message
from workers.records import request_json, sha256


def stand_in(bench: Bench, request: Request) -> Reply:
    """The bench's own rule, else a line that depends on the request alone."""
    answer = stand_in_judgement(request) if is_judges(request) else bench.standin(request)
    if answer is None:
        answer = f"No model answered ({sha256(request_json(request))[:8]})."
    return as_reply(answer)


def as_reply(answer: str | Reply) -> Reply:
    """Fill in what a rule may leave out."""
    if isinstance(answer, str):
        return Reply(answer, message=assistant_message(answer, ()))
    return replace(
        answer, message=answer.message or assistant_message(answer.text, answer.tool_calls)
    )
