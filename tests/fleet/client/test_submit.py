"""Whole cells, through the real command, runner, Ray and HTTP."""

import os

import pytest

import fleet
from tests.support.lab import played_by, until_said
from tests.support.server import until_peak


def test_each_cap_is_filled_and_never_passed_and_the_books_agree(lab):
    caps = {"a": 2, "b": 4, "c": 8}

    def until_all_are_full(_):
        return any(servers[name].peak < cap for name, cap in caps.items())

    servers = {
        name: lab.serve(name, cap=cap, latency=0.1, hold=until_all_are_full)
        for name, cap in caps.items()
    }

    table = lab.table("submit", lab.cell(cases=160, calls=2, run={"shard_size": 12}))

    assert (table["planned"], table["scored"], table["complete"]) == (160, 160, True)
    assert {name: server.peak for name, server in servers.items()} == caps
    for count in ("requests", "input_tokens", "output_tokens"):
        assert table["usage"][count] == sum(getattr(server, count) for server in servers.values())
    assert table["played"]["calls"] == 320
    assert table["measures"]["even"]["k"] == 80
    assert sum(venue["conversations"] for venue in table["venues"].values()) == 160


def test_two_venues_on_one_server_share_its_lowest_cap(lab):
    server = lab.serve("a", cap=3, latency=0.05, hold=until_peak(3))
    lab.venue("b", url=server.url.replace("127.0.0.1", "localhost") + "/", concurrency=9)

    assert lab.table("submit", lab.cell(cases=60))["scored"] == 60
    assert server.peak == 3


@pytest.mark.slow
def test_results_do_not_depend_on_shard_size_or_venues(lab):
    lab.serve("a")
    lab.serve("b", cap=7)
    one = lab.cell("one", trials=2, run={"shard_size": 1, "venues": ["a"]})
    other = lab.cell("other", trials=2, run={"shard_size": 500})

    first, second = lab.json("submit", one, other)

    assert first["id"] == second["id"]
    assert (first["measures"], first["played"]) == (second["measures"], second["played"])
    assert lab.transcripts("one") == lab.transcripts("other")
    assert len(set(lab.transcripts("one").values())) == 80, "each trial has a seed of its own"


def test_a_limit_plays_whole_units_and_leaves_the_cell_resumable(lab):
    server = lab.serve()

    limited = lab.table("submit", lab.cell(), "--limit", 8)
    assert (limited["scored"], limited["complete"]) == (8, False)
    assert lab.sql("SELECT count(DISTINCT unit) AS n FROM conversations") == [{"n": 2}]
    assert lab.json("resume") == [], "a bare resume leaves a limited cell alone"

    (lab.folder / "echo.py").unlink()
    (lab.folder / "cell.toml").unlink()
    assert lab.table("resume", "cell")["complete"]
    assert {server.seen[f"{n}.0"] for n in range(40)} == {1}


def test_changed_settings_are_refused_by_key_until_fresh(lab):
    server = lab.serve()
    lab.fleet("submit", lab.cell(), "--limit", 4)
    asked = server.requests

    changed = lab.cell(calls=2, model={"seed": 2, "temperature": 0.5})
    refusal = lab.fleet("submit", changed, expect=2).stderr
    assert "params.calls: was 1, now 2" in refusal
    assert "model.seed: was 1, now 2" in refusal
    assert "model.temperature: was not set, now 0.5" in refusal
    assert "model.seed" in lab.fleet("resume", changed, expect=2).stderr
    assert server.requests == asked

    assert lab.table("submit", changed, "--fresh")["played"]["calls"] == 80
    (aside,) = (lab.results.folder / ".aside").iterdir()
    assert lab.table("table", aside)["scored"] == 4


def test_a_missing_venue_is_named_and_the_rest_carry_on(lab):
    lab.serve("a")
    lab.serve("b").stop()
    lab.venue("c", url="http://127.0.0.1:1/v1", node="spark-c")

    result = lab.fleet("submit", lab.cell())

    assert "b is down" in result.stderr
    assert "c is down: its node 'spark-c' is not in the cluster" in result.stderr
    assert played_by(lab.table("table")) == {"a": 40}


def test_a_first_submit_with_no_venue_is_refused_and_leaves_nothing(lab):
    server = lab.serve()
    server.stop()

    refusal = lab.fleet("submit", lab.cell(), expect=2).stderr

    assert server.url in refusal
    assert "--rehearse" in refusal
    assert lab.results.cells() == []


def test_a_resume_with_no_venue_waits_out_its_patience(lab):
    server = lab.serve()
    lab.fleet("submit", lab.cell(run={"patience": 1}), "--limit", 4)
    server.stop()

    assert "fleet resume cell" in lab.fleet("resume", "cell", expect=3).stderr
    assert lab.table("status")["state"] == "interrupted"


def test_a_venue_whose_identity_changed_is_refused_by_name(lab):
    server = lab.serve()
    lab.fleet("submit", lab.cell(), "--limit", 4)
    server.root = "weights/another"

    refusal = lab.fleet("resume", "cell", expect=2).stderr
    assert 'a: it has changed since this cell began (root: was "weights/test-model"' in refusal

    lab.serve("b")
    assert played_by(lab.table("resume", "cell")) == {"a": 4, "b": 36}


