import shutil

import pytest

from fleet.analysis import digest_for_tables, verify
from tests.support.reading import commit, make_cell, scored, unscored
from tests.support.stored import store_cell


def test_repeats_are_the_extra_scored_or_rejected_rows_of_the_current_generation(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0), unscored(1, "failed"), scored(2)], cases=4)
    with cell.editing() as manifest:
        manifest.generations = {0: {"q2": 1}}
    commit(cell, [scored(0, started_at=1), scored(1), unscored(3, "failed")])
    commit(cell, [unscored(0, "rejected"), unscored(3, "failed", started_at=1)])
    commit(cell, [scored(2)], generation=1)

    [found] = verify(cell)

    assert (found.shards, found.settled, found.repeats, found.problems) == (4, 3, 2, [])


def test_a_shard_outside_the_plan_is_set_aside_and_not_counted_even_if_digested(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0)], cases=2)
    commit(cell, [scored(1), scored(9)])
    digest_for_tables(cell)

    [found] = verify(cell)

    assert (found.shards, found.settled) == (1, 1)
    assert "it holds 'q9', which is not in the plan" in found.problems[0]


@pytest.mark.slow
def test_damage_is_never_counted_and_is_set_aside_and_played_again(lab):
    lab.serve()
    cell_file = lab.cell(run={"shard_size": 4})
    whole = lab.table("submit", cell_file)
    before = lab.transcripts()
    assert lab.table("verify")["ok"]
    cell = lab.results.cell("cell")
    torn, copied, deleted, *_ = cell.scan().whole
    torn.write_bytes(torn.read_bytes()[:-9])
    shutil.copy(copied, copied.with_name("a copy.parquet"))
    deleted.unlink()
    shutil.copy(store_cell(cell_file, "elsewhere").scan().whole[0], torn.parent)
    assert not lab.table("table")["complete"]

    found = lab.table("verify", expect=1)

    assert len(found["set_aside"]) == len(list((cell.folder / "aside").iterdir())) == 3
    assert "not played for this cell" in " ".join(found["problems"])
    assert lab.table("resume")["measures"] == whole["measures"]
    assert lab.transcripts() == before
    assert lab.table("verify")["ok"]


def test_a_resume_sets_damage_aside_by_itself(lab):
    lab.serve()
    store_cell(lab.cell(), "results")
    torn = lab.results.cell("cell").scan().whole[0]
    torn.write_bytes(b"")

    assert torn.name in lab.fleet("resume", "cell").stderr
    assert lab.table("table")["complete"]


def test_a_cell_whose_seed_was_edited_or_ledger_emptied_is_not_resumed(lab):
    server = lab.serve()
    edited, emptied = (store_cell(lab.cell(name), "results", limit=4) for name in "ab")
    path = edited.folder / "manifest.json"
    path.write_text(path.read_text().replace('"seed": 1', '"seed": 2'))
    shutil.rmtree(emptied.folder / "ledger")

    assert "has been edited" in lab.fleet("resume", "a", expect=2).stderr
    assert "has lost records" in lab.fleet("resume", "b", expect=2).stderr
    assert server.completions == 0


def test_an_edited_snapshot_is_never_played_and_the_cells_file_restores_it(lab):
    lab.serve()
    store_cell(lab.cell(), "results", limit=4)
    (lab.results.cell("cell").folder / "bench" / "echo.py").write_text("edited")

    assert "echo.py is missing or damaged" in lab.table("verify", expect=1)["problems"][0]
    assert "echo.py is missing or damaged" in lab.fleet("resume", "cell", expect=2).stderr
    assert lab.table("submit", "cell.toml")["complete"]
