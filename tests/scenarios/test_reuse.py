"""Reuse, over whole cells."""

from pathlib import Path

import pytest

from fleet.config.cell import load_cell
from fleet.plan.cell import plan_cell

REPEATING = {"cases": 1200, "distinct": 100}


@pytest.mark.slow
def test_reuse_changes_the_bill_and_nothing_else(lab):
    server = lab.serve(cap=8, latency=0.002)

    reusing = lab.table("submit", lab.cell("reusing", **REPEATING))
    assert reusing["usage"]["requests"] == server.requests < 400
    plain = lab.table("submit", lab.cell("plain", **REPEATING), "--no-reuse")

    assert plain["usage"]["reused"] == 0
    assert (reusing["measures"], reusing["played"]) == (plain["measures"], plain["played"])
    assert lab.transcripts("reusing") == lab.transcripts("plain")
    (flagged,) = lab.sql("SELECT count(*) AS n FROM calls WHERE reused")
    assert flagged["n"] == reusing["usage"]["reused"] > 800


@pytest.mark.parametrize(("server", "model"), [({"unsteady": True}, {}), ({}, {"seed": None})])
def test_an_unsteady_or_unseeded_venue_is_never_reused(lab, server, model):
    lab.serve(cap=8, latency=0.002, **server)
    table = lab.table("submit", lab.cell(cases=400, distinct=100, model=model))
    assert table["usage"]["reused"] == 0


@pytest.mark.slow
def test_a_venue_that_turns_unsteady_is_caught_and_its_reuse_can_be_redone(lab):
    server = lab.serve(cap=8, latency=0.002)
    planned = plan_cell(load_cell(Path(lab.cell(**REPEATING)))).cases["id"].to_pylist()
    late = dict.fromkeys(planned[-400:], "late")
    server.answer = lambda body: str(server.requests) if "late" in str(body["messages"]) else None

    result = lab.fleet("submit", lab.cell(**REPEATING, scripts=late))

    assert "answered a repeat differently" in result.stderr
    assert "--redo reused" in " ".join(result.stdout.split())
    reused = "SELECT count(*) AS n FROM calls WHERE reused"
    assert lab.sql(reused)[0]["n"] > 0
    assert lab.table("submit", "cell.toml", "--redo", "reused")["scored"] == 1200
    assert lab.sql(reused) == [{"n": 0}]


@pytest.mark.parametrize(("server", "model"), [({"unsteady": True}, {}), ({}, {"seed": None})])
def test_a_run_without_proof_suggests_unit_reuse_which_then_saves_that(lab, server, model):
    lab.serve(cap=8, latency=0, **server)
    settings = {"cases": 400, "distinct": 2, "model": model}

    said = lab.fleet("submit", lab.cell(**settings)).stderr
    table = lab.table("submit", lab.cell("shared", run={"reuse": "unit"}, **settings))

    assert 'reuse = "unit" in [run] would have saved about 50%' in said
    assert (table["sources"], table["usage"]["requests"]) == ({"(unit)": 200}, 201)
    assert "shared within a unit" in " ".join(table["notes"])
    assert lab.table("submit", "shared.toml", "--fresh", "--no-reuse")["sources"] == {}


@pytest.mark.slow
def test_each_unit_and_trial_may_have_its_own_seed_and_one_seed_is_noted(lab):
    seeds = []
    lab.serve(latency=0, answer=lambda body: seeds.append(body["seed"]))

    def has_note(name, **model):
        seeds.clear()
        table = lab.table("submit", lab.cell(name, trials=2, model=model))
        return "hold for that seed only" in " ".join(table["notes"])

    assert has_note("one")
    assert set(seeds) == {1, 2}
    assert not has_note("greedy", temperature=0.0)
    assert not has_note("each", seed_by="unit")
    each = set(seeds[1:])  # after the check's
    assert len(each) == 20
    has_note("again", seed_by="unit")
    assert set(seeds[1:]) == each
    has_note("other", seed_by="unit", seed=2)
    assert not set(seeds) & each
