import os
import urllib.error
import urllib.request

import pytest

from workers.harness.proxies import exempt_loopback


@pytest.mark.parametrize(("before", "after"), [("a.lan, b", "a.lan,b,127.0.0.1"), ("*", "*")])
def test_the_hosts_already_exempt_stay_so(monkeypatch, before, after):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", before)
    exempt_loopback()
    exempt_loopback()
    assert urllib.request.getproxies()["no"] == os.environ["NO_PROXY"] == after
