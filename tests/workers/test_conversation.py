import asyncio
import contextlib

import numpy as np
import pytest

from tests.support.simulation import simulated
from workers.bench import Bench, Case, Reply, Result, ToolCall, Turn
from workers.client.errors import Failed, Rejected, VenueDown
from workers.conversation import play
from workers.records import Completion

HELLO = [{"role": "user", "content": "hello"}]


async def answering(request, trial):
    return Completion(Reply("hi"))


def raising(fault):
    async def complete(request, trial):
        raise fault

    return complete


def played(body, complete=answering, **limits):
    class Scripted(Bench):
        def cases(self):
            return []

        async def play(self, case, model):
            return await body(model)

    return play(Scripted(), Case("c", dials={"level": 1}), 0, complete, **limits)


async def swallowing(model):
    with contextlib.suppress(BaseException):
        await model.chat(HELLO)
    return Result([], "right")


@pytest.mark.parametrize(("fault", "status"), [(Failed, "failed"), (Rejected, "rejected")])
async def test_a_swallowed_fault_is_not_scored(fault, status):
    ended = await played(swallowing, raising(fault("why")))
    assert (ended.status, ended.cause, ended.outcome, ended.raised) == (status, "why", None, False)


async def test_a_venue_that_is_down_leaves_the_conversation_unplayed():
    with pytest.raises(VenueDown):
        await played(swallowing, raising(VenueDown("gone")))


async def test_a_swallowed_cancellation_is_not_scored():
    asked = asyncio.Event()

    async def never(request, trial):
        asked.set()
        await asyncio.Event().wait()

    playing = asyncio.create_task(played(swallowing, never))
    await asked.wait()
    playing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await playing


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), TimeoutError()])
async def test_whatever_a_bench_raises_rejects_that_conversation(error):
    async def body(model):
        raise error

    ended = await played(body)
    assert (ended.status, ended.raised) == ("rejected", True)
    assert ended.cause.startswith("test_conversation.py, line ")
    assert type(error).__name__ in ended.cause


async def test_a_loop_that_swallows_every_fault_is_cut_short():
    async def body(model):
        while True:
            with contextlib.suppress(Exception):
                await model.chat(HELLO)

    ended = await played(body, max_calls=3, max_idle=0.05)
    assert (ended.status, len(ended.calls)) == ("rejected", 3)
    assert "max_calls = 3" in ended.cause


@simulated
async def test_a_bench_that_hangs_is_rejected_but_a_slow_model_is_no_hang():
    async def slow(request, trial):
        await asyncio.sleep(1500)
        return Completion(Reply("hi"))

    async def hanging(model):
        await asyncio.Event().wait()

    assert "max_idle = 600 s" in (await played(hanging)).cause
    assert (await played(swallowing, slow)).status == "scored"


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "must return a Result"),
        (Result([], 1), "outcome must be a string"),
        (Result([Turn("user", None)], "x"), "must be strings"),
        (Result([], "x", {"Outcome": 1}), "named like a built-in column"),
        (Result([], "x", {"level": 1}), "two dials or facts are named 'level'"),
        (Result([], "x", {"score": float("nan")}), "the fact 'score' is nan"),
        (Result([], "x", {"fine": 1, "passed": np.bool_(True)}), "the fact 'passed' is"),
        (Result([], "x", record={1, 2}), "not JSON serializable"),
    ],
)
async def test_a_result_that_cannot_be_stored_is_rejected_with_the_reason(result, cause):
    async def body(model):
        return result

    assert cause in (await played(body)).cause


async def test_a_call_is_recorded_as_it_was_asked():
    async def body(model):
        history = [{"role": "user", "content": "first"}]
        await model.chat(history)
        history[0]["content"] = "edited"
        return Result([], "x")

    (call,) = (await played(body)).calls
    assert call.request == '{"messages":[{"role":"user","content":"first"}]}'


@simulated
async def test_a_bench_that_stops_waiting_is_failed_not_scored():
    async def never(request, trial):
        await asyncio.Event().wait()

    async def impatient(model):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(model.chat(HELLO), 0.01)
        return Result([], "wrong")

    assert (await played(impatient, never)).status == "failed"


async def test_a_bench_cannot_change_the_case_that_is_stored():
    class Appending(Bench):
        def cases(self):
            return [Case("c", dials={"level": 1, "faults": [2]}, data={"messages": []})]

        async def play(self, case, model):
            case.data["messages"].append(case.dials.pop("level"))
            case.dials["faults"].pop()
            return Result([], "x")

    (case,) = Appending().cases()
    assert [(await play(Appending(), case, 0, answering)).case] == Appending().cases()


def edit(reply):
    seen = repr(reply)
    reply.message["content"] = "edited"
    reply.tool_calls[0].arguments["ids"].append(8)
    return Result([], seen)


class Editing(Bench):
    def cases(self):
        return []

    async def play(self, case, model):
        return edit(await model.chat(HELLO))


class EditingInAThread(Editing):
    def play(self, case, model):
        return edit(model.chat(HELLO))


@pytest.mark.parametrize("bench", [Editing, EditingInAThread])
async def test_a_bench_cannot_edit_a_reply_that_is_kept_for_reuse(bench):
    kept = Completion(Reply("", [ToolCall("1", "look", {"ids": [7]})], {"content": ""}))
    original = repr(kept.reply)

    async def reusing(request, trial):
        return kept

    ended = await play(bench(), Case("c"), 0, reusing)

    assert (ended.outcome, repr(kept.reply)) == (original, original)
