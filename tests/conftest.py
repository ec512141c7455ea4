import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from fleet.client import connection
from fleet.client.runner_client import RunnerClient
from tests.support.lab import Lab
from tests.support.simulated_lab import SimulatedLab

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every command that a test then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """Keep the suite's locks, queue and runner apart from the user's, and from other workers'."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLEET_STATE", str(tmp_path_factory.mktemp("state")))
        patch.setattr(connection, "PROGRESS_SECONDS", 60)  # a busy machine may stall the runner
        for name in ("FLEET_VENUES", "FLEET_RESULTS", "FLEET_METRICS_PORT"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def _runner(_private_state):
    """One real runner with its embedded Ray, held up so that each test need not start one."""
    client = RunnerClient(None)
    client.connect()
    yield
    client.close()


@pytest.fixture
def cold_lab(tmp_path, monkeypatch):
    """A lab folder with a queue of its own: its commands start, and may kill, their own runner."""
    monkeypatch.setenv("FLEET_STATE", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def lab(_runner, tmp_path, monkeypatch):
    """A lab folder whose commands use the suite's shared runner.

    Its leases are long, as a request that is sent again after a stall would upset exact counts.
    """
    monkeypatch.chdir(tmp_path)
    with Lab(tmp_path) as lab:
        lab.usual_venue["lease"] = 30
        yield lab


@pytest.fixture
def sim(tmp_path, monkeypatch):
    """A lab on the simulated loop, for a test that is marked `@in_simulated_lab`."""
    monkeypatch.setenv("FLEET_STATE", str(tmp_path / "state"))
    return SimulatedLab(tmp_path)


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that no worker is left with it at the end."""
    items.sort(key=lambda item: item.path.name != "test_night.py")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that the tests have imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    """CI installs every program that a test needs, so there a skip hides a fault."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report
