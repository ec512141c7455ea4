"""A real llama-server, as scripts/install-llama leaves it."""

import contextlib
from dataclasses import dataclass

import httpx

from tests.support.programs import require, serving

PROGRAM = "llama/bin/llama-server"


@dataclass(frozen=True)
class LlamaServer:
    root: str
    model: str

    @property
    def url(self):
        return f"{self.root}/v1"

    @property
    def input_tokens(self):
        """Prompt tokens evaluated. Those read from the prompt cache are not among them."""
        return self.counter("prompt_tokens_total")

    @property
    def output_tokens(self):
        return self.counter("tokens_predicted_total")

    def counter(self, name):
        lines = httpx.get(f"{self.root}/metrics", trust_env=False, timeout=60).text.splitlines()
        values = dict(line.split() for line in lines if not line.startswith("#"))
        return int(float(values[f"llamacpp:{name}"]))


@contextlib.contextmanager
def llama_server(*extra_args, model="smollm2", slots=1, context=2048):
    """Serve a model of .tools/ under its name, with `context` tokens for each slot."""
    require("install-llama", PROGRAM, "smollm2.gguf")
    require("install-conformance", f"{model}.gguf")
    with serving(
        *(PROGRAM, "--model", f"{model}.gguf", "--alias", model, "--offline", "--metrics"),
        *("--host", "127.0.0.1", "--port", 0, "--threads", 1),
        *("--parallel", slots, "--ctx-size", slots * context, *extra_args),
        ready="/health",
    ) as root:
        yield LlamaServer(root, model)
