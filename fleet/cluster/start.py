"""The one place that starts Ray, in a way that keeps it off every network but the lab's own.

Left to itself Ray asks three cloud metadata addresses where it runs, reports to its makers even
with usage stats off, and looks up a route to a public address to learn its own. Every private
name of Ray's that fleet uses is in this module.
"""

from __future__ import annotations

import logging
import os
import platform
import resource
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from fleet.cluster.network import Route
from fleet.cluster.nodes import ClusterMisconfigured, ClusterUnreachable, Node
from fleet.cluster.scratch import home_of, scratch_folder
from workers.node.version import REAL_HOME

NODE_LABEL = "fleet/node"
OBJECT_STORE_BYTES = 256 * 2**20
HEAD_SECONDS = 20.0

QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    # A model server's reservation counts as used memory, and Ray would kill actors to free it.
    "RAY_memory_monitor_refresh_ms": "0",
    # Ray would run actors at a low priority, and on a busy node their slots would stand empty.
    "RAY_worker_niceness": "0",
    # Pickles carry over between patch releases, and a Mac and a Spark seldom have the same one.
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    # Told that it has no CPUs, Ray would start one actor at a time.
    "RAY_worker_maximum_startup_concurrency": "8",
    # On a busy machine, Ray's processes may take minutes to start.
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_gcs_server_port_wait_time_s": "600",
    "RAY_worker_register_timeout_seconds": "600",
    # A process that is ready before the raylet's socket would sleep for a second, up to ten times.
    "RAY_raylet_client_connect_timeout_milliseconds": "50",
    "RAY_raylet_client_num_connect_attempts": "200",
    "RAY_ROTATION_MAX_BYTES": str(20 * 2**20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
}
BUSY_LOAD_PER_CORE = 6
DASHBOARD_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")
UNUSED_PORT = -1
UNUSED_SERVICES = ("start_api_server", "start_monitor")
"""The dashboard's server, which even when it is off holds the usage reporter; the autoscaler."""
OTHER_CLUSTER_VARIABLES = (
    "RAY_ADDRESS",
    "RAY_AUTH_TOKEN",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_REDIS_ADDRESS",
)


@contextmanager
def private_ray(token: str | None = None) -> Iterator[Path]:
    """Set this process up to import Ray, with a private HOME. Yields Ray's temporary folder.

    With no `token`, an embedded cluster makes its own.
    """
    if "ray" in sys.modules:
        raise RuntimeError("Ray reads its environment on import, so this must come first")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS starts with 256
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    with scratch_folder() as scratch:
        home = home_of(scratch)
        # Ray takes this file to mean that it knows its cloud, and so asks no metadata address.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        for name in OTHER_CLUSTER_VARIABLES:
            os.environ.pop(name, None)
        if token:
            token_file = home / ".ray" / "auth_token"
            token_file.parent.mkdir(mode=0o700)
            token_file.touch(mode=0o600)
            token_file.write_text(token)
        os.environ[REAL_HOME] = str(Path.home())
        os.environ.update(QUIET_RAY, HOME=str(home), TMPDIR=str(scratch))
        yield scratch


def leave_out_services() -> None:
    """Keep an embedded cluster from starting processes that fleet never calls.

    Each imports all of Ray, and together they are half of its start.
    """
    node_class = _private("_private.node").Node
    for starter in UNUSED_SERVICES:
        setattr(node_class, starter, lambda *_, **__: None)


def start_embedded(scratch: Path) -> HeadClient:
    """Start a one-node cluster as children of this process, and connect as its driver."""
    _skip_wait_for_agents_if_busy()
    return _init_driver(
        "local",
        num_cpus=0,
        num_gpus=0,
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        _temp_dir=str(scratch),
    )


def start_driver(route: Route) -> HeadClient:
    """Join a cluster through the node that runs on this machine."""
    return _init_driver(route.head, _node_ip_address=route.own_ip)


