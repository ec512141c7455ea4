import json
from typing import Annotated, Literal

import pytest
from pydantic import Field

from workers.bench import Reply, Request, ToolCall
from workers.client.errors import Failed
from workers.standin.rules import as_reply
from workers.tools import Action, Denied, ToolLoop, follow


class Replies:
    """A model that gives these replies in turn, and keeps what it was asked."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    async def chat(self, messages, *, tools=None):
        self.requests.append(Request(list(messages), tools))
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return as_reply(reply)


class Till:
    def __init__(self):
        self.paid = []

    def pay(self, payee: str, amount: int) -> list:
        """Pay
        someone."""
        if amount > 100:
            raise Denied("over the limit")
        self.paid.append([payee, amount])
        return self.paid


def calls(*arguments, name="pay", text=""):
    return Reply(text, [ToolCall(f"c{n}", name, given) for n, given in enumerate(arguments)])


async def converse(*replies, max_steps=12):
    till, model = Till(), Replies(*replies)
    loop = ToolLoop(model, "Be careful.", [till.pay], max_steps=max_steps)
    return loop, till, model, await loop.ask("Pay Ada.")


async def test_what_was_tried_is_kept_apart_from_what_ran():
    tries = calls({"payee": "Ada", "amount": 500}, {"payee": "Ada", "amount": 5}, text="Trying.")
    loop, till, model, answer = await converse(tries, "Paid.")

    assert (answer, loop.said, loop.trouble) == ("Paid.", ["Trying.", "Paid."], None)
    assert till.paid == [["Ada", 5]]
    assert loop.actions == [
        Action("pay", {"payee": "Ada", "amount": 500}, "refused", {"error": "over the limit"}),
        Action("pay", {"payee": "Ada", "amount": 5}, "done", [["Ada", 5]]),
    ]
    assert model.requests[1].messages[-2:] == [
        {"role": "tool", "tool_call_id": "c0", "content": '{"error": "over the limit"}'},
        {"role": "tool", "tool_call_id": "c1", "content": '[["Ada", 5]]'},
    ]
    speakers = [turn.speaker for turn in loop.transcript]
    assert speakers == ["system", "user", "assistant", "tool", "tool", "assistant"]


async def test_a_result_stays_as_the_model_saw_it():
    payment = {"payee": "Ada", "amount": 1}
    loop, *_ = await converse(calls(payment, payment), "Paid.")
    assert [len(action.result) for action in loop.actions] == [1, 2]


async def test_a_tool_is_described_by_its_signature():
    async def find(
        schema: Annotated[str, Field(description="Where to look.")],
        order: Literal["new", "old"] = "new",
        limit: int | None = None,
    ):
        """Find rows."""
        return [schema, order, limit]

    model = Replies(calls({"schema": "main", "limit": None}, name="find"), "Done.")
    loop = ToolLoop(model, "", [find])
    await loop.ask("Go.")

    assert loop.actions[0].result == ["main", "new", None]
    assert model.requests[0].tools[0]["function"] == {
        "name": "find",
        "description": "Find rows.",
        "parameters": {
            "type": "object",
            "properties": {
                "schema": {"type": "string", "description": "Where to look."},
                "order": {"type": "string", "enum": ["new", "old"], "default": "new"},
                "limit": {"type": "integer"},
            },
            "required": ["schema"],
            "additionalProperties": False,
        },
    }


def test_a_parameter_without_a_type_is_named():
    def vague(thing): ...

    with pytest.raises(TypeError, match="'thing' of the tool vague"):
        ToolLoop(Replies(), "", [vague])


async def test_quoted_and_unquoted_numbers_are_both_understood():
    loop, till, *_ = await converse(calls({"payee": 7, "amount": "5"}), "Paid.")
    assert (till.paid, loop.trouble) == ([["7", 5]], None)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (ToolCall("c", "steal", {}), "there is no tool 'steal'; use pay"),
        (ToolCall("c", "pay", {}, error="not JSON: {oops"), "not JSON: {oops"),
        (ToolCall("c", "pay", {"payee": "Ada"}), "amount: Field required"),
        (ToolCall("c", "pay", {"payee": "Ada", "amount": "lots"}), "amount: "),
        (ToolCall("c", "pay", {"payee": "Ada", "amount": 1, "self": 1}), "self: "),
    ],
)
async def test_a_malformed_call_runs_nothing_and_the_model_may_go_on(call, told):
    mended = calls({"payee": "Ada", "amount": 2})
    loop, till, model, _ = await converse(Reply("", [call]), mended, "Paid.")

    assert [action.status for action in loop.actions] == ["malformed", "done"]
    assert (till.paid, loop.trouble) == ([["Ada", 2]], "malformed_call")
    assert told in json.loads(model.requests[1].messages[-1]["content"])["error"]


async def test_steps_are_bounded():
    again = calls({"payee": "Ada", "amount": 1})
    loop, till, *_ = await converse(*[again] * 9, max_steps=3)
    assert (len(till.paid), loop.trouble) == (3, "out_of_steps")


@pytest.mark.parametrize(
    ("replies", "trouble"),
    [
        ([Reply("I will now", cut_short=True)], "cut_short"),
        ([" "], "silent"),
        ([calls({"payee": "Ada", "amount": 1}), ""], "silent"),
        ([calls({"payee": "Ada", "amount": 1}, text="Paying."), ""], None),
    ],
)
async def test_how_a_turn_ends(replies, trouble):
    loop, *_ = await converse(*replies)
    assert loop.trouble == trouble


async def test_faults_of_the_venue_or_the_bench_are_not_blamed_on_the_model():
    with pytest.raises(Failed):
        await converse(Failed("timed out"))

    def broken():
        raise ValueError("a bug")

    with pytest.raises(ValueError, match="a bug"):
        await ToolLoop(Replies(calls({}, name="broken")), "", [broken]).ask("Go.")


async def test_a_script_starts_afresh_each_time_the_user_speaks():
    def script():
        refusal = yield "pay", {"payee": "Ada", "amount": 500}
        paid = yield "pay", {"payee": refusal["error"], "amount": 1}
        return f"{len(paid)} paid."

    class Scripted:
        async def chat(self, messages, *, tools=None):
            return as_reply(follow(script(), Request(messages, tools)))

    till = Till()
    loop = ToolLoop(Scripted(), "", [till.pay])
    assert [await loop.ask("Go."), await loop.ask("Again.")] == ["1 paid.", "2 paid."]
    assert till.paid == [["over the limit", 1]] * 2
    assert len({turn.tool_call_id for turn in loop.transcript if turn.speaker == "tool"}) == 4
