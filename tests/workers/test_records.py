from hypothesis import given
from hypothesis import strategies as st

from workers.bench import ToolCall, Turn
from workers.records import copy_json, storable, store_turns, transcript_sha256


def test_a_transcripts_hash_sees_whitespace_and_arguments_but_no_server_made_id():
    def digest(call_id="a", text="ok", city="Oslo"):
        call = ToolCall(call_id, "weather", {"city": city})
        turns = [Turn("assistant", "", [call]), Turn("tool", text, tool_call_id=call_id)]
        return transcript_sha256(store_turns(turns))

    assert digest() == digest(call_id="b")
    assert len({digest(), digest(text="ok "), digest(city="Bergen")}) == 3


def test_only_what_cannot_be_stored_is_replaced():
    assert storable("a\0b \ud83d \ud83d\ude00 é") == "a\ufffdb \ufffd \U0001f600 é"


def containers(value):
    """Every object inside it that can be edited."""
    if isinstance(value, dict | list | set):
        yield value
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.sets(st.integers()),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_a_copy_is_equal_and_shares_nothing_that_can_be_edited(value):
    copy = copy_json(value)

    assert copy == value
    assert {*map(id, containers(copy))}.isdisjoint(map(id, containers(value)))
