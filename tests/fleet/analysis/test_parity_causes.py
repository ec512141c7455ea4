"""The causes that parity names, from stored slices."""

import json

import pytest

from fleet.analysis import ParityScope, compare_slices
from fleet.store.manifest import VenueRecord
from tests.support.reading import add_parity_slice, make_cell, scored
from workers.bench import Reply
from workers.records import Call, Completion
from workers.usage import Tokens

LLAMA = {"kind": "llamacpp", "root": "/models/smol.gguf", "version": "b9222"}
V1 = {"kind": "ollama", "root": "6f1c0a", "version": "0.24.0"}
NATIVE = V1 | {"api": "native"}


def call(prompt, tokens=None, stop_reason="stop"):
    request = json.dumps({"messages": [{"role": "user", "content": prompt}]})
    reply = Reply("hi", stop_reason=stop_reason)
    return Call(request, '{"tool_calls": []}', Completion(reply, tokens))


@pytest.fixture
def causes(tmp_path):
    """Why b differs from a, by label. Each is an identity and the tokens of a first request."""

    def find(a, b):
        cell = make_cell(tmp_path, "c", cases=2)
        for venue, (identity, tokens) in {"a": a, "b": b}.items():
            # Once the replies differ, so do the next requests, whose counts then show nothing.
            calls = [call("Hello.", tokens), call(venue, Tokens(ord(venue)))]
            rows = [scored(n, text=venue, calls=calls) for n in range(2)]
            record = {venue: VenueRecord(identity=identity)}
            make_cell(cell.folder / "slices/parity", venue, rows, venues=record)
        found = compare_slices(cell, ParityScope(["a", "b"], ["q0", "q1"])).venues["b"].causes
        return dict(cause.split(": ", 1) for cause in found)

    return find


def test_one_gguf_on_ollama_and_llama_server_differs_by_template_and_penalty(causes):
    found = causes((LLAMA, Tokens(37)), (V1, Tokens(12)))
    assert list(found) == ["Chat template", "Repetition penalty", "Sampling defaults", "Server"]
    assert "2 of 2 requests that both were sent, such as 37 on a and 12 on b" in str(found)
    assert found["Repetition penalty"].startswith("b played through Ollama's /v1")
    assert "weights" not in str(found).lower()


@pytest.mark.parametrize(
    ("a", "b", "blamed"), [(LLAMA, NATIVE, None), (V1, V1, None), (V1, NATIVE, "a")]
)
def test_the_penalty_is_a_cause_where_one_side_alone_has_it(causes, a, b, blamed):
    found = causes((a, Tokens(9)), (b, Tokens(9))).get("Repetition penalty")
    assert (found and found.split()[0]) == blamed


@pytest.mark.parametrize("tokens", [Tokens(2, cache_read=35), Tokens(), None])
def test_a_cached_prompt_or_a_missing_count_is_no_other_template(causes, tokens):
    assert "Chat template" not in causes((LLAMA, Tokens(37)), (NATIVE, tokens))


def test_two_digests_of_ollamas_may_differ_in_more_than_weights(causes):
    found = causes((NATIVE, Tokens(9)), (NATIVE | {"root": "77b2e4"}, Tokens(9)))
    assert list(found) == ["Ollama's digest of the weights, template and parameters"]


def test_a_venue_that_filters_replies_is_named(tmp_path):
    cell = make_cell(tmp_path, "c", cases=1)
    for venue, stop in {"a": "stop", "b": "refusal"}.items():
        add_parity_slice(cell, venue, [scored(0, calls=[call("Hello.", stop_reason=stop)] * 2)])
    found = compare_slices(cell, ParityScope(["a", "b"], ["q0"]))
    assert found.notes == ["A reply was refused or filtered in 1 conversation on b."]
