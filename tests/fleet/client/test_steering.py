"""`fleet venue`, `submit --next` and `cancel`, through the real command and runner."""

import os
import signal

import pytest

from fleet.config.cell import load_cell
from fleet.plan.cell import plan_cell
from fleet.store import pauses
from fleet.store.cell import StoredCell
from tests.support.lab import until_said, wait_for
from tests.support.server import after


@pytest.fixture
def lab(lab):
    """Later tests use the same ports, and so would meet this one's pauses."""
    yield lab
    for pause in pauses.current():
        lab.fleet("venue", "resume", pause.venue)


def venues(lab):
    return {venue["name"]: venue for venue in lab.json("venue", "list")}


@pytest.mark.slow
def test_a_queue_is_paused_reloaded_jumped_and_cancelled(lab):
    a = lab.serve("a", cap=2, hold=after(8))
    files = [lab.cell(name, cases=2000, scripts={"*": name}) for name in ("x-1", "x-2", "y")]
    lab.fleet("submit", *files, "--detach")
    wait_for(lambda: a.in_flight == 2 and a.completions >= 8 and lab.progress_now("y"))

    lab.fleet("venue", "pause", "a", "--for", "1h30m")
    wait_for(lambda: lab.progress_now("y").venues["a"].state == "paused")
    assert "a is paused for 1h30m more" in lab.fleet("status").stdout
    assert (venues(lab)["a"]["state"], venues(lab)["a"]["cells"]) == ("paused", ["x-1", "x-2", "y"])

    b = lab.serve("b", cap=3, hold=after(30))
    assert "The venues file has changed under 3 cells" in lab.fleet("status").stdout
    assert "Reloaded 3 cells" in lab.fleet("venue", "reload").stderr
    assert {cell["venues_changed"] for cell in lab.json("status")} == {False}
    asked, a.hold = a.requests, None
    wait_for(lambda: b.in_flight == 3 and b.completions >= 30)
    assert (a.requests, a.in_flight) == (asked, 0)

    assert "moved to the front" in lab.fleet("submit", "y", "--next", "--detach").stderr
    b.hold, b.latency = None, 0.1
    lab.progress("y")
    assert lab.progress_now("x-1").committed < 2000
    wait_for(lambda: "The queue has about" in lab.fleet("status").stdout)
    assert lab.table("submit", lab.cell("urgent", cases=4), "--next")["scored"] == 4

    assert "matches 'z*'" in lab.fleet("cancel", "y", "z*", expect=2).stderr
    lab.fleet("cancel", "x-*")
    states = {cell["name"]: cell["state"] for cell in lab.json("status")}
    assert (states["x-1"], states["x-2"], states["y"] != "cancelled") == ("cancelled",) * 2 + (
        True,
    )
    assert lab.fleet("cancel", "--all").stderr.startswith("Cancelled y with")
    assert a.requests == asked


def test_a_venues_file_that_is_unfit_changes_nothing(lab):
    server = lab.serve(hold=after(0))
    lab.fleet("submit", lab.cell(), "--detach")
    lab.progress(committed=0)
    (lab.folder / "venues.toml").write_text("[venues.a")

    assert "venues.toml" in lab.fleet("venue", "reload", expect=2).stderr

    lab.venue("a")
    server.hold = None
    wait_for(lambda: lab.table("status")["state"] == "complete")


@pytest.mark.slow
def test_a_command_that_takes_a_reloaded_cell_over_has_its_new_venues(lab):
    a, b = (lab.serve(name, hold=after(2)) for name in "ab")
    first = lab.spawn("submit", lab.cell())
    lab.progress(committed=0)
    until_said(second := lab.spawn("submit", "cell.toml"), "following")
    wait_for(lambda: b.in_flight == 4 and b.completions >= 2)
    del lab.venues["b"]
    lab.venue("a")
    lab.fleet("venue", "reload")
    wait_for(lambda: lab.progress_now().venues["b"].state == "out")

    first.terminate()
    first.wait()
    asked, a.hold, b.hold = b.requests, None, None

    assert (second.wait(), b.requests) == (0, asked)


def test_status_keeps_a_long_name_whole_when_it_is_piped(lab):
    name = "a-study-with-many-keys" * 4
    lab.results.folder.mkdir()
    plan = plan_cell(load_cell(lab.folder / lab.cell(name)))
    StoredCell.create(lab.results.cell(name).folder, plan.manifest, plan.cases, plan.files)
    assert name in lab.fleet("status", name).stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("venue pause aa", "has no venue 'aa'. Did you mean"),
        ("venue resume aa", "has no venue 'aa'"),
        ("venue pause a --for 5", "like 90s, 1h30m or 2d"),
        ("venue pause a --for 0s", "longer than 0 s"),
        ("cancel", "either the cells to cancel, or --all"),
    ],
)
def test_a_mistake_is_named(lab, words, said):
    lab.venue("a", url="http://127.0.0.1:9/v1")
    assert said in lab.fleet(*words.split(), expect=2).stderr
    assert venues(lab)["a"]["state"] == "idle"


def test_check_says_that_a_venue_is_paused_and_asks_it_nothing(lab):
    server = lab.serve()
    lab.fleet("venue", "pause", "a")
    assert "it is paused" in lab.fleet("check", expect=1).stdout
    assert server.requests == 0


@pytest.mark.slow
def test_a_pause_and_a_reload_outlast_the_runner(cold_lab):
    lab = cold_lab
    a, b = (lab.serve(name, hold=after(6)) for name in "ab")
    playing = lab.spawn("submit", lab.cell(cases=80))
    runner = lab.progress().runner_pid
    lab.fleet("venue", "pause", "a")
    del lab.venues["b"]
    c = lab.serve("c", hold=after(2))
    lab.fleet("venue", "reload")
    wait_for(lambda: c.in_flight and c.completions >= 2)
    asked = a.requests, b.requests

    os.kill(runner, signal.SIGKILL)
    a.hold = b.hold = c.hold = None

    assert playing.wait() == 0
    assert ((a.requests, b.requests), lab.table("table", "cell")["scored"]) == (asked, 80)
