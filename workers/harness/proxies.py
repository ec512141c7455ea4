"""Keep a bench's own HTTP client on loopback, whatever proxy the environment names."""

from __future__ import annotations

import os

LOOPBACK = "127.0.0.1"


def exempt_loopback() -> None:
    """Add loopback to `no_proxy`. Some clients read it only once, when they are constructed."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    hosts = [host.strip() for host in listed.split(",") if host.strip()]
    if hosts != ["*"] and LOOPBACK not in hosts:
        hosts.append(LOOPBACK)
    os.environ.update(dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(hosts)))
