"""A command that fleet prints does what the message says."""

import re
import shlex
import threading

import pytest

from fleet.cli._shared import wrapped
from fleet.client import queue
from fleet.store import locks
from tests.support.stored import store_cell


def advised(text, verb):
    line = next(line for line in re.findall("`fleet (.*?)`", text) if verb in shlex.split(line))
    return shlex.split(line)


@pytest.fixture
def detached(monkeypatch):
    """The queue entry of each cell that would have been played in the background."""
    entries = {}

    def detach(cell_locks, metrics):
        entries.update({lock.cell: lock.cell.manifest().order for lock in cell_locks})

    monkeypatch.setattr("fleet.client.submit.detach", detach)
    return entries


@pytest.fixture
def lab(cold_lab, detached):
    cold_lab.venue("a", url="http://127.0.0.1:1/v1")
    return cold_lab


@pytest.mark.parametrize("name", ["cell", "it's $HOME", "-x"])
def test_the_resume_that_cancel_prints_means_that_cell_and_keeps_its_limit(lab, detached, name):
    file, elsewhere = f"./{lab.cell(name)}", lab.folder / "other results"
    store_cell(file, "results", limit=4)
    lab.fleet("--results", elsewhere, "submit", file, "--limit", 8, "--detach")
    detached.clear()

    said = lab.fleet("--results", elsewhere, "cancel", file).stderr
    lab.fleet(*advised(said, "resume"), "--detach")

    assert {cell.folder: entry.limit for cell, entry in detached.items()} == {elsewhere / name: 8}


@pytest.mark.parametrize(("state", "limit"), [("stopped", 8), ("open", 8), ("limited", None)])
def test_a_limit_holds_until_it_is_reached(lab, detached, state, limit):
    cell = store_cell(lab.cell(), lab.results.folder, limit=4)
    with cell.editing() as manifest:
        manifest.order.state, manifest.order.limit = state, 8

    lab.fleet("resume", "cell", "--detach")

    assert detached[cell].limit == limit


def test_a_resume_waits_for_the_command_of_a_cancelled_cell_to_let_go(lab, detached):
    cell = store_cell(lab.cell(), lab.results.folder, limit=4)
    owner = locks.acquire(cell.lock_path("owner"))
    assert "already in the queue" in lab.fleet("resume", "cell", "--detach", expect=2).stderr
    lab.fleet("cancel", "cell")
    threading.Timer(2, owner.close).start()

    lab.fleet("resume", "cell", "--detach")

    assert detached[cell].state == "open"


def test_starting_a_rehearsal_afresh_leaves_the_real_cell_alone(lab):
    real = store_cell(lab.cell(), lab.folder / "kept")
    rehearsal = store_cell(lab.cell(), lab.folder / "kept", rehearsal=True)
    (lab.folder / "venues.toml").rename("lab.toml")
    submit = ["--results", "kept", "--venues", "lab.toml", "submit", lab.cell(calls=2)]

    said = lab.fleet(*submit, "--rehearse", expect=2).stderr

    assert "Replayed cell.rehearsal" in lab.fleet(*advised(said, "replay"), expect=1).output
    lab.fleet(*advised(said, "submit"), "--detach")
    assert (real.has_shards(), rehearsal.has_shards()) == (True, False)


def test_stored_advice_is_rewritten_for_the_folder_from_which_it_is_read(lab):
    cell = store_cell(lab.cell(), lab.folder / "far", limit=4)
    with cell.editing() as manifest:
        manifest.order.ended = "interrupted. Go on with `fleet resume cell`."
    queue.enqueue(cell)

    why = lab.table("status", "cell")["why"]

    assert advised(why, "resume") == ["--results", str(lab.folder / "far"), "resume", "cell"]


def test_verify_advises_a_resume_of_the_cell_that_it_checked(lab, detached):
    cell = store_cell(lab.cell(), lab.folder / "far")
    cell.shard_files()[0].write_bytes(b"torn")

    lab.fleet(*advised(lab.fleet("verify", cell.folder, expect=1).stdout, "resume"), "--detach")

    assert list(detached) == [cell]


def test_a_command_is_never_broken_across_lines(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")

    lines = wrapped("Go on with `fleet --results far resume cell` now.").splitlines()

    assert lines == ["Go on with", "  `fleet --results far resume cell`", "  now."]
