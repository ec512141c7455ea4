"""The real servers that every case is run on, and what each can do."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.front_ends import LITELLM_KEY, litellm_proxy, vllm_front
from tests.support.llama import llama_server
from tests.support.ollama import ollama_server

CONTEXT = 512


@dataclass(frozen=True)
class Server:
    kind: str
    model: str
    start: Callable
    """Takes the model, and is a context manager that gives the URL."""
    reports: tuple[str, ...]
    """The facts of its identity that come from the server."""
    say: Callable | None = None
    """Takes a text, and gives the `extra_body` that makes the model write just that."""
    takes_tool_options: bool = True
    """Whether it can be made to call a tool, and to call only one."""
    secrets: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"{self.kind}-{self.model}"

    @property
    def calls_tools(self):
        return self.model == "granite"

    @property
    def in_ci(self):
        return self.model == "smollm2"


@contextlib.contextmanager
def llamacpp(model):
    # It then caches the last prompt alone, so that no case depends on those before it.
    with llama_server("--cache-ram", 0, model=model, context=CONTEXT) as server:
        yield server.root


@contextlib.contextmanager
def ollama(model):
    with ollama_server() as server:
        server.create(model, model, num_ctx=CONTEXT)
        yield server.url


@contextlib.contextmanager
def litellm(model):
    with llamacpp(model) as backend:
        params = {"model": f"openai/{model}", "api_base": f"{backend}/v1", "api_key": "none"}
        broken = {"model": "openai/broken", "mock_response": "litellm.InternalServerError"}
        models = {model: params, "broken": params | broken}
        with litellm_proxy(models, fallbacks=[{"broken": [model]}]) as url:
            yield url


@contextlib.contextmanager
def vllm(model):
    parsers = ("--reasoning-parser", "qwen3", "--tool-call-parser", "hermes")
    with (
        llamacpp(model) as backend,
        vllm_front(
            backend, model, "--max-model-len", CONTEXT, "--enable-auto-tool-choice", *parsers
        ) as url,
    ):
        yield url


def by_grammar(text):
    return {"grammar": f"root ::= {json.dumps(text)}"}


def by_stand_in(text):
    return {"vllm_xargs": {"say": text}}


ALL_FACTS = ("model", "root", "version", "context")
SERVERS = [
    Server("llamacpp", "smollm2", llamacpp, ALL_FACTS, by_grammar),
    Server("ollama", "smollm2", ollama, ("model", "root", "version"), takes_tool_options=False),
    Server("llamacpp", "granite", llamacpp, ALL_FACTS, by_grammar),
    Server("ollama", "granite", ollama, ("model", "root", "version"), takes_tool_options=False),
    Server("litellm", "granite", litellm, ("model",), by_grammar, secrets={"KEY": LITELLM_KEY}),
    Server("vllm", "granite", vllm, ALL_FACTS, by_stand_in),
]
