"""Whole cells against servers that misbehave."""

import secrets
import threading
from pathlib import Path

import psutil
import pytest

from fleet.home import state_folder
from tests.support.lab import played_by, until_said, wait_for
from tests.support.server import after, error, is_check

PASSING = ["429", "429-date", "500", "529", "502-html", "200-html", "200-error", "no-choices"]
PASSING += ["drop", "cut", "hang", "pool-full"]
ODD_REPLIES = {
    "null": "",
    "empty": "",
    "surrogate": "broken \N{REPLACEMENT CHARACTER} pair",
    "nul": "before\N{REPLACEMENT CHARACTER}after",
    "formula": "=1+1",
    "huge": "many " * 200_000,
}


@pytest.mark.slow
def test_every_fault_in_one_cell(lab):
    lab.serve(cap=16, venue={"timeout": 5}, port=0)  # its 429s must slow no later test
    endings = {f"[[{fault}*1]]": "scored" for fault in PASSING}
    endings |= {f"[[{fault}]]": "failed" for fault in PASSING}
    endings |= {f"[[{odd}]]": "scored" for odd in [*ODD_REPLIES, "no-usage"]}
    endings |= {"[[overflow]]": "rejected"}
    scripts = {f"c{n}": marker for n, marker in enumerate(endings)}

    result = lab.fleet("submit", lab.cell(cases=60, scripts=scripts), expect=3)

    statuses = {row["case_id"]: row["status"] for row in lab.sql("FROM conversations")}
    assert statuses == {f"c{n}": endings.get(scripts.get(f"c{n}"), "scored") for n in range(60)}
    for reply in lab.sql("FROM turns WHERE speaker = 'assistant'"):
        marker = scripts.get(reply["case_id"], "").strip("[]")
        assert reply["text"] == ODD_REPLIES.get(marker) or reply["text"].startswith("answer ")
    assert "is down" not in result.stderr, "no venue is blamed for a conversation"


def test_a_failed_conversation_is_played_again_on_resume(lab):
    server = lab.serve()
    failing = {"3.0"}
    server.answer = lambda body: (
        error(500, "x", "no") if body["messages"][-1]["content"] in failing else None
    )
    assert lab.table("submit", lab.cell(), expect=3)["failed"] == 1

    failing.clear()

    table = lab.table("resume")
    assert (table["scored"], table["failed"]) == (40, 0)


def test_a_server_that_stops_and_comes_back_costs_no_conversation(lab):
    server = lab.serve(hold=after(30))
    process = lab.spawn("submit", lab.cell(cases=200, calls=2))
    wait_for(lambda: server.completions >= 30)

    server.stop()
    wait_for(lambda: is_down(lab))
    server.hold = None
    server.start()

    assert "a is back" in process.communicate()[1]
    assert process.returncode == 0
    assert lab.table("table")["scored"] == 200


def test_a_server_that_comes_back_changed_stays_out(lab):
    server = lab.serve(hold=after(10))
    process = lab.spawn("submit", lab.cell())
    wait_for(lambda: server.completions >= 10)

    server.stop()
    wait_for(lambda: is_down(lab))
    server.version = "2.0"
    server.start()

    assert 'version: was "1.0", now "2.0"' in process.communicate()[1]
    assert process.returncode == 3


@pytest.mark.parametrize("fault", ["quota", "hang"])
def test_a_venue_that_fails_mid_run_leaves_its_work_to_the_others(lab, fault):
    failing = lab.serve("a", venue={"timeout": 2 if fault == "hang" else 60})
    failing.answer = lambda _: setattr(failing, "fault", fault if failing.completions > 5 else None)
    lab.serve("b", hold=lambda _: not failing.fault)

    table = lab.table("submit", lab.cell(cases=80))

    assert (table["scored"], table["failed"]) == (80, 0)
    assert played_by(table)["b"] > 65


def test_a_missing_key_a_wrong_url_and_a_wrong_model_each_say_what_to_change(lab):
    server = lab.serve("keyless", key="right", venue={"api_key_env": "NO_SUCH_KEY"})
    lab.serve("misnamed", model="the-real-name")
    lab.venue("lost", url=lab.serve("lost").url + "/elsewhere")

    said = lab.fleet("submit", lab.cell(), expect=2).stderr.splitlines()

    causes = dict(line.strip().split(": ", 1) for line in said if line.startswith("  "))
    assert "NO_SUCH_KEY" in causes["keyless"]
    assert "served_as" in causes["misnamed"]
    assert "the-real-name" in causes["misnamed"]
    assert "/elsewhere" in causes["lost"]
    assert server.completions == 0


def test_a_key_is_found_nowhere_even_when_servers_echo_it(lab, monkeypatch):
    key = f"planted-{secrets.token_hex(12)}"
    monkeypatch.setenv("PLANTED", key)
    venue = {"api_key_env": "PLANTED"}
    a = lab.serve("a", key=key, venue=venue, hold=after(40), answer=lambda _: f"your key is {key}")
    lab.serve("b", key="another", venue=venue)

    process = lab.spawn("submit", lab.cell(cases=200, run={"shard_size": 8}))
    runner = psutil.Process(lab.progress().runner_pid)
    commands = [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])]
    rays_logs = {Path(f.path).parent for f in runner.open_files() if "/logs/" in f.path}
    a.hold = None
    output = process.communicate()

    assert process.returncode == 0
    assert "b is out" in output[1]
    assert key not in repr([output, commands, lab.sql("FROM turns"), lab.sql("FROM calls")])
    assert rays_logs
    for folder in (lab.folder, state_folder(), *rays_logs):
        for path in folder.rglob("*"):
            assert not path.is_file() or key.encode() not in path.read_bytes(), path


def test_a_venue_that_rejects_everything_is_left_out(lab):
    def picky(body):
        return None if is_check(body) else error(400, "invalid_request_error", "I will not")

    # Unheld, a would go on rejecting for as long as the commit that shows it up takes.
    a = lab.serve("a", answer=picky, hold=lambda a: a.requests > 72)
    b = lab.serve("b", cap=16, latency=0.05, hold=after(1))

    process = lab.spawn("submit", lab.cell(cases=400, run={"shard_size": 8}))
    until_said(process, "a is out: it rejects all that it is asked")
    a.hold = b.hold = None
    process.communicate()

    assert process.returncode == 0
    assert lab.table("table")["rejected"] < 100


@pytest.mark.slow
def test_a_conversation_that_brings_its_server_down_fails_alone(lab):
    server = lab.serve()
    poison = threading.Event()

    def answer(body):
        if "poison" in body["messages"][-1]["content"]:
            server.fault = "500"
            poison.set()
            return error(500, "server_error", "dying")
        return None

    server.answer = answer
    process = lab.spawn("submit", lab.cell(cases=2, scripts={"c1": "poison"}))
    while process.poll() is None:
        if poison.wait(0.1):
            server.stop()
            wait_for(lambda: process.poll() is not None or is_down(lab))
            server.fault = None
            poison.clear()
            server.start()

    assert process.returncode == 3
    statuses = lab.sql("SELECT status FROM conversations ORDER BY case_id")
    assert [row["status"] for row in statuses] == ["scored", "failed"]


def is_down(lab):
    progress = lab.progress_now()
    return progress and progress.venues["a"].state == "down"
