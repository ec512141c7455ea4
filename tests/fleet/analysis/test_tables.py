import json
from dataclasses import astuple, replace
from decimal import Decimal

import pytest

from fleet import Rate, Refused
from fleet.analysis import table
from fleet.analysis.views import digest_for_tables
from fleet.store import ledger
from fleet.store.manifest import Firing, VenueRecord
from tests.support.reading import commit, make_cell, scored, unscored
from workers.bench import Case, Reply
from workers.records import Call, Completion
from workers.usage import Tokens, Usage


def call(stop_reason="stop", **fields):
    reply = Reply("hi", stop_reason=stop_reason)
    return Call("{}", "{}", Completion(reply, Tokens(3, 4, 0, 2), **fields))


def share(estimate):
    return estimate.k, estimate.n


def noted(found, words):
    return [note for note in found.notes if words in note]


@pytest.fixture
def cell(tmp_path):
    """48 scored. Level 0 is always right, level 3 in two topics of twelve, the rest never."""
    right = [n % 4 == 0 or n in (3, 7) for n in range(48)]
    return make_cell(
        tmp_path, "c", [scored(n, "right" if right[n] else "wrong") for n in range(48)]
    )


def test_rates_have_their_own_denominators(cell):
    [found] = table(cell)
    assert share(found.measures["right"]) == (14, 48)
    assert share(found.measures["hard_right"]) == (2, 12)
    assert (found.complete, found.notes) == (True, [])


def test_json_has_the_published_keys(cell):
    plain = json.loads(json.dumps(table(cell)[0].to_json()))
    keys = "name id complete planned scored rejected failed params minutes measures usage played"
    assert set(keys.split()) <= set(plain)
    assert {"k", "n", "rate", "low", "high"} <= set(plain["measures"]["right"])
    assert {"requests", "reused", "input_tokens", "output_tokens", "cost_usd"} <= set(
        plain["usage"]
    )
    assert plain["venues"]["here"]["conversations"] == 48


def test_failures_stand_beside_a_perfect_rate(tmp_path):
    rows = [scored(0), *(unscored(n, "rejected", "too long") for n in (1, 2))]
    rows += [unscored(n, "failed", f"HTTP {500 + n}") for n in range(3, 8)]
    [found] = table(make_cell(tmp_path, "c", rows, cases=10))
    assert (found.planned, found.scored, found.rejected, found.failed) == (10, 1, 2, 5)
    assert found.measures["right"].rate == 1
    assert noted(found, "Partial: 2 of 10")
    assert {"2 rejected: too long", "1 failed: HTTP 503", "2 failed for 2 other causes."} <= set(
        found.notes
    )


@pytest.mark.parametrize("digested", [False, True])
@pytest.mark.parametrize(
    ("odd", "words"),
    [
        (call("length"), "ran out of tokens"),
        (call("refusal"), "refused or filtered"),
        (call("malformed"), "could not parse the model's output"),
        (call(thought=True), "The model reasoned"),
    ],
)
def test_odd_replies_are_noted_once_a_conversation(tmp_path, digested, odd, words):
    played = [[], [odd, call(), odd], [call()], [call("tool_calls"), odd], []]
    rows = [scored(n, calls=calls) for n, calls in enumerate(played)]
    cell = make_cell(tmp_path, "c", [*rows, replace(unscored(5, "rejected", "no"), calls=[odd])])
    if digested:
        digest_for_tables(cell)

    [found] = table(cell, by=["level"])

    [note] = noted(found, "of the 5 scored")
    assert f"{words} in 2 of the 5 scored" in note
    assert noted(found, f"{words} at level 1 (1), level 3 (1), in the whole cell")


def test_reasoning_that_the_cell_asked_for_needs_no_note(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0, calls=[call(thought=True)])])
    with cell.editing() as manifest:
        manifest.model = manifest.model.model_copy(update={"thinking": "low"})
    assert not noted(table(cell)[0], "reasoned")


