"""`fleet check`, through the real command, runner, Ray and HTTP."""

import pytest

import fleet

PRICE = {"input": 100, "output": 1000}


def test_with_no_cell_every_venue_is_checked_and_nothing_is_stored(lab, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "right-key")
    monkeypatch.setenv("OLD_KEY", "stale-key")
    good = lab.serve("good", key="right-key", context=2048, venue={"api_key_env": "TEST_KEY"})
    lab.venue("key", url=good.url, api_key_env="OLD_KEY")
    lab.venue("model", url=good.url, api_key_env="TEST_KEY", model="another")
    lab.venue("context", url=good.url, api_key_env="TEST_KEY", context=4096)
    lab.venue("node", url=good.url, node="spark-c")
    lab.venue("body", url=good.url, extra_body={"seed": 1})
    lab.serve("hollow", fault="no-choices")

    result = lab.json("check", expect=1)

    problems = {name: " ".join(venue["problems"]) for name, venue in result["venues"].items()}
    assert [name for name, venue in result["venues"].items() if venue["passed"]] == ["good"]
    assert "OLD_KEY" in problems["key"]
    assert "served_as" in problems["model"]
    assert "2048, not 4096" in problems["context"]
    assert "not in the cluster" in problems["node"]
    assert "[model]" in problems["body"]
    assert "stale-key" not in str(result)
    assert good.completions == 1
    assert not lab.results.folder.exists()


def test_a_canary_is_played_afresh_paid_by_the_cell_and_binds_no_setting(lab):
    server = lab.serve(venue={"price": PRICE})
    cell = lab.cell(cases=1000, calls=2, trials=2)

    found = lab.json("check", cell)

    canary = found["venues"]["a"]["canary"]
    assert (canary["conversations"], canary["calls"], canary["output_tokens"]) == (12, 24, 240)
    assert found["estimate"]["cost_usd"] == pytest.approx(2000 * 2 * (2 * 100 + 10 * 1000) / 1e6)

    server.thinking = 3
    assert "It reasoned in 24 of 24 calls" in lab.fleet("check", cell, expect=1).stdout
    assert lab.table("table")["usage"]["requests"] == server.requests == 50
    assert lab.json("resume") == []
    assert lab.table("submit", lab.cell(cases=8))["scored"] == 8


def test_hidden_thinking_and_a_bench_that_raises_fail_the_check(lab):
    lab.serve("a")
    wordy = lab.serve("wordy", thinking=100)
    shape = wordy._as_openai

    def hide(*parts):
        reply = shape(*parts)
        del reply["choices"][0]["message"]["reasoning_content"]
        return reply

    wordy._as_openai = hide

    found = fleet.check(lab.cell(cases=12, scripts={"c3": "raise"}))

    assert found.exit_code == 1
    (raised,) = found.venues["a"].problems
    assert raised.startswith("1 rejected: echo.py")
    assert "110 output tokens, against 10 on a" in found.venues["wordy"].problems[1]


def test_a_canary_keeps_within_the_budget(lab):
    server = lab.serve(venue={"price": PRICE | {"input": 0}})

    lab.fleet("check", lab.cell(model={"max_tokens": 16}, run={"budget_usd": 0.06}), expect=3)

    assert 0 < server.output_tokens * 1000 / 1e6 <= 0.06


def test_a_rehearsed_check_says_so_and_asks_no_venue(lab):
    server = lab.serve()
    assert "no model answered" in lab.fleet("check", lab.cell(), "--rehearse").stdout
    assert server.last_target is None
