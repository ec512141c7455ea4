"""An endpoint or an actor with no runner, for tests on the simulated loop."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace
from unittest import mock

from tests.support.server import ModelServer
from tests.support.simulation import Process
from workers.clock import now
from workers.node import actor
from workers.node.endpoint import Endpoint
from workers.node.lease import RENEWAL_SECONDS, Lease
from workers.node.messages import BenchSpec, Checked, Item, SessionSpec
from workers.settings import ModelSettings, Venue

LEASE_SECONDS = 5


@asynccontextmanager
async def served_endpoint(**settings):
    """An endpoint whose lease is kept up, its server, and a function that opens a session."""
    lease = Lease(LEASE_SECONDS)
    endpoint = Endpoint(lease)

    async def keep_lease():
        while True:
            lease.renew(now())
            await asyncio.sleep(RENEWAL_SECONDS)

    async def open_session(name, **how):
        endpoint.open(name, _session_spec(server, **how))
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


class DrivenActor:
    """Makes the runner's calls to a real actor, which has a main thread and a lease thread."""

    def __init__(self, server):
        self.server = server
        self.renewing = True
        self.heartbeats = []
        self.results = []
        """Of every shard, in the order in which they were handed over."""
        self.main, self.lease_thread = Process(), Process()
        self._actor = actor.Actor(LEASE_SECONDS)
        self._cases = {}

    @property
    def statuses(self):
        """By number. No conversation may have been handed over twice."""
        pairs = [pair for result in self.results for pair in result.statuses.items()]
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    @property
    def returned(self):
        return sorted(number for result in self.results for number in result.returned)

    def call(self, method, *arguments):
        thread = self.lease_thread if method == "renew" else self.main
        return thread.spawn(getattr(self._actor, method)(*arguments))

    async def open(self, bench, session="job", **how):
        spec = BenchSpec(SimpleNamespace(load=lambda _: bench), "a", "stamp", 200, 600)
        self._cases[session] = list(bench.cases())
        assert not await self.call("open", session, _session_spec(self.server, **how), spec)
        assert isinstance(await self.call("check", session), Checked)

    def accept(self, session="job", shard=0):
        """Give it all the session's cases as one shard."""
        items = [Item(n, case, 0, 0) for n, case in enumerate(self._cases[session])]
        return self.call("accept", session, shard, items)

    def play(self, session="job", shard=0):
        """`accept`, and a task that collects into `results` until the shard ends."""
        self.accept(session, shard)
        return asyncio.create_task(self.collect(session, shard))

    async def collect(self, session="job", shard=0):
        while True:
            result, _ = await self.call("collect", session, shard)
            self.results.append(result)
            if result.is_last:
                return

    async def keep_lease(self):
        sent_at = now()
        while True:
            if self.renewing:
                self.heartbeats.append(await self.call("renew", sent_at, {}))
                sent_at = self.heartbeats[-1].sent_at
            await asyncio.sleep(RENEWAL_SECONDS)


@asynccontextmanager
async def driven_actor(bench, **settings):
    """A `DrivenActor` whose lease is kept up, with the bench on the session `job` at cap 4."""
    async with ModelServer(**settings) as server:
        node = DrivenActor(server)
        with mock.patch.multiple(actor, _prepare_process=mock.DEFAULT, source_version=mock.DEFAULT):
            await node.call("start")
        keeping = asyncio.create_task(node.keep_lease())
        try:
            await node.open(bench)
            yield node
        finally:
            keeping.cancel()
            for session in node._cases:
                await node.call("close", session)
            await node.call("stop")


def _session_spec(server, *, cap=None, budgeted=False, reuse=False, **venue):
    usual = {"kind": "vllm", "url": server.url, "model": server.model, "concurrency": 4}
    model = ModelSettings(name="m", seed=1)
    return SessionSpec(Venue(**usual | venue), model, cap=cap, budgeted=budgeted, reuse=reuse)
