"""Whole cells against servers that misbehave."""

import secrets
from pathlib import Path

import psutil
import pytest

from fleet.home import state_folder
from tests.support.lab import wait_for
from tests.support.server import after, error, last_message

ODD_REPLIES = {
    "null": "",
    "empty": "",
    "surrogate": "broken \N{REPLACEMENT CHARACTER} pair",
    "nul": "before\N{REPLACEMENT CHARACTER}after",
    "formula": "=1+1",
    "huge": "many " * 200_000,
}


@pytest.mark.slow
def test_odd_replies_are_stored_and_a_failed_conversation_is_played_again_on_resume(lab):
    failing = {"39.0"}
    lab.serve(answer=lambda body: error(500, "x", "no") if last_message(body) in failing else None)
    scripts = {f"c{n}": f"[[{odd}]]" for n, odd in enumerate([*ODD_REPLIES, "no-usage"])}
    assert lab.table("submit", lab.cell(scripts=scripts), expect=3)["failed"] == 1

    failing.clear()

    table = lab.table("resume")
    assert (table["scored"], table["failed"]) == (40, 0)
    for reply in lab.sql("FROM turns WHERE speaker = 'assistant'"):
        marker = scripts.get(reply["case_id"], "").strip("[]")
        assert reply["text"] == ODD_REPLIES.get(marker) or reply["text"].startswith("answer ")


@pytest.mark.slow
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


def is_down(lab):
    progress = lab.progress_now()
    return progress and progress.venues["a"].state == "down"
