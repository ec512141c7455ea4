import json
from pathlib import Path

import pytest

from tests.support.server import ModelServer
from tests.support.sessions import Connector


@pytest.fixture
def server():
    """It listens during a test that is marked `@served` or `@served_on_sockets`."""
    return ModelServer()


@pytest.fixture
def connect(server):
    return Connector(server)


@pytest.fixture(scope="session")
def llama_replies():
    """Statuses and bodies recorded from llama-server with SmolLM2-135M-Instruct."""
    return json.loads(Path(__file__).with_name("llama_replies.json").read_text())
