"""A real Ollama, as scripts/install-ollama leaves it."""

import contextlib
import hashlib
from dataclasses import dataclass

import httpx

from tests.support.programs import TOOLS, require, serving

PROGRAM = "ollama/bin/ollama"

# Each model's own chat template, in Ollama's language.
TEMPLATES = {
    "smollm2": """\
{{- if not .System }}<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "system" "user" "assistant" }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
""",
    "granite": """\
<|start_of_role|>system<|end_of_role|>
{{- if .System }}{{ .System }}{{ else }}You are a helpful assistant.{{ end }}
{{- if .Tools }} You may call one or more tools to assist with the user query.

You are provided with function signatures within <tools></tools> XML tags:
<tools>
{{- range .Tools }}
{"type": "function", "function": {{ json .Function }}}
{{- end }}
</tools>

For each tool call, return a json object with function name and arguments within \
<tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>
{{- end }}<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if eq .Role "user" "assistant" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|end_of_text|>
{{ end }}
{{- end }}<|start_of_role|>assistant<|end_of_role|>""",
}


@dataclass(frozen=True)
class Ollama:
    url: str

    def create(self, name, weights="smollm2", *, template=None, **parameters):
        """As `ollama create`, from a model of .tools/. An empty `template` leaves it to Ollama."""
        require("install-conformance", file := f"{weights}.gguf")
        content = (TOOLS / file).read_bytes()
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.request(f"/api/blobs/{digest}", content=content)
        model = {
            "model": name,
            "files": {file: digest},
            "template": TEMPLATES[weights] if template is None else template,
            # Threads wait for each other by spinning, which takes minutes on a busy machine.
            "parameters": {"num_thread": 1, "num_ctx": 256} | parameters,
        }
        self.request("/api/create", json=model | {"stream": False})

    def copy(self, source, destination):
        """As `ollama cp`."""
        self.request("/api/copy", json={"source": source, "destination": destination})

    def loaded(self):
        """The names of the models in memory."""
        return [model["name"] for model in self.request("/api/ps", "GET").json()["models"]]

    def request(self, route, method="POST", **body):
        response = httpx.request(method, self.url + route, trust_env=False, timeout=300, **body)
        assert response.is_success, response.text
        return response


@contextlib.contextmanager
def ollama_server():
    """An Ollama with no models. It keeps those that it is given in its own empty home."""
    require("install-ollama", PROGRAM, "smollm2.gguf")
    environment = {"OLLAMA_HOST": "127.0.0.1:0", "OLLAMA_NO_CLOUD": "1", "OLLAMA_KEEP_ALIVE": "-1"}
    with serving(PROGRAM, "serve", ready="/api/version", environment=environment) as root:
        yield Ollama(root)
