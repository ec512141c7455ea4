"""`fleet check`, through the real command, runner, Ray and HTTP."""

import pytest

import fleet
from tests.support.server import error, is_check

PRICE = {"input": 100, "output": 1000}

CLERK = """
from fleet import Bench, Case, Result

TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}

class Clerk(Bench):
    def cases(self):
        return [Case(f"c{n}") for n in range(2)]

    async def play(self, case, model):
        messages = [{"role": "user", "content": case.id}]
        reply = await model.chat(messages, tools=[TOOL])
        if reply.tool_calls:
            result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "found"}
            await model.chat([*messages, reply.message, result], schema=self.params.get("schema"))
        return Result([], "done")
"""


def clerk(lab, **settings):
    (lab.folder / "clerk.py").write_text(CLERK)
    return lab.cell(bench="clerk.py:Clerk", **settings)


def caller(when, *, takes_results=True):
    """A model that calls a tool if `when(body)`, on a server that knows its own calls."""

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            genuine = body["messages"][-2]["tool_calls"][0]["id"] == "made-here"
            return "Done." if genuine and takes_results else error(400, "invalid", "no signature")
        if is_check(body) or not when(body):
            return None
        function = {"name": body["tools"][0]["function"]["name"], "arguments": "{}"}
        call = {"id": "made-here", "type": "function", "function": function}
        return {"role": "assistant", "content": "", "tool_calls": [call]}

    return answer


def when_asked(body):
    return "get_weather" in body["messages"][-1]["content"]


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


def test_a_canary_that_gets_past_a_tool_call_says_what_it_tried(lab):
    server = lab.serve(answer=caller(lambda _: True), thinking=2)
    cell = clerk(lab, schema={"type": "object", "required": ["n"]}, model={"thinking": "low"})

    said = " ".join(lab.fleet("check", cell).stdout.split())

    assert "on a: a schema, a second turn, a turn after a tool call, thinking, tools." in said
    assert "2 calls asked for JSON and got other text" in said
    assert server.requests == 1 + 4


def test_the_turn_after_a_tool_call_is_tried_although_the_canary_made_none(lab):
    good = lab.serve("good", answer=caller(when_asked))
    bad = lab.serve("bad", answer=caller(when_asked, takes_results=False))

    found = lab.json("check", clerk(lab, run={"max_calls": 1}), expect=1)["venues"]

    assert found["good"]["passed"]
    assert found["good"]["tried"] == ["tools", "a turn after a tool call"]
    assert found["bad"]["tried"] == ["tools"]
    [problem] = found["bad"]["problems"]
    assert problem.startswith("The turn after a tool call failed")
    assert "no signature" in problem
    assert lab.table("table")["usage"]["requests"] == good.requests + bad.requests
    assert lab.table("verify")["ok"]


@pytest.mark.slow
def test_a_call_is_required_only_at_last_and_its_lack_is_a_warning(lab):
    def no_tool_choice(body):
        return error(400, "invalid", "unknown field") if "tool_choice" in body else None

    lab.serve("forced", answer=caller(lambda body: body.get("tool_choice") == "required"))
    lab.serve("mute", venue={"kind": "ollama"})
    lab.serve("strict", answer=no_tool_choice)

    found = lab.json("check", clerk(lab))["venues"]

    assert "a turn after a tool call" in found["forced"]["tried"]
    for name in ("mute", "strict"):
        assert found[name]["tried"] == ["tools"]
        assert "the turn after a call is untried" in " ".join(found[name]["warnings"])
    assert "unknown field" in str(found["strict"]["warnings"])
    assert "tool_choice" not in str(found["mute"]["warnings"]), "Ollama is never asked to require"