def test_rejected_conversations_are_played_again_only_on_redo(lab):
    server = lab.serve()
    cell = lab.cell(scripts={"c3": "loop", "c5": "[[overflow*1]]"}, run={"max_calls": 5})

    table = lab.table("submit", cell)
    assert (table["scored"], table["rejected"], table["complete"]) == (38, 2, True)
    assert server.seen["3.4 loop"] == 1
    assert server.seen["3.5 loop"] == 0
    assert lab.table("submit", cell)["rejected"] == 2

    table = lab.table("submit", cell, "--redo", "rejected")
    assert (table["scored"], table["rejected"]) == (39, 1)
    assert len(lab.transcripts()) == 40


def test_an_exception_in_the_bench_is_shown_once_with_its_line_and_a_count(lab):
    lab.serve()
    source = (lab.folder / "echo.py").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "a slip" in text)

    result = lab.fleet("submit", lab.cell(scripts={"c1": "raise", "c9": "raise"}), expect=1)

    assert f"2 rejected: echo.py, line {line}: KeyError" in result.stdout
    assert result.output.count("KeyError") == 1


def test_a_bench_that_raises_on_everything_stops_early(lab):
    lab.serve()

    cell = lab.cell(cases=5000, scripts={"*": "raise"}, run={"shard_size": 8})
    table = lab.table("submit", cell, expect=1)

    assert 0 < table["rejected"] < 1000
    assert lab.table("status")["state"] == "stopped"


def test_a_fact_that_changes_type_stops_the_cell_by_name(lab):
    lab.serve()
    result = lab.fleet("submit", lab.cell(scripts={"c7": "retype"}), expect=1)
    assert "the fact 'size' changes type" in result.stderr


def test_a_rehearsal_uses_nothing_of_the_real_venues_and_says_so(lab):
    server = lab.serve(venue={"node": "far-away", "api_key_env": "NO_SUCH_KEY"})

    result = lab.fleet("submit", lab.cell(), "--rehearse")

    assert "no model answered" in result.stdout
    assert server.last_target is None
    table = lab.table("table")
    assert (table["name"], table["scored"]) == ("cell.rehearsal", 40)


def test_an_actor_has_the_users_own_home(lab):
    lab.serve()
    lab.fleet("submit", lab.cell(cases=1, scripts={"*": "where"}))
    (row,) = lab.sql("SELECT record->>'home' AS home FROM conversations")
    assert row["home"] == os.environ["HOME"]


def test_python_gets_tables_and_exceptions(lab):
    lab.serve()

    ran = fleet.submit(lab.cell(), limit=4)
    assert (ran.exit_code, ran.tables[0].scored) == (0, 4)
    assert [cell.state for cell in fleet.status()] == ["limited"]
    assert fleet.resume("cell").tables[0].complete
    with pytest.raises(fleet.Refused, match=r"Did you mean 'cell\.toml'"):
        fleet.submit("cel.toml")


def test_a_slip_in_a_measure_is_told_as_soon_as_a_shard_shows_it(lab):
    lab.serve(latency=0.1)
    bench = lab.folder / "echo.py"
    bench.write_text(bench.read_text().replace('Rate("level = 3")', 'Rate("levle = 3")'))

    process = lab.spawn("submit", lab.cell(cases=5000, run={"shard_size": 4}))

    assert "levle" in until_said(process, "high has no rate").splitlines()[-1]
    assert process.poll() is None
    process.terminate()
    process.communicate()


SLIPS = """
from pathlib import Path
from fleet import Bench, Case

class Slips(Bench):
    def cases(self):
        return [Case("text"), Case("list"), Case("file")]

    async def play(self, case, model):
        if case.id == "file":
            Path(__file__).with_name("answers.txt").read_text()
        await model.chat("Hello" if case.id == "text" else ["Hello"])
"""


def test_common_slips_in_play_are_the_benchs_own_and_say_what_to_do(lab):
    lab.serve()
    (lab.folder / "slips.py").write_text(SLIPS)
    (lab.folder / "answers.txt").touch()

    said = lab.fleet("submit", lab.cell(bench="slips.py:Slips"), expect=1).stderr

    assert "the bench raised in 3 conversations" in said
    causes = {row["case_id"]: row["cause"] for row in lab.sql("FROM conversations")}
    assert causes["file"].endswith("'answers.txt'. Nodes get only the files named by `instrument`")
    for case in ("text", "list"):
        assert causes[case].startswith("slips.py, line 12: ")
        assert 'Give messages like [{"role": "user"' in causes[case]


def test_cells_submitted_together_say_when_they_were_not_measured_alike(lab):
    lab.serve()
    first = lab.cell("first", cases=4)
    (lab.folder / "other").mkdir()
    (lab.folder / "other/echo.py").write_text((lab.folder / "echo.py").read_text() + "# edited")

    tables = lab.json("submit", first, lab.cell("other/second", cases=4))

    assert all("The instruments differ" in table["notes"][-1] for table in tables)