def test_a_fact_may_be_named_like_a_count_of_replies(tmp_path):
    rows = [scored(0, facts={"refusal_count": 0}, calls=[call("refusal")])]
    rows += [scored(n, facts={"refusal_count": 7}, calls=[call()]) for n in (1, 2)]
    cell = make_cell(tmp_path, "c", rows)

    [found] = table(cell, by=["level"], measures={"many": "refusal_count = 7"})

    assert share(found.measures["many"]) == (2, 3)
    assert noted(found, "refused or filtered in 1 of the 3")
    assert noted(found, "refused or filtered at level 0 (1), in")


def test_usage_is_from_the_ledger_and_played_from_the_shards(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0, calls=[call(), call(reused=True)])])
    usage = Usage(5, 1, Tokens(10, 20, 30, 7), unmetered=1, cost_usd=Decimal("0.1"))
    checked = cell.slice("check", "here")
    checked.folder.mkdir(parents=True)
    for owner, start in ((cell, 60), (cell, 120), (checked, 900)):
        entry = ledger.Entry(venue="here", usage=usage, played_from=start, played_until=start + 120)
        ledger.append(owner.new_ledger("here"), entry)

    [found] = table(cell)

    assert (found.usage.requests, found.usage.input_tokens, found.usage.cache_write_tokens) == (
        15,
        180,
        90,
    )
    assert (found.usage.cost_usd, found.to_json()["usage"]["cost_usd"]) == (Decimal("0.3"), 0.3)
    assert (found.played.calls, found.played.input_tokens, found.played.output_tokens) == (2, 14, 4)
    assert found.minutes == found.venues["here"].minutes == 3
    assert noted(found, "incomplete: 3 requests")


def test_notes_say_where_the_figures_came_from(tmp_path):
    firing = Firing(
        measure="right", above="other", action="stop", count=3, limit=2, scored=9, shards=[]
    )
    cell = make_cell(
        tmp_path,
        "c",
        [scored(0, calls=[call(reused=True)]), scored(1, calls=[call()])],
        bench={"note": "Not comparable."},
        rehearsal=True,
        origin="replayed",
        firings=[firing],
        venues={"here": VenueRecord(identity={}, reuse_broken=True)},
    )
    [found] = table(cell)
    for words in (
        "no model answered",
        "Replayed",
        "Not comparable.",
        "right was 3, above other's 2",
    ):
        assert noted(found, words)
    assert "served 1 conversation on" in noted(found, "--redo reused")[0]


def test_a_cell_with_nothing_scored_has_no_rates(tmp_path):
    cell = make_cell(tmp_path, "c", cases=4, trials=2, bench={"passes": "hard"})
    [found] = table(cell, where="hard", by=["hard"], measures={"mine": "NOT hard"})
    assert {(m.k, m.n, m.rate, m.low) for m in found.measures.values()} == {(0, 0, None, None)}


def test_an_empty_denominator_gives_no_rate(tmp_path):
    assert table(make_cell(tmp_path, "c", [scored(0)]))[0].measures["hard_right"].rate is None


def test_a_fact_that_has_not_appeared_spoils_only_its_own_measure(tmp_path):
    [found] = table(make_cell(tmp_path, "c", [scored(0, facts={})], cases=8))
    assert (found.measures["right"].rate, found.measures["hard_right"].rate) == (1, None)
    assert '"hard"' in noted(found, "hard_right has no rate")[0]


def test_null_conditions_are_counted_and_reported(tmp_path):
    cell = make_cell(tmp_path, "c", [scored(0, facts={"hard": None}), scored(1, facts={})])
    commit(cell, [scored(2, facts={"hard": True})])
    with cell.editing() as manifest:
        manifest.cases.count = 3
    [found] = table(cell, measures={"is_hard": "hard"})
    assert (share(found.measures["is_hard"]), share(found.measures["hard_right"])) == (
        (1, 3),
        (1, 1),
    )
    assert len(noted(found, "NULL for 2 conversations")) == 2
    assert noted(table(cell, where="hard")[0], "--where is NULL for 2")


