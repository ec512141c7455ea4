import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.analysis import Counts, Rows, Sandbox, counts, digest_for_tables, show, sql, table
from tests.support.reading import commit, make_cell, scored, unscored


def outcomes(results):
    rows = sql("SELECT case_id, coalesce(outcome, status) AS end FROM conversations", results)
    return sorted((row["case_id"], row["end"]) for row in rows)


def test_a_scored_or_rejected_row_beats_a_failure_and_then_the_earliest_wins(tmp_path):
    cell = make_cell(
        tmp_path, "c", [unscored(n, "failed", started_at=1) for n in range(3)], cases=4
    )
    commit(
        cell, [scored(0, "late", text="late", started_at=9), unscored(1, "rejected", started_at=5)]
    )
    commit(cell, [scored(0, "early", text="early", started_at=2), scored(1, started_at=6)])

    assert outcomes(tmp_path) == [("q0", "early"), ("q1", "rejected"), ("q2", "failed")]
    assert sql("SELECT text FROM turns", tmp_path) == [{"text": "early"}]
    assert counts(cell) == Counts(planned=4, scored=1, rejected=1, failed=1)
    assert (counts(cell).pending, counts(cell).complete) == (1, False)


def test_only_the_current_generation_counts(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(n, "old") for n in range(3)])
    with cell.editing() as manifest:
        manifest.generations = {0: {"q0": 1, "q1": 1}}
    commit(cell, [scored(0, "new", started_at=7), scored(2, "stray")], generation=1)

    assert outcomes(tmp_path) == [("q0", "new"), ("q2", "old")]
    assert counts(cell).pending == 1


def test_a_tie_falls_the_same_way_in_every_reader(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0, "right")])
    commit(cell, [scored(0, "wrong")])
    [(_, winner)] = outcomes(tmp_path)
    assert show(cell, "q0").outcome == winner
    assert table(cell)[0].measures["right"].k == (winner == "right")


def test_damaged_files_are_named_and_neither_counted_nor_moved(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0)], cases=3)
    torn = commit(cell, [scored(1)])
    torn.write_bytes(torn.read_bytes()[:-20])
    foreign = shutil.copy(make_cell(tmp_path, "d", [scored(2)]).scan().whole[0], torn.parent)
    before = sorted(tmp_path.rglob("*"))

    [found] = table(cell)

    assert found.scored == 1
    assert all(str(path)[-40:] in " ".join(found.notes) for path in (torn, foreign))
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("digested", [False, True])
@pytest.mark.parametrize("columns", [("reused_count", "venue", "status"), ("raised", "venue")])
def test_any_columns_come_with_the_fact_types_and_the_damage(tmp_path, columns, digested):
    cell = make_cell(tmp_path, "c", [unscored(0, "rejected", raised=True)], cases=2, venue="a")
    last = commit(cell, [scored(1)], venue="b")
    if digested:
        digest_for_tables(cell)

    with Sandbox() as sandbox:
        whole = Rows.read(cell, sandbox, columns)
        last.write_bytes(b"torn")
        torn = Rows.read(cell, sandbox, columns)

    expected = {
        "venue": ["a", "b"],
        "status": ["rejected", "scored"],
        "raised": [True, False],
        "reused_count": [0, 0],
    }
    found = whole.counted.sort_by("case_id").select(columns).to_pydict()
    assert found == {name: expected[name] for name in columns}
    assert (whole.scan.fact_types, whole.scan.damaged) == ({"hard": {"BOOLEAN"}}, {})
    assert (torn.scan.fact_types, list(torn.scan.damaged)) == ({}, [last])


@pytest.mark.parametrize("folder", ["it's", 'a "b"', "[ab]", "a*", "{x}", "k=v", "50% ü?"])
def test_any_folder_or_cell_name_works(tmp_path, folder):
    make_cell(tmp_path / "a", "a", [scored(0, "decoy")])
    make_cell(tmp_path / folder, folder, [scored(0)])
    assert table(results=tmp_path / folder)[0].measures["right"].k == 1
    view = folder.replace('"', '""')
    assert sql(f'SELECT cell, outcome FROM "{view}"', tmp_path / folder) == [
        {"cell": folder, "outcome": "right"}
    ]


@settings(max_examples=5)
@given(st.permutations(range(80)), st.integers(7, 80))
def test_no_figure_depends_on_order_shard_size_or_venue(tmp_path_factory, order, size):
    results = tmp_path_factory.mktemp("order")
    played = [scored(n, "right" if n * n % 7 < 2 else "wrong") for n in range(80)]
    plain, mixed = make_cell(results, "plain", played), make_cell(results, "mixed", cases=80)
    for start in range(0, 80, size):
        commit(mixed, [played[n] for n in order[start : start + size]], venue=f"v{start}")
    first, second = table(plain, mixed, by=["level"])
    assert (first.measures, first.groups) == (second.measures, second.groups)
