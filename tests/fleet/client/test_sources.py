"""`--from` and `[run] from`, through the real command."""

import re
import shlex
import shutil

import pytest

import fleet
from fleet.errors import Refused
from tests.support.lab import until_said


@pytest.fixture
def server(lab):
    return lab.serve(unsteady=True, latency=0)


def notes(table):
    return " ".join(table["notes"])


def advised(text):
    """The arguments of the command with --from that a message gives."""
    return shlex.split(re.search(r"`fleet (submit [^`]*--from[^`]*)`", text)[1])


@pytest.mark.slow
def test_a_cell_records_its_source_and_outlives_it(lab, server):
    lab.fleet("submit", lab.cell("old"))
    table = lab.table("submit", lab.cell("new", calls=2), "--from", "old")

    assert (table["sources"], table["usage"]["reused"]) == ({"old": 40}, 40)
    assert "40 from old" in notes(table)
    assert set(server.seen.values()) == {1, 2}  # each run has a check
    query = "SELECT DISTINCT position, source FROM calls WHERE cell = 'new' ORDER BY 1"
    assert [call["source"] for call in lab.sql(query)] == ["old", None]
    assert "from old" in lab.fleet("show", "new", "c0").stdout

    shutil.rmtree(lab.results.cell("old").folder)
    assert lab.table("table", "new") == lab.table("submit", "new.toml", "--from", "old") == table
    lab.fleet("verify", "new")


@pytest.mark.slow
def test_redo_asks_again_what_was_taken(lab, server):
    lab.fleet("submit", lab.cell("old"), lab.cell("new", run={"from": "old"}))
    assert lab.transcripts("new") == lab.transcripts("old")

    assert lab.table("submit", "new.toml", "--redo", "reused")["sources"] == {}
    assert not set(lab.transcripts("new").values()) & set(lab.transcripts("old").values())


def test_a_pattern_takes_from_the_cells_ahead_that_it_can(lab, server):
    run = {"from": "lab-*"}
    cells = [
        lab.cell("lab-c", run=run),
        lab.cell("lab-hot", run=run, model={"temperature": 1.5}),
        lab.cell("lab-b", run=run, calls=2),
        lab.cell("lab-a", run=run, calls=3),
    ]
    tables = lab.json("submit", *cells)

    assert [t["sources"] for t in tables] == [{}, {}, {"lab-c": 40}, {"lab-c": 40, "lab-b": 40}]


@pytest.mark.slow
def test_a_source_that_another_command_is_playing_is_waited_for(lab, server):
    server.hold = lambda _: True
    lab.spawn("submit", lab.cell("old"))
    lab.progress("old", committed=0)
    new = lab.spawn("submit", lab.cell("new"), "--from", "old")
    until_said(new, "waiting for the replies of old")
    server.hold = None

    assert new.wait() == 0
    assert lab.transcripts("new") == lab.transcripts("old")


def test_after_an_edit_to_the_bench_the_advice_asks_only_what_is_new(lab, server):
    lab.fleet("submit", lab.cell())
    before, bench = lab.transcripts(), lab.folder / "echo.py"
    bench.write_text(bench.read_text() + "# a comment\n")

    table = lab.table(*advised(lab.fleet("submit", "cell.toml", expect=2).stderr))

    assert (table["usage"]["requests"], list(table["sources"].values())) == (1, [40])
    assert lab.transcripts() == before


def test_after_a_change_of_model_settings_there_is_no_such_advice(lab, server):
    lab.fleet("submit", lab.cell())
    refusal = lab.fleet("submit", lab.cell(model={"seed": 2}), expect=2).stderr

    assert "only what is new" not in refusal


def test_a_replay_that_lacks_replies_says_how_to_ask_for_them(lab, server):
    lab.fleet("submit", lab.cell("old"))
    replayed = fleet.replay(lab.cell("new", calls=2), source="old")

    table = lab.table(*advised(" ".join(replayed.warnings)))

    assert (table["scored"], table["usage"]["requests"]) == (40, 41)