@pytest.mark.parametrize(
    ("other", "words"), [({"hard": "no"}, "'hard' is both"), ({"Hard": True}, "two dials or facts")]
)
def test_a_fact_that_changes_is_refused_by_name(tmp_path, other, words):
    cell = make_cell(tmp_path, "c", [scored(0)], cases=2)
    commit(cell, [scored(1, facts=other)])
    with pytest.raises(Refused, match=words):
        table(cell)


def test_facts_keep_their_values_whatever_their_names(tmp_path):
    facts = [
        {"seconds": 1, 'a."b': [1], "generation": 5},
        {"seconds": 1.5, 'a."b': [], "generation": 6},
    ]
    cell = make_cell(tmp_path, "c", [scored(n, facts=own) for n, own in enumerate(facts)])
    asked = {
        "slow": "seconds > 1.2",
        "listed": 'json_array_length("a.""b") = 1',
        "g": "generation = 5",
    }
    assert [table(cell, measures=asked)[0].measures[name].k for name in asked] == [1, 1, 1]


def test_where_narrows_the_rates_but_not_the_counts(cell):
    [found] = table(cell, where="level >= 2 -- the upper half", only=["right"])
    assert (list(found.measures), share(found.measures["right"])) == (["right"], (2, 24))
    assert found.scored == 48
    assert noted(found, "24 of 48 scored where level >= 2")


def test_a_measure_may_read_the_record_and_the_cells_own_views(tmp_path):
    cells = [make_cell(tmp_path, name, [scored(0, text=name, record={"n": 1})]) for name in "ab"]
    asked = {
        "said_a": "case_id IN (SELECT case_id FROM turns WHERE text = 'a')",
        "one": "record.n = 1",
    }
    found = table(*cells, measures=asked)
    assert [[t.measures[name].k for name in asked] for t in found] == [[1, 1], [0, 1]]


def test_groups_follow_the_benchs_levels_and_name_the_first_past_the_threshold(cell):
    with cell.editing() as manifest:
        manifest.bench.levels = {"level": [2, 3, 1]}
    asked = {
        "low": Rate("outcome = 'right'", threshold=0.1),
        "high": Rate("level = 9", threshold=0),
    }
    [found] = table(cell, by=["level"], measures=asked)
    assert [(g.levels["level"], g.measures["right"].k) for g in found.groups] == [
        (2, 0),
        (3, 2),
        (1, 0),
        (0, 12),
    ]
    assert [(c.measure, c.crossed, c.level) for c in found.crossings] == [
        ("low", True, 3),
        ("high", False, None),
    ]


def test_a_dial_of_numbers_and_words_is_text_in_natural_order(tmp_path):
    levels = ["never", 10, None, 2]
    rows = [
        replace(scored(n), case=Case(f"q{n}", dials={"tries": v})) for n, v in enumerate(levels)
    ]
    [found] = table(make_cell(tmp_path, "c", rows), by="tries")
    assert [group.levels["tries"] for group in found.groups] == ["2", "10", "never", None]


def test_pass_k_is_over_the_cases_with_enough_trials(tmp_path):
    plays = {0: "rrr", 1: "rrw", 2: "r"}
    rows = [scored(n, end, trial=t) for n, ends in plays.items() for t, end in enumerate(ends)]
    cell = make_cell(tmp_path, "c", rows, trials=3, bench={"passes": "outcome = 'r'"})
    found = table(cell)[0].pass_k
    assert [(p.k, p.cases) for p in found] == [(1, 3), (2, 2), (3, 2)]
    assert [p.rate for p in found] == pytest.approx([(1 + 2 / 3 + 1) / 3, (1 + 1 / 3) / 2, 1 / 2])


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"where": "levle = 1"}, r"(?s)--where.*levle.*The columns are .*level, hard"),
        ({"where": "level ="}, "Parser Error"),
        ({"where": ""}, "Parser Error"),
        ({"where": "true) OR (true"}, "Parser Error"),
        ({"where": "outcome = 3"}, "Conversion Error"),
        ({"measures": {"m": "level"}}, "'m'.*true or false, but it is BIGINT"),
        ({"measures": {"m": Rate("hard", of="nope")}}, "'m'.*nope"),
        ({"where": "unnest([true, true])"}, "--where"),
        ({"by": ["levle"]}, "Did you mean 'level'"),
        ({"only": ["rihgt"]}, "Did you mean 'right'"),
    ],
)
def test_a_bad_question_is_refused_with_the_reason(cell, question, words):
    with pytest.raises(Refused, match=words):
        table(cell, **question)