def start_node(route: Route, scratch: Path, *, name: str | None, is_head: bool) -> None:
    """Start a node's processes as children of this one."""
    _skip_wait_for_agents_if_busy()
    scripts = _private("scripts.scripts")
    # Ray refuses to join a node under the setting that keeps it from looking for its own address.
    _private("_private.ray_constants").ENABLE_RAY_CLUSTER = True
    _private("_private.services").get_node_ip_address = lambda address=None: route.own_ip
    # Where Ray's client extra is installed, a head would also open a port for remote drivers.
    scripts.get_ray_client_dependency_error = lambda: "not wanted"

    as_head = ["--head", f"--port={route.port}", "--include-dashboard=false", "--no-monitor"]
    scripts.start.main(
        [
            *(as_head if is_head else [f"--address={route.head}"]),
            *([f"--labels={NODE_LABEL}={name}"] if name else []),
            f"--node-ip-address={route.own_ip}",
            f"--temp-dir={scratch}",
            f"--object-store-memory={OBJECT_STORE_BYTES}",
            "--num-cpus=0",
            "--num-gpus=0",
            "--include-log-monitor=false",
            # Any free port, so that another Ray on this machine is never in the way.
            "--dashboard-agent-listen-port=0",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ],
        standalone_mode=False,
    )


class HeadClient:
    """A connection to a head's control service. A restarted head rejects it: connect again."""

    def __init__(self, client: Any) -> None:
        self._client = client

    @classmethod
    def connect(cls, address: str) -> HeadClient:
        """Raises `ClusterUnreachable` unless the head accepts this machine's token and versions."""
        with _translating_errors(address):
            client = _private("_raylet").GcsClient(address=address)
            versions = _private("_common.usage.usage_lib").get_cluster_metadata(client)
        if not versions:
            raise ClusterUnreachable(f"the head at {address} is still starting. Try again soon")
        _require_versions(versions["ray_version"], versions["python_version"])
        return cls(client)

    def nodes(self, seconds: float = HEAD_SECONDS) -> list[Node]:
        """Every node that has joined this head, dead ones included."""
        with _translating_errors(self._client.address):
            listed = self._client.get_all_node_info(timeout=seconds)
        return [
            Node(
                id=node.node_id.hex(),
                name=node.labels.get(NODE_LABEL),
                is_head=node.is_head_node,
                ip=node.node_manager_address,
                alive=node.state == node.ALIVE,
                started=node.start_time_ms / 1000,
                port=node.node_manager_port,
            )
            for node in listed.values()
        ]


def _init_driver(address: str, **options: Any) -> HeadClient:
    import ray
    from ray.job_config import JobConfig

    # Any other job puts this machine's working folder first on the sys.path of every node.
    job = JobConfig(_client_job=True)
    ray.init(address, namespace="fleet", job_config=job, logging_level=logging.WARNING, **options)
    return HeadClient(_private("_private.worker").global_worker.gcs_client)


def _skip_wait_for_agents_if_busy() -> None:
    """A node dies if its agents, which fleet never calls, take over 15 s to name their ports.

    So name them first. One must be real, and another program might take it, which is why a
    machine that is not busy is left to wait. See https://github.com/ray-project/ray/issues/65983.
    """
    if os.getloadavg()[0] < BUSY_LOAD_PER_CORE * (os.cpu_count() or 1):
        return
    node_class = _private("_private.node").Node
    start_raylet = node_class.start_raylet

    def start_with_ports(node: Any, *arguments: object, **options: object) -> None:
        for name in DASHBOARD_AGENT_PORTS:
            _private("_raylet").persist_port(node._session_dir, node._node_id, name, UNUSED_PORT)
        with socket.create_server(("127.0.0.1", 0)) as free:
            node._ray_params.runtime_env_agent_port = free.getsockname()[1]
        start_raylet(node, *arguments, **options)

    node_class.start_raylet = start_with_ports


def _private(module: str) -> Any:
    return import_module(f"ray.{module}")


@contextmanager
def _translating_errors(address: str) -> Iterator[None]:
    from ray.exceptions import AuthenticationError, RayError

    try:
        yield
    except AuthenticationError as error:
        raise ClusterMisconfigured(
            f"the head at {address} refuses this machine's token. "
            "Give `fleet node join` the head's own with --token-file"
        ) from error
    except RayError as error:
        raise ClusterUnreachable(
            f"{address} does not answer as a head does. "
            "Correct the address, or start the head with `fleet node head`"
        ) from error


def _require_versions(heads_ray: str, heads_python: str) -> None:
    import ray

    for program, theirs, ours in (
        ("Ray", heads_ray, ray.__version__),
        ("Python", heads_python.rpartition(".")[0], platform.python_version().rpartition(".")[0]),
    ):
        if theirs != ours:
            raise ClusterMisconfigured(
                f"the head has {program} {theirs} and this machine has {ours}. "
                f"Install fleet with the same {program} on both"
            )
