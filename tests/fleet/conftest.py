import pytest

from fleet.client.runner_client import RunnerClient
from tests.support.lab import GOOD_CELL


@pytest.fixture
def refusal(cold_lab, monkeypatch):
    """Submit cell.toml after writing these files, and return what was said."""
    monkeypatch.setattr(RunnerClient, "_connect", lambda _: pytest.fail("a runner was asked for"))
    cold_lab.venue("spark", url="http://127.0.0.1:1/v1")

    def submit(cell=GOOD_CELL, **files):
        for name, text in {"cell_toml": cell, **files}.items():
            content = text if isinstance(text, bytes) else text.encode()
            (cold_lab.folder / name.replace("_", ".")).write_bytes(content)
        said = cold_lab.fleet("submit", "cell.toml", expect=2).stderr
        assert not cold_lab.results.cells()
        return said

    return submit