@pytest.mark.parametrize(("reuse", "unrecorded"), [("verified", 1), ("unit", 0)])
def test_a_replay_takes_its_units_draws_only_under_unit(lab, server, reuse, unrecorded):
    lab.fleet("submit", lab.cell("old", distinct=1, scripts={"c0": "other"}))
    new = lab.cell("new", distinct=1, run={"reuse": reuse})

    assert fleet.replay(new, source="old").unrecorded == unrecorded


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("hot", "other model settings .*temperature: was 1.5"),
        ("old.rehearsal", "it is a rehearsal"),
        ("odl", "no results for 'odl'.*Did you mean 'old'"),
    ],
)
def test_a_named_source_that_can_give_nothing_is_refused(lab, server, source, why):
    lab.fleet("submit", lab.cell("old"), lab.cell("hot", model={"temperature": 1.5}))
    shutil.copytree(lab.results.cell("old").folder, lab.results.cell("old.rehearsal").folder)
    with lab.results.cell("old.rehearsal").editing() as manifest:
        manifest.rehearsal = True

    with pytest.raises(Refused, match=why):
        fleet.submit(lab.cell("new"), sources=source)
    assert not lab.results.cell("new").exists()


def test_another_revision_is_refused_before_anything_runs(lab, server):
    lab.venue("a", revision="one")
    lab.fleet("submit", lab.cell("old"))
    lab.venue("a", revision="two")

    with pytest.raises(Refused, match='revision: was "one", now "two"'):
        fleet.submit(lab.cell("new"), sources="old")


def test_a_source_that_comes_later_is_refused(lab, server):
    with pytest.raises(Refused, match="Give it first"):
        fleet.submit(lab.cell("new", run={"from": ["old"]}), lab.cell("old"))


def test_the_sources_caveats_are_kept_while_its_replies_are(lab, server):
    lab.fleet("submit", lab.cell("old", distinct=1, run={"reuse": "unit"}))
    (lab.results.cell("old").folder / "inherited.txt").write_text("A doubt.")

    kept = notes(lab.table("submit", lab.cell("new", distinct=1), "--from", "old"))

    assert "From old, whose replies it took: A doubt." in kept
    assert "It shared replies within units" in kept
    assert "From old" not in notes(lab.table("submit", "new.toml", "--redo", "reused"))


def test_a_pattern_does_not_match_a_cell_that_was_first_played_later(lab, server):
    lab.fleet("submit", lab.cell("a", run={"from": "*"}), lab.cell("b", run={"from": "*"}))

    assert lab.table("submit", "a.toml", "--fresh")["sources"] == {}


def test_a_cell_that_began_from_its_old_self_goes_on_so(lab, server):
    lab.fleet("submit", lab.cell(run={"from": "cell"}), "--fresh")
    lab.fleet("submit", "cell.toml", "--fresh", "--limit", 8)

    assert list(lab.table("submit", "cell.toml")["sources"].values()) == [40]


def test_shared_replies_are_not_replayed_into_other_units(lab, server):
    lab.fleet("submit", lab.cell(distinct=1, run={"reuse": "unit"}))

    with pytest.raises(Refused, match="now in another unit"):
        fleet.replay(lab.cell(distinct=1, unit_size=1))


@pytest.mark.slow
def test_the_estimate_allows_for_both_kinds_of_reuse(lab, server):
    def assumed(*options, **settings):
        cell = lab.cell(f"new{server.requests}", calls=2, distinct=1, **settings)
        return " ".join(lab.json("check", cell, *options)["estimate"]["assumes"])

    lab.fleet("submit", lab.cell("old", distinct=1))
    assert "no reply is reused" in assumed()
    assert "no reply is reused" in assumed(run={"from": "unplayed"})
    assert "25.0% of its calls are requests" in assumed(run={"reuse": "unit"})
    assert "50.0% of its calls are requests" in assumed("--from", "old")
    assert "12.5% of its calls are requests" in assumed(run={"reuse": "unit", "from": "old"})
