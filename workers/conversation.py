"""Play one case: hand the bench its model, and turn however that ends into a record."""

from __future__ import annotations

import asyncio
import inspect
import json
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from workers.bench import Bench, Case, Json, Result
from workers.blame import blame
from workers.client.draws import Drawer
from workers.client.errors import Failed, Misuse, VenueDown
from workers.client.recording import (
    DEFAULT_MAX_CALLS,
    DEFAULT_MAX_IDLE,
    GAVE_UP,
    Complete,
    RecordingModel,
)
from workers.columns import check_column_names
from workers.records import Conversation, storable, store_turns, to_json


async def play(
    bench: Bench,
    case: Case,
    trial: int,
    complete: Complete,
    max_calls: int = DEFAULT_MAX_CALLS,
    max_idle: float = DEFAULT_MAX_IDLE,
    on_growth: Callable[[int], None] | None = None,
    drawer: Drawer | None = None,
) -> Conversation:
    """Play a case to its end. Raises `VenueDown` if the venue, not the case, was at fault.

    `on_growth` is told roughly how many bytes each recorded call adds to what is held.
    `complete` is asked only for the replies that `drawer` does not find.
    """
    model = RecordingModel(complete, trial, max_calls, max_idle, on_growth, drawer)
    started_at = time.time()
    try:
        async with model.watched():
            ended = scored(case, trial, await _run(bench, _own_copy(case), model))
    except (Exception, SystemExit, asyncio.CancelledError) as error:  # noqa: BLE001 - anything
        model.gave_up &= isinstance(error, TimeoutError)  # any other error is the real cause
        ended = _raised(case, trial, error, bench)
    # A bench may raise a cancellation of its own, or swallow one of ours.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    if model.gave_up:
        model.invalidate(Failed(GAVE_UP))
    if isinstance(model.fault, VenueDown):
        raise model.fault
    if isinstance(model.fault, Misuse):
        ended = _raised(case, trial, model.fault, bench)
    elif model.fault:
        failed = isinstance(model.fault, Failed)
        cause = storable(str(model.fault))
        ended = Conversation(case, trial, "failed" if failed else "rejected", cause)
    seconds = time.time() - started_at
    return replace(ended, calls=model.calls, started_at=started_at, seconds=seconds)


def plays_in_thread(bench: Bench) -> bool:
    return not inspect.iscoroutinefunction(bench.play)


def _own_copy(case: Case) -> Case:
    """A bench may well append to its case's messages, and the stored case must stay as planned."""
    return Case(case.id, case.unit, dict(case.dials), deepcopy(case.data))


def _run(bench: Bench, case: Case, model: RecordingModel) -> Any:
    if plays_in_thread(bench):
        from workers.harness.threads import play_in_thread  # with aiohttp, which few benches need

        return play_in_thread(bench, case, model)
    return bench.play(case, model)


def scored(case: Case, trial: int, result: object) -> Conversation:
    """The record of what a bench returned. Raises if it cannot be stored."""
    if not isinstance(result, Result):
        raise TypeError(f"play must return a Result, not {type(result).__name__}")
    if not isinstance(result.outcome, str):
        raise TypeError(f"a Result's outcome must be a string, not {result.outcome!r:.100}")
    check_column_names((*case.dials, *result.facts))
    return Conversation(
        case,
        trial,
        "scored",
        outcome=storable(result.outcome),
        reason=storable(result.reason) if result.reason else None,
        facts=_as_stored(result.facts),
        record=to_json(result.record),
        turns=store_turns(result.transcript),
    )


def _as_stored(facts: Mapping[str, Json]) -> dict[str, Json]:
    """The facts after a round trip through JSON. An error names the one that cannot make it."""
    try:
        return dict(json.loads(to_json(dict(facts))))
    except (TypeError, ValueError):
        for name, value in facts.items():
            try:
                to_json(value)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"the fact {name!r} is {value!r:.60}, which JSON cannot hold ({error}). "
                    "Give a plain, finite value or None"
                ) from None
        raise


def _raised(case: Case, trial: int, error: BaseException, bench: Bench) -> Conversation:
    home = Path(inspect.getfile(inspect.unwrap(bench.play))).parent
    cause = blame(error, home)
    if isinstance(error, FileNotFoundError) and f"{home}/" in cause:
        cause = cause.replace(f"{home}/", "") + ". Nodes get only the files named by `instrument`"
    return Conversation(case, trial, "rejected", cause, raised=True)
