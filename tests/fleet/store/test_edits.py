import shutil
from pathlib import Path

from tests.support.checkouts import make_checkout, write_cell
from tests.support.stored import store_cell


def test_a_file_that_has_changed_since_its_results_is_pointed_out(cold_lab):
    lab = cold_lab
    store_cell(lab.cell(cases=8), "results")
    assert lab.fleet("table", lab.cell(cases=8, calls=1, run={"shard_size": 2})).stderr == ""

    lab.cell(cases=4, model={"seed": 2})
    Path("echo.py").write_text("raise SystemExit('reading must not run this')")

    for command in (["table"], ["show"], ["report"], ["compare", "cell"]):
        assert lab.fleet(*command, "cell.toml").stderr == (
            "These results are from before cell.toml was changed (model.seed: was 1, now 2; "
            "params.cases: was 8, now 4; the contents of echo.py).\n"
        )
    assert lab.fleet("table", "cell").stderr == ""


def test_a_data_file_that_has_changed_is_pointed_out(cold_lab):
    Path("p.csv").write_text("prompt\nHello")
    store_cell(cold_lab.cell(bench="prompts", file="p.csv"), "results")
    assert cold_lab.fleet("table", "cell.toml").stderr == ""

    Path("p.csv").write_text("prompt\nGoodbye")

    ran = cold_lab.fleet("table", "cell.toml")
    assert "(the contents of p.csv)" in ran.stderr
    assert "file p.csv (" in ran.stdout
    assert "no reply is judged right or wrong" in " ".join(ran.stdout.split())


def test_a_change_inside_a_folder_is_pointed_out_if_it_can_change_an_answer(cold_lab, monkeypatch):
    monkeypatch.setenv("HOME", str(cold_lab.folder))
    checkout = make_checkout(cold_lab.folder / "checkout")
    store_cell(write_cell(Path("toy.toml"), checkout="~/checkout"), "results", limit=2)
    (checkout / "notes.txt").write_text("no part of any run")
    assert cold_lab.fleet("table", "toy.toml").stderr == ""

    (checkout / "clinicbench/session.py").write_text("# rewritten")

    assert "(the contents of session.py)" in cold_lab.fleet("table", "toy.toml").stderr
    (checkout / "clinicbench/session.py").unlink()
    assert "(the contents of session.py)" in cold_lab.fleet("table", "toy.toml").stderr
    shutil.rmtree(checkout)
    assert cold_lab.fleet("table", "toy.toml").stderr == ""
