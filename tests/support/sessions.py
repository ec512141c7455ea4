"""Sessions with a model server that runs on the test's own event loop."""

import asyncio
import functools

from tests.support.simulation import simulated
from workers.bench import Request
from workers.client.limiter import Limiter
from workers.client.retries import Requester
from workers.node.messages import SessionSpec
from workers.node.session import VenueSession
from workers.settings import ModelSettings, Venue


class Asker(VenueSession):
    async def ask(self, text, trial=0, **fields):
        return await self.complete(Request([{"role": "user", "content": text}], **fields), trial)

    async def complete(self, request, trial, requester=None):
        return await super().complete(request, trial, requester or Requester())

    async def ask_all(self, texts):
        """Each one's completion or fault."""
        return await asyncio.gather(*map(self.ask, texts), return_exceptions=True)


class Connector:
    """The `connect` fixture. It makes sessions with `server`; unknown keywords go to the venue."""

    def __init__(self, server):
        self.server, self.sessions = server, []

    def __call__(
        self,
        *,
        settings=None,
        secrets=None,
        limiter=None,
        reuse=False,
        budgeted=False,
        known=None,
        **venue,
    ):
        server = self.server
        usual = {"kind": "vllm", "url": server.url, "model": server.model, "concurrency": 8}
        venue = Venue(**usual | venue)
        model = ModelSettings(name="m", **{"seed": 1} if settings is None else settings)
        limiter = limiter or Limiter(venue.concurrency)
        spec = SessionSpec(venue, model, secrets or {}, reuse, budgeted, known=known or {})
        self.sessions.append(Asker(spec, limiter))
        return self.sessions[-1]


def served_on_sockets(test):
    """Run a test that takes `connect` with its server listening, and close its sessions after."""

    @functools.wraps(test)
    async def run(*, connect, **fixtures):
        async with connect.server:
            try:
                await test(connect=connect, **fixtures)
            finally:
                for session in connect.sessions:
                    await session.aclose()

    return run


def served(test):
    """The same, on the simulated clock and network."""
    return simulated(served_on_sockets(test))
