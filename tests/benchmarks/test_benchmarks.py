"""The cheap benchmarks still run. What they measure here means nothing, so no time is checked."""

import sys
import time
from collections import Counter

import httpx
import pytest
from click.testing import CliRunner

from benchmarks import __main__ as command
from benchmarks import asking_less, heavy, scheduler, simulation, size, soak, trace
from benchmarks.baselines import bare
from benchmarks.figure import Figure, Spoiled
from benchmarks.lab import PROJECT, Lab, Venue


def test_a_server_books_what_the_bare_loop_asks():
    with Lab() as lab:
        server = lab.serve(Venue(cap=1, latency=0.01))
        bare.play(server, conversations=5)
        books = server.books()
        assert (books.requests, books.peak, books.in_flight) == (10, 1, 0)
        assert 0 < server.in_use() < 1


def test_a_server_that_goes_down_cuts_its_requests_and_keeps_its_books():
    with Lab() as lab:
        server = lab.serve(Venue(cap=1, latency=60, up=0.1, down=60))
        with pytest.raises((httpx.ReadError, httpx.RemoteProtocolError)):
            httpx.post(f"{server.url}/chat/completions", json={}, trust_env=False, timeout=30)
        assert server.books().requests == 1


def test_a_server_books_when_a_conversation_ends():
    with Lab() as lab:
        server, began = lab.serve(Venue(cap=1, latency=0)), time.time()
        for text in ("Hello from 6.", "Goodbye from 7."):
            httpx.post(f"{server.url}/chat/completions", json=text, trust_env=False, timeout=60)
        ((case, at),) = server.books().ended.items()
        assert case == "7"
        assert at > began


@pytest.mark.slow
def test_an_image_is_stored_once_through_the_real_command():
    assert not [figure for figure in heavy.image(conversations=1) if figure.missed]


@pytest.mark.slow
def test_the_simulation_runs_each_seed_once(monkeypatch):
    monkeypatch.setattr(simulation, "BATCH", 2)
    figures = {figure.name: figure.value for figure in simulation.simulation(seeds=3)}
    assert figures["seeds"] == 3


@pytest.mark.slow
def test_the_trace_plays_through_the_real_command(monkeypatch):
    monkeypatch.setattr(trace, "VENUES", [Venue(cap=16, latency=0.001)])

    figures = {figure.name: figure.value for figure in trace.on_any_server(patients=2)}

    assert figures["calls that the conversations make"] == 80
    assert 1 < figures["requests that the servers got"] < 80


@pytest.mark.slow
def test_a_new_arm_is_played_from_the_old_through_the_real_command():
    calls, requests, *_ = (figure.value for figure in asking_less.new_arm(patients=2))
    assert 1 <= requests < calls / 2


@pytest.mark.slow
def test_a_rehearsal_is_timed_against_that_of_another_clone(monkeypatch, tmp_path):
    monkeypatch.setenv("RELEASE", str(tmp_path))
    with pytest.raises(Spoiled, match="make install"):
        next(size.against_the_release())
    for name in ("cells", "venues.toml"):
        (tmp_path / name).symlink_to(PROJECT / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)

    pair, overall = size.against_the_release(conversations=1, pairs=1)

    assert pair.value == overall.value > 0


def test_the_simulated_venues_play_every_case_and_none_passes_its_capacity():
    figures = {figure.name: figure.value for figure in scheduler.simulate(venues=4)}
    assert 0.9 < figures["capacity in use"] <= 1


def test_the_soak_meets_every_victim_at_every_kind_of_moment():
    pairs = Counter((kill.victim, kill.moment) for kill in soak.plan(100))
    assert (len(pairs), set(pairs.values())) == (20, {5})
    assert soak.plan(100) == soak.plan(100)


def spoiled():
    raise Spoiled("the server got too few requests")


@pytest.mark.parametrize(
    ("benchmark", "code"),
    [
        (lambda: [Figure("baseline", 1), Figure("low", 2, at_least=2)], 0),
        (lambda: [Figure("low", 1.9, at_least=2), Figure("high", 2, at_most=2)], 1),
        (lambda: [Figure("high", 2.1, at_most=2)], 1),
        (lambda: [Figure("high", float("nan"), at_most=2)], 1),
        (spoiled, 1),
    ],
)
def test_a_miss_is_exit_1(monkeypatch, benchmark, code):
    monkeypatch.setitem(command.BENCHMARKS, "cap", benchmark)

    result = CliRunner().invoke(command.main, ["cap"], catch_exceptions=False)

    assert result.exit_code == code
    assert ("MISSED" in result.output) == bool(code)
