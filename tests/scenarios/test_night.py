"""A head and three nodes, and all that can go wrong with them during one cell."""

import time
from unittest import mock

import pytest

from fleet.client import connection
from tests.support.lab import wait_for
from tests.support.namespaces import finish, from_guide, join_line
from tests.support.server import after

CAP = 2
CASES = 1400
SLOW = 2.0
"""Seconds for each reply, so that the cell outlasts the faults on a loaded machine."""
RAY_WAITS_20_SECONDS = {
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "3500",
    "RAY_health_check_failure_threshold": "5",
}


class Venue:
    """A node, with a server that notes when it answered each case."""

    def __init__(self, machine, lab):
        self.machine, self.name = machine, machine.name
        self.answered = []
        self.server = machine.serve(latency=SLOW, answer=self._note)
        lab.venue(self.name, url=self.server.url, node=self.name, concurrency=CAP)

    def _note(self, body):
        if (prompt := body["messages"][-1]["content"]).endswith("where"):
            self.answered.append((time.monotonic(), prompt))

    def since(self, moment):
        return {prompt for at, prompt in list(self.answered) if at > moment}

    def lives(self):
        return (self.machine.state / "node/node.log").read_text().count("is up at")


class Night:
    def __init__(self, network, lab):
        self.lab = lab
        self.head = network.machine("head", **RAY_WAITS_20_SECONDS)
        self.venues = [Venue(network.machine(name), lab) for name in ("a", "b", "c")]
        self.command = None

    def pace(self, seconds):
        for venue in self.venues:
            venue.server.latency = seconds

    def progress(self):
        assert self.command.poll() is None, self.command.said.read_text()
        with mock.patch.object(connection, "runtime_folder", return_value=self.head.runtime):
            return self.lab.progress_now()

    def until(self, state, *venues):
        def reached():
            progress = self.progress()
            return progress and all(progress.venues[v.name].state == state for v in venues)

        wait_for(reached, 240)

    def until_playing(self, *venues):
        self.until("up", *venues)
        now = time.monotonic()
        wait_for(lambda: all(venue.since(now) for venue in venues))

    def states(self):
        listed = self.head.json("fleet node list", cwd=self.lab.folder)
        return {node["name"]: node["state"] for node in listed if not node["head"]}

    def records(self):
        rows = self.lab.sql("SELECT venue, record FROM conversations WHERE cell = 'cell'")
        return [(row["venue"], row["record"]) for row in rows]


def a_node_appears_late_and_another_submits_for_itself(night, a, b, c):
    night.until_playing(a, b)
    rival = f"fleet submit {night.lab.cell('rival', run={'venues': ['a']})}"
    submitting = b.machine.spawn(rival, cwd=night.lab.folder)
    assert "node 'c' is not in the cluster" in night.progress().venues["c"].cause
    c.machine.run(join_line("c"))
    assert "another machine or user holds this server" in finish(submitting, expect=2).stderr
    night.until_playing(c)


def an_actor_is_killed_and_a_node_loses_power(night, a, b, c):
    pid = wait_for(lambda: [record["pid"] for venue, record in night.records() if venue == "a"])[-1]
    a.machine.run(f"kill -9 {pid}")
    b.machine.pull_plug()
    (left_behind,) = b.machine.ray_folders()
    b.machine.boot()
    rejoin = b.machine.spawn("fleet node join head.lan --name b")  # with the token that it kept
    night.until("down", b)
    finish(rejoin)
    night.until_playing(a, b)
    assert not left_behind.exists()


def two_links_are_cut_and_one_stays_cut(night, a, b, c):
    night.pace(0.3)
    night.until_playing(a, b, c)
    lives = b.lives(), c.lives()
    c.server.hold = after(0)
    wait_for(lambda: c.server.in_flight == CAP)
    b.machine.cut_link()
    c.machine.cut_link()
    cut = time.monotonic()
    c.server.hold = None
    night.until("down", b, c)
    b.machine.restore_link()
    stranded = c.since(cut)
    assert stranded
    wait_for(lambda: stranded <= a.since(cut) | b.since(cut))
    night.pace(SLOW)

    night.until_playing(b)
    wait_for(lambda: night.states()["c"] == "down", 240)
    c.machine.restore_link()
    night.until_playing(c)
    assert (b.lives(), c.lives()) == (lives[0], lives[1] + 1)
    wait_for(lambda: str(b.machine.processes()).count("ray::Actor") == 1)


def the_runner_is_killed(night, a, b, c):
    runner = night.progress().runner_pid
    night.head.run(f"kill -9 {runner}")
    wait_for(lambda: (progress := night.progress()) and progress.runner_pid != runner)
    night.until_playing(a, b, c)


def the_head_is_killed(night, a, b, c):
    runner = night.progress().runner_pid
    night.head.kill("gcs_server --")
    wait_for(lambda: (progress := night.progress()) and progress.runner_pid != runner, 240)
    night.until_playing(a, b, c)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_cell_survives_the_night(network, cold_lab):
    lab = cold_lab
    night = Night(network, lab)
    a, b, c = night.venues
    night.head.run(from_guide("fleet node head"))
    for joining in [venue.machine.spawn(join_line(venue.name)) for venue in (a, b)]:
        finish(joining)
    settings = {"cases": CASES, "scripts": {"*": "where"}}
    cell = lab.cell(run={"shard_size": 4}, **settings)
    night.command = night.head.spawn(f"fleet submit {cell}", cwd=lab.folder)

    for fault in (
        a_node_appears_late_and_another_submits_for_itself,
        an_actor_is_killed_and_a_node_loses_power,
        two_links_are_cut_and_one_stays_cut,
        the_runner_is_killed,
        the_head_is_killed,
    ):
        fault(night, a, b, c)
    night.pace(0.002)
    finish(night.command)

    night.head.run(f"fleet submit {lab.cell('unbroken', **settings)}", cwd=lab.folder)
    assert len(lab.transcripts("cell")) == CASES
    assert lab.transcripts("cell") == lab.transcripts("unbroken")
    assert lab.table("table", "cell")["scored"] == CASES
    assert lab.table("verify", "cell")["ok"]
    assert [venue.server.peak for venue in night.venues] == [CAP] * 3
    assert {(venue, record["node"], record["home"]) for venue, record in night.records()} == {
        (venue.name, venue.name, str(venue.machine.home)) for venue in night.venues
    }
    for machine in network.machines.values():
        wait_for(lambda machine=machine: len(machine.ray_folders()) == 1)
