"""Restart this machine's node whenever it goes down, as Ray never readmits one that it dropped."""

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

from fleet.cluster.membership import Member, load_member, node_file, save_member
from fleet.cluster.network import route_of_head, route_to
from fleet.cluster.nodes import ClusterMisconfigured, ClusterUnreachable
from fleet.cluster.scratch import clean_up_abandoned
from fleet.errors import Refused
from fleet.home import start_background
from fleet.store import locks

RETRY_SECONDS = 2.0
MISCONFIGURED_RETRY_SECONDS = 30.0
STOP_SECONDS = 8.0


def supervise(
    member: Member,
    log: Callable[[str], None],
    *,
    wait_for_head: bool,
    on_first_start: Callable[[], None] = lambda: None,
) -> NoReturn:
    """Run the node until SIGTERM, restarting it after any failure once it has been up.

    Before that, a misconfiguration is raised, and so is an unreachable head unless `wait_for_head`.
    """
    if not (lock := locks.acquire(node_file("lock"))):
        raise already_running()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with lock:
        lock.truncate(0)
        lock.write(str(os.getpid()).encode())
        has_been_up, last_logged = False, None
        while True:
            try:
                for ip in _run_once(member):
                    log(last_logged := f"{member.name or 'the head'} is up at {ip}")
                    if not has_been_up:
                        has_been_up = True
                        save_member(member)
                        on_first_start()
            except ClusterUnreachable as error:
                permanent = isinstance(error, ClusterMisconfigured)
                if not has_been_up and (permanent or not wait_for_head):
                    raise
                if str(error) != last_logged:
                    log(f"{(last_logged := str(error))}; trying again")
                time.sleep(MISCONFIGURED_RETRY_SECONDS if permanent else RETRY_SECONDS)


def already_running() -> Refused:
    member = load_member()
    started = f" (`{member.command}`)" if member else ""
    return Refused(f"This machine already runs a node{started}. End it with `fleet node stop`.")


@contextmanager
def spawn(module: str, *arguments: str, log: str) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process that writes JSON messages to its stdout, and leave it running."""
    child = start_background(module, *arguments, log=node_file(log), piped=True)
    assert child.stdin
    assert child.stdout
    with child.stdin, child.stdout:
        yield child


def receive(child: subprocess.Popen[bytes], log: str) -> dict[str, Any]:
    """The child's next message. Raises `ClusterUnreachable` if it is an error, or at its exit."""
    assert child.stdout
    if not (line := child.stdout.readline()):
        raise ClusterUnreachable(f"Ray ended without a reason; see {node_file(log)}")
    message: dict[str, Any] = json.loads(line)
    if "error" in message:
        raise (ClusterMisconfigured if message["permanent"] else ClusterUnreachable)(
            message["error"]
        )
    return message


def _run_once(member: Member) -> Iterator[str]:
    """Start the node and yield its IP address. When it goes down, clean up and raise why."""
    route = (route_of_head if member.is_head else route_to)(member.address, member.ip)
    arguments = ("run", member.to_json(), json.dumps(asdict(route)))
    with spawn("fleet.cluster.process", *arguments, log="ray.log") as child:
        try:
            while True:
                yield receive(child, "ray.log")["up"]
        finally:
            assert child.stdin
            child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(STOP_SECONDS)
            child.kill()
            child.wait()
            clean_up_abandoned()


def _in_background(member: Member) -> None:
    def send(**fields: object) -> None:
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")

    def log(text: str) -> None:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr)

    try:
        supervise(member, log, wait_for_head=False, on_first_start=partial(send, up=True))
    except Refused as refusal:
        send(error=str(refusal).removesuffix("."), permanent=True)


if __name__ == "__main__":
    _in_background(Member.from_json(sys.argv[1]))
