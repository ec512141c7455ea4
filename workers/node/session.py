"""The model of one role of a cell, on one venue."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from decimal import Decimal
from functools import partial

from workers import clock
from workers.bench import Request
from workers.client.budget import Allowance, Meter, worst_case
from workers.client.errors import CROWDED, UNSENT, AttemptError, Cause, VenueDown, VenueOut
from workers.client.health import Health
from workers.client.limiter import FIRST, Limiter
from workers.client.retries import PendingRequest, Requester, Retrier
from workers.client.reuse import Reuse
from workers.client.transport import Response, Transport
from workers.judges import is_judges, schema_for
from workers.node.lease import HANG_UP_SECONDS
from workers.node.messages import Checked, SessionSpec
from workers.providers import identify
from workers.providers.base import ServerInfo, provider_for
from workers.records import Completion
from workers.settings import Identity
from workers.usage import Tokens

CHANGED = "the server has changed since it was checked"
ROUTE_SECONDS = 10.0
"""The timeout of a route that runs no model, once the venue has passed its check."""
WATCH_ATTEMPTS = 3
PAUSE_SECONDS = 1.0
"""Before a server that is loading, or did not say what it is, is asked again."""


class VenueSession:
    """Asks one venue for completions, with one role's model settings.

    A call is encoded by the venue's provider, and is then either reused or sent, with retries.
    Each attempt reserves its money, takes a slot, is posted and is charged, in that order. It
    holds neither money nor a slot while it waits to be retried.

    A session runs on one event loop, but any thread may read its `meter` and `allowance`.
    """

    def __init__(self, spec: SessionSpec, limiter: Limiter) -> None:
        venue, model = spec.venue, spec.model
        self.spec = spec
        self.concurrency = venue.concurrency
        """The venue's cap, which may change while the session lasts."""
        self.meter = Meter(venue.price)
        self.allowance = Allowance()
        self.health = Health()
        self._venue = venue
        self._model = model
        self._limiter = limiter
        self._budgeted = spec.budgeted and venue.price is not None
        self._spacing = 60 / venue.rpm if venue.rpm else 0.0
        self._provider = provider = provider_for(venue, model, spec.secrets)
        provider.known = spec.known
        self._transport = Transport(venue, provider.secrets, provider.headers(), provider.auth)
        self._retrier = Retrier(
            venue, provider.secrets, self.health, self._attempt, self._make_probe
        )
        self.reuse = Reuse(self._retrier.send, limiter, self.health, spec.reuse)
        self.changes = 0
        """How often the venue has been found to be other than it was."""
        self._checked: ServerInfo | None = None
        self._changes_when_checked = 0
        self._takes_schemas: bool | None = None

    async def complete(self, request: Request, trial: int, requester: Requester) -> Completion:
        """Ask the model. Raises only a `Fault`."""
        if request.tools and self._checked and self._checked.tools_refusal:
            self.health.fail(VenueOut(self._checked.tools_refusal))
        self.health.require()
        if self._takes_schemas is False and is_judges(request):
            request = replace(request, schema=None)
        seed = self._provider.seed(request, trial, requester.unit)
        body = self._provider.encode(request, seed)
        pending = PendingRequest(request, body, self._venue.timeout, requester)
        # A negative seed asks for a random one.
        if (seed is None or seed < 0) and self._model.temperature != 0:
            return await self._retrier.send(pending)
        completion = await self.reuse.complete(pending)
        if completion.reused:
            self.meter.reused()
        return completion

    async def confirm_identity(self) -> None:
        """Raise `VenueDown` unless the venue is still what its last check found."""
        get = partial(self._get, min(self._venue.timeout, ROUTE_SECONDS))
        try:
            info = await identify.identify(self._provider, get)
        except AttemptError as error:
            raise self._retrier.blame_venue(error) from None
        if self._has_changed(info):
            raise VenueDown(CHANGED)

    async def watch_identity(self) -> None:
        """Go down if the venue names its weights, and they are no longer those that were checked.

        One that is down or keeps failing to say gets the benefit of the doubt, so that an outage
        throws no finished work away.
        """
        if "root" not in (self.identity or {}):
            return
        for _ in range(WATCH_ATTEMPTS):
            # It takes no slot, as finished conversations would then wait for the slowest reply.
            seconds = PAUSE_SECONDS if self.health.fault else ROUTE_SECONDS
            get = partial(self._transport.exchange, body=None, seconds=seconds)
            try:
                info = await identify.identify(self._provider, get)
            except VenueOut:  # it no longer lists the model
                info = ServerInfo()
            except AttemptError as error:
                if self.health.fault or error.cause in UNSENT:
                    return
                await asyncio.sleep(PAUSE_SECONDS)
                continue
            if self._has_changed(info):
                self.health.fail(VenueDown(CHANGED))
            return

    @property
    def identity(self) -> Identity | None:
        """What its last passed check found."""
        return self._checked.identity if self._checked else None

    async def check(self) -> Checked:
        """Prove the venue with a real completion, even while it is down, and restore `health`.

        It waits for a model that is loading, for as long as the venue's `timeout`. Raises
        `VenueDown` if it does not pass, and leaves `health` as it was.
        """
        deadline = clock.now() + self._venue.timeout
        while True:
            try:
                return await self._check()
            except AttemptError as error:
                if error.cause is not Cause.LOADING or clock.now() >= deadline:
                    raise self._retrier.blame_venue(error) from None
            await asyncio.sleep(PAUSE_SECONDS)

    def drop_requests(self) -> None:
        """Hang up on the requests in flight. Each is then retried, as after a lost connection."""
        self._transport.drop()

    async def aclose(self) -> None:
        await self._retrier.aclose()
        await self._transport.aclose()

    async def _check(self) -> Checked:
        timeout = self._venue.timeout  # even for routes: a router loads its model to describe it
        info = await identify.identify(self._provider, partial(self._get, timeout))
        self._has_changed(info)
        if context := info.identity.get("context"):
            self._provider.require_context(context)
        self._provider.known = info.identity
        try:
            probed = await identify.negotiate(self._provider, partial(self._retrier.probe, timeout))
        except AttemptError as error:
            if error.cause is Cause.NOT_FOUND and info.other_models:
                raise self._provider.wrong_model(info.other_models) from None
            raise
        if self.spec.for_judges and self._takes_schemas is None:
            self._takes_schemas = await self._probe_schema()
        if self.changes > self._changes_when_checked:
            self.reuse.start_over()
        self._checked, self._changes_when_checked = info, self.changes
        self.health.recover()
        warnings = identify.warnings(self._provider, info, thought=probed.thought)
        if self._takes_schemas is False:
            warnings.append("It takes no schema, so judges ask it for JSON in words alone.")
        return Checked(info.identity, warnings)

    async def _probe_schema(self) -> bool:
        try:
            await self._retrier.probe(self._venue.timeout, Request([], schema=schema_for([1, 2])))
        except AttemptError as error:
            if error.cause in (Cause.INVALID, Cause.SETTING):
                return False
            raise
        return True

    def _has_changed(self, info: ServerInfo) -> bool:
        """Whether this is not the venue that was checked, which counts in `changes`."""
        changed = self.identity not in (None, info.identity)
        self.changes += changed
        return changed

    async def _get(self, timeout: float, url: str) -> Response:
        """Read one of the server's own routes. It takes a slot, but costs nothing."""
        await self._limiter.acquire(priority=FIRST)
        try:
            return await self._transport.exchange(url, None, timeout)
        finally:
            self._limiter.release()

    def _make_probe(self, probe: Request, timeout: float) -> PendingRequest:
        body = self._provider.encode(probe, self._provider.seed(probe, 0))
        return PendingRequest(probe, body, timeout, probe=True)

    async def _attempt(self, request: PendingRequest) -> Completion:
        """Reserve the money, take a slot and send once.

        Raises `AttemptError`, or `VenueDown` if nothing may be sent.
        """
        if not self._budgeted:
            await self._take_slot(request)
            return await self._post(request)
        while True:
            bound = self._worst_case(request)
            if request.probe:
                await self.allowance.reserve(bound, FIRST)
            else:
                self.health.require()
                await self.health.wait(self.allowance.reserve(bound, request.requester.began_at))
            try:
                await self._take_slot(request)
                # A longer reply than any before may have come while it waited.
                if self._worst_case(request) <= bound:
                    return await self._post(request)
                self._limiter.release()
            finally:
                self.allowance.release(bound, self.meter.charged)

    async def _take_slot(self, request: PendingRequest) -> None:
        if request.probe:
            await self._limiter.acquire(self._spacing, FIRST)
            return
        self.health.require()
        await self.health.wait(self._limiter.acquire(self._spacing, request.requester.began_at))
        if self.health.fault:  # it went down just as the slot was given
            self._limiter.release()
            self.health.require()

    async def _post(self, request: PendingRequest) -> Completion:
        """Send once, and free the slot that the caller took."""
        hung_up = False
        try:
            return await self._exchange(request)
        except (asyncio.CancelledError, AttemptError) as error:
            hung_up = not isinstance(error, AttemptError) or error.cause is Cause.TIMEOUT
            raise
        finally:
            if hung_up:
                asyncio.get_running_loop().call_later(HANG_UP_SECONDS, self._limiter.release)
            else:
                self._limiter.release()

    async def _exchange(self, request: PendingRequest) -> Completion:
        request.attempts += 1
        request.requester.sent += 1
        provider, sent_at = self._provider, clock.now()
        try:
            response = await self._transport.exchange(provider.url, request.body, request.timeout)
            now, completion = clock.now(), provider.completion(response, request.asked)
        except AttemptError as error:
            self._record_failure(request, error)
            raise
        except asyncio.CancelledError:
            self._charge(request, None)
            raise
        self._charge(request, completion.tokens)
        self.meter.answered(now - sent_at)
        self.health.answered(sent_at, now)
        self._limiter.answered()
        cost = self._cost(completion.tokens)
        return replace(completion, seconds=now - sent_at, attempts=request.attempts, cost_usd=cost)

    def _cost(self, tokens: Tokens | None) -> float | None:
        if not self._venue.price:
            return None if self._venue.secret_names else 0.0  # one with a key may well be paid
        return float(tokens.cost(self._venue.price)) if tokens else None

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
        output = max(self._model.max_tokens, self.meter.largest_output)
        return worst_case(request.body, output, self._venue.price)
