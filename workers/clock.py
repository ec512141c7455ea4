"""The clock for every deadline and interval."""

from __future__ import annotations

import asyncio


def now() -> float:
    """Monotonic seconds by the running event loop, so that a simulated loop controls them."""
    return asyncio.get_running_loop().time()
