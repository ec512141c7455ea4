import json

import pytest

from fleet.analysis import table, verify
from fleet.errors import Refused
from fleet.plan.work import Work
from fleet.store import ledger
from tests.support.reading import commit, scored
from tests.support.stored import store_cell
from workers.usage import Usage


@pytest.fixture
def cell(cold_lab):
    return store_cell(cold_lab.cell(cases=8, trials=2), "results", limit=4)


@pytest.mark.parametrize(
    ("version", "edit"),
    [
        (1, lambda manifest: manifest["model"].update(seed=2)),
        (2, lambda manifest: manifest["model"].update(seed=2)),
        (2, lambda manifest: manifest.update(trials=1)),
        (2, lambda manifest: manifest.update(rehearsal=True)),
        (2, lambda manifest: manifest["bench"]["params"].update(cases=9)),
    ],
)
def test_an_edited_spec_is_named_and_refused_until_it_is_put_back(cell, version, edit):
    with cell.editing() as manifest:
        manifest.format = version
    path = cell.folder / "manifest.json"
    honest = path.read_text()
    edit(edited := json.loads(honest))
    path.write_text(json.dumps(edited))
    with cell.editing() as manifest:  # as a resume does first
        manifest.order.state = "open"

    [found] = verify(cell)
    assert "has been edited" in found.problems[0]
    assert not found.set_aside
    with pytest.raises(Refused, match="has been edited"):
        Work(cell, None)
    path.write_text(honest)
    assert Work(cell, None).committed == 8


def test_an_emptied_ledger_is_named_and_refused(cell):
    [path] = cell.folder.glob("ledger/*")
    path.write_text("")

    assert "it has 0 requests to here" in verify(cell)[0].problems[0]
    assert "has lost records" in " ".join(table(cell)[0].notes)
    with pytest.raises(Refused, match="has lost records"):
        Work(cell, None)


@pytest.mark.parametrize("settled", [False, True])
def test_a_short_ledger_is_honest_only_if_its_session_was_cut_off(cell, settled):
    [path] = cell.folder.glob("ledger/*")
    ledger.append(path, ledger.Entry(venue="here", usage=Usage(requests=1), settled=settled))
    assert bool(verify(cell)[0].problems) == settled


def test_facts_that_differ_only_in_case_are_a_fault_of_the_bench(cell):
    commit(cell, [scored(0, facts={"Score": 1})])
    assert Work(cell, None).bench_fault() is None
    commit(cell, [scored(1, facts={"score": 1})])
    assert "two dials or facts are named" in Work(cell, None).bench_fault()
