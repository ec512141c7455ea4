import json
import sys

import pytest

from tests.support.server import after


def notifications(lab):
    """The `notify` setting, and a function that reads what it has been told."""
    script = "import sys; print(sys.stdin.read(), file=open('told', 'a'))"
    return [sys.executable, "-c", script], lambda: [
        json.loads(line) for line in (lab.folder / "told").read_text().splitlines()
    ]


@pytest.mark.slow
def test_a_rule_warns_by_default_and_notify_hears_of_everything(lab):
    lab.serve("a")
    lab.serve("b").stop()
    notify, told = notifications(lab)
    rules = [{"measure": "even", "above": 19}, {"measure": "high", "above": 10}]

    result = lab.fleet("submit", lab.cell(run={"watch": rules, "notify": notify}))

    assert "even was 20, above 19" in result.stderr
    lost, fired, ended = told()
    assert (lost["event"], lost["venue"]) == ("venue_lost", "b")
    assert (fired["event"], fired["measure"], fired["count"]) == ("rule_fired", "even", 20)
    assert (ended["event"], ended["scored"], ended["exit_code"]) == ("ended", 40, 0)


@pytest.mark.slow
def test_a_stop_records_its_prefix_and_a_resume_goes_past_it(lab):
    server = lab.serve(latency=0.02, hold=after(400))
    rule = {"measure": "even", "above": 5, "action": "stop"}

    stopped = lab.table(
        "submit", lab.cell(cases=800, run={"watch": [rule], "shard_size": 8}), expect=1
    )

    cell = lab.results.cell("cell")
    (firing,) = cell.manifest().firings
    assert 5 < firing.count <= firing.scored <= stopped["scored"] < 800
    assert set(firing.shards) <= {path.name for path in cell.scan().whole}
    assert lab.json("resume") == []
    server.hold, server.latency = None, 0
    assert lab.table("resume", "cell")["complete"]


def test_a_rule_may_hold_a_cell_against_another_on_the_same_cases(lab):
    lab.serve(drift="13.0")  # one case, so the count is the same whenever the rule is checked
    lab.serve("b")
    rule = {"measure": "spaced", "above": "base", "action": "stop"}
    drifting = lab.cell(run={"venues": ["a"], "watch": [rule]})
    assert "'base', which has no results" in lab.fleet("submit", drifting, expect=2).stderr

    lab.fleet("submit", lab.cell("base", run={"venues": ["b"]}))

    assert "spaced was 1, above base's 0" in lab.fleet("submit", drifting, expect=1).stderr
