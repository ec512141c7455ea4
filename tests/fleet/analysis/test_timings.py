import pytest

from fleet.analysis.timings import Timing, enough_cap


@pytest.mark.parametrize(
    ("paces", "enough"),
    [
        ({4: 230, 16: 262}, 4),
        ({4: 148, 16: 480}, None),
        ({1: 10, 4: 40, 8: 44, 16: 30}, 4),
        ({4: 100, 8: 105, 16: 200}, None),
        ({16: 160, 18: 178}, None),
        ({4: 100}, None),
    ],
)
def test_the_cap_past_which_a_venue_gains_little(paces, enough):
    assert enough_cap([Timing("a", cap, 576, 1, pace) for cap, pace in paces.items()]) == enough
