"""One cell's model on one venue."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from workers.bench import Request
from workers.client import survey
from workers.client.anthropic import MessagesDialect
from workers.client.errors import VenueOut
from workers.client.keys import Keys
from workers.client.limiter import Limiter
from workers.client.openai import ChatDialect
from workers.client.retries import PROBE_SECONDS, Retrier
from workers.client.reuse import Reuse
from workers.client.sender import Sender
from workers.client.trouble import Cause, Trouble
from workers.node.messages import Checked
from workers.records import Completion
from workers.settings import Identity, ModelSettings, Venue


class Client:
    """Runs on one event loop. Its `meter` may be read from any thread.

    `secrets` holds values by variable name, and the environment supplies the rest. `may_send` is
    asked before each send. With `budgeted`, a priced venue sends only within `allowance`.
    """

    def __init__(
        self,
        venue: Venue,
        model: ModelSettings,
        secrets: Mapping[str, str],
        gate: Limiter,
        *,
        reuse: bool,
        budgeted: bool,
        may_send: Callable[[], bool] = lambda: True,
    ) -> None:
        self._venue = venue
        self._model = model
        speaks = MessagesDialect if venue.kind == "anthropic" else ChatDialect
        self._dialect = speaks(venue, model, Keys(venue, secrets))
        self._sender = Sender(self._dialect, gate, may_send, budgeted=budgeted)
        self._retrier = Retrier(self._sender)
        self.reuse = Reuse(self._retrier.send, gate, self._sender.health, reuse)
        self.meter = self._sender.meter
        self._identity: Identity | None = None
        self._drops_tools = False
        self.allowance = self._sender.allowance

    async def complete(self, request: Request, trial: int) -> Completion:
        """Ask the model. Raises only a `Fault`."""
        if request.tools and self._drops_tools:
            self._sender.health.fail(VenueOut(survey.DROPS_TOOLS))
        self._sender.health.require()
        seed = self._dialect.seed(request, trial)
        body = self._dialect.encode(request, seed, self._model.max_tokens)
        # A negative seed asks for a random one.
        if (seed is None or seed < 0) and self._model.temperature != 0:
            return await self._retrier.send(body)
        completion = await self.reuse.complete(body)
        if completion.reused:
            self.meter.reused()
        return completion

    async def identify(self) -> Identity:
        """The venue's identity, without a completion."""
        return (await self._survey()).identity

    async def check(self) -> Checked:
        """Prove the venue with a real completion, and let it back in if it was down."""
        found = await self._survey()
        survey.require_context(self._sender, found.identity)
        probed = await self._probe(found)
        if self._identity not in (None, found.identity):
            self.reuse.start_over()
        self._identity, self._drops_tools = found.identity, found.drops_tools
        self._sender.health.recover()
        warnings = survey.warnings(found, self._venue, self._model, thought=probed.thought)
        return Checked(found.identity, warnings)

    async def aclose(self) -> None:
        await self._retrier.aclose()
        await self._sender.wire.aclose()

    async def _survey(self) -> survey.Survey:
        try:
            return await survey.survey(self._sender)
        except Trouble as trouble:
            raise self._sender.blame(trouble) from None

    async def _probe(self, found: survey.Survey) -> Completion:
        while True:
            try:
                return await self._retrier.probe(min(self._venue.timeout, PROBE_SECONDS))
            except Trouble as trouble:
                if trouble.cause is Cause.NOT_FOUND and found.listed:
                    raise survey.wrong_model(self._sender, found.listed) from None
                if trouble.cause is not Cause.INVALID or not self._dialect.respell(trouble.detail):
                    raise self._sender.blame(trouble) from None
