"""One stand-in process for all of a command's rehearsals."""

import os

import httpx
import psutil

from fleet.client.rehearsal import stand_ins
from fleet.config.venues import load_venues
from tests.support.scheduling import needs_batch_jobs
from tests.support.stored import store_cell

BENCH = """
from echo import Echo

print('noise on import')

class Named(Echo):
    def standin(self, request):
        return self.params.scripts["says"]
"""


def named_cell(lab, name):
    (lab.folder / "named.py").write_text(BENCH)
    return lab.cell(name, bench="named.py:Named", cases=4, scripts={"says": name})


def ask(venue):
    body = {"messages": [{"role": "user", "content": "Who?"}]}
    url = f"{venue.url}/chat/completions"
    return httpx.post(url, json=body, headers=venue.headers, trust_env=False, timeout=120).json()


def test_cells_share_one_process_with_a_port_for_each_real_server(cold_lab):
    lab = cold_lab
    for name, port in {"a": 1, "also-a": 1, "b": 2}.items():
        lab.venue(name, url=f"http://127.0.0.1:{port}/v1")
    venues = load_venues(lab.folder / "venues.toml").venues
    one, two, broken = (store_cell(named_cell(lab, n), "results", limit=0) for n in "123")
    (broken.folder / "bench/named.py").unlink()
    before = set(psutil.Process().children())

    with stand_ins(dict.fromkeys((one, two, broken), venues)) as rehearsed:
        assert len(set(psutil.Process().children()) - before) == 1
        servers = [{name: v.server for name, v in each.items()} for each in rehearsed.values()]
        assert servers[0] == servers[1] == servers[2]
        assert servers[0]["a"] == servers[0]["also-a"] != servers[0]["b"]
        assert "named.py is missing or damaged" in ask(rehearsed[broken]["a"])["error"]["message"]
        for cell in (one, two):
            assert ask(rehearsed[cell]["b"])["choices"][0]["message"]["content"] == cell.name


def test_each_cell_of_a_command_is_answered_by_its_own_rule(lab):
    lab.serve()

    lab.fleet("submit", named_cell(lab, "one"), named_cell(lab, "two"), "--rehearse")

    said = lab.sql("SELECT DISTINCT cell, text FROM turns WHERE text IN ('one', 'two') ORDER BY 1")
    assert [tuple(row.values()) for row in said] == [(f"{n}.rehearsal", n) for n in ("one", "two")]


def test_a_stand_in_that_cannot_load_its_bench_says_why_and_rejects_nothing(lab):
    lab.serve()
    (lab.folder / "picky.py").write_text(
        "import sys\nfrom echo import Echo\nclass Picky(Echo): ...\n"
        "assert not sys.argv[0].endswith('rehearsal.py'), 'not here'"
    )

    said = lab.fleet("submit", lab.cell(bench="picky.py:Picky"), "--rehearse", expect=2).stderr

    assert "the stand-in cannot load the bench: AssertionError: not here" in said
    assert lab.results.cells() == []


SCHEDULED = """
import os
from echo import Echo
from workers.bench import Result

class Scheduled(Echo):
    def standin(self, request):
        return str(os.sched_getscheduler(0))

    async def play(self, case, model):
        reply = await model.chat([{"role": "user", "content": "Who?"}])
        return Result([], "right", {"actor": os.sched_getscheduler(0), "server": reply.text})
"""


@needs_batch_jobs
def test_a_rehearsal_runs_as_a_batch_job_and_a_real_run_does_not(lab):
    lab.serve()
    (lab.folder / "scheduled.py").write_text(SCHEDULED)
    cell = lab.cell(bench="scheduled.py:Scheduled", cases=1)

    lab.fleet("submit", cell, "--rehearse")
    lab.fleet("submit", cell)

    (rehearsed,), (real,) = (lab.sql(f'FROM "{name}"') for name in ("cell.rehearsal", "cell"))
    assert (rehearsed["actor"], rehearsed["server"]) == (os.SCHED_BATCH, str(os.SCHED_BATCH))
    assert real["actor"] == os.SCHED_OTHER
