import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.analysis import intervals
from tests.support.coverage import World, coverage

UNITS = st.lists(
    st.integers(1, 50).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=1
)


@pytest.mark.parametrize(
    ("k", "n", "expected"),
    [
        (0, 10, (0, 0.308497)),
        (10, 10, (0.691503, 1)),
        (5, 10, (0.187086, 0.812914)),
        (1, 100, (0.000253, 0.054459)),
    ],
)
def test_clopper_pearson_matches_published_tables(k, n, expected):
    assert intervals.clopper_pearson(k, n) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("k", [0, 12, 48])
def test_where_every_unit_agrees_the_units_are_n(k):
    found = intervals.rate([k] * 20 + [0], [48] * 20 + [0])
    assert (found.low, found.high) == pytest.approx(intervals.clopper_pearson(20 * k / 48, 20))


def test_cells_that_never_differ_may_still_differ_a_little():
    side = ([1, 2, 3, 4, 0] * 2, [4] * 10)
    found = intervals.difference(side, side)
    assert (found.low, found.value, found.high) == pytest.approx((-0.308497, 0, 0.308497), abs=1e-6)


def test_three_pairs_that_lean_one_way_prove_nothing():
    found = intervals.difference(([0] * 500, [1] * 500), ([1] * 3 + [0] * 497, [1] * 500))
    assert found.low < 0 < found.value < found.high


def test_one_rare_event_does_not_narrow_the_interval_of_none():
    none, one = (intervals.rate([k] + [0] * 999, [48] * 1000) for k in (0, 1))
    assert one.high == pytest.approx(none.high, rel=0.1)


def test_copies_of_a_conversation_add_no_certainty():
    k = np.arange(100) % 2
    once, copied = intervals.rate(k, np.ones(100)), intervals.rate(48 * k, np.full(100, 48))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_a_share_of_nothing_has_no_interval():
    assert intervals.rate([0], [0]) is None
    assert intervals.rate([], []) is None
    assert intervals.difference(([1], [2]), ([0], [0])) is None


@settings(max_examples=40)
@given(UNITS, st.randoms())
def test_an_interval_holds_its_rate_has_width_and_ignores_order(units, random):
    found = intervals.rate(*zip(*units, strict=True))
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    random.shuffle(units)
    assert intervals.rate(*zip(*units, strict=True)) == found


@pytest.mark.parametrize("kind", ["single", "paired"])
@pytest.mark.parametrize(
    ("world", "most"),
    [(World(80, 0.4, 0.5), 0.98), (World(5, 0.4, 0.5), 1), (World(100, 0.02, 0.5), 1)],
    ids=["correlated", "few units", "rare events"],
)
def test_coverage(world, most, kind, monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 400)
    assert 0.92 <= coverage(getattr(world, kind), runs=400) <= most
