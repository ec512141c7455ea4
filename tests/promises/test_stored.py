"""Results stored by a release open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

from fleet.store.manifest import FORMAT

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


def holds(stored, now):
    """Whether `now` has all that was stored. It may have more keys."""
    if isinstance(stored, dict):
        return all(key in now and holds(value, now[key]) for key, value in stored.items())
    return stored == pytest.approx(now) if isinstance(stored, float) else stored == now


def test_the_current_format_has_a_folder():
    assert f"format-{FORMAT}" in [release.name for release in RELEASES]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_stored_results_open_and_resume(lab, release):
    shutil.copytree(release, lab.folder, dirs_exist_ok=True)
    then = json.loads(Path("table.json").read_text())

    assert holds(then, lab.table("table"))
    assert lab.table("verify")["ok"]
    assert lab.sql("SELECT count(*) AS n FROM turns") == [{"n": 2 * then["scored"]}]
    assert [row["verdict"] for row in lab.sql("FROM verdicts")] == ["right"]
    before = lab.transcripts("kept")

    server = lab.serve()
    resumed = lab.table("resume", "kept")

    assert resumed["complete"]
    assert before.items() <= lab.transcripts("kept").items()
    assert server.completions == 1 + then["planned"] - then["scored"] - then["rejected"]
    assert lab.table("submit", "kept.toml")["id"] == then["id"], "its file is still the same cell"


@pytest.mark.parametrize("newer", [{"format": FORMAT + 1}, {"run": {"not_yet_an_option": 1}}])
def test_results_from_a_newer_fleet_are_refused_with_advice(cold_lab, newer):
    shutil.copytree(RELEASES[-1], cold_lab.folder, dirs_exist_ok=True)
    path = Path("results/kept/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | newer))

    assert "Upgrade fleet" in cold_lab.fleet("table", expect=2).stderr
