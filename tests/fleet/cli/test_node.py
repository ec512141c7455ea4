"""What `fleet node` decides before it starts Ray."""

import socket

import pytest

from fleet.cluster import find_cluster, membership
from fleet.cluster.commands import prepare_head
from fleet.cluster.membership import Member

TOKEN = "0123456789abcdef" * 4


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["head"], "under [cluster]"),
        (["head", "http://localhost:6379"], "not a head's address"),
        (["head", "localhost:70000"], "not a head's address"),
        (["head", "a..b"], "not a head's address"),
        (["head", "localhost", "--ip", "here"], "IPv4 address, not 'here'"),
        (["join", "localhost", "--name", "a,b=c"], "cannot name a node"),
        (["join", "localhost", "--name", "a\n"], "cannot name a node"),
        (["join", "localhost", "--name", "a"], "no token yet"),
        (["join", "localhost", "--name", "a", "--token-file", "-"], "not a token"),
        (["join", "localhost", "--name", "a", "--token-file", "echo.py"], "not a token"),
        (["list"], "in no cluster"),
    ],
)
def test_bad_usage_is_one_line(cold_lab, arguments, said):
    (line,) = cold_lab.fleet("node", *arguments, expect=2).stderr.splitlines()

    assert said in line
    assert find_cluster(None) is None


def test_a_join_with_no_head_keeps_the_token_and_joins_nothing(cold_lab, closed_port):
    (cold_lab.folder / "token").write_text(f"{TOKEN}\r\n")
    join = ["node", "join", f"127.0.0.1:{closed_port}", "--name", "a", "--token-file", "token"]

    assert "No head answers at 127.0.0.1" in cold_lab.fleet(*join, expect=2).stderr
    assert membership.token_path().read_text() == TOKEN
    assert find_cluster(None) is None


def test_a_machine_is_in_its_cluster_until_it_is_stopped(cold_lab):
    membership.save_member(Member("localhost:7000", is_head=True))
    assert find_cluster(None) == "localhost:7000"
    assert find_cluster("localhost:7001") == "localhost:7001"

    assert "No node was running" in cold_lab.fleet("node", "stop").stderr
    assert find_cluster(None) is None


def test_a_head_keeps_its_token(cold_lab):
    assert prepare_head("localhost", None, None).address == "localhost:6379"
    first = membership.token_path().read_text()
    prepare_head("localhost", None, None)

    assert membership.token_path().read_text() == first
