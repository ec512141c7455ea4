"""Runs each case on each server twice: on its recorded replies, and on the server itself."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.conformance.servers import SERVERS
from tests.support.recorded import Recording, serving_recording
from tests.support.sessions import Asker
from workers.client.limiter import Limiter
from workers.node.messages import SessionSpec
from workers.settings import ModelSettings, Venue

RECORDED = Path(__file__).with_name("recorded")


def _targets():
    for server in SERVERS:
        marks = [pytest.mark.slow] if server.in_ci else [pytest.mark.slow, pytest.mark.conformance]
        yield pytest.param((server, False), id=f"{server.name}-recorded")
        yield pytest.param((server, True), id=f"{server.name}-real", marks=marks)


def pytest_collection_modifyitems(items):
    """Leave a case out for the servers that its `only` mark excludes. A skip would fail in CI."""

    def applies(item):
        return all(
            m.kwargs["on"](item.callspec.params["target"][0]) for m in item.iter_markers("only")
        )

    items[:] = filter(applies, items)


@pytest.fixture(scope="module", params=_targets())
def target(request):
    """The server, the URL at which it answers, and the requests that its recording lacks."""
    server, real = request.param
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(server.start(server.model)) if real else None
        if real and not os.environ.get("RECORD"):
            yield server, url, []
            return
        recording = Recording(RECORDED / f"{server.name}.jsonl", url)
        yield server, stack.enter_context(serving_recording(recording)), recording.unknown
        if real:
            recording.save()


@pytest.fixture
def server(target):
    return target[0]


@pytest.fixture
async def connect(target):
    """Makes a session that has passed its check. Unknown keywords go to `[model]`."""
    server, url, unknown = target
    unknown.clear()

    async def checked_session(*, served_as=None, extra_body=None, **settings):
        venue = Venue(
            kind=server.kind,
            url=url,
            model=server.model,
            served_as=served_as,
            concurrency=1,
            api_key_env=next(iter(server.secrets), None),
            extra_body=extra_body or {},
        )
        usual = {"name": server.model, "seed": 1, "temperature": 0.0, "max_tokens": 6}
        spec = SessionSpec(venue, ModelSettings(**usual | settings), server.secrets)
        session = Asker(spec, Limiter(1))
        sessions.push_async_callback(session.aclose)
        await session.check()
        return session

    async with contextlib.AsyncExitStack() as sessions:
        yield checked_session
    assert not unknown, f"no real {server.kind} has seen this: run `make conformance RECORD=1`"
