from dataclasses import astuple, fields

import pytest

from workers.usage import Tokens, Usage


@pytest.mark.parametrize("kind", [Tokens, Usage])
def test_a_sum_leaves_out_no_field(kind):
    numbers = range(1, len(fields(kind)) + 1)

    total = kind(*numbers) + kind(*(10 * number for number in numbers))

    assert astuple(total) == tuple(11 * number for number in numbers)
