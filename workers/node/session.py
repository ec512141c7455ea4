"""One cell's model on one venue."""

from __future__ import annotations

import asyncio
from decimal import Decimal

from workers import clock
from workers.bench import Request
from workers.client.budget import Allowance, Meter, worst_case
from workers.client.errors import CROWDED, UNSENT, AttemptError, Cause, VenueDown, VenueOut
from workers.client.health import Health
from workers.client.limiter import FIRST, Limiter
from workers.client.retries import (
    PROBE,
    PROBE_SECONDS,
    PROBE_TOKENS,
    PendingRequest,
    Requester,
    Retrier,
)
from workers.client.reuse import Reuse
from workers.client.transport import Response, Transport
from workers.node.messages import Checked, SessionSpec
from workers.providers import identify
from workers.providers.base import ServerInfo, provider_for
from workers.records import Completion
from workers.settings import Identity
from workers.usage import Tokens

CHANGED = "the server has changed since it was checked"
ROUTE_SECONDS = 10.0
"""The timeout of a route that runs no model."""


class VenueSession:
    """Asks one venue for completions, with one cell's model settings.

    A call is encoded by the venue's provider, and is then either reused or sent, with retries.
    Each attempt reserves its money, takes a slot, is posted and is charged, in that order. It
    holds neither money nor a slot while it waits to be retried.

    A session runs on one event loop, but any thread may read its `meter` and `allowance`.
    """

    def __init__(self, spec: SessionSpec, limiter: Limiter) -> None:
        venue, model = spec.venue, spec.model
        self.spec = spec
        self.meter = Meter(venue.price)
        self.allowance = Allowance()
        self.health = Health()
        self._venue = venue
        self._model = model
        self._limiter = limiter
        self._budgeted = spec.budgeted and venue.price is not None
        self._spacing = 60 / venue.rpm if venue.rpm else 0.0
        self._provider = provider = provider_for(venue, model, spec.secrets)
        self._url = venue.base_url + provider.route
        self._transport = Transport(venue, provider.secrets, provider.headers(), provider.auth)
        self._retrier = Retrier(
            venue, provider.secrets, self.health, self._attempt, self._make_probe
        )
        self.reuse = Reuse(self._retrier.send, limiter, self.health, spec.reuse)
        self._checked: ServerInfo | None = None

    async def complete(self, request: Request, trial: int, requester: Requester) -> Completion:
        """Ask the model. Raises only a `Fault`."""
        if request.tools and self._checked and self._checked.tools_refusal:
            self.health.fail(VenueOut(self._checked.tools_refusal))
        self.health.require()
        seed = self._provider.seed(request, trial)
        body = self._provider.encode(request, seed, self._model.max_tokens)
        pending = PendingRequest(body, self._model.max_tokens, self._venue.timeout, requester)
        # A negative seed asks for a random one.
        if (seed is None or seed < 0) and self._model.temperature != 0:
            return await self._retrier.send(pending)
        completion = await self.reuse.complete(pending)
        if completion.reused:
            self.meter.reused()
        return completion

    async def confirm_identity(self) -> None:
        """Raise `VenueDown` unless the venue is still what its last check found."""
        if (await self._describe()).identity != self.identity:
            raise VenueDown(CHANGED)

    @property
    def identity(self) -> Identity | None:
        """What its last passed check found."""
        return self._checked.identity if self._checked else None

    async def check(self) -> Checked:
        """Prove the venue with a real completion, even while it is down, and restore `health`.

        Raises `VenueDown` if it does not pass, and leaves `health` as it was.
        """
        info = await self._describe()
        if context := info.identity.get("context"):
            self._provider.require_context(context)
        probed = await self._probe(info)
        if self._checked and self._checked.identity != info.identity:
            self.reuse.start_over()
        self._checked = info
        self.health.recover()
        warnings = identify.warnings(self._provider, info, thought=probed.thought)
        return Checked(info.identity, warnings)

    def drop_requests(self) -> None:
        """Hang up on the requests in flight. Each is then retried, as after a lost connection."""
        self._transport.drop()

    async def aclose(self) -> None:
        await self._retrier.aclose()
        await self._transport.aclose()

    async def _describe(self) -> ServerInfo:
        try:
            return await identify.identify(self._provider, self._get)
        except AttemptError as error:
            raise self._retrier.blame_venue(error) from None

    async def _get(self, url: str) -> Response:
        """Read one of the server's own routes. It takes a slot, but costs nothing."""
        await self._limiter.acquire(priority=FIRST)
        try:
            timeout = min(self._venue.timeout, ROUTE_SECONDS)
            return await self._transport.exchange(url, None, timeout)
        finally:
            self._limiter.release()

    async def _probe(self, info: ServerInfo) -> Completion:
        """Probe until the server accepts a spelling of the settings, or there is none left."""
        while True:
            try:
                return await self._retrier.probe(min(self._venue.timeout, PROBE_SECONDS))
            except AttemptError as error:
                if error.cause is Cause.NOT_FOUND and info.other_models:
                    raise self._provider.wrong_model(info.other_models) from None
                if error.cause is not Cause.INVALID or not self._provider.respell(error.detail):
                    raise self._retrier.blame_venue(error) from None

    def _make_probe(self, timeout: float) -> PendingRequest:
        max_tokens = min(self._model.max_tokens, PROBE_TOKENS)
        body = self._provider.encode(PROBE, self._provider.seed(PROBE, 0), max_tokens)
        return PendingRequest(body, max_tokens, timeout, probe=True)

    async def _attempt(self, request: PendingRequest) -> Completion:
        """Reserve the money, take a slot and send once.

        Raises `AttemptError`, or `VenueDown` if nothing may be sent.
        """
        if not self._budgeted:
            return await self._attempt_in_slot(request)
        bound = self._worst_case(request)
        if request.probe:
            await self.allowance.reserve(bound, urgent=True)
        else:
            self.health.require()
            await self.health.wait(self.allowance.reserve(bound))
        try:
            return await self._attempt_in_slot(request)
        finally:
            self.allowance.release(bound, self.meter.charged)

    async def _attempt_in_slot(self, request: PendingRequest) -> Completion:
        if request.probe:
            await self._limiter.acquire(self._spacing, FIRST)
        else:
            self.health.require()
            await self.health.wait(self._limiter.acquire(self._spacing, request.requester.priority))
        try:
            if not request.probe:
                self.health.require()
            return await self._post(request)
        except AttemptError as error:
            self._record_failure(request, error)
            raise
        except asyncio.CancelledError:
            self._charge(request, None)
            raise
        finally:
            self._limiter.release()

    async def _post(self, request: PendingRequest) -> Completion:
        request.attempts += 1
        request.requester.sent += 1
        sent_at = clock.now()
        response = await self._transport.exchange(self._url, request.body, request.timeout)
        now = clock.now()
        completion = self._provider.completion(response, now - sent_at, request.attempts)
        self._charge(request, completion.tokens)
        self.meter.answered(completion.seconds)
        self.health.answered(sent_at, now)
        self._limiter.answered()
        return completion

    def _record_failure(self, request: PendingRequest, error: AttemptError) -> None:
        self.meter.failed(error.cause.value)
        if error.cause in UNSENT:
            request.requester.sent -= 1
        else:
            self._charge(request, error.tokens)
        if error.cause in CROWDED:
            # If this request alone is throttled again, that is no reason to slow the others.
            last = request.throttled_at
            singled_out = last is not None and self.health.answered_at > last
            if error.cause is not Cause.THROTTLED or not singled_out:
                self._limiter.slow(error.retry_after or 0.0)
            request.throttled_at = clock.now()

    def _charge(self, request: PendingRequest, tokens: Tokens | None) -> None:
        if tokens is None:
            self.meter.unmetered(self._worst_case(request))
        else:
            self.meter.metered(tokens)

    def _worst_case(self, request: PendingRequest) -> Decimal:
        return worst_case(request.body, request.max_tokens, self._venue.price)
