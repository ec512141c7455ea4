"""Cells and parity on a real Ollama."""

import re
import subprocess
import sys

import pytest

from tests.support.lab import PROJECT
from tests.support.llama import llama_server
from tests.support.ollama import ollama_server

pytestmark = pytest.mark.slow

ASKING = """
import asyncio
from pathlib import Path

from fleet import Bench, Case, Result, Turn

class Asking(Bench):
    begun = 0

    def cases(self):
        return [Case(f"p{n}", data=prompt) for n, prompt in enumerate(self.params["prompts"])]

    async def play(self, case, model):
        self.begun += 1
        held = "gate" in self.params and self.begun > 2
        while held and not Path(self.params["gate"]).exists():
            await asyncio.sleep(0.05)
        reply = await model.chat([{"role": "user", "content": case.data}])
        return Result([Turn("user", case.data), Turn("assistant", reply.text)], "answered")
"""
STORIES = [f"Tell a story about {topic}." for topic in ("rain", "bread", "snow", "milk")]
"""Each is as many tokens as the others."""


@pytest.fixture
def ollama():
    with ollama_server() as server:
        yield server


def add_venue(lab, name, ollama, served_as="smollm2"):
    settings = {"kind": "ollama", "model": "smollm2", "served_as": served_as, "concurrency": 1}
    lab.venue(name, url=ollama.url, **settings)


def asking(lab, prompts, max_tokens=2, **params):
    """A cell that asks each prompt. With a `gate`, all but two wait until that file exists."""
    (lab.folder / "asking.py").write_text(ASKING)
    model = {"name": "smollm2", "temperature": 0.0, "max_tokens": max_tokens}
    return lab.cell(bench="asking.py:Asking", model=model, prompts=prompts, **params)


def test_the_readmes_commands_give_a_table_from_a_model_that_is_not_loaded(lab, ollama):
    ollama.create("smollm2", stop=[" "])  # one word is enough, and saves a minute
    blocks = re.findall(r"```\w*\n(.*?)```", (PROJECT / "README.md").read_text("utf-8"), re.DOTALL)
    commands = next(block for block in blocks if "fleet init" in block)
    commands, replaced = re.subn(r"http://127\.0\.0\.1:11434", ollama.url, commands)
    (lab.folder / ".venv").symlink_to(sys.prefix)
    assert replaced
    assert not ollama.loaded()

    ran = subprocess.run(["bash", "-ec", commands], capture_output=True, text=True, check=False)

    assert ran.returncode == 0, ran.stderr
    assert 'kind = "ollama"' in (lab.folder / "my-lab" / "venues.toml").read_text()
    table = lab.table("--results", "my-lab/results", "table", "quiz")
    assert table["scored"] == table["planned"] == 40
    assert table["usage"]["output_tokens"] >= 40


def test_a_prompt_over_the_context_is_rejected_and_the_rest_are_scored(lab, ollama):
    ollama.create("smollm2", num_ctx=256)
    add_venue(lab, "local", ollama)

    lab.fleet("submit", asking(lab, [STORIES[0], "Go" + " on" * 256]))

    short, long = lab.sql("SELECT status, cause FROM conversations ORDER BY case_id")
    assert (short["status"], long["status"]) == ("scored", "rejected")
    assert "does not fit the context" in long["cause"]


def test_a_model_that_is_swapped_in_the_middle_of_a_run_is_kept_out_of_the_table(lab, ollama):
    ollama.create("smollm2")
    ollama.copy("smollm2", "first")
    ollama.create("other", template="{{ .Prompt }}")  # known by its shorter prompts
    add_venue(lab, "local", ollama)
    gate = lab.folder / "gate"
    submit = lab.spawn("submit", asking(lab, STORIES, gate=str(gate)))
    lab.progress(committed=2)

    ollama.copy("other", "smollm2")
    gate.touch()

    said = submit.communicate()[1]
    assert submit.returncode == 3, said
    assert "local is out" in said
    assert lab.table("table", "cell")["scored"] == 2

    ollama.copy("first", "smollm2")
    assert lab.table("resume", "cell")["scored"] == 4
    assert len(lab.sql("SELECT DISTINCT input_tokens FROM conversations")) == 1


def test_parity_with_llama_server_blames_the_template_only_where_it_differs(lab, ollama):
    llama = lab.enter_context(llama_server(context=256))
    settings = {"kind": "llamacpp", "model": llama.model, "prompt_cache": False}
    lab.venue("llama", url=llama.url, concurrency=1, **settings)
    ollama.create("smollm2")
    ollama.create("other", template="{{ .Prompt }}")
    add_venue(lab, "same", ollama)
    add_venue(lab, "other", ollama, served_as="other")

    found = lab.json("parity", asking(lab, STORIES[:2], max_tokens=4), expect=1)

    # Whether `same` matches in every word depends on the processor.
    same, other = found["venues"]["same"], found["venues"]["other"]
    assert (same["of"], other["of"], other["identical"]) == (2, 2, 0)
    assert all(cause.startswith("Server:") for cause in same["causes"])
    assert "template" in other["causes"][0].lower()
