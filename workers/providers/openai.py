"""OpenAI's chat completions: any compatible server, and the base of the kinds that speak them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import ClassVar

from workers.bench import Json, Message, Reply, Request, StopReason, ToolCall
from workers.client.errors import AttemptError, Cause, Phrases, VenueOut
from workers.client.retries import PROBE
from workers.providers import markup
from workers.providers.base import (
    Body,
    Provider,
    ReadRoute,
    ServerInfo,
    count,
    string,
    table,
    tables,
)
from workers.providers.chat_format import can_be_strict
from workers.settings import Thinking
from workers.usage import Tokens

NO_THINKING: Body = {"thinking": {"type": "disabled"}}
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")
_STOP_REASONS: Mapping[str, StopReason] = {
    **dict.fromkeys(("length", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal"), "refusal"),
    "function_call_filter": "malformed",
}
_UNFINISHED = ("error", "abort", "aborted", "insufficient_system_resource")
_LOOKS_LIKE_OLLAMA = (
    'It looks like Ollama, which cuts a long prompt without an error unless kind = "ollama".'
)
_GEMMA_UNPARSED = (
    "its replies begin with Gemma's reasoning, and nothing marks where that ends. "
    "vLLM needs --reasoning-parser gemma4"
)


class OpenAICompatible(Provider):
    """A server of which nothing is known but that it speaks OpenAI's API."""

    route = "/chat/completions"
    error_phrases: ClassVar[Phrases] = {
        Cause.FILTERED: (
            r"<(content filter|content policy violation|cyber policy)>",
            r"your prompt was flagged as potentially violating",
            r"request was rejected as a result of (our|the) safety system",
            r"requires moderation.{0,80}input was flagged",  # OpenRouter
            r"> content exists risk",  # DeepSeek
        ),
        Cause.UNPARSED: (r"<(tool use|json validate) failed>",),  # Groq
        Cause.CUT_SHORT: (
            r"could not finish the message because max tokens",
            r"<max completion tokens reached",  # Groq
        ),
        Cause.SETTING: (
            r"tools with reasoning effort are not supported",
            r"response format type is unavailable",  # DeepSeek
        ),
    }
    other_names: ClassVar[Mapping[str, tuple[str, str]]] = {
        "max_tokens": ("max_completion_tokens", r"max_completion_tokens"),
        "seed": ("random_seed", r'random_seed|"body", ?"seed"'),  # Mistral
    }
    lists_every_model: ClassVar[bool] = False
    """A gateway may serve more than it lists under /models."""
    may_ignore_options: ClassVar[bool] = True
    """Any server may be answering, so each reply is held to what its request demanded."""
    _template_opens_reasoning = False
    """The probe has shown that the prompt ends inside the tag for reasoning."""

    def thinking_spellings(self) -> list[Body]:
        thinking = self.model.thinking
        template, effort = template_thinking(thinking), reasoning_effort(thinking)
        if thinking == "off":
            return [template, effort, NO_THINKING, {}]
        return [template | effort, template, effort]

    def translate(self, request: Request) -> Body:
        optional = {
            "tools": request.tools or None,
            "tool_choice": request.tool_choice,
            "parallel_tool_calls": request.parallel_tool_calls,
            "stop": request.stop,
            "response_format": _response_format(request),
        }
        messages = [self.outgoing(_with_known_role(each)) for each in request.messages]
        return {"messages": messages} | {k: v for k, v in optional.items() if v is not None}

    def outgoing(self, message: Message) -> Message:
        """A message of the history, as this kind takes it."""
        if "thinking_blocks" in message:
            return {key: value for key, value in message.items() if key != "thinking_blocks"}
        return message

    def reply(self, body: Body, request: Request) -> tuple[Reply, bool] | None:
        choice = next(iter(tables(body.get("choices"))), {})
        finish = str(choice.get("finish_reason")).partition(":")[0]  # Gemini adds a detail
        stop_reason = _STOP_REASONS.get(finish, "stop")
        message = choice.get("message")
        if message is None and stop_reason != "stop":
            message = {}
        if not isinstance(message, dict) or choice.get("error") or finish in _UNFINISHED:
            return None
        if (text := _text(message.get("content") or message.get("refusal"))) is None:
            return None
        if message.get("refusal"):
            stop_reason = "refusal"
        text, reasoning = self._split(text, _reasoning(message), stop_reason, request)
        # As vLLM does. llama-server lets some models make more than one, whatever it is told.
        most_calls = 1 if request.parallel_tool_calls is False else None
        raw_calls = tables(message.get("tool_calls"))[:most_calls]
        calls = [self._call(position, call) for position, call in enumerate(raw_calls)]
        may_call = request.tools and request.tool_choice != "none"
        if may_call and not calls and (unparsed := markup.unparsed_call(text)):
            text, calls = unparsed.answer, [self.broken_call(unparsed.markup)]
            stop_reason = "malformed" if stop_reason == "stop" else stop_reason
        kept = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
        reply = self.assemble(
            text,
            calls,
            stop_reason,
            reasoning=reasoning,
            model=body.get("model"),
            to_send_back=kept,
        )
        if self.may_ignore_options and (option := _ignored_option(request, reply)):
            raise AttemptError(Cause.SETTING, f"its reply ignores {option}", tokens=None)
        for call, raw in zip(reply.message.get("tool_calls", ()), raw_calls, strict=False):
            if raw.get("extra_content"):  # Gemini's signature of the reasoning behind the call
                call["extra_content"] = self.secrets.clean_json(raw["extra_content"])
        hidden = kept.get("thinking_blocks") or _reasoning_tokens(table(body.get("usage")))
        return reply, bool(reply.reasoning or hidden)

    def tokens(self, usage: Body) -> Tokens | None:
        prompt, output = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
        # No prompt is empty: a zero is a proxy's way of saying that it does not know.
        if not prompt or (output is None and not _uncounted_tokens(usage)):
            return None
        read, write = _cache_tokens(usage)
        uncached = prompt if read + write > prompt else prompt - read - write
        return Tokens(uncached, read, write, (output or 0) + _uncounted_tokens(usage))

    async def describe(self, read: ReadRoute) -> ServerInfo:
        name, listing = self.venue.served_name, await self._listing(read)
        cards = [card for card in tables(listing.get("data")) if string(card.get("id"))]
        exact = [card for card in cards if card["id"] == name]
        card = next(iter(exact or [card for card in cards if name in _other_names(card)]), None)
        if card is None:
            listed = [card["id"] for card in cards]
            # llama-server answers to any name, so its list is believed whatever the venue's kind.
            if cards and (self.lists_every_model or cards[0].get("owned_by") == "llamacpp"):
                raise self.wrong_model(listed)
            return ServerInfo(other_models=listed)
        # Where it goes by this name, the context must hold the prompt and all of `max_tokens`.
        shared, max_tokens = count(card.get("max_model_len")), self.model.max_tokens
        if shared and max_tokens >= shared:
            raise VenueOut(
                f"{self.venue.base_url} has a context of {shared}, so max_tokens = {max_tokens} "
                "leaves no room for a prompt: lower `max_tokens` in [model]"
            )
        lengths = [*map(card.get, _CONTEXT_FIELDS), table(card.get("meta")).get("n_ctx")]
        context = next(filter(None, map(count, lengths)), None)
        root = string(card.get("root"))
        identity = {"model": card["id"], "root": root, "context": context}
        # vLLM lists each of its names for one set of weights, and answers with the first.
        self.aliases = [each["id"] for each in cards if root and each.get("root") == root]
        hidden_ollama = card.get("owned_by") == "library" and not self.lists_every_model
        return ServerInfo(identity, caveats=[_LOOKS_LIKE_OLLAMA] if hidden_ollama else [])

    @property
    def root_url(self) -> str:
        """Where the routes that are not OpenAI's start."""
        return self.venue.base_url.removesuffix("/v1")

    async def _listing(self, read: ReadRoute) -> Body:
        """Some servers, such as mlx_lm, play well though their /models is broken."""
        try:
            return await read(f"{self.venue.base_url}/models")
        except AttemptError as error:
            broken = error.cause in (Cause.DROPPED, Cause.MALFORMED) or error.status == 500
            if not broken or self.lists_every_model or "model" in self.known:
                raise
            return {}

    def _split(
        self, text: str, reasoning: str, stop_reason: StopReason, request: Request
    ) -> tuple[str, str]:
        """The answer and the reasoning, of which a server with no parser leaves some in `text`."""
        if leading := markup.leading_reasoning(text):
            return leading.answer, reasoning + leading.markup
        if reasoning:
            return text, reasoning
        is_probe = request == PROBE
        if is_probe and stop_reason != "length":
            self._template_opens_reasoning = bool(markup.unopened_reasoning(text, expected=True))
        unopened = markup.unopened_reasoning(text, expected=self._template_opens_reasoning)
        if unopened:
            return unopened
        if self._template_opens_reasoning and stop_reason == "length":
            return "", text
        if text.startswith("thought\n") and (is_probe or self._may_think_as_gemma):
            raise AttemptError(Cause.SETTING, _GEMMA_UNPARSED, tokens=None)
        return text, ""

    @property
    def _may_think_as_gemma(self) -> bool:
        names = f"{self.venue.model} {self.venue.served_name} {self.known.get('root')}"
        return self.model.thinking != "off" or "gemma" in names.lower()

    def _call(self, position: int, call: Body) -> ToolCall:
        function = table(call.get("function"))
        name, arguments = function.get("name"), function.get("arguments")
        return self.tool_call(position, call.get("id"), name, arguments)


