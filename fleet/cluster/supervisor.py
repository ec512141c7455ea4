"""Keeps this machine's node in its cluster. Ray never takes back a node that it has dropped."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, NoReturn

from fleet.cluster.membership import Member, enrol, membership, node_file
from fleet.cluster.network import route_of_head, route_to
from fleet.cluster.nodes import ClusterUnreachable, TurnedAway
from fleet.cluster.scratch import sweep_abandoned
from fleet.errors import Refused
from fleet.home import start_background
from fleet.store import locks

RETRY_SECONDS = 2.0
TURNED_AWAY_SECONDS = 30.0
STOP_SECONDS = 8.0


def supervise(
    member: Member,
    say: Callable[[str], None],
    *,
    patient: bool,
    on_first_start: Callable[[], None] = lambda: None,
) -> NoReturn:
    """Run the node until SIGTERM. Once it has been up, no trouble ends this.

    Before that, a refusal does; and so does a head that is away, unless `patient`.
    """
    if not (lock := locks.acquire(node_file("lock"))):
        raise already_running()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with lock:
        lock.truncate(0)
        lock.write(str(os.getpid()).encode())
        has_been_up, last_said = False, None
        while True:
            try:
                for ip in _one_life(member):
                    say(last_said := f"{member.name or 'the head'} is up at {ip}")
                    if not has_been_up:
                        has_been_up = True
                        enrol(member)
                        on_first_start()
            except ClusterUnreachable as trouble:
                lasting = isinstance(trouble, TurnedAway)
                if not has_been_up and (lasting or not patient):
                    raise
                if str(trouble) != last_said:
                    say(f"{(last_said := str(trouble))}; trying again")
                time.sleep(TURNED_AWAY_SECONDS if lasting else RETRY_SECONDS)


def already_running() -> Refused:
    member = membership()
    started = f" (`{member.command}`)" if member else ""
    return Refused(f"This machine already runs a node{started}. End it with `fleet node stop`.")


@contextmanager
def spawn(module: str, *arguments: str, log: str) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process that brings news on its stdout, and leave it running."""
    child = start_background(module, *arguments, log=node_file(log), piped=True)
    assert child.stdin
    assert child.stdout
    with child.stdin, child.stdout:
        yield child


def hear(child: subprocess.Popen[bytes], log: str) -> dict[str, Any]:
    """The child's next news. Trouble is raised, and so is its end."""
    assert child.stdout
    if not (line := child.stdout.readline()):
        raise ClusterUnreachable(f"Ray ended without a reason; see {node_file(log)}")
    news: dict[str, Any] = json.loads(line)
    if "trouble" in news:
        raise (TurnedAway if news["lasting"] else ClusterUnreachable)(news["trouble"])
    return news


def _one_life(member: Member) -> Iterator[str]:
    """Yields the node's IP address when it is up, and raises when it is down and cleared away."""
    route = (route_of_head if member.is_head else route_to)(member.address, member.ip)
    arguments = ("live", member.to_json(), json.dumps(asdict(route)))
    with spawn("fleet.cluster.process", *arguments, log="ray.log") as child:
        try:
            while True:
                yield hear(child, "ray.log")["up"]
        finally:
            assert child.stdin
            child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_SECONDS)
            child.kill()
            child.wait()
            sweep_abandoned()


def _in_background(member: Member) -> None:
    def tell(**news: object) -> None:
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps(news).encode() + b"\n")

    def say(text: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr)

    try:
        supervise(member, say, patient=False, on_first_start=partial(tell, up=True))
    except Refused as refusal:
        tell(trouble=str(refusal).removesuffix("."), lasting=True)


if __name__ == "__main__":
    _in_background(Member.from_json(sys.argv[1]))
