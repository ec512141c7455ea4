import datetime
import subprocess
import sys

import pytest

from workers.providers.validate import sampling_warning, validate
from workers.settings import ModelSettings, Venue

HAIKU = {"kind": "anthropic", "served_as": "claude-haiku-5-5"}
SECRET = "sk-0123456789abcdef01234"


def venue(**fields):
    usual = {"kind": "vllm", "url": "http://127.0.0.1:8000/v1", "model": "m", "concurrency": 1}
    return Venue(**usual | fields)


def model(**fields):
    return ModelSettings(name="m", **fields)


@pytest.mark.parametrize(
    ("where", "settings", "named"),
    [
        (HAIKU, {"temperature": 0.0}, "temperature"),
        (HAIKU, {"top_k": 64}, "top_k"),
        (HAIKU, {"min_p": 0.0}, "min_p"),
        (HAIKU, {"temperature": 1.0, "top_p": 0.99}, "top_p"),
        (HAIKU | {"kind": "litellm"}, {"top_p": 0.99}, "top_p"),
        (HAIKU | {"headers": {"Anthropic-Version": "2026-10-21"}}, {"temperature": 1.0}, "temper"),
        ({"kind": "llamacpp"}, {"seed": 2**32 - 1}, "seed"),
        ({"extra_body": {"n_predict": 5}}, {}, "max_tokens"),
        ({"extra_body": {"options": {"top_k": 5}}}, {}, "extra_body.options.top_k"),
        ({"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}}, {}, "thinking"),
        ({"extra_body": {"stream": True}}, {}, "stream"),
        ({"extra_body": {"since": datetime.date(2026, 1, 1)}}, {}, "since"),
        ({"url": f"http://me:{SECRET}@127.0.0.1/v1"}, {}, "api_key_env"),
        ({"url": f"http://127.0.0.1/v1?api-key={SECRET}"}, {}, "api_key_env"),
        ({"url": f"http://127.0.0.1/{SECRET}/v1"}, {}, "api_key_env"),
        ({"proxy": f"http://me:{SECRET}@127.0.0.1:3128"}, {}, "proxy"),
        ({"headers": {"Authorization": SECRET}}, {}, "headers_env"),
        ({"headers": {"X-Gateway": f"Bearer {SECRET}"}}, {}, "headers_env"),
        ({"headers": {"X-Team": "a\r\nX-Evil: b"}}, {}, "headers.X-Team"),
        ({"headers": {f"X-Key: {SECRET}": ""}}, {}, "headers has a name"),
        ({"headers_env": {"Content-Length": "N"}}, {}, "Content-Length"),
    ],
)
def test_a_refusal_names_the_key_and_shows_no_secret(where, settings, named):
    [refusal] = validate(venue(**where), model(**settings)).refusals
    assert named in refusal
    assert SECRET not in refusal


@pytest.mark.parametrize(
    ("where", "settings", "named"),
    [
        (HAIKU, {"seed": 1, "temperature": 1.0}, "seed"),
        ({"prompt_cache": False}, {}, "prompt_cache"),
        ({}, {"thinking": "high"}, "thinking"),
    ],
)
def test_an_ignored_setting_is_a_warning(where, settings, named):
    found = validate(venue(**where), model(**settings))
    [warning] = found.warnings
    assert named in warning
    assert not found.refusals


def test_ordinary_settings_pass():
    ordinary = venue(
        url="https://127.0.0.1/task-0123456789abcdef/v1?api-version=2",
        headers={"OpenAI-Project": "team/project", "anthropic-workspace-id": "wrkspc_01"},
        extra_body={"repetition_penalty": 1.0, "chat_template_kwargs": {"persona": "nurse"}},
    )
    found = validate(ordinary, model(seed=1, temperature=1.0, top_k=64, top_p=0.95, min_p=0.0))
    assert found.refusals == found.warnings == []


def test_sampling_left_to_servers_that_differ_is_named():
    spark = (venue(), {})
    studio = (venue(kind="llamacpp"), {"sampling": {"min_p": 0.05}})
    laptop = (venue(kind="llamacpp"), {"sampling": {"min_p": 0.1}})
    most = {"temperature": 1.0, "top_k": 64, "top_p": 0.95}
    warning = sampling_warning(model(**most), {"spark": spark, "studio": studio})
    assert "min_p: spark unknown, studio 0.05" in warning
    assert "Set min_p in" in sampling_warning(model(), {"studio": studio, "laptop": laptop})
    assert not sampling_warning(model(**most, min_p=0.0), {"spark": spark, "studio": studio})
    assert not sampling_warning(model(), {"a": spark, "b": spark})
    assert not sampling_warning(model(temperature=0.0), {"spark": spark, "studio": studio})


def test_the_head_can_validate_without_an_http_stack():
    code = "import sys, workers.providers.validate; print({'aiohttp', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_thinking_body_may_set_thinking_and_nothing_else():
    body = {"think": False, "options": {"temperature": 2}, "api_key": "k", "n": 2}
    refusals = validate(venue(thinking_body={"off": body}), model()).refusals
    named = [refusal.split()[0].removeprefix("thinking_body.off.") for refusal in refusals]
    assert named == ["options.temperature", "api_key", "n"]
