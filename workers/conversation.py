"""Play one case: hand the bench its model, and turn however that ends into a record."""

from __future__ import annotations

import asyncio
import inspect
import json
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from workers.bench import Bench, Case, HasProcess, Json, Request, Result, StopCell
from workers.blame import blame
from workers.client.draws import Drawer
from workers.client.errors import Failed, Fault, Misuse, Rejected, Unrecorded, VenueDown
from workers.client.recording import (
    DEFAULT_MAX_CALLS,
    DEFAULT_MAX_IDLE,
    GAVE_UP,
    Complete,
    Recorder,
    RoleModel,
)
from workers.columns import check_column_names
from workers.judges import Judge, judge
from workers.records import (
    Completion,
    Conversation,
    Status,
    copy_json,
    storable,
    store_turns,
    to_json,
)


async def play(
    bench: Bench,
    case: Case,
    trial: int,
    complete: Complete,
    max_calls: int = DEFAULT_MAX_CALLS,
    max_idle: float = DEFAULT_MAX_IDLE,
    on_growth: Callable[[int], None] | None = None,
    drawer: Drawer | None = None,
    *,
    roles: Collection[str] = (),
    judges: Mapping[str, Judge] | None = None,
) -> Conversation:
    """Play a case to its end, and judge it. Raises `VenueDown` if a venue was at fault.

    `on_growth` is told roughly how many bytes each recorded call adds to what is held.
    `complete` is asked only for the replies that `drawer` does not find. `roles` are the bench's.
    """
    started_at = time.time()
    recorder = Recorder(complete, trial, max_calls, max_idle, on_growth, drawer, roles)
    ended = _unless_faulted(await _played(bench, case, trial, recorder), recorder, bench)
    calls, seconds = recorder.calls, time.time() - started_at
    if judges and ended.status == "scored":
        recorder = Recorder(complete, trial, sys.maxsize, max_idle, on_growth, drawer)
        ended = _unless_faulted(await _judged(ended, judges, recorder), recorder, bench)
        calls += recorder.calls
    ended.calls, ended.started_at, ended.seconds = calls, started_at, seconds
    return ended


async def _played(bench: Bench, case: Case, trial: int, recorder: Recorder) -> Conversation:
    try:
        ended = scored(case, trial, await recorder.watch(_run(bench, _own_copy(case), recorder)))
    except (Exception, SystemExit, asyncio.CancelledError) as error:  # noqa: BLE001 - anything
        recorder.gave_up &= isinstance(error, TimeoutError)  # any other error is the real cause
        ended = _raised(case, trial, error, bench)
    # A bench may raise a cancellation of its own, or swallow one of ours.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    if recorder.gave_up:
        recorder.invalidate(Failed(GAVE_UP))
    return ended


async def _judged(
    played: Conversation, judges: Mapping[str, Judge], recorder: Recorder
) -> Conversation:
    """Each judge's answer becomes a fact. A fault is left in the recorder."""

    async def ask(request: Request) -> Completion:
        try:
            return await recorder.ask(request)
        except Rejected as rejection:
            # To drop the conversations that are too long to judge would bias the bench's rates.
            if not isinstance(rejection, Misuse | Unrecorded):
                recorder.fault = None
            raise

    if taken := {name.lower() for name in played.facts} & {name.lower() for name in judges}:
        recorder.invalidate(Misuse(f"its fact {min(taken)!r} has a judge's name. Rename the judge"))
    with suppress(Fault):
        found = {name: await judge(each, played, ask) for name, each in judges.items()}
        answers = {name: judgement["answer"] for name, judgement in found.items()}
        return replace(played, facts=played.facts | answers, judgements=found)
    return played


def _unless_faulted(ended: Conversation, recorder: Recorder, bench: Bench) -> Conversation:
    case, trial = ended.case, ended.trial
    match fault := recorder.fault:
        case None:
            return ended
        case VenueDown():
            raise fault
        case Misuse():
            return _raised(case, trial, fault, bench)
    status: Status = "failed" if isinstance(fault, Failed) else "rejected"
    role = recorder.faulted_role
    return Conversation(case, trial, status, storable(str(fault)), faulted_role=role)


def plays_in_thread(bench: Bench) -> bool:
    return not inspect.iscoroutinefunction(bench.play)


def plays_off_the_loop(bench: Bench) -> bool:
    return plays_in_thread(bench) or isinstance(bench, HasProcess)


def _own_copy(case: Case) -> Case:
    """A bench may well append to its case's messages, and the stored case must stay as planned."""
    return Case(case.id, case.unit, copy_json(dict(case.dials)), copy_json(case.data))


def _run(bench: Bench, case: Case, recorder: Recorder) -> Any:
    if plays_in_thread(bench):
        from workers.harness.threads import play_in_thread  # with aiohttp, which few benches need

        return play_in_thread(bench, case, recorder)
    return bench.play(case, RoleModel(recorder))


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
    """The facts as after a round trip through JSON. An error names one that cannot make it."""
    return {storable(name): _stored_fact(name, value) for name, value in facts.items()}


def _stored_fact(name: str, value: Json) -> Json:
    if value is None or type(value) is bool or (type(value) is int and value.bit_length() < 64):
        return value
    if type(value) is str:
        return storable(value)
    try:
        return json.loads(to_json(value))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"the fact {name!r} is {value!r:.60}, which JSON cannot hold ({error}). "
            "Give a plain, finite value or None"
        ) from None


def _raised(case: Case, trial: int, error: BaseException, bench: Bench) -> Conversation:
    home = Path(inspect.getfile(inspect.unwrap(bench.play))).parent
    cause = blame(error, home)
    if isinstance(error, FileNotFoundError) and f"{home}/" in cause:
        cause = cause.replace(f"{home}/", "") + ". Nodes get only the files named by `instrument`"
    stop = storable(str(error)) if isinstance(error, StopCell) else None
    return Conversation(case, trial, "rejected", cause, raised=True, stop=stop)