def test_too_many_groups_are_refused(tmp_path):
    with pytest.raises(Refused, match="5,001 groups"):
        table(make_cell(tmp_path, "c", map(scored, range(5001))), by=["case_id"])


def test_cells_are_found_by_name_file_or_folder(cell, tmp_path):
    for reference in ("c", "cells/c.toml", cell.folder):
        assert [found.name for found in table(reference, results=tmp_path)] == ["c"]
    with pytest.raises(Refused, match="no results in"):
        table(results=tmp_path / "empty")


@pytest.mark.parametrize(
    "condition", ["score", "facts->'score'", "facts->'word'", "word", "kept", "passes", "of_0"]
)
def test_what_is_not_true_or_false_never_gives_a_rate(tmp_path, condition):
    rows = [scored(n, facts={"score": 0.25, "word": "yes"}) for n in range(4)]
    measures = {"m": Rate(condition), "among": Rate("true", of=condition), "ok": Rate("true")}
    cell = make_cell(tmp_path, "a", rows, bench={"measures": measures})
    [found] = table(cell)
    assert [measure.rate for measure in found.measures.values()] == [None, None, 1]
    assert found.notes[0].startswith("m has no rate")
    for question in ({"measures": {"j": condition}}, {"where": condition}):
        with pytest.raises(Refused, match="cannot be used"):
            table(cell, **question)


def test_json_that_is_true_false_or_null_is_a_condition(tmp_path):
    records = [{"ok": True}, {"ok": False}, {"ok": None}, {}]
    cell = make_cell(tmp_path, "a", [scored(n, record=one) for n, one in enumerate(records)])
    found = table(cell, measures={"j": "record->'ok'"})[0].measures["j"]
    assert (found.k, found.n, found.unknown) == (1, 4, 2)


def test_a_fact_named_like_a_further_column_changes_none_of_fleets_own_figures(tmp_path):
    names = ("seconds", "reason", "started_at", "call_count", "reused_count", "input_tokens")
    facts = dict.fromkeys((*names, "output_tokens", "generation", "kept", "passes"), 500)
    rows = [scored(n, facts=facts | {"hard": True}, calls=[call()]) for n in range(2)]
    where = " AND ".join(f"{name} = 500" for name in facts)
    for extra in ("", " AND record IS NOT NULL"):
        [found] = table(make_cell(tmp_path, f"a{len(extra)}", rows), where=where + extra)
        assert (found.measures["right"].n, astuple(found.played)) == (2, (2, 14, 4))


def test_one_slip_in_a_bench_is_one_cause_whatever_its_messages(tmp_path):
    causes = [*(f"b.py, line 5: KeyError: {n}" for n in range(5)), "b.py, line 5: KeyError: 3"]
    causes += [f"b.py, line 9: Wrapped: agent.py, line {n}: KeyError: 0" for n in (1, 2)]
    cell = make_cell(tmp_path, "a", [unscored(n, "rejected", c) for n, c in enumerate(causes)])

    assert [note for note in table(cell)[0].notes if "rejected" in note] == [
        "6 rejected: b.py, line 5: KeyError: 3, and the like",
        "1 rejected: b.py, line 9: Wrapped: agent.py, line 1: KeyError: 0",
        "1 rejected: b.py, line 9: Wrapped: agent.py, line 2: KeyError: 0",
    ]


def test_a_bench_with_no_measure_is_told_so(tmp_path):
    cell = make_cell(tmp_path, "a", [scored(0)], bench={"measures": {}})
    assert "sets no `measures`" in table(cell)[0].notes[0]
