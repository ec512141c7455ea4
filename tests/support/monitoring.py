"""Read the runner's metrics: directly, or through a real Prometheus."""

import contextlib
import json
import shutil
import socket
import subprocess
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.lab import PROJECT, wait_for

SHIPPED = PROJECT / "deploy" / "monitoring" / "prometheus"


@contextlib.contextmanager
def reserved_port():
    """A port that the kernel gives to no other socket. It refuses connections until a server that
    sets SO_REUSEADDR, as asyncio and Go do, listens on it."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


class Scrape:
    def __init__(self, port):
        url = f"http://127.0.0.1:{port}/metrics"
        self.text = httpx.get(url, trust_env=False, timeout=120).raise_for_status().text
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def total(self, name, **labels):
        """The sum of the series with these labels, or None if there are none."""
        values = [
            sample.value
            for sample in self.samples
            if sample.name == f"fleet_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is missing: install Prometheus")


def promtool(*arguments, given=None):
    command = [program("promtool"), *map(str, arguments)]
    ran = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr


class Prometheus:
    def __init__(self, http):
        self._http = http

    def ask(self, route, **parameters):
        answer = self._http.get(f"/api/v1/{route}", params=parameters).json()
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def now(self, query):
        return [float(found["value"][1]) for found in self.ask("query", query=query)["result"]]

    def since(self, start, query):
        found = self.ask("query_range", query=query, start=start, end=time.time(), step=0.5)
        return [float(value) for series in found["result"] for _, value in series["values"]]

    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self._http.get("/-/ready").is_success


@contextlib.contextmanager
def prometheus(folder, *, fleet_port, server_ports):
    """Run the shipped configuration every second, on the test's own targets and no others."""
    (folder / "targets").mkdir(parents=True)
    shutil.copy(SHIPPED / "alerts.yml", folder)
    settings = (SHIPPED / "prometheus.yml").read_text()
    assert "static_configs" not in settings
    for setting in ("scrape_interval: 5s", "evaluation_interval: 15s"):
        assert setting in settings
        settings = settings.replace(setting, f"{setting.split()[0]} 1s")
    (folder / "prometheus.yml").write_text(settings)
    targets = {
        "fleet": [{"targets": [f"127.0.0.1:{fleet_port}"]}],
        "servers": [
            {"targets": [f"127.0.0.1:{port}"], "labels": {"venue": venue}}
            for venue, port in server_ports.items()
        ],
    }
    for job, listed in targets.items():
        (folder / "targets" / f"{job}.yml").write_text(json.dumps(listed))

    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--log.level=warn",
    ]
    with (
        reserved_port() as port,
        subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):
        try:
            server = Prometheus(http)
            wait_for(server.is_ready)
            yield server
        finally:
            process.kill()