def template_thinking(thinking: Thinking) -> Body:
    """Thinking as a switch in the model's chat template."""
    return {"chat_template_kwargs": {"enable_thinking": thinking != "off"}}


def reasoning_effort(thinking: Thinking) -> Body:
    """Thinking as OpenAI spells it."""
    return {"reasoning_effort": "none" if thinking == "off" else thinking}


def _with_known_role(message: Json) -> Message:
    """Many chat templates skip a `developer` message, and all that know it take `system` for it."""
    if not isinstance(message, dict):
        raise TypeError(f"each message must be a dict, not {type(message).__name__}")
    return message | {"role": "system"} if message.get("role") == "developer" else message


def _response_format(request: Request) -> Body | None:
    if request.schema is None:
        return None
    if request.json_mode:
        return {"type": "json_object"}
    strict = can_be_strict(request.schema) if request.strict is None else request.strict
    schema = {"name": "reply", "strict": strict, "schema": request.schema}
    return {"type": "json_schema", "json_schema": schema}


def _ignored_option(request: Request, reply: Reply) -> str | None:
    """An option that no server which took it could have given this reply."""
    if reply.stop_reason not in ("stop", "tool_calls"):
        return None
    choice, called = request.tool_choice, {call.name for call in reply.tool_calls}
    if request.chosen_tool and called != {request.chosen_tool}:
        return "`tool_choice`"
    if choice == ("none" if called else "required"):
        return "`tool_choice`"
    if request.json_mode and not called and reply.text.strip() and "{" not in reply.text:
        return "JSON mode"
    return None


