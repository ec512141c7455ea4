"""The processes in which `fleet node` uses Ray, which can end a process without a word.

Each writes its news to stdout, a line of JSON at a time.
"""

from __future__ import annotations

import json
import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import psutil

from fleet.cluster.driver import way_in
from fleet.cluster.membership import Member, token_path
from fleet.cluster.network import Route
from fleet.cluster.nodes import ClusterUnreachable, Node, TurnedAway, newest
from fleet.cluster.start import Head, private_ray, start_node

WATCH_SECONDS = 2.0
FAREWELL_SECONDS = 3.0
VITAL = {"gcs_server", "raylet"}

Tell = Callable[..., None]


def live(tell: Tell, member: Member, route: Route) -> None:
    """One life of a node: until Ray or the head lets go of it, or stdin closes."""
    with private_ray(token_path().read_text()) as scratch:
        if not member.is_head:
            _require_free_name(member, route, Head.call(route.head).nodes())
        start_node(route, scratch, name=member.name, is_head=member.is_head)
        children = {child.name(): child for child in psutil.Process().children()}
        raylet = children["raylet"]
        node_id = next(a.partition("=")[2] for a in raylet.cmdline() if a.startswith("--node_id="))
        head = Head.call(route.head)
        tell(up=route.own_ip)
        while not select.select([sys.stdin], [], [], WATCH_SECONDS)[0]:
            for name in sorted(children.keys() & VITAL):
                if psutil.wait_procs([children[name]], timeout=0)[0]:
                    raise ClusterUnreachable(f"Ray's {name} has ended")
            _require_place(head, node_id)
        with suppress(psutil.Error):
            raylet.terminate()  # it tells the head, which would take a while to notice a kill
            raylet.wait(FAREWELL_SECONDS)


def survey(tell: Tell, address: str) -> None:
    route, token = way_in(address)
    with private_ray(token):
        tell(nodes=[asdict(node) for node in newest(Head.call(route.head).nodes())])


def _require_free_name(member: Member, route: Route, nodes: list[Node]) -> None:
    for node in nodes:
        if node.alive and node.name == member.name and node.ip != route.own_ip:
            raise ClusterUnreachable(
                f"the machine at {node.ip} is already {member.name}. Choose another name, or "
                "stop that node"
            )


def _require_place(head: Head, node_id: str) -> None:
    """A silent head may yet come back. One that has forgotten this node never takes it back."""
    try:
        nodes = head.nodes(WATCH_SECONDS)
    except TurnedAway:
        raise ClusterUnreachable("the head has been started again") from None
    except ClusterUnreachable:
        return
    if not any(node.id == node_id and node.alive for node in nodes):
        raise ClusterUnreachable("the head has dropped this node")


def main(task: str, *arguments: str) -> None:
    news = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints advice that does not apply

    def tell(**fields: object) -> None:
        print(json.dumps(fields), file=news, flush=True)

    try:
        if task == "survey":
            survey(tell, *arguments)
        else:
            live(tell, Member.from_json(arguments[0]), Route(**json.loads(arguments[1])))
    except ClusterUnreachable as trouble:
        tell(trouble=str(trouble), lasting=isinstance(trouble, TurnedAway))


if __name__ == "__main__":
    main(*sys.argv[1:])
