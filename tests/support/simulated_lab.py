"""The real runner, scheduler and actors on the simulated loop, with no Ray and no socket."""

import asyncio
import contextvars
import dataclasses
import functools
import itertools
import math
import os
import pickle
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack
from types import SimpleNamespace
from unittest import mock

from fleet.analysis import Rows, Sandbox
from fleet.cluster import ActorError, Node
from fleet.config.cell import load_cell
from fleet.config.venues import load_venues
from fleet.plan.cell import plan_cell
from fleet.protocol import Change, Job, Notice
from fleet.runner import actors
from fleet.runner.core import Runner
from fleet.runner.metrics.live import LiveMetrics
from fleet.store.cell import StoredCell
from tests.support.lab import LabFiles
from tests.support.server import ModelServer
from tests.support.simulation import Process, simulated
from workers.clock import now
from workers.node import actor
from workers.settings import Venue

TRAVEL_SECONDS = 0.002
START_SECONDS = 1.5
ORPHAN_SECONDS = 8.0
"""How long an actor outlives a runner that was killed."""


@dataclasses.dataclass
class SimulatedPeer:
    """An actor, as another reaches it: over the links of both their nodes."""

    number: int

    async def call(self, method, *arguments):
        cluster = SimulatedCluster.current
        own = next(each for each in cluster.actors if each.main is Process.current())
        other = cluster.actors[self.number]
        await cluster.travel(own.node)
        if {own.node.name, other.node.name} in cluster.parted:
            raise ActorError("unavailable", "no route")
        result = await other.call(method, *arguments)
        await cluster.travel(own.node)
        return result


class SimulatedActor:
    """As `fleet.cluster.RemoteActor`. Arguments and results are pickled, as they are by Ray."""

    def __init__(self, cluster, node, lease):
        self.node = node
        self.calls = []
        """The method and arguments of each call that reached it."""
        self.main, self._lease_thread = Process(), Process()
        self._cluster = cluster
        self._actor = actor.Actor(lease)
        self._died = asyncio.Future()
        self.peer = SimulatedPeer(len(cluster.actors))

    async def call(self, method, *arguments):
        await asyncio.sleep(self._cluster.start_seconds if method == "start" else 0)
        await self._cluster.travel(self.node)
        if self.main.alive:
            self.calls.append((method, arguments))
            thread = self._lease_thread if method == "renew" else self.main
            task = thread.spawn(self._serve(method, pickle.dumps(arguments)))
            await asyncio.wait([task, self._died], return_when=asyncio.FIRST_COMPLETED)
            await self._cluster.travel(self.node)
            if task.done():
                return pickle.loads(task.result())
        raise ActorError("died", "the actor died")

    async def kill(self):
        await self._cluster.travel(self.node)
        self.crash()

    def crash(self):
        if self.main.alive:
            self.main.kill()
            self._lease_thread.kill()
            self._died.set_result(None)

    def pause(self, seconds):
        """Both its threads, as SIGSTOP does, or a bench that holds the GIL."""
        self.main.pause(seconds)
        self._lease_thread.pause(seconds)

    async def _serve(self, method, arguments):
        return pickle.dumps(await getattr(self._actor, method)(*pickle.loads(arguments)))


class SimulatedCluster:
    """As `fleet.cluster.Cluster`: a head, and the nodes `n1` to `n3`."""

    def __init__(self):
        SimulatedCluster.current = self
        self.actors = []
        self.parted = []
        """Sets of two nodes that the head reaches, but that cannot reach each other."""
        self.start_seconds = START_SECONDS
        self._nodes = [
            Node(str(name), name, not name, "127.0.0.1", True, 0)
            for name in (None, "n1", "n2", "n3")
        ]
        self._cut_until = {}

    @property
    def living(self):
        return [each for each in self.actors if each.main.alive]

    def cut(self, node, seconds):
        """Hold back every message to and from a node."""
        self._cut_until[node] = asyncio.get_running_loop().time() + seconds

    async def travel(self, node):
        wait = TRAVEL_SECONDS
        while wait > 0:
            await asyncio.sleep(wait)
            wait = self._cut_until.get(node.name, 0) - asyncio.get_running_loop().time()

    async def nodes(self):
        return self._nodes

    async def is_reachable(self, node):
        is_cut = self._cut_until.get(node.name, 0) > asyncio.get_running_loop().time()
        await asyncio.sleep(2 if is_cut else TRAVEL_SECONDS)
        return not is_cut

    async def start_actor(self, node, address, lease):
        self.actors.append(SimulatedActor(self, node, lease))
        return self.actors[-1]