def _other_names(card: Body) -> list[Json]:
    """What else a listed model answers to, as Ollama or llama-server may be behind any kind."""
    names = [card["id"].removesuffix(":latest")]
    if card.get("owned_by") == "llamacpp":
        file = PurePosixPath(card["id"])
        aliases = card.get("aliases")
        names += [file.name, file.stem, *(aliases if isinstance(aliases, list) else ())]
    return names


def _text(content: Json) -> str | None:
    """The text of a string, of a list of parts or of nothing; `None` for anything else."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return None
    texts = (part.get("text") for part in tables(content) if part.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))


def _reasoning(message: Message) -> str:
    """The reasoning that a server has set apart, in a field or as parts of the content."""
    if own_field := _text(message.get("reasoning") or message.get("reasoning_content")):
        return own_field
    parts = [*tables(message.get("content")), *tables(message.get("reasoning_details"))]
    return "".join(
        _text(part.get("thinking") or part.get("text") or part.get("summary")) or ""
        for part in parts
        if str(part.get("type")).startswith(("thinking", "reasoning"))
    )


def _cache_tokens(usage: Body) -> tuple[int, int]:
    """Read and written. A server counts them apart from the prompt if they come to more."""
    details = table(usage.get("prompt_tokens_details"))
    read = details.get("cached_tokens") or usage.get("cache_read_input_tokens")
    written = (
        details.get("cache_creation_tokens")
        or details.get("cache_write_tokens")
        or usage.get("cache_creation_input_tokens")
    )
    return count(read) or 0, count(written) or 0


def _uncounted_tokens(usage: Body) -> int:
    """Reasoning that shows only in the total, as at xAI and Gemini. It is billed as output."""
    prompt, output, total = (
        count(usage.get(f"{name}_tokens")) or 0 for name in ("prompt", "completion", "total")
    )
    cached = sum(_cache_tokens(usage))
    return max(total - output - prompt - (cached if cached > prompt else 0), 0) if prompt else 0


def _reasoning_tokens(usage: Body) -> int:
    details = table(usage.get("completion_tokens_details"))
    uncounted = _uncounted_tokens(usage) if "completion_tokens" in usage else 0
    return count(details.get("reasoning_tokens")) or uncounted
