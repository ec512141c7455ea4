import asyncio
import json
from pathlib import Path

import pytest

from tests.support.server import ModelServer
from workers.bench import Request
from workers.client import retries
from workers.client.limiter import Limiter
from workers.node.session import Client
from workers.settings import ModelSettings, Venue


class Asker(Client):
    async def ask(self, text, trial=0, **fields):
        return await self.complete(Request([{"role": "user", "content": text}], **fields), trial)

    async def ask_all(self, texts):
        """Each one's completion or fault."""
        return await asyncio.gather(*map(self.ask, texts), return_exceptions=True)


@pytest.fixture
def server():
    with ModelServer(latency=0) as server:
        yield server


@pytest.fixture
async def connect(server, monkeypatch):
    """Makes clients of `server` that back off briefly. Unknown keywords go to the venue."""
    monkeypatch.setattr(retries, "BACKOFF", (0.01,) * len(retries.BACKOFF))
    clients = []

    def connect(*, settings=None, secrets=None, gate=None, reuse=False, budgeted=False, **venue):
        lease = {"may_send": venue.pop("may_send")} if "may_send" in venue else {}
        usual = {"kind": "vllm", "url": server.url, "model": server.model, "concurrency": 8}
        venue = Venue(**usual | venue)
        model = ModelSettings(name="m", **{"seed": 1} if settings is None else settings)
        gate = gate or Limiter(venue.concurrency)
        clients.append(
            Asker(venue, model, secrets or {}, gate, reuse=reuse, budgeted=budgeted, **lease)
        )
        return clients[-1]

    yield connect
    for client in clients:
        await client.aclose()


@pytest.fixture
def until():
    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110 - the server is on another thread
                await asyncio.sleep(0.002)

    return until


@pytest.fixture(scope="session")
def llama_replies():
    """Statuses and bodies recorded from llama-server with SmolLM2-135M-Instruct."""
    return json.loads(Path(__file__).with_name("llama_replies.json").read_text())
