"""Users and judges through the real command, with an actor for each role's server."""

import shutil
import time

import pytest

from tests.support.lab import PROJECT, wait_for
from tests.support.namespaces import finish, from_guide, join_line
from tests.support.server import after, is_check

KEY = "sk-the-judge-s-own-key"
MODELS = {
    "user": {"name": "user-model", "seed": 2, "max_tokens": 10},
    "judge": {"name": "judge-model", "max_tokens": 10},
}
KIND = {"kind": {"rubric": "How kind?", "scale": [1, 5]}}
BRIEF = {"brief": {"rubric": "Was it brief?", "choices": ["yes", "no"]}}
DOLLAR_A_REPLY = {"input": 0, "output": 100_000}
OWN_HARNESS = """
import json, urllib.request
from fleet import Bench, Case, Result, Turn

class Own(Bench):
    roles = ["user"]

    def cases(self):
        return [Case(str(n)) for n in range(4)]

    def play(self, case, model):
        text = case.id
        for speaker in (model.role("user"), model):
            body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
            with urllib.request.urlopen(f"{speaker.url}/chat/completions", body) as reply:
                text = json.load(reply)["choices"][0]["message"]["content"]
        return Result([Turn("assistant", text)], "done")
"""


def judging(body):
    if is_check(body) or "How kind?" in str(body):
        return '{"reason": "Warm.", "answer": 4}'
    return "yes"


