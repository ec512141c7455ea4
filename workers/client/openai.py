"""OpenAI's chat completions, as vLLM, llama.cpp, Ollama, LiteLLM and others speak them."""

from __future__ import annotations

import re

from workers.bench import Json, Message, Reply, Request
from workers.client import kinds
from workers.client.dialect import Body, Dialect, count, table, tables
from workers.usage import Tokens

# A server with no reasoning parser leaves the model's thoughts at the start of the text.
_THOUGHTS = re.compile(
    r"\s*(?:<think>|<\|channel>thought)(.*?)(?:</think>|<channel\|>|\Z)\s*", re.DOTALL
)


class ChatDialect(Dialect):
    route = "/chat/completions"

    def translate(self, request: Request) -> Body:
        venue = self.venue
        body: Body = {"messages": [self._outgoing(message) for message in request.messages]}
        if request.tools:
            body["tools"] = request.tools
        if request.schema is not None:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if venue.kind == "llamacpp" and venue.prompt_cache is not None:
            body["cache_prompt"] = venue.prompt_cache
        elif venue.prompt_cache and kinds.is_claude(venue):
            body["cache_control_injection_points"] = [
                {"location": "message", "role": "system"},
                {"location": "message", "index": -1},
            ]
        return body

    def _outgoing(self, message: Message) -> Message:
        if not isinstance(message, dict):
            raise TypeError(f"each message must be a dict, not {type(message).__name__}")
        if self.venue.kind == "litellm":
            # It would put a sentence of its own in place of empty text beside a tool call.
            blank = message.get("tool_calls") and not message.get("content")
            return message | {"content": None} if blank else message
        if "thinking_blocks" in message:
            return {key: value for key, value in message.items() if key != "thinking_blocks"}
        return message

    def reply(self, body: Body) -> tuple[Reply, bool] | None:
        choice = next(iter(tables(body.get("choices"))), {})
        message, finish = choice.get("message"), choice.get("finish_reason")
        if not isinstance(message, dict) or choice.get("error") or finish in ("error", "abort"):
            return None
        text = _text(message.get("content") or message.get("refusal"))
        if text is None:
            return None
        details = table(table(body.get("usage")).get("completion_tokens_details"))
        reasoning = _text(message.get("reasoning") or message.get("reasoning_content")) or ""
        if inline := _THOUGHTS.match(text):
            text, reasoning = text[inline.end() :], reasoning + inline[1]
        calls = []
        for position, call in enumerate(tables(message.get("tool_calls"))):
            function = table(call.get("function"))
            name, arguments = function.get("name"), function.get("arguments")
            calls.append(self.tool_call(position, call.get("id"), name, arguments))
        thinking = tables(message.get("thinking_blocks"))
        thought = bool(reasoning.strip() or thinking or count(details.get("reasoning_tokens")))
        return self.assemble(text, calls, thinking, cut_short=finish == "length"), thought

    def tokens(self, usage: Body) -> Tokens | None:
        prompt, output = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
        # No prompt is empty: a zero is a proxy's way of saying that it does not know.
        if not prompt or output is None:
            return None
        details = table(usage.get("prompt_tokens_details"))
        read = count(details.get("cached_tokens") or usage.get("cache_read_input_tokens")) or 0
        written = (
            details.get("cache_creation_tokens")
            or details.get("cache_write_tokens")
            or usage.get("cache_creation_input_tokens")
        )
        write = count(written) or 0
        if read + write > prompt:  # this server counts its cache apart from the prompt
            return Tokens(prompt, read, write, output)
        return Tokens(prompt - read - write, read, write, output)


def _text(content: Json) -> str | None:
    """The text of a string, of a list of parts or of nothing; `None` for anything else."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return None
    texts = (part.get("text") for part in tables(content) if part.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))