class SimulatedLab(LabFiles, AsyncExitStack):
    """As `Lab`, but jobs go straight to a `Runner`. In echo.py, `exit` and `freeze` still work."""

    def __init__(self, folder):
        AsyncExitStack.__init__(self)
        LabFiles.__init__(self, folder)
        self.cluster = SimulatedCluster()
        self.metrics = LiveMetrics()
        self.events = []
        self.process = None
        self._stops = {}
        self._paused_until = {}
        self._ports = itertools.count(8000)

    async def __aenter__(self):
        self.enter_context(_in_one_process(self))
        self.push_async_callback(self._end_processes)
        self.start_runner()
        return self

    def start_runner(self):
        self.process, self.runner = Process(), Runner(self.cluster, self.metrics, "socket")
        self._tell_of_pauses()
        self.process.spawn(self.runner.run())

    async def close_runner(self):
        await self.process.spawn(self.runner.close())
        self.process.kill()

    def kill_runner(self):
        self.process.kill()
        for orphan in self.cluster.living:
            outside = contextvars.Context()
            asyncio.get_running_loop().call_later(ORPHAN_SECONDS, orphan.crash, context=outside)

    async def serve(self, name="a", *, cap=4, venue=None, **server):
        """Start a model server, and add it to venues.toml with the `venue` settings."""
        started = ModelServer(port=next(self._ports), **server)
        await self.enter_async_context(started)
        self.venue(name, **{"url": started.url, "concurrency": cap} | (venue or {}))
        return started

    def store(self, name="cell", **settings):
        """Write a cell's file, as `cell` does, and store it with no results."""
        plan = plan_cell(load_cell(self.folder / self.cell(name, **settings)))
        self.results.folder.mkdir(exist_ok=True)
        folder = self.results.cell(name).folder
        return StoredCell.create(folder, plan.manifest, plan.cases, plan.files)

    def job(self, cell, **options):
        every, model = load_venues(self.folder / "venues.toml").venues, cell.manifest().model.name
        venues = {name: venue for name, venue in every.items() if venue.model == model}
        return Job(**{"folder": cell.folder, "venues": venues, "role_venues": every} | options)

    def run(self, task, loading=None):
        """Give the runner a task. What this returns resolves to its `Ended`."""
        stop = self._stops[task.key] = asyncio.Future()
        return self.process.spawn(self.runner.run_task(task, self.events.append, stop, loading))

    def play(self, cell, **options):
        return self.run(self.job(cell, **options))

    def stop(self, cell_or_task, ending="interrupted"):
        self._stops[getattr(cell_or_task, "key", None) or str(cell_or_task.folder)].set_result(
            ending
        )

    def pause(self, name, seconds=math.inf):
        """As `fleet venue pause`. With 0, as `fleet venue resume`."""
        self._paused_until[Venue(**self.venues[name]).server] = now() + seconds
        self._tell_of_pauses()

    def reload(self, cell):
        """As `fleet venue reload`, for one cell."""
        job = self.job(cell)
        self.change(cell, venues=job.venues, role_venues=job.role_venues)

    def remove(self, name):
        """Take a venue out of venues.toml, and return its settings."""
        settings = self.venues.pop(name)
        self.venue(next(iter(self.venues)))
        return settings

    def change(self, cell, **changes):
        self._in_runner(self.runner.change, Change(key=str(cell.folder), **changes))

    def _tell_of_pauses(self):
        runner, until = self.runner, self._paused_until
        self._in_runner(lambda: runner.pause({server: at - now() for server, at in until.items()}))

    def _in_runner(self, function, *arguments):
        async def call():
            function(*arguments)

        if self.process.alive:
            self.process.spawn(call())

    def progress(self, cell):
        return self.runner.progress().get(str(cell.folder))

    @property
    def said(self):
        return "\n".join(event.text for event in self.events if isinstance(event, Notice))

    def rows(self, cell, *columns):
        """The rows that count, by case id."""
        with Sandbox() as sandbox:
            rows = Rows.read(cell, sandbox, ["venue", "cause", *columns])
        return {row["case_id"]: row for row in rows.counted.to_pylist()}

    def statuses(self, cell):
        return {case: row["status"] for case, row in self.rows(cell).items()}

    async def _end_processes(self):
        self.process.kill()
        for each in self.cluster.living:
            each.crash()
        await asyncio.sleep(0)


def in_simulated_lab(test):
    """Decorate an `async def` test that takes the `sim` fixture."""

    @simulated
    @functools.wraps(test)
    async def run(*, sim, **fixtures):
        async with sim:
            await test(sim=sim, **fixtures)

    return run


def _in_one_process(lab):
    """Keep what an actor or a bench does to its own process from reaching the test's."""

    def own_actor():
        return next(each for each in lab.cluster.actors if each.main is Process.current())

    patches = ExitStack()
    for owner, name, replacement in (
        (actor, "_prepare_process", lambda: None),
        (actor, "source_version", lambda: actors.VERSION),
        (actor, "tempfile", SimpleNamespace(mkdtemp=lambda prefix: _scratch().name)),
        (actor, "shutil", SimpleNamespace(rmtree=lambda *_, **__: None)),
        (os, "_exit", lambda _: own_actor().crash()),
        (os, "fsync", lambda _: None),
        (time, "sleep", lambda seconds: own_actor().main.pause(seconds)),
    ):
        patches.enter_context(mock.patch.object(owner, name, replacement))
    return patches


@functools.cache
def _scratch():
    """All actors unpack benches here, so that each bench is imported only once."""
    return tempfile.TemporaryDirectory(prefix="fleet-benches-")
