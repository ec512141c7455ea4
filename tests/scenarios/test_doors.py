"""Whom a cluster lets in, whom it calls, and what it leaves behind."""

import shlex
import shutil
import stat
from contextlib import suppress

import pytest

from fleet.cluster.start import QUIET_RAY
from fleet.home import runtime_folder
from tests.support.lab import wait_for
from tests.support.namespaces import (
    HEAD_IP,
    destinations,
    finish,
    from_guide,
    join_line,
    traced,
)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

KEY = "sk-a-key-for-the-venue-alone"
LOOPBACK = {"127.0.0.1", "::1"}
DNS = 53

CLIENT = """
import os, sys
from fleet.cluster.start import private_ray
with private_ray(sys.argv[1]):
    os.environ["RAY_AUTH_MODE"] = sys.argv[2]
    import ray
    try:
        ray.init(sys.argv[3], _node_ip_address=sys.argv[3].partition(":")[0])
        ray.get(ray.remote(num_cpus=0)(lambda path: open(path, "w").close()).remote(sys.argv[4]))
    except Exception as error:
        print(type(error).__name__)
"""


def one_line(machine, line, **options):
    (said,) = machine.run(line, expect=2, **options).stderr.splitlines()
    return said


def holders(secret, *machines):
    files = [path for machine in machines for path in machine.home.rglob("*") if path.is_file()]
    return [path for path in files if secret.encode() in path.read_bytes()]


def assert_calls_only(addresses, *traces):
    called = destinations(*traces)
    assert {address for address, _ in called} - LOOPBACK == addresses
    assert ("127.0.0.1", 8000) in called, "the trace reaches the actors"
    assert DNS not in {port for _, port in called}


def assert_left_nothing(machine):
    wait_for(lambda: not machine.processes() and not machine.ray_folders(), 60)
    assert list(machine.state.glob("ray/*")) == []


def test_a_cluster_keeps_to_itself(network, cold_lab, tmp_path):
    lab = cold_lab
    head, good, other = map(network.machine, ("head", "good", "other"))
    shutil.rmtree(good.site / "workers/benches/tripwire")
    with (other.site / "workers/tools.py").open("a") as tools:
        tools.write("# another checkout\n")
    servers = {node.name: node.serve(key=KEY, latency=4) for node in (good, other)}
    for name, server in servers.items():
        lab.venue(name, url=server.url, node=name, api_key_env="LAB_KEY")
    lab.venue("absent", url=server.url, node="absent", model="another")
    traces = {name: tmp_path / f"{name}.trace" for name in ("head", "good", "other", "submit")}

    started = head.run(traced(from_guide("fleet node head"), traces["head"]))
    as_told = started.stdout.splitlines()[-1].replace("NAME", "good")
    joining = other.spawn(traced(join_line("other"), traces["other"]))
    good.run(traced(as_told, traces["good"]))
    finish(joining)
    # Ray would put the runner's working folder first on every node's sys.path.
    (head.state / "workers").mkdir()
    (head.state / "workers/__init__.py").write_text("raise ImportError('the wrong workers')")
    submit = traced(f"fleet submit {lab.cell(cases=200)}", traces["submit"])
    playing = head.spawn(submit, cwd=lab.folder, LAB_KEY=KEY)
    wait_for(lambda: "its node other has fleet" in playing.said.read_text(), 240)
    servers["good"].latency = 0
    finish(playing)

    assert len(lab.transcripts()) == 200
    assert servers["other"].requests == 0
    assert holders(KEY, head, good, other) == []
    token = head.state / "node/token"
    assert token.read_text() not in started.stdout + str(good.processes()) + str(head.processes())
    assert {stat.S_IMODE((m.state / "node/token").stat().st_mode) for m in (head, good)} == {0o600}
    assert "already runs a node" in one_line(good, "fleet node join head.lan --name again")

    other.run("fleet node stop")
    listed = good.json("fleet node list", cwd=lab.folder)
    assert [tuple(node.values()) for node in listed] == [
        (None, HEAD_IP, True, "up", []),
        ("absent", None, False, "missing", ["absent"]),
        ("good", good.ip, False, "up", ["good"]),
        ("other", other.ip, False, "down", ["other"]),
    ]
    assert "is already good" in one_line(other, "fleet node join head.lan --name good")
    for machine in (good, head):
        machine.run("fleet node stop")
    for machine in (other, good, head):
        assert_left_nothing(machine)
    assert_calls_only({head.ip, good.ip, other.ip}, *traces.values())


