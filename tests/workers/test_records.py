from workers.bench import ToolCall, Turn
from workers.records import storable, store_turns, transcript_sha256


def test_a_transcripts_hash_sees_whitespace_and_arguments_but_no_server_made_id():
    def digest(call_id="a", text="ok", city="Oslo"):
        call = ToolCall(call_id, "weather", {"city": city})
        turns = [Turn("assistant", "", [call]), Turn("tool", text, tool_call_id=call_id)]
        return transcript_sha256(store_turns(turns))

    assert digest() == digest(call_id="b")
    assert len({digest(), digest(text="ok "), digest(city="Bergen")}) == 3


def test_only_what_cannot_be_stored_is_replaced():
    assert storable("a\0b \ud83d \ud83d\ude00 é") == "a\ufffdb \ufffd \U0001f600 é"
