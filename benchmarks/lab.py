"""A scratch lab: stand-in servers, a queue of its own and the real `fleet` command."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

from benchmarks.figure import Spoiled
from benchmarks.processes import lives
from benchmarks.server import MODEL, Books, Model, repeating

HOME = Path(__file__).parent
PROJECT = HOME.parent
GROWING = "growing.py:Growing"
DOWN, SLOW = " is down: ", " is slow: "
"""What a cell's log says of a venue."""
CENT_A_REPLY = {"input": 0, "output": 1000}
JUDGED: dict[str, dict[str, object]] = {
    "models.judge": {"name": "judge", "max_tokens": 10},
    "judges.grade": {"rubric": "Grade it.", "scale": [1, 5]},
}
"""What a cell needs to be judged by a server of `serve_role("judge", ...)`."""
RUNNER_EXIT_SECONDS = 30
STUCK_SECONDS = 3600
POLL_SECONDS = 0.2


class Venue(NamedTuple):
    cap: int
    latency: float
    up: float = 0
    down: float = 0
    """If not 0, it is up and down in turn, for so many seconds each."""

    @property
    def per_second(self) -> float:
        """The most requests that it can answer."""
        return self.cap / self.latency


@dataclass(frozen=True)
class Server:
    url: str
    books_url: str
    cap: int

    def books(self) -> Books:
        return Books(**httpx.get(self.books_url, trust_env=False, timeout=60).json())

    def serves(self, process: psutil.Process) -> bool:
        """Whether the process has a connection to it."""
        port = httpx.URL(self.url).port
        return any(each.raddr and each.raddr.port == port for each in process.net_connections())

    def in_use(self) -> float:
        """The mean share of its cap that was in flight, from its first request to its last."""
        books = self.books()
        return books.busy / books.seconds / self.cap


