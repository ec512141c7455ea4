from types import SimpleNamespace

import pytest

from workers.node import lease


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(lease, "now", lambda: clock.now)
    return clock


def test_a_lease_holds_only_while_it_is_renewed(clock):
    held = lease.Lease(5)
    assert not held.valid
    for clock.now in (100, 104, 108):
        held.renew(clock.now)
        assert held.valid
    clock.now = 112.9
    assert held.valid
    clock.now = 113
    assert not held.valid


def test_a_renewal_that_was_held_back_does_not_count_but_a_fresh_one_does(clock):
    held = lease.Lease(5)
    held.renew(0)
    clock.now = 60
    held.renew(1)
    assert not held.valid
    held.renew(60)
    assert held.valid


def test_a_renewal_that_was_overtaken_does_not_shorten_the_lease(clock):
    held = lease.Lease(5)
    clock.now = 10
    held.renew(10)
    held.renew(1)
    assert held.valid
