"""The runner's real process and API, on a cluster with no node, and so with no Ray.

Every venue is down, so a job waits until it is stopped. With the argument `die`, the process ends
as soon as it is given a task.
"""

import os
import sys
from contextlib import nullcontext

from fleet.protocol import RunnerAddress
from fleet.runner import __main__ as process
from fleet.runner import server
from fleet.runner.core import Runner


class NoNodes:
    async def nodes(self):
        return []


if __name__ == "__main__":
    process.connected = lambda _: nullcontext(NoNodes())
    server.FIRST_CLIENT_SECONDS = 120  # or a stalled test would start a second runner
    if "die" in sys.argv:
        Runner.run_task = lambda *_: os._exit(1)
    process.main(RunnerAddress(None))