def test_a_head_turns_strangers_away(network, cold_lab, tmp_path):
    lab = cold_lab
    head, stranger = map(network.machine, ("head", "stranger"))
    lab.venue("a", url=head.serve().url)
    with (lab.folder / "venues.toml").open("a") as venues:
        venues.write('[cluster]\naddress = "head.lan:6379"\n')
    join, submit = "fleet node join head.lan --name stranger", f"fleet submit {lab.cell()}"
    wrong = f"echo {'0' * 64} | {join} --token-file -"

    assert "no head answers" in stranger.run(submit, expect=2, cwd=lab.folder).stderr
    in_foreground = head.spawn("fleet node head --foreground", cwd=lab.folder)
    wait_for(lambda: "is up" in in_foreground.said.read_text())

    assert "no token yet" in one_line(stranger, join)
    assert "has no token" in stranger.run(submit, expect=2, cwd=lab.folder).stderr
    assert "refuses this machine's token" in one_line(stranger, f"{wrong} --foreground")
    assert "refuses this machine's token" in stranger.run(submit, expect=2, cwd=lab.folder).stderr

    def run_code(token, mode):
        arguments = [token, mode, f"{HEAD_IP}:6379", str(tmp_path / "ran")]
        return head.run(shlex.join(["python", "-c", CLIENT, *arguments])).stdout.strip()

    assert run_code("0" * 64, "token") == run_code("", "disabled") == "AuthenticationError"
    assert not (tmp_path / "ran").exists()
    run_code((head.state / "node/token").read_text(), "token")
    assert (tmp_path / "ran").exists(), "it is only the token that they lack"

    (stranger.site / "sitecustomize.py").write_text(
        "import platform; platform.python_version = lambda: '3.99.0'"
    )
    said = one_line(stranger, join_line("stranger"))
    assert "The head has Python 3." in said
    assert "this machine has 3.99." in said
    (stranger.site / "sitecustomize.py").unlink()
    assert "has no running node" in stranger.run(submit, expect=2, cwd=lab.folder).stderr
    assert_left_nothing(stranger)

    head.kill("bin/fleet node head")
    assert_left_nothing(head)


def test_an_embedded_run_leaves_a_head_alone_and_its_cell_outlasts_a_reboot(
    network, cold_lab, tmp_path
):
    lab = cold_lab
    head = network.machine("head")
    server = head.serve(latency=1)
    lab.venue("a", url=server.url)
    head.run(from_guide("fleet node head"))
    node = set(head.processes()), head.ray_folders()

    trace = tmp_path / "trace"
    submit = traced(f"fleet submit {lab.cell(cases=400)}", trace)
    head.spawn(submit, cwd=lab.folder, FLEET_STATE=str(head.home / "in-no-cluster"))
    wait_for(lambda: server.completions > 2)
    assert len(head.ray_folders()) == 2
    head.kill("bin/fleet submit", "-m fleet.runner")

    wait_for(lambda: set(head.processes()) <= node[0] and head.ray_folders() == node[1], 60)
    assert_calls_only(set(), trace)
    assert (head.state / "node/node.log").read_text().count("is up at") == 1

    head.run("fleet resume --detach", cwd=lab.folder)
    head.pull_plug()
    head.boot()
    server.latency = 0
    head.run("fleet resume --everywhere --detach")  # at a boot, it may come before the head
    head.run(from_guide("fleet node head"))
    wait_for(lambda: lab.results.cell("cell").manifest().order.state == "complete", 240)
    assert len(lab.transcripts()) == 400
    wait_for(lambda: len(head.ray_folders()) == 1)
    assert head.ray_folders() != node[1]


def test_a_head_outlasts_the_cleaning_of_its_temporary_folder(network, cold_lab):
    lab = cold_lab
    head = network.machine("head")
    lab.venue("a", url=head.serve().url)
    head.run(from_guide("fleet node head"))
    (folder,) = head.ray_folders()
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_file():
            path.unlink()
        elif path.is_dir() and path.name != "logs":  # which Ray keeps writing to
            with suppress(OSError):
                path.rmdir()

    assert head.json(f"fleet submit {lab.cell()}", cwd=lab.folder)[0]["scored"] == 40
    head.run("fleet node stop")
    assert_left_nothing(head)


def test_a_head_that_was_started_by_hand_is_used_and_left_running(network, cold_lab):
    lab = cold_lab
    head = network.machine("head")
    lab.venue("a", url=head.serve().url)
    with (lab.folder / "venues.toml").open("a") as venues:
        venues.write('[cluster]\naddress = "head.lan:6379"\n')
    (head.home / "ray_bootstrap_config.yaml").write_text("{}")
    (head.home / ".ray").mkdir()
    (head.home / ".ray/auth_token").write_text("1" * 64)
    head.run(
        f"ray start --head --node-ip-address={head.ip} --num-cpus=0 --no-monitor "
        f"--include-dashboard=false --include-log-monitor=false --temp-dir={runtime_folder()}/ray",
        **QUIET_RAY,
    )

    assert head.json(f"fleet submit {lab.cell()}", cwd=lab.folder)[0]["scored"] == 40
    head.run("fleet node stop")
    assert "gcs_server" in str(head.processes())
