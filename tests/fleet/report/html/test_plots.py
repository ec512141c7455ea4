import pytest

from fleet.report.html.plots import Dot, Row, ticks


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (40, 100, [0, 25, 50, 75, 100]),
        (0, 0.37, [0, 0.1, 0.2, 0.3, 0.4]),
        (-7, 48, [-20, 0, 20, 40, 60]),
    ],
)
def test_a_scale_takes_in_zero_and_every_interval(low, high, expected):
    assert ticks([Row("", [Dot(0, low, low, high, "")])]) == expected
