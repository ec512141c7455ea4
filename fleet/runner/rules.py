"""Check a running cell's `[[run.watch]]` rules as its shards are committed."""

from __future__ import annotations

import asyncio

from fleet.analysis import check_rules, record_firings, unfired_rules
from fleet.runner.jobs import RunningJob
from workers.clock import now

PAUSE_SECONDS = 1.0
PAUSE_FACTOR = 4
"""A check reads the whole cell, so the next waits this many times as long as the last took."""


async def watch_rules(running: RunningJob) -> None:
    """Report each rule that fires, and stop the job if one says so. Returns when the job finishes.

    The client checks them once more, when the cell is complete.
    """
    work, checked, pause = running.work, 0, PAUSE_SECONDS
    unfired = len(unfired_rules(work.manifest))
    while unfired and not (await asyncio.wait([running.finished], timeout=pause))[0]:
        if work.committed == checked:
            continue
        checked, began = work.committed, now()
        firings, problems = await asyncio.to_thread(check_rules, work.cell)
        pause = max(PAUSE_SECONDS, PAUSE_FACTOR * (now() - began))
        unfired -= len(firings)
        for problem in problems:
            running.notices.send(problem, "warning")
        for firing in firings:
            running.notices.send(firing.news, "rule_fired", firing=firing)
            if firing.action == "stop":
                running.stop("stopped")
        # Last, so that a runner which dies here leaves the rule to fire again.
        await asyncio.to_thread(record_firings, work.cell, firings)
