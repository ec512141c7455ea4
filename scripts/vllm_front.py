"""Run vLLM's own routes, validation, chat template and parsers with no GPU.

Usage, with the Python of .tools/vllm: vllm_front.py --tokens-from URL [options of `vllm serve`]

The engine is a stand-in, which gets its tokens from a llama-server that has the same model. It
answers a request that has `"vllm_xargs": {"say": TEXT}` with that text.
"""

import httpx
import uvloop
from vllm import AsyncEngineArgs
from vllm.config import VllmConfig
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.entrypoints.launchers.api_server.entry import build_and_serve
from vllm.entrypoints.launchers.launcher import setup_server
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.platforms import current_platform
from vllm.renderers import renderer_from_config
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm.v1.engine.input_processor import InputProcessor

TASKS = ("generate",)


class StandInEngine:
    """As much of vLLM's `EngineClient` as chat completions use."""

    is_running = True
    errored = False

    def __init__(self, config, llama_url):
        self.vllm_config = config
        self.model_config = config.model_config
        self.renderer = renderer_from_config(config)
        self.input_processor = InputProcessor(config, self.renderer)
        self._llama = httpx.AsyncClient(base_url=llama_url, timeout=None, trust_env=False)

    def check_admission(self, *_):
        pass

    async def get_supported_tasks(self):
        return TASKS

    async def is_tracing_enabled(self):
        return False

    async def check_health(self):
        pass

    async def do_log_stats(self):
        pass

    async def generate(self, prompt, params, request_id, **_):
        request = self.input_processor.process_inputs(request_id, prompt, params, TASKS)
        tokenizer, prompt_ids = self.renderer.tokenizer, list(request.prompt_token_ids)
        detokenizer = IncrementalDetokenizer.from_new_request(tokenizer, request)
        finish = "length"
        for token in (await self._tokens(prompt_ids, params))[: params.max_tokens]:
            ended = token == tokenizer.eos_token_id
            if detokenizer.update([token], ended) or ended:
                finish = "stop"
                break
        text = detokenizer.get_next_output_text(finished=True, delta=False)
        output = CompletionOutput(
            0, text, detokenizer.output_token_ids, None, None, finish_reason=finish
        )
        yield RequestOutput(request_id, None, prompt_ids, None, [output], finished=True)

    async def _tokens(self, prompt_ids, params):
        tokenizer = self.renderer.tokenizer
        if said := (params.extra_args or {}).get("say"):
            return [*tokenizer.encode(said, add_special_tokens=False), tokenizer.eos_token_id]
        keys = ("temperature", "top_k", "top_p", "min_p", "max_tokens")
        body = {key: getattr(params, key) for key in keys}
        body |= {"prompt": prompt_ids, "return_tokens": True}
        if params.seed is not None:
            body["seed"] = params.seed
        if structure := params.structured_outputs:
            body["json_schema"] = {"type": "object"} if structure.json_object else structure.json
        response = await self._llama.post("/completion", json=body)
        return response.raise_for_status().json()["tokens"]


async def main():
    parser = make_arg_parser(FlexibleArgumentParser())
    parser.add_argument("--tokens-from", required=True)
    options = parser.parse_args()
    address, socket = setup_server(options, reuse_port=False)
    # This would prepare the real engine, whose packages are not installed.
    type(current_platform).check_and_update_config = classmethod(lambda *_: None)
    engine = AsyncEngineArgs.from_cli_args(options)
    config = VllmConfig(
        model_config=engine.create_model_config(),
        structured_outputs_config=engine.create_structured_outputs_config(),
    )
    stand_in = StandInEngine(config, options.tokens_from)
    await (await build_and_serve(stand_in, address, socket, options))


if __name__ == "__main__":
    uvloop.run(main())
