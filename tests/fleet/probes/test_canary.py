from decimal import Decimal

import pytest

from fleet.probes.canary import Canary, estimate
from workers.settings import Venue


def test_the_estimate_follows_caps_rpm_and_shared_servers():
    def venue(port, cap, **more):
        url = f"http://127.0.0.1:{port}/v1"
        return Venue(kind="vllm", url=url, model="m", concurrency=cap, **more)

    def canary(cost):  # two calls of half a second each
        return Canary(10, 20, 0, 0, 10.0, Decimal(cost), 0, 0, 0, [])

    class Cell:
        planned = 3000

    venues = {"a": venue(1, 4), "twin": venue(1, 9), "paid": venue(2, 16, rpm=120.0)}
    canaries = {"a": canary(0), "twin": canary(0), "paid": canary(1)}

    found = estimate(Cell, canaries, venues)

    assert found.minutes == pytest.approx(3000 / (240 + 60))
    assert found.cost_usd == 60
