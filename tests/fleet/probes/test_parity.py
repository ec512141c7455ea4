"""`fleet parity`, through the real command, runner, Ray and HTTP."""

import pytest

import fleet
from tests.support.checkouts import make_checkout, write_cell
from tests.support.server import ERRORS, error
from tests.support.stored import store_cell

KEYS = ("identical", "of", "without_calls", "repeatable")

LABELLER = """
from fleet import Bench, Case, Result, Turn

class Labeller(Bench):
    def cases(self):
        return [Case(f"c{n}", data=n) for n in range(12)]

    async def play(self, case, model):
        if case.data >= self.params["asking"]:
            return Result([Turn("clerk", "hello")], "greeted")
        reply = await model.chat([{"role": "user", "content": f"question {case.data}"}])
        label = reply.text.split()[0]
        return Result([Turn("clerk", label)], label)
"""


def figures(found):
    return {name: tuple(venue[key] for key in KEYS) for name, venue in found["venues"].items()}


def fault(faults, body):
    name = faults.get(body["messages"][-1]["content"])
    return name and error(*ERRORS[name])


def labeller(lab, asking):
    (lab.folder / "labeller.py").write_text(LABELLER)
    return lab.cell(bench="labeller.py:Labeller", asking=asking)


@pytest.mark.slow
def test_one_trailing_space_in_30_of_576_is_found_kept_and_told(lab):
    servers = [lab.serve(name, cap=16, latency=0) for name in "ab"]
    studio = lab.serve("studio", cap=16, latency=0, drift="drifts", version="2.0")
    scripts = {f"c{n}": "drifts" for n in range(0, 570, 19)}
    cell = lab.cell(cases=576, scripts=scripts)

    found = lab.json("parity", cell, expect=1)

    assert (found["size"], found["reference"]) == (576, "a")
    assert figures(found) == {
        "a": (576, 576, 0, True),
        "b": (576, 576, 0, True),
        "studio": (546, 576, 0, True),
    }
    assert found["groups"] == [["a", "b"], ["studio"]]
    assert {studio.seen[f"{case[1:]}.0 drifts"] for case in scripts} == {2}
    assert lab.json("resume") == []
    assert lab.table("status")["state"] == "unsubmitted"

    asked = studio.requests
    again = lab.fleet("parity", cell, expect=1)
    assert studio.requests == asked + 1, "a stored slice costs one probe"
    assert "took no part" not in again.stderr
    text = again.stdout
    left, right = next(line for line in text.splitlines() if line.startswith("answer")).split()
    assert right == f"{left}·"
    assert "The outcome stayed answered" in text
    assert 'Server version: "1.0" on a and "2.0" on studio' in text
    assert "Whitespace: nothing else differs" in text

    played = lab.fleet("submit", cell)
    assert "studio is not in parity with a (546 of 576" in played.stderr
    table = lab.table("table")
    assert any("studio is not in parity with a" in note for note in table["notes"])
    assert table["usage"]["requests"] == sum(server.requests for server in [*servers, studio])

    page = lab.folder / "report.html"
    lab.fleet("report", "--out", page)
    assert "546 of 576" in page.read_text().partition('<section id="slices">')[2]


@pytest.mark.slow
def test_a_venue_that_differs_from_itself_is_told_from_one_that_differs_from_others(lab):
    lab.serve("a")
    lab.serve("other", answer=lambda body: "no", thinking=5)
    lab.serve("unsteady", unsteady=True)

    found = lab.json("parity", labeller(lab, asking=8), expect=1)

    assert figures(found) == {
        "a": (12, 12, 4, True),
        "other": (4, 12, 4, True),
        "unsteady": (12, 12, 4, False),
    }
    other, unsteady = found["venues"]["other"], found["venues"]["unsteady"]
    assert other["outcomes_changed"] == 8
    assert other["causes"] == ["Thinking: only other reported reasoning."]
    assert len(unsteady["other_replies"]) == 8, "the replies differ under equal transcripts"
    assert unsteady["causes"][0].startswith("Batching")


