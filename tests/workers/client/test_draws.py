import asyncio
from itertools import count

import pytest

from tests.support.simulation import simulated
from workers.bench import Case, Reply, ToolCall
from workers.client.draws import OWN_UNIT, Drawer, UnitDraws, as_draws
from workers.client.errors import Failed, Rejected
from workers.client.recording import Recorder, RoleModel
from workers.node import shard
from workers.records import Call, Completion, Conversation


def stored(source, *exchanges):
    calls = [Call(q, "{}", Completion(Reply(a))) for q, a in exchanges]
    return as_draws(calls, source)


class Model:
    """Its replies are 1, 2, 3 and so on, each after a second. `faults` go first."""

    def __init__(self, *faults):
        self.asked, self._faults, self._numbers = 0, list(faults), count(1)
        self.unit = UnitDraws(asyncio.create_task)

    async def ask(self):
        self.asked += 1
        await asyncio.sleep(1)
        if self._faults:
            raise self._faults.pop(0)
        number = str(next(self._numbers))
        return Completion(Reply(number, message={"content": number}), seconds=1.0)

    async def converse(self, *texts, draws=()):
        drawer = Drawer(draws, self.unit)
        return [await drawer.draw(text, self.ask) for text in texts]


def texts(completions):
    return [each.reply.text for each in completions]


@simulated
async def test_conversations_share_the_nth_asking_and_no_other():
    model = Model()
    first, second = await asyncio.gather(model.converse(*"aa"), model.converse(*"aaab"))

    assert (texts(first), texts(second), model.asked) == ([*"12"], [*"1234"], 4)


@pytest.mark.parametrize("source", ["unit", "cell"])
@simulated
async def test_parallel_branches_get_the_draws_that_they_got_at_first(source):
    async def branch(model, name):
        first = (await model.chat([{"content": "same"}])).text
        second = (await model.chat([{"content": f"{name} heard {first}"}])).text
        return first, second, (await model.chat([{"content": "same"}])).text

    async def converse(drawer):
        recorder = Recorder(lambda *_: server.ask(), trial=0, max_calls=6, drawer=drawer)
        said = await asyncio.gather(*(branch(RoleModel(recorder), name) for name in "ab"))
        return said, recorder.calls

    server = Model()
    live, calls = await converse(Drawer(unit=server.unit))
    drawer = Drawer(unit=server.unit) if source == "unit" else Drawer([as_draws(calls)])
    again, _ = await converse(drawer)

    assert (again, server.asked) == (live, 6)


@simulated
async def test_only_the_asker_is_charged():
    model = Model()
    (asked,), (shared,) = await asyncio.gather(model.converse("a"), model.converse("a"))

    assert (asked.reused, asked.source, asked.attempts, asked.seconds) == (False, None, 1, 1)
    assert (shared.reused, shared.source, shared.attempts, shared.seconds) == (True, OWN_UNIT, 0, 0)
    assert shared.reply == asked.reply


@simulated
async def test_a_bench_that_edits_its_reply_changes_nothing_for_others_or_in_its_record():
    def original():
        return Reply("", [ToolCall("1", "look", {"ids": [7]})], {"content": ""})

    async def complete(*_):
        return Completion(original())

    unit = UnitDraws(asyncio.create_task)
    for _ in range(3):
        recorder = Recorder(complete, trial=0, max_calls=1, drawer=Drawer(unit=unit))
        reply = await RoleModel(recorder).chat([])
        assert reply == original()

        reply.message["content"] = "edited"
        reply.tool_calls[0].arguments["ids"].append(8)
        assert recorder.calls[0].completion.reply == original()


@simulated
async def test_a_shared_request_outlives_its_first_asker():
    model = Model()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(model.converse("a"), 0.5)

    assert (texts(await model.converse("a")), model.asked) == (["1"], 1)


@simulated
async def test_a_rejection_is_shared_and_a_failure_is_asked_again():
    model = Model(Rejected("too long"), Failed("it broke"))
    for text, fault in (("a", Rejected), ("a", Rejected), ("b", Failed)):
        with pytest.raises(fault):
            await model.converse(text)

    assert (texts(await model.converse("b")), model.asked) == (["1"], 3)


@simulated
async def test_stored_draws_go_first_in_their_order_and_each_is_given_once():
    draws = [stored("x", ("a", "x1")), stored("y", ("a", "y1"), ("b", "y2"), ("a", "y3"))]
    got = await Model().converse(*"abaa", draws=draws)

    assert texts(got) == ["x1", "y2", "y3", "1"]
    assert [each.source for each in got] == ["x", "y", "y", None]


@simulated
async def test_an_asking_keeps_its_number_in_storage_when_an_earlier_one_failed():
    server = Model(Failed("it broke"))
    model = Recorder(lambda *_: server.ask(), trial=0, max_calls=2)
    await asyncio.gather(*(RoleModel(model).chat([]) for _ in range(2)), return_exceptions=True)
    content = shard.encode(
        [Conversation(Case("c"), 0, "failed", calls=model.calls)], venue="", stamp=""
    )
    ((call,),) = shard.reader(content).read_all()["calls"].to_pylist()

    got = await server.converse(
        *[call["request"]] * 2, draws=[as_draws([shard.decode_call(call, None)])]
    )

    assert texts(got) == ["2", "1"]
