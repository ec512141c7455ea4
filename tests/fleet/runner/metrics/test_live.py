from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.protocol import Job, Progress, VenueProgress
from fleet.runner.metrics import catalog as c
from fleet.runner.metrics.live import SHOWN_SECONDS, LiveMetrics
from workers.usage import Tokens, Usage

CELL = Path("/lab/results/cell")


class Watched(LiveMetrics):
    def __init__(self):
        self.now = 1000.0
        super().__init__(lambda: self.now)

    def read(self):
        return {series: value for cell in self.shown() for series, value in cell.readings()}


def cell_job(**settings):
    return Job(folder=CELL, venues={}, **settings)


def slice_job():
    return Job(folder=CELL / "slices/parity/a", venues={}, parent=CELL)


def after(n, *, playing=True, **venue):
    """The progress of a job that has played n conversations of one request each."""
    usage = Usage(requests=n, tokens=Tokens(output=10 * n), cost_usd=Decimal("0.1") * n)
    venue = {"state": "up", "cap": 4, "latency": [0, n], "latency_seconds": 0.1 * n} | venue
    return Progress(
        name="cell",
        rehearsal=False,
        runner_pid=1,
        playing=playing,
        goal=100,
        finished=n,
        committed=n,
        seconds_left=100 - n,
        venues={"a": VenueProgress(conversations={"scored": n}, usage=usage, **venue)},
    )


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.booleans()), max_size=20))
def test_counters_add_up_and_never_fall_as_runs_and_slices_come_and_go(steps):
    live, jobs, played, before = Watched(), {}, [0, 0, 0], {}
    for which, more, ends in steps:
        job, n = jobs.pop(which, None) or (slice_job() if which else cell_job(), 0)
        played[which] += more
        live.update(job, after(n + more))
        if ends:
            live.end(job, "done")
        else:
            jobs[which] = job, n + more

        now = {s: float(value) for s, value in live.read().items() if s.metric.type != "gauge"}
        assert all(now[series] >= value for series, value in before.items())
        assert now[c.REQUESTS("a")] == sum(played)
        assert now[c.COST("a")] == sum(played) / 10
        assert now.get(c.CONVERSATIONS("a", "scored"), 0) == played[0]
        before = now


def test_a_slice_spends_for_its_cell_and_is_no_part_of_its_progress():
    live, own, sliced = Watched(), cell_job(), slice_job()
    live.update(sliced, after(7, in_flight=8, cap=8))
    assert not {c.FINISHED(), c.LAST_PROGRESS(), c.CELL_STATE("waiting")} & live.read().keys()

    live.update(own, after(2, playing=False))
    read = live.read()

    assert (read[c.FINISHED()], read[c.TOKENS("a", "output")]) == (2, 90)
    assert (read[c.SLOTS_IN_USE("a")], read[c.SLOTS_CAP("a")]) == (8, 8)
    live.end(sliced, "stranded")
    assert live.read()[c.CELL_STATE("waiting")]


def test_latency_buckets_are_cumulative():
    live = Watched()
    live.update(job := cell_job(), after(6, latency=[1, 0, 2, *[0] * 8, 3]))
    live.end(job, "done")

    read = live.read()
    bounds = ("0.05", "0.1", "0.25", "120.0", "+Inf")
    assert [read[c.LATENCY("a", le, suffix="_bucket")] for le in bounds] == [1, 1, 3, 3, 6]
    assert read[c.LATENCY("a", suffix="_count")] == 6


@pytest.mark.parametrize(
    ("later", "is_stalled"),
    [
        (after(6), False),
        (after(5, playing=False), False),
        (after(5), True),
        (after(5, playing=False, state="down"), True),
    ],
    ids=["finishing", "queued", "finishing nothing", "with no venue"],
)
def test_a_cell_stalls_only_when_it_should_be_getting_on(later, is_stalled):
    live, job = Watched(), cell_job()
    live.update(job, after(5))
    live.now += 700
    live.update(job, later)

    assert live.now - live.read()[c.LAST_PROGRESS()] == (700 if is_stalled else 0)


@pytest.mark.parametrize(
    ("ending", "first_submit", "state"),
    [
        ("done", True, "done"),
        ("cancelled", False, "stopped"),
        ("unreachable", True, "stopped"),
        ("unreachable", False, "halted"),
        ("budget", True, "halted"),
    ],
)
def test_a_cell_that_has_ended_looks_neither_stalled_nor_lost(ending, first_submit, state):
    live, job = Watched(), cell_job(fail_fast=first_submit)
    live.update(job, after(5, state="down"))
    live.end(job, ending)

    read = live.read()
    assert [s.labels for s in read if s.metric is c.CELL_STATE and read[s]] == [(state,)]
    while_live = {c.LAST_PROGRESS, c.REMAINING, c.VENUE_STATE, c.SLOTS_IN_USE}
    assert not while_live & {series.metric for series in read}


def test_a_finished_cell_leaves_and_a_resume_brings_its_totals_back():
    live, first, second = Watched(), cell_job(), cell_job()
    live.update(first, after(5))
    live.end(first, "interrupted")
    live.now += SHOWN_SECONDS + 1
    assert live.read() == {}

    live.update(second, after(1))

    assert live.read()[c.REQUESTS("a")] == 6
    assert live.read()[c.LAST_PROGRESS()] == live.now


def test_a_job_that_never_began_does_not_end_the_one_that_holds_its_cell():
    live, holder = Watched(), cell_job()
    live.update(holder, after(5))

    live.end(cell_job(), "broken")

    assert live.read()[c.CELL_STATE("playing")]


def test_cells_of_one_name_in_two_results_folders_are_told_apart():
    live, jobs = Watched(), [cell_job(), Job(folder=Path("/other/cell"), venues={})]
    for job in jobs:
        live.update(job, after(1))

    assert [cell.label for cell in live.shown()] == ["cell", "/other/cell"]
