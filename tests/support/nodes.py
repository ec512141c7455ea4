"""An endpoint and a player with no actor around them, for tests on the simulated loop."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.server import ModelServer
from workers.clock import now
from workers.node.endpoint import Endpoint
from workers.node.lease import Lease
from workers.node.messages import Checked, SessionSpec
from workers.settings import ModelSettings, Venue


@asynccontextmanager
async def served_endpoint(**settings):
    """An endpoint whose lease is kept up, its server, and a function that opens a session."""
    lease = Lease(5)
    endpoint = Endpoint(lease)

    async def keep_lease():
        while True:
            lease.renew(now())
            await asyncio.sleep(1)

    async def open_session(name, *, cap=None, budgeted=False, reuse=False, **venue):
        usual = {"kind": "vllm", "url": server.url, "model": server.model, "concurrency": 4}
        model = ModelSettings(name="m", seed=1)
        spec = SessionSpec(Venue(**usual | venue), model, cap=cap, budgeted=budgeted, reuse=reuse)
        endpoint.open(name, spec)
        assert isinstance(await endpoint.check(name), Checked)

    async with ModelServer(**settings) as server:
        lease.renew(now())
        keeping = asyncio.create_task(keep_lease())
        try:
            yield endpoint, server, open_session
        finally:
            keeping.cancel()
            for name in endpoint.sessions:
                await endpoint.close(name)
