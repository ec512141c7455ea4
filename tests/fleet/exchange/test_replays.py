import shutil
import subprocess
import sys
from itertools import count

import pytest

from fleet import Reply, ToolCall, table
from fleet.exchange import replay
from fleet.store.manifest import Firing
from tests.support.checkouts import edit
from tests.support.lab import PROJECT
from tests.support.reading import add_parity_slice, scored
from tests.support.stored import store_cell
from workers.client.errors import Failed, Rejected

EXAMPLES = PROJECT / "examples"
TWICE = """
from fleet import Bench, Case, Result, Turn

class Twice(Bench):
    def cases(self):
        yield Case("only")

    def play(self, case, model):
        replies = [model.chat([{"role": "user", "content": "same"}]) for _ in range(2)]
        return Result([Turn("assistant", repr(reply)) for reply in replies], "done")
"""


@pytest.fixture
def quiz(lab):
    for name in ("quiz.py", "quiz.toml"):
        shutil.copy(EXAMPLES / name, lab.folder)
    return lab.folder / "quiz.py"


def store(lab, **options):
    return store_cell("quiz.toml", lab.results.folder, **options)


def test_a_changed_scorer_scores_the_same_replies_into_a_new_cell(lab, quiz):
    store(lab, answer=lambda request, trial: "121, or 5", venues=("a",))
    before = lab.table("table", "quiz")
    edit(quiz, "said[-1:]", "said[:1]")
    made = lab.json("replay", "quiz.toml")
    assert (made["name"], made["scored"], made["unrecorded"]) == ("quiz.replay", 40, 0)
    after = lab.table("table", "quiz.replay")
    assert [one["measures"]["right"]["k"] for one in (before, after)] == [0, 1]
    assert lab.transcripts("quiz.replay") == lab.transcripts("quiz")
    assert (after["origin"], after["usage"]["requests"]) == ("replayed", 0)
    assert (after["played"], list(after["venues"])) == (before["played"], ["a"])
    assert lab.table("table", "quiz") == before
    assert "already exists" in lab.fleet("replay", "quiz.toml", expect=2).stderr


def test_an_unrecorded_request_is_reported_and_never_guessed(lab, quiz):
    store(lab)
    edit(quiz, "Answer with a number.", "Answer with a number.{'!' * (power - 2)}")
    made = lab.json("replay", "quiz.toml", expect=1)
    assert (made["scored"], made["rejected"], made["unrecorded"]) == (20, 20, 20)
    assert "20 rejected: it asked the model something" in lab.fleet("table", "quiz.replay").stdout


def test_a_scorer_that_raised_can_be_mended_without_asking_again(lab, quiz):
    edit(quiz, "reply.text.split()", "reply.words")
    store(lab)
    made = lab.json("replay", "quiz", "--name", "as-stored", expect=1)
    assert made["raised"] == 40
    assert made["warnings"][0].startswith("40 conversations rejected: quiz.py, line")
    edit(quiz, "reply.words", "reply.text.split()")
    assert lab.json("replay", "quiz.toml")["scored"] == 40


def test_each_trial_gets_its_own_replies_whole_and_in_order(lab):
    numbers = count()

    def answer(request, trial):
        return Reply(str(next(numbers)), [ToolCall("c", "tool", {"a": trial})], cut_short=True)

    (lab.folder / "twice.py").write_text(TWICE)
    store_cell(lab.cell(bench="twice.py:Twice", trials=2), lab.results.folder, answer=answer)
    lab.fleet("replay", "cell")
    assert lab.transcripts("cell.replay") == lab.transcripts("cell")
    edit(lab.folder / "twice.py", "range(2)", "range(3)")
    assert lab.json("replay", "cell.toml", "--name", "thrice", expect=1)["unrecorded"] == 2


def test_how_a_reply_ended_its_model_and_its_reasoning_outlast_replay_and_export(lab, quiz):
    kept = {"stop_reason": "refusal", "model": "m-1", "reasoning": "Better not."}
    store(lab, answer=lambda *_: Reply("No.", **kept))

    lab.fleet("replay", "quiz")
    lab.fleet("export", "quiz.replay")
    lab.fleet("import", *(lab.folder / "exports").iterdir(), "--name", "copy")

    select = f"SELECT DISTINCT {', '.join(kept)} FROM calls WHERE cell = 'copy'"
    assert lab.sql(select) == [kept]
    [listed] = lab.json("show", "copy", "--limit", 1)
    assert kept.items() <= lab.json("show", "copy", listed["case_id"])["calls"][0].items()
    assert "refused or filtered in 40 of the 40" in " ".join(lab.table("table", "copy")["notes"])


def test_what_was_never_answered_stays_so(lab, quiz):
    faults = [Failed("flaky"), Rejected("too long")]

    def answer(request, trial):
        if faults:
            raise faults.pop()
        return "1"

    store(lab, answer=answer, limit=10)
    made = lab.json("replay", "quiz.toml")
    assert (made["scored"], made["rejected"], made["complete"]) == (8, 1, False)
    assert made["warnings"] == ["quiz has no recording of 31 conversations."]
    assert "1 rejected: too long" in lab.fleet("table", "quiz.replay").stdout


def test_replies_are_never_credited_to_other_model_settings(lab, quiz):
    store(lab)
    edit(lab.folder / "quiz.toml", "seed = 1", "seed = 2")
    assert "model.seed: was 1, now 2" in lab.fleet("replay", "quiz.toml", expect=2).stderr


def test_a_replayed_rehearsal_is_a_rehearsal_and_needs_no_ray(lab, quiz):
    store(lab, rehearsal=True)
    script = (
        "import sys; from fleet.exchange import replay;"
        "made = replay('quiz.toml', source='quiz.rehearsal', name='real');"
        "print(made.name, 'ray' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["real.rehearsal", "False"]
    assert lab.table("table", "real.rehearsal")["rehearsal"]


def test_a_replay_keeps_its_sources_notes_on_parity_and_watch_rules(tmp_path):
    (file := tmp_path / "q.toml").write_text(
        f'extends = "{EXAMPLES / "quiz.toml"}"\nrun.shard_size = 20'
    )
    cell = store_cell(file, tmp_path, venues=("a", "b"))
    for venue in "ab":
        add_parity_slice(cell, venue, [scored(0, text=venue)])
    with cell.editing() as manifest:
        rule = {"measure": "right", "above": 1, "action": "warn", "limit": 1}
        manifest.firings = [Firing(**rule, count=2, scored=20, shards=[])]
    replay("q", results=tmp_path, name="once")
    replay("once", results=tmp_path, name="twice")
    for replayed in table("once", "twice", results=tmp_path):
        parity, watch = (note for note in replayed.notes if note.startswith("From q,"))
        assert "b is not in parity with a" in parity
        assert "A watch rule fired (warn): right was 2" in watch
