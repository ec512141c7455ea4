"""LiteLLM's proxy and vLLM's front end, as scripts/install-conformance leaves them.

Each stands before a llama-server, which runs the model.
"""

import contextlib
import json
import tempfile

from tests.support.programs import PROJECT, require, serving

LITELLM_KEY = "sk-fleet-conformance-3f9a1c7e5b2d4086"


@contextlib.contextmanager
def litellm_proxy(models, **router):
    """Give the proxy's URL. `models` has the `litellm_params` of each name that it serves."""
    require("install-conformance", "litellm/installed.txt")
    settings = {
        "model_list": [{"model_name": name, "litellm_params": p} for name, p in models.items()],
        "router_settings": {"num_retries": 0} | router,
    }
    environment = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": LITELLM_KEY}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(settings, file)
        file.flush()
        with serving(
            *("litellm/bin/litellm", "--config", file.name, "--host", "127.0.0.1", "--port", 0),
            ready="/health/liveliness",
            environment=environment,
        ) as root:
            yield root


@contextlib.contextmanager
def vllm_front(llama_url, model, *options):
    """Give the URL of a vLLM that serves a model of .tools/, which the llama-server must have."""
    require("install-conformance", "vllm/installed.txt", f"{model}/tokenizer_config.json")
    environment = {
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        # A forced tool call is then bound by a JSON schema, which llama-server can enforce.
        "VLLM_ENFORCE_STRICT_TOOL_CALLING": "0",
    }
    with serving(
        *("vllm/bin/python", PROJECT / "scripts" / "vllm_front.py", "--tokens-from", llama_url),
        *("--model", model, "--host", "127.0.0.1", "--port", 0, *options),
        ready="/health",
        environment=environment,
    ) as root:
        yield root
