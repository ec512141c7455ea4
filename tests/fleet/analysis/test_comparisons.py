from dataclasses import replace

import pytest

from fleet import Refused
from fleet.analysis import compare
from fleet.analysis.watch import watch_counts
from tests.support.reading import case, commit, make_cell, scored, unscored


def played(right, count):
    return [scored(n, "right" if n in right else "wrong") for n in range(count)]


@pytest.fixture
def cells(tmp_path):
    """Eight pairs. `b` is still running, and played two of them on another venue."""
    a = make_cell(tmp_path, "a", played({0, 1, 8, 9, 10}, 12), params={"arm": "F"})
    rows = played({1, 2, 3, 7}, 8)
    b = make_cell(tmp_path, "b", [*rows[:6], unscored(8, "failed")], cases=12, params={"arm": "E"})
    commit(b, rows[6:], venue="there")
    return a, b


def test_only_cases_scored_in_both_are_compared(cells):
    found = compare(*cells)
    right = found.measures["right"]
    assert (found.pairs, found.across_venues) == (8, 2)
    assert (right.a, right.b, right.difference, right.only_a, right.only_b) == (
        0.25,
        0.5,
        0.25,
        1,
        3,
    )
    assert right.low < right.difference < right.high
    assert (found.measures["hard_right"].a, found.measures["hard_right"].b) == (0, 1)
    assert found.changes == ['params.arm: was "F", now "E"']
    assert found.notes == ["Left out: 4 conversations scored only in a."]
    assert found.b.notes[0].startswith("Partial")


def test_swapping_the_cells_turns_the_difference_round(cells):
    right = compare(*reversed(cells)).measures["right"]
    assert (right.difference, right.only_a, right.only_b) == (-0.25, 3, 1)


def test_discordant_pairs_are_listed(cells):
    listed = compare(*cells, listed="right").cases
    assert [(c.case_id, c.holds_in) for c in listed] == [
        ("q0", "a"),
        ("q2", "b"),
        ("q3", "b"),
        ("q7", "b"),
    ]


def test_groups(cells):
    groups = compare(*cells, by=["level"]).groups
    assert [(g.pairs, g.measures["right"].difference) for g in groups] == [
        (2, -0.5),
        (2, 0),
        (2, 0.5),
        (2, 1),
    ]


def test_where_holds_on_both_sides_unless_it_names_one(cells):
    both = compare(*cells, where="outcome = 'right'")
    assert both.pairs == 1
    assert "one side only in 4 pairs" in both.notes[-1]
    assert compare(*cells, where="b.outcome = 'right' AND a.level > 1").pairs == 3
    assert compare(*cells, where="outcome <> 'a.b'").pairs == 8


def test_a_measure_that_reads_a_view_sees_its_own_side(tmp_path):
    a, b = (make_cell(tmp_path, name, [scored(0, text=name)]) for name in "ab")
    said_b = "case_id IN (SELECT case_id FROM turns WHERE text = 'b')"
    assert compare(a, b, measures={"m": said_b}).measures["m"].difference == 1


def test_trials_pair_by_number(tmp_path):
    a = make_cell(tmp_path, "a", [scored(0, "wrong"), scored(0, "right", trial=1)], trials=2)
    found = compare(a, make_cell(tmp_path, "b", [scored(0, "wrong")]))
    assert (found.pairs, found.measures["right"].only_a) == (1, 0)


def test_no_pairs_is_no_difference_rather_than_zero(cells, tmp_path):
    found = compare(cells[0], make_cell(tmp_path, "new", cases=12), by=["level"])
    assert (found.pairs, found.measures["right"].difference) == (0, None)
    assert "nothing to compare" in found.notes[0]


def test_another_instrument_is_refused_with_the_files(cells, tmp_path):
    files = {"renamed.py": "0", "scorer.py": "1"}
    other = make_cell(tmp_path, "other", [scored(0)], bench={"instrument": files})
    with pytest.raises(Refused, match=r"differ: scorer\.py\."):
        compare(cells[0], other)


def test_an_id_with_other_contents_is_refused(cells, tmp_path):
    other = make_cell(
        tmp_path, "other", [replace(scored(0), case=replace(case(0), data={"n": 99}))]
    )
    with pytest.raises(Refused, match="such as 'q0'"):
        compare(cells[0], other)


def test_watch_counts(cells):
    a, b = cells
    alone, paired = watch_counts(a, "right", None), watch_counts(b, "right", a)
    assert (alone.count, alone.other, alone.scored) == (5, None, 12)
    assert (paired.count, paired.other, paired.scored) == (4, 2, 8)
    assert paired.shards == [path.name for path in b.scan().whole]


def test_a_measure_that_one_side_cannot_give_is_not_a_count_of_zero(cells, tmp_path):
    other = make_cell(tmp_path, "other", [scored(n, facts={}) for n in range(8)])
    found = watch_counts(cells[1], "hard_right", other)
    assert (found.count, found.other) == (0, 0)
    assert "hard" in found.problem
    compared = compare(cells[1], other).measures["hard_right"]
    assert (compared.b, compared.difference, compared.only_a) == (None, None, 0)


def test_a_subquerys_own_alias_is_not_a_side(cells):
    where = "case_id IN (SELECT a.case_id FROM turns AS a WHERE a.case_id < 'q2')"
    assert compare(*cells, where=where).pairs == 2


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("a.hard AND case_id IN (SELECT case_id FROM turns)", "turns, which could be either"),
        ("a.level", "true or false, but it is BIGINT"),
    ],
)
def test_a_condition_on_a_side_is_refused_with_the_real_reason(cells, where, words):
    with pytest.raises(Refused, match=words):
        compare(*cells, where=where)