def test_a_slice_that_asks_no_model_or_has_one_venue_does_not_pass(lab):
    lab.serve("a")
    assert "one venue" in lab.fleet("parity", labeller(lab, asking=8), expect=1).stdout

    lab.serve("b")
    found = lab.json("parity", labeller(lab, asking=0), expect=1)
    assert figures(found)["b"] == (12, 12, 12, None)


@pytest.mark.slow
def test_a_conversation_that_failed_is_no_match_and_is_played_again(lab):
    lab.serve("a")
    refusal = {"2.0": "overflow"}
    b = lab.serve("b", answer=lambda body: fault(refusal, body))
    cell = lab.cell(cases=8)

    assert figures(lab.json("parity", cell, expect=1))["b"][:2] == (7, 7), "rejected on one side"

    refusal["2.0"] = "500"
    assert figures(lab.json("parity", cell, "--fresh", expect=3))["b"][:2] == (7, 7)

    refusal.clear()
    b.seen.clear()
    assert figures(lab.json("parity", cell))["b"] == (8, 8, 0, True)
    assert "1.0" not in b.seen


@pytest.mark.slow
def test_a_stored_slice_counts_only_while_its_venue_is_seen_to_be_the_same(lab):
    lab.serve("a")
    b = lab.serve("b")
    cell = lab.cell(cases=8)
    assert fleet.parity(cell, size=4, reference="b").reference == "b"
    assert figures(lab.json("parity", cell))["b"] == (8, 8, 0, True)

    b.stop()
    assert figures(lab.json("parity", cell, expect=3))["b"] == (0, 0, 0, None)

    b.root, b.drift = "weights/another", "3.0"
    b.start()
    found = lab.json("parity", cell, expect=1)
    assert figures(found)["b"] == (7, 8, 0, True)
    assert any(cause.startswith("Weights") for cause in found["venues"]["b"]["causes"])


def test_against_draws_its_slice_from_what_the_earlier_run_scored(lab):
    lab.serve("a", answer=lambda body: "same", drift="1.0")
    cell = lab.cell()
    store_cell(lab.cell("earlier"), lab.results.folder, answer=lambda *_: "same", limit=12)
    scored = {case for case, _ in lab.transcripts("earlier")}
    drifting = {case for case in scored if case.endswith("1")}
    assert drifting

    found = lab.json("parity", cell, "--against", "earlier", expect=1)

    assert (found["size"], found["reference"]) == (12, "earlier")
    assert figures(found) == {"a": (12 - len(drifting), 12, 0, True)}
    assert set(found["venues"]["a"]["differing"]) == drifting


@pytest.mark.slow
def test_against_takes_an_imported_run_which_has_no_calls_on_record(lab):
    lab.serve()
    make_checkout(lab.folder / "checkout")
    cell = write_cell(lab.folder / "toy.toml")
    played = store_cell(cell, lab.folder / "elsewhere", limit=10, rehearsal=True)
    lab.fleet("export", played.folder, "--run-folder")
    lab.fleet("import", *(lab.folder / "exports").iterdir(), "--name", "theirs")

    found = lab.json("parity", cell, "--rehearse", "--against", "theirs.rehearsal")

    assert figures(found) == {"a": (10, 10, 0, True)}
    assert found["venues"]["a"]["other_replies"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference", "A"], "Did you mean 'a'?"),
        (["--reference", "a", "--against", "other"], "not both"),
        (["--against", "othre"], "Did you mean 'other'?"),
        (["--against", "other"], "different contents to the case"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(cold_lab, options, message):
    cold_lab.serve()
    store_cell(cold_lab.cell("other", unit_size=2), cold_lab.results.folder)

    assert message in cold_lab.fleet("parity", cold_lab.cell(), *options, expect=2).stderr
    assert not cold_lab.results.cell("cell").exists()