@pytest.fixture
def servers(lab, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    judge = {"model": "judge-model", "api_key_env": "JUDGE_KEY", "price": DOLLAR_A_REPLY}
    return (
        lab.serve("a", unsteady=True),
        lab.serve("u", model="user-model", venue={"model": "user-model"}),
        lab.serve("j", model="judge-model", answer=judging, key=KEY, venue=judge),
    )


def cell(lab, name="cell", judges=KIND, **params):
    return lab.cell(name, roles=["user"], models=MODELS, judges=judges, **{"cases": 8} | params)


def conversation_requests(server):
    return sum(times for text, times in server.seen.items() if not is_check(as_body(text)))


def as_body(text):
    return {"messages": [{"content": text}]}


@pytest.mark.slow
def test_each_role_is_counted_priced_and_replayed_and_a_new_judge_asks_only_the_judge(lab, servers):
    model, user, judge = servers

    table = lab.table("submit", cell(lab))

    assert (table["scored"], table["means"]["kind"]["mean"]) == (8, 4)
    for role, server in zip(("model", "user", "judge"), servers, strict=True):
        own = table["roles"][role]
        assert (own["requests"], own["output_tokens"]) == (server.requests, server.output_tokens)
    assert table["roles"]["judge"]["cost_usd"] == table["usage"]["cost_usd"] == judge.completions
    calls = lab.sql("SELECT role, venue, count(*) AS n FROM calls GROUP BY ALL ORDER BY role")
    assert [tuple(row.values()) for row in calls] == [
        ("judge", "j", 8),
        ("model", "a", 8),
        ("user", "u", 8),
    ]
    files = [path for path in lab.results.folder.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []

    both = lab.table("submit", cell(lab, "both", KIND | BRIEF), "--from", "cell")

    assert (both["means"]["kind"]["mean"], both["measures"]["brief_yes"]["k"]) == (4, 8)
    assert lab.transcripts("both") == lab.transcripts("cell")
    assert list(map(conversation_requests, servers)) == [8, 8, 16]

    asked = [server.requests for server in servers]
    assert lab.json("replay", "both.toml")["unrecorded"] == 0
    assert lab.table("table", "both.replay")["means"]["kind"] == both["means"]["kind"]
    assert [model.requests, user.requests, judge.requests] == asked


@pytest.mark.slow
def test_a_judge_is_added_to_a_cell_that_had_none_and_then_given_another_model(lab, servers):
    lab.fleet("submit", lab.cell("plain", cases=8))
    judged = {"cases": 8, "judges": KIND}
    lab.fleet("submit", lab.cell(models={"judge": MODELS["judge"]}, **judged), "--from", "plain")
    other = lab.cell("other", models={"judge": MODELS["user"]}, **judged)
    servers[1].answer = lambda _: "2"

    assert lab.table("submit", other, "--from", "cell")["means"]["kind"]["mean"] == 2
    assert list(map(conversation_requests, servers)) == [8, 8, 8]


def test_check_tries_every_roles_venue_and_prices_the_judge(lab, servers):
    found = lab.json("check", cell(lab, cases=400))
    assert {name: venue["passed"] for name, venue in found["venues"].items()} == {
        "a": True,
        "u (as user)": True,
        "j (as judge)": True,
    }
    assert found["estimate"]["cost_usd"] == pytest.approx(400)

    servers[2].key = "another"
    assert "the key was refused" in lab.fleet("check", "cell.toml", expect=1).stdout


def test_parity_does_not_blame_a_venue_for_another_roles_words(lab):
    lab.serve("a"), lab.serve("b")
    answers = iter(range(10**6))
    user = lab.serve("u", model="user-model", venue={"model": "user-model"})
    user.answer = lambda body: f"{next(answers)}" if "varies" in str(body) else None
    scripts = {"c1": "varies", "c2": "varies"}
    models = {"user": MODELS["user"]}
    file = lab.cell(cases=8, roles=["user"], models=models, scripts=scripts)

    said = " ".join(lab.fleet("parity", file).stdout.split())

    assert "In parity: a, b" in said
    assert "2 conversations are left out, as another role was the first" in said


def test_a_harness_has_a_url_for_each_role(lab, servers):
    (lab.folder / "own.py").write_text(OWN_HARNESS)
    lab.fleet("submit", lab.cell(bench="own.py:Own", models={"user": MODELS["user"]}))
    assert list(map(conversation_requests, servers)) == [4, 4, 0]
    assert all(servers[1].seen[str(n)] == 1 for n in range(4))


@pytest.mark.slow
def test_the_example_rehearses_with_all_three_roles(lab):
    lab.venue("a", url="http://127.0.0.1:9/v1", model="local")
    for name in ("parcels.py", "parcels.toml"):
        shutil.copy(PROJECT / "examples" / name, lab.folder)
    table = lab.table("submit", "parcels.toml", "--rehearse")
    assert (table["scored"], table["measures"]["told"]["k"]) == (40, 40)
    assert (table["means"]["politeness"]["n"], table["means"]["messages"]["mean"]) == (40, 1)


@pytest.mark.slow
def test_roles_on_three_nodes_keep_their_caps_and_outlast_the_judges_node(
    network, cold_lab, record_property
):
    lab, cases = cold_lab, 160
    head, *nodes = map(network.machine, ("head", "user", "judge"))
    model = head.serve(latency=0.2)
    user = nodes[0].serve(latency=0.2, model="user-model")
    judge = nodes[1].serve(latency=0.2, model="judge-model", answer=judging, hold=after(80))
    lab.venue("a", url=model.url, concurrency=6)
    lab.venue("u", url=user.url, concurrency=3, model="user-model", node="user")
    priced = {"model": "judge-model", "node": "judge", "price": DOLLAR_A_REPLY}
    lab.venue("j", url=judge.url, concurrency=2, **priced)
    head.run(from_guide("fleet node head"))
    for joining in [node.spawn(join_line(node.name)) for node in nodes]:
        finish(joining)
    budget = 2 * cases
    file = cell(lab, cases=cases, run={"budget_usd": budget})
    playing = head.spawn(f"fleet submit {file}", cwd=lab.folder)

    wait_for(lambda: judge.completions >= 10, 240)
    began, busy = time.monotonic(), judge.busy
    wait_for(lambda: judge.completions >= 80)
    record_property("judge's cap in use", (judge.busy - busy) / (time.monotonic() - began) / 2)
    wait_for(lambda: judge.in_flight == 2)
    nodes[1].pull_plug()
    judge.hold = None
    model.latency = user.latency = judge.latency = 0.01
    nodes[1].boot()
    nodes[1].run("fleet node join head.lan --name judge")
    said = finish(playing).stderr

    table = lab.table("table", "cell")
    assert (table["scored"], table["means"]["kind"]["n"]) == (cases, cases)
    assert len(lab.sql("SELECT case_id FROM calls WHERE role = 'judge'")) == cases
    assert (model.peak <= 6, user.peak <= 3, judge.peak) == (True, True, 2)
    held = sum(entry.held_usd for entry in lab.results.cell("cell").ledger())
    assert judge.completions <= held <= budget
    assert "j (as judge) is down" in said
