"""The endpoint of a real runner. The runner is shared, so each test names its cells apart."""

import socket

import pytest

from fleet.cli.run import submit
from fleet.client.runner_client import RunnerClient
from fleet.home import METRICS_PORT as PORT
from fleet.protocol import RunnerAddress
from fleet.store import locks
from tests.support.lab import played_by, wait_for
from tests.support.monitoring import Scrape, reserved_port
from tests.support.server import after

PRICE = {"price": {"input": 100, "output": 300}}


@pytest.fixture
def port(monkeypatch):
    with reserved_port() as port:
        monkeypatch.setenv("FLEET_METRICS_PORT", str(port))
        yield port


def usage(scrape, pattern, cell):
    def total(name, **labels):
        return scrape.total(pattern.format(name), cell=cell, **labels)

    return {
        "requests": total("requests"),
        "reused": total("reused_calls"),
        "input_tokens": total("tokens") - total("tokens", kind="output"),
        "output_tokens": total("tokens", kind="output"),
        "cost_usd": pytest.approx(total("cost_usd")),
    }.items()


def agrees(found, table):
    return all(table["usage"][key] == value for key, value in found)


@pytest.mark.slow
def test_totals_agree_with_the_table_and_the_servers_through_a_resume(lab, port):
    servers = {name: lab.serve(name, venue=PRICE) for name in "ab"}
    name = 'resumed "x\\y"'
    scripts = {"c1": "[[500*2]]", "c2": "[[overflow]]"}
    cell = lab.cell(name, cases=60, scripts=scripts, run={"budget_usd": 1000, "shard_size": 8})
    lab.fleet("submit", cell, "--limit", 20)
    assert Scrape(port).total("stored_conversations", cell=name, status="pending") == 40

    table = lab.table("resume", name)

    scrape = Scrape(port)
    assert table["usage"]["cost_usd"] > 0
    assert agrees(usage(scrape, "{}_total", name), table)
    assert agrees(usage(scrape, "stored_{}", name), table)
    for status, count in {"scored": 59, "rejected": 1, "failed": 0}.items():
        for metric in ("conversations_total", "stored_conversations"):
            assert scrape.total(metric, cell=name, status=status) == table[status] == count
    for venue, server in servers.items():
        here = {"cell": name, "venue": venue, "rehearsal": "false"}
        assert scrape.total("conversations_total", **here) == played_by(table).get(venue, 0)
        assert scrape.total("requests_total", **here) == server.requests
        assert scrape.total("request_duration_seconds_count", **here) == server.completions
    assert scrape.total("request_errors_total", cell=name, cause="server") == 2
    assert scrape.total("request_errors_total", cell=name, cause="overflow") == 1
    assert scrape.total("cell_budget_usd", cell=name) == 1000
    assert scrape.total("cell_charged_usd", cell=name) == pytest.approx(table["usage"]["cost_usd"])
    assert scrape.total("cell_state", cell=name, state="done") == 1


def test_after_a_fresh_start_counters_go_on_and_stored_totals_begin_again(lab, port):
    lab.serve()
    lab.fleet("submit", lab.cell("afresh"))
    assert Scrape(port).total("stored_conversations", cell="afresh", status="scored") == 40

    table = lab.table("submit", lab.cell("afresh", cases=8), "--fresh")

    scrape = Scrape(port)
    assert scrape.total("conversations_total", cell="afresh") == 48
    assert scrape.total("stored_conversations", cell="afresh") == 8
    assert agrees(usage(scrape, "stored_{}", "afresh"), table)


@pytest.mark.slow
def test_slots_time_left_and_a_lost_venue_show_while_a_cell_plays(lab, port):
    server = lab.serve("a", cap=3, latency=0.1)
    lost = lab.serve("b", latency=0.1)
    lab.spawn("submit", lab.cell("live", cases=20_000))
    lab.progress("live")

    def shows(name, **labels):
        return Scrape(port).total(name, cell="live", **labels)

    wait_for(lambda: shows("cell_remaining_seconds"))
    server.hold = after(0)
    wait_for(lambda: shows("slots_in_use", venue="a") == shows("slots_cap", venue="a") == 3)
    server.hold = None
    wait_for(lambda: shows("venue_state", venue="b", state="up"))
    lost.stop()
    wait_for(lambda: shows("venue_state", venue="b", state="down"))
    lab.fleet("cancel", "live")
    wait_for(lambda: shows("cell_state", state="stopped"))
    assert shows("venue_state") is None


