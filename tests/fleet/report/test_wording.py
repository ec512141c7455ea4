from decimal import Decimal

import pytest

from fleet.report import wording


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (None, "-"),
        (0, "0.00%"),
        (1, "100.00%"),
        (2 / 48_000, "0.004%"),
        (1 - 1 / 48_000, "99.998%"),
    ],
)
def test_only_none_and_all_round_to_0_and_100(rate, text):
    assert wording.percent(rate) == text


def test_a_narrow_interval_keeps_its_width():
    assert wording.span(0.50001, 0.50003) == "50.001 to 50.003"


@pytest.mark.parametrize(
    ("cost", "text"),
    [("0", "$0.00"), ("0.5", "$0.50"), ("0.054399", "$0.054399"), ("1234.5", "$1,234.50")],
)
def test_dollars(cost, text):
    assert wording.dollars(Decimal(cost)) == text
