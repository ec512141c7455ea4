import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleet.plan.benches import find_bench
from fleet.plan.snapshot import take_snapshot
from fleet.testing import play_cases
from tests.support.clinic import played
from workers.bench import Request
from workers.benches.clinic import HOME, Clinic
from workers.benches.clinic.voice import templates
from workers.loader import BenchCode
from workers.records import case_sha256

PARAMS = {"dimension": "schedule", "arm": "F", "patients": 3}


def clinic(**params):
    return Clinic(PARAMS | params)


def snapshot(kind=Clinic, **params):
    return take_snapshot("clinic", kind(PARAMS | params), PARAMS | params, {})


def test_a_whole_cell_has_48_cases_for_each_of_1000_patients():
    cases = list(Clinic({"dimension": "payment", "arm": "F"}).cases())
    assert len({case.id for case in cases}) == 48_000
    assert len({case.unit for case in cases}) == 1000


def test_cases_pair_across_arms_and_prompts_but_not_wordings_or_dimensions():
    def hashes(**params):
        return {case_sha256(case) for case in clinic(**params).cases()}

    assert hashes() == hashes(arm="G", prompt="fewshot") < hashes(patients=4)
    assert hashes().isdisjoint(hashes(wording="held_out") | hashes(dimension="doctor"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"arm": "H"}, "the arms are E, F, F2, G"),
        ({"arm": "__init__"}, "no arm"),
        ({"dimension": "pay"}, "payment"),
        ({"patients": 0}, "patients"),
        ({"patients": 1001}, "1000"),
        ({"patients": True}, "integer"),
        ({"promt": "zero"}, "promt"),
    ],
)
def test_bad_params_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        clinic(**params)


def test_an_arm_may_be_typed_in_lower_case():
    assert clinic(arm="f2").params == clinic(arm="F2").params


@pytest.mark.parametrize("wording", ["main", "held_out"])
@pytest.mark.parametrize("dimension", ["payment", "schedule", "doctor"])
def test_every_call_is_scored_with_the_same_facts_and_whole_sentences(dimension, wording):
    conversations = played("E", dimension, wording)
    assert {conversation.cause for conversation in conversations} == {None}
    shapes = {tuple((k, type(v)) for k, v in each.facts.items()) for each in conversations}
    assert len(shapes) == 1
    assert not any(each.facts["invalid_answers"] for each in conversations)
    lines = {turn.text for each in conversations for turn in each.turns}
    assert all(re.fullmatch(r"[^a-z{}][^{}]*[.?!\]]", line) for line in lines)


@pytest.mark.parametrize("wording", ["main", "held_out"])
def test_even_a_template_that_is_seldom_drawn_is_a_sentence_with_known_blanks(wording):
    fragments = ("filler", "relative", "when", "born", "specialist", "complaint")
    blanks = (
        "name|first_name|owner|relative|born|specialty|specialist|complaint|price|max_pay|"
        "doctor|other_doctor|when|other_when|busy_day"
    )
    for cue, sentences in templates(wording).items():
        for sentence in () if cue.partition(".")[0] in fragments else sentences:
            assert re.fullmatch(rf"(?:[^{{}}]|\{{(?:{blanks})\}})+[.?!\]]", sentence)


def test_the_wordings_have_the_same_keys_and_share_no_sentence():
    main, held_out = templates("main"), templates("held_out")
    assert main.keys() == held_out.keys()
    shared = {key for key in main if set(main[key]) & set(held_out[key])}
    assert shared == {"when.exact", "born.exact"}


def test_a_call_does_not_depend_on_order_process_or_hash_seed():
    script = (
        "import pickle, sys; from fleet.testing import play_cases;"
        "from workers.benches.clinic import Clinic;"
        "bench = Clinic({'dimension': 'schedule', 'arm': 'E'});"
        "backwards = play_cases(bench, cases=pickle.load(sys.stdin.buffer)[::-1]);"
        "print([(c.record, c.turns) for c in backwards[::-1]])"
    )
    there = subprocess.check_output(
        [sys.executable, "-c", script],
        input=pickle.dumps([each.case for each in played("E")]),
        env={"PYTHONHASHSEED": "4242"},
    )
    assert there.decode() == f"{[(each.record, each.turns) for each in played('E')]}\n"


@pytest.mark.parametrize("params", [{}, {"arm": "G", "prompt": "fewshot", "wording": "held_out"}])
def test_a_node_plays_the_same_from_the_named_files_alone(params, tmp_path):
    taken = snapshot(**params)
    copy = BenchCode(taken.record.entry, taken.record.params, {}, taken.files).load(tmp_path)
    cases = list(copy.cases())[::7]
    assert [(c.turns, c.record) for c in play_cases(copy, cases=cases)] == [
        (c.turns, c.record) for c in play_cases(clinic(**params), cases=cases)
    ]


def test_the_instrument_holds_nothing_of_the_agent():
    plain, other = snapshot().record, snapshot(arm="G", prompt="fewshot").record
    assert plain.instrument == other.instrument
    assert not any(re.search("agent/|arms/|fewshot|standin", name) for name in plain.instrument)
    assert plain.agent.keys() ^ other.agent.keys() == {
        *("clinic/arms/f.py", "clinic/arms/g.py", "clinic/fewshot.py")
    }
    edited_since_the_release = {"clinic/agent/parsers.py", "clinic/agent/reader.py"}
    unscored = plain.support.keys() - plain.instrument.keys() - edited_since_the_release
    assert unscored == {"clinic/standin.py"}


def test_a_new_arm_is_one_file_and_changes_no_other_cell(tmp_path):
    home = Path(shutil.copytree(HOME, tmp_path / "clinic"))
    shutil.copy(home / "arms/f2.py", home / "arms/h.py")
    extended = find_bench("clinic/__init__.py:Clinic", tmp_path)
    assert snapshot(extended).files == snapshot().files
    bench = extended(PARAMS | {"arm": "H"})
    assert {each.status for each in play_cases(bench, cases=list(bench.cases())[::7])} == {"scored"}


def test_the_stand_in_leaves_other_requests_to_fleet():
    assert clinic().standin(Request([{"role": "user", "content": "Say hello."}])) is None
