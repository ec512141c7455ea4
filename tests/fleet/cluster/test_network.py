import socket

import pytest

from fleet.cluster.network import Route, accepts_connections, route_of_head, route_to
from fleet.cluster.nodes import ClusterMisconfigured, ClusterUnreachable


def test_a_node_takes_the_address_from_which_it_calls_the_head():
    with socket.create_server(("127.0.0.1", 0)) as head:
        port = head.getsockname()[1]
        assert route_to(f"localhost:{port}") == Route("127.0.0.1", port, "127.0.0.1")
        assert route_to(f"localhost:{port}", "127.0.0.2").own_ip == "127.0.0.2"
        with pytest.raises(ClusterUnreachable, match="already in use"):
            route_of_head(f"localhost:{port}")


def test_a_head_does_not_hide_on_loopback_by_mistake(monkeypatch):
    monkeypatch.setattr(socket, "gethostbyname", lambda host: "127.0.1.1")

    with pytest.raises(ClusterMisconfigured, match="--ip"):
        route_of_head("spark-a:6379")


async def test_a_port_is_reachable_while_it_listens_even_if_its_process_is_too_busy_to_accept():
    with socket.socket() as raylet:
        raylet.bind(("127.0.0.1", 0))
        assert not await accepts_connections(*raylet.getsockname())
        raylet.listen()
        assert await accepts_connections(*raylet.getsockname())
