import pytest

from tests.support.namespaces import Network


@pytest.fixture
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("machines")) as network:
        yield network
