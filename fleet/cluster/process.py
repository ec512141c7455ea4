"""The child process in which `fleet node` uses Ray, since Ray may exit a process with no error.

It reports to its parent on stdout, one JSON message to a line.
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

from fleet.cluster.driver import route_and_token
from fleet.cluster.membership import Member, token_path
from fleet.cluster.network import Route
from fleet.cluster.nodes import ClusterMisconfigured, ClusterUnreachable, Node, newest
from fleet.cluster.start import HeadClient, private_ray, start_node

POLL_SECONDS = 2.0
SHUTDOWN_SECONDS = 3.0
ESSENTIAL_PROCESSES = {"gcs_server", "raylet"}

Send = Callable[..., None]


def run_node(send: Send, member: Member, route: Route) -> None:
    """Run a node until stdin closes. Raises if Ray dies, or if the head drops the node."""
    with private_ray(token_path().read_text()) as scratch:
        if not member.is_head:
            _require_free_name(member, route, HeadClient.connect(route.head).nodes())
        start_node(route, scratch, name=member.name, is_head=member.is_head)
        children = {child.name(): child for child in psutil.Process().children()}
        raylet = children["raylet"]
        node_id = next(a.partition("=")[2] for a in raylet.cmdline() if a.startswith("--node_id="))
        head = HeadClient.connect(route.head)
        send(up=route.own_ip)
        while not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            for name in sorted(children.keys() & ESSENTIAL_PROCESSES):
                if psutil.wait_procs([children[name]], timeout=0)[0]:
                    raise ClusterUnreachable(f"Ray's {name} has ended")
            _require_listed(head, node_id)
        with suppress(psutil.Error):
            raylet.terminate()  # it notifies the head, which is slow to notice a kill
            raylet.wait(SHUTDOWN_SECONDS)


def send_nodes(send: Send, address: str) -> None:
    route, token = route_and_token(address)
    with private_ray(token):
        send(nodes=[asdict(node) for node in newest(HeadClient.connect(route.head).nodes())])


def _require_free_name(member: Member, route: Route, nodes: list[Node]) -> None:
    for node in nodes:
        if node.alive and node.name == member.name and node.ip != route.own_ip:
            raise ClusterUnreachable(
                f"the machine at {node.ip} is already {member.name}. Choose another name, or "
                "stop that node"
            )


def _require_listed(head: HeadClient, node_id: str) -> None:
    """Raise if the head has dropped this node, which is final. An unreachable head may return."""
    try:
        nodes = head.nodes(POLL_SECONDS)
    except ClusterMisconfigured:
        raise ClusterUnreachable("the head has been started again") from None
    except ClusterUnreachable:
        return
    if not any(node.id == node_id and node.alive for node in nodes):
        raise ClusterUnreachable("the head has dropped this node")


def main(task: str, *arguments: str) -> None:
    parent = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray prints advice that does not apply

    def send(**fields: object) -> None:
        print(json.dumps(fields), file=parent, flush=True)

    try:
        if task == "list":
            send_nodes(send, *arguments)
        else:
            run_node(send, Member.from_json(arguments[0]), Route(**json.loads(arguments[1])))
    except ClusterUnreachable as error:
        send(error=str(error), permanent=isinstance(error, ClusterMisconfigured))


if __name__ == "__main__":
    main(*sys.argv[1:])