class Lab(ExitStack):
    """Its cells play on every server that it has started, by the fleet that `python` has."""

    def __init__(self, python: Path = Path(sys.executable)) -> None:
        super().__init__()
        self._python = python
        scratch = self.enter_context(tempfile.TemporaryDirectory(prefix="fleet-benchmark-"))
        self.folder = Path(scratch).resolve()
        self.results = self.folder / "results"
        self.servers: list[Server] = []
        self._state = self.folder / "state"
        self.callback(lambda: psutil.wait_procs(self.runners(), RUNNER_EXIT_SECONDS))
        shutil.copytree(HOME / "benches", self.folder, dirs_exist_ok=True)

    def serve(self, venue: Venue, model: Model = repeating, /, **more: object) -> Server:
        """Start a server, and add it to venues.toml with `more` settings."""
        seconds = map(str, (venue.latency, venue.up, venue.down))
        command = [sys.executable, "-I", str(HOME / "server.py"), *seconds, model.__name__]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(process)
        assert process.stdout
        url, books_url = process.stdout.readline().decode().split()
        server = Server(url, books_url, venue.cap)
        self.servers.append(server)
        settings = {"kind": "vllm", "url": server.url, "model": MODEL, "concurrency": venue.cap}
        self.append("venues.toml", {f"venues.v{len(self.servers)}": settings | more})
        return server

    def serve_role(self, role: str, venue: Venue, model: Model = repeating) -> Server:
        """Start a server for a model that is named after the role, at a cent for each reply."""
        server = self.serve(venue, model, served_as=MODEL, model=role)
        self.append("venues.toml", {f"venues.v{len(self.servers)}.price": CENT_A_REPLY})
        return server

    def append(self, file: str, tables: Mapping[str, Mapping[str, object]]) -> str:
        """Add tables to a TOML file, and return its name."""
        with (self.folder / file).open("a") as text:
            text.writelines(_toml_table(*table) for table in tables.items())
        return file

    def cell(
        self,
        name: str,
        bench: str,
        run: Mapping[str, object] | None = None,
        model: Mapping[str, object] | None = None,
        /,
        **params: object,
    ) -> str:
        """Write a cell's file, and return its name. By default its `model` has seed 1."""
        model = {"name": MODEL, **({"seed": 1} if model is None else model)}
        (self.folder / f"{name}.toml").write_text(f"bench = {json.dumps(bench)}\n")
        return self.append(f"{name}.toml", {"params": params, "model": model, "run": run or {}})

    @property
    def environment(self) -> dict[str, str]:
        own = {key: value for key, value in os.environ.items() if not key.startswith("FLEET_")}
        return own | {"FLEET_STATE": str(self._state)}

    def start(self, *arguments: object) -> Command:
        command = Command(self._python, arguments, self.folder, self.environment)
        self.callback(command.close)
        return command

    def fleet(self, *arguments: object) -> Any:
        """Run a command to its end, and return its JSON."""
        return self.start(*arguments).result()

    def submit(self, cell: str, *options: object) -> Any:
        """Play a cell to its end within every cap, and return its table."""
        (table,) = self.start("submit", cell, *options).ended()
        if any(server.books().peak > server.cap for server in self.servers):
            raise Spoiled("a server had more requests in flight than its cap")
        return table

    def logged(self, cell: str, *phrases: str) -> int:
        """How many lines of the cell's log have one of these phrases."""
        lines = (self.results / cell / "log.jsonl").read_text().splitlines()
        return sum(any(phrase in line for phrase in phrases) for line in lines)

    def processes(self) -> list[psutil.Process]:
        """Its commands and all that they started, which inherit the name of its state folder."""
        everyone = psutil.process_iter(["environ"])
        state = str(self._state)
        return [one for one in everyone if (one.info["environ"] or {}).get("FLEET_STATE") == state]

    def actors(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            family = (one for runner in self.runners() for one in runner.children(recursive=True))
            return [one for one in family if lives(one) and "ray::Actor" in one.name()]
        return []

    def runners(self) -> list[psutil.Process]:
        """This lab's own, which work in its state folder, even once their command has gone."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self._state) and "fleet.runner" in process.cmdline():
                    found.append(process)
        return found


class Command:
    """A running `fleet` command."""

    def __init__(
        self, python: Path, arguments: Iterable[object], folder: Path, env: Mapping[str, str]
    ) -> None:
        self._words = ["fleet", *map(str, arguments), "--format", "json"]
        self._out, self._err = (tempfile.TemporaryFile("w+") for _ in range(2))  # noqa: SIM115
        self._began = time.monotonic()
        self.process = subprocess.Popen(
            [python, "-m", *self._words],
            cwd=folder,
            env=env,
            stdout=self._out,
            stderr=self._err,
        )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def polls(self) -> Iterator[None]:
        """Yields now and then, until it has ended. A run that never ends gives no figure."""
        while self.running:
            if time.monotonic() - self._began > STUCK_SECONDS:
                raise Spoiled(f"`{' '.join(self._words)}` did not end in {STUCK_SECONDS} s")
            yield
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(POLL_SECONDS)

    def wait_for(self, happened: Callable[[], bool]) -> None:
        if not any(happened() for _ in self.polls()):
            self.result()
            raise Spoiled(f"`{' '.join(self._words)}` ended too soon")

    def ended(self) -> Any:
        """Its `result`, unless it is stuck."""
        for _ in self.polls():
            pass
        return self.result()

    def seconds(self) -> float:
        """Wait for it to succeed, and return its time from start to exit."""
        self.result()
        return time.monotonic() - self._began

    def result(self) -> Any:
        if code := self.process.wait():
            self._err.seek(0)
            said = self._err.read()[-2000:]
            raise Spoiled(f"`{' '.join(self._words)}` exited with {code}:\n{said}")
        self._out.seek(0)
        return json.load(self._out)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._out.close()
        self._err.close()


def first_to_last(servers: Iterable[Server]) -> float:
    """Seconds from the first request that any of them got to the last reply."""
    books = [server.books() for server in servers]
    return max(book.last for book in books) - min(book.first for book in books)


def _toml_table(name: str, settings: Mapping[str, object]) -> str:
    plain = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in plain.items())
    inner = (
        _toml_table(f"{name}.{key}", value)
        for key, value in settings.items()
        if isinstance(value, dict)
    )
    return f"[{name}]\n{''.join((*lines, *inner))}"
