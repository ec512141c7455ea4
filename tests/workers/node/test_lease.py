from types import SimpleNamespace

import pytest

from workers.node import lease


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(lease, "now", lambda: clock.now)
    return clock


def test_a_lease_holds_only_while_it_is_renewed(clock):
    held = lease.Lease(7)
    assert not held.valid
    for clock.now in (100, 104, 108):
        assert held.renew(7)
    clock.now = 112.9
    assert held.valid
    clock.now = 113
    assert not held.valid


def test_neither_a_late_renewal_nor_another_leases_counts(clock):
    held = lease.Lease(7)
    held.renew(7)
    clock.now = 4
    assert not held.renew(6)
    clock.now = 5
    assert not held.renew(7)
    assert not held.valid