@pytest.mark.slow
def test_parity_shows_as_its_command_printed_it_and_is_no_progress(lab, port):
    servers = lab.serve("a"), lab.serve("b", drift="1.0")
    cell = lab.cell("drifting", cases=8)
    lab.fleet("submit", cell, "--limit", 1)

    printed = lab.json("parity", cell, "--size", 8, expect=1)["venues"]

    scrape, here = Scrape(port), {"cell": "drifting", "venue": "b", "reference": "a"}
    assert scrape.total("parity_identical_conversations", **here) == printed["b"]["identical"] == 7
    assert scrape.total("parity_compared_conversations", **here) == printed["b"]["of"] == 8
    assert scrape.total("parity_repeatable", cell="drifting") == 2
    for metric in ("requests_total", "stored_requests"):
        assert scrape.total(metric, cell="drifting") == sum(server.requests for server in servers)
    assert scrape.total("conversations_total", cell="drifting") == 1


def test_a_damaged_folder_costs_only_its_own_stored_totals(lab, port):
    lab.serve()
    lab.fleet("submit", lab.cell("damaged", cases=4), lab.cell("sound", cases=4))
    (lab.results.folder / "damaged" / "manifest.json").write_text("{")

    scrape = Scrape(port)

    assert scrape.total("stored_conversations", cell="damaged") is None
    assert scrape.total("conversations_total", cell="damaged") == 4
    assert scrape.total("stored_conversations", cell="sound") == 4


def test_a_busy_port_gives_one_warning_and_is_taken_when_it_comes_free(lab, port):
    lab.serve()
    cells = lab.cell("busy-1", cases=4), lab.cell("busy-2", cases=4)
    with socket.create_server(("127.0.0.1", port)):
        ran = lab.fleet("submit", *cells, "--metrics-port", port)

    said = " ".join(ran.stderr.split())
    assert said.count(f"metrics cannot be served on 127.0.0.1:{port} for now (address") == 1

    def is_open():
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    wait_for(is_open)
    assert Scrape(port).total("conversations_total", cell="busy-2") == 4


@pytest.mark.slow
def test_the_runner_stays_for_one_more_scrape_and_holds_up_no_command(cold_lab, port):
    cold_lab.serve()
    place = RunnerAddress(None)
    with RunnerClient(None) as other_command:
        other_command.connect()
        cold_lab.fleet("submit", cold_lab.cell(), "--limit", 4)
        Scrape(port)
    assert locks.is_held(place.lock)

    with RunnerClient(None) as new_command:
        new_command.connect()
        cold_lab.fleet("resume", "cell")
        assert Scrape(port).total("conversations_total") == 40

    assert Scrape(port).total("cell_state", state="done") == 1
    wait_for(lambda: not locks.is_held(place.lock))
    assert place.log.read_text().count("runner started") == 1


@pytest.mark.parametrize(
    ("environment", "flags", "expected"),
    [
        ({}, [], PORT),
        ({"FLEET_STATE": "fleet"}, [], PORT),
        ({}, ["--metrics-port", "0"], 0),
        ({"FLEET_METRICS_PORT": "0"}, [], 0),
        ({"FLEET_STATE": "apart"}, [], 0),
        ({"FLEET_STATE": "apart", "FLEET_METRICS_PORT": "9001"}, [], 9001),
    ],
)
def test_which_port_a_command_asks_for(monkeypatch, tmp_path, environment, flags, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("FLEET_STATE")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    parsed = submit.make_context("submit", ["cell.toml", *flags]).params

    assert (parsed["metrics_host"], parsed["metrics_port"]) == ("127.0.0.1", expected)
