"""What is in a cell's id, and what is not."""

import os
import shutil
import subprocess
import sys
from itertools import groupby, islice
from pathlib import Path

import pytest

from fleet.config.cell import load_cell
from fleet.errors import Refused
from fleet.plan.cell import plan_cell
from fleet.testing import load_bench, play_cases
from workers import limits, tools

BENCH = """
from pathlib import Path
from pydantic import BaseModel
from fleet import Bench, Case

class Mine(Bench):
    class Params(BaseModel):
        words: Path
        arm: str = "a"
    def cases(self):
        return [Case(word) for word in set(self.params.words.read_text().split())]
    def agent(self):
        return [Path(__file__).with_name(f"arm_{self.params.arm}.py")]
    def support(self):
        return [Path(__file__).with_name("standin.py")]
    def play(self, case, model):
        import scoring
"""


@pytest.fixture
def planned(cold_lab):
    files = {"mine.py": BENCH, "words.txt": "x y z", "scoring.py": "", "standin.py": "# s"}
    for name, text in (files | {"arm_a.py": "# a", "arm_b.py": "# b"}).items():
        Path(name).write_text(text)

    def manifest(**settings):
        cell = cold_lab.cell(**{"bench": "mine.py:Mine", "words": "words.txt"} | settings)
        return plan_cell(load_cell(Path(cell))).manifest

    return manifest


@pytest.mark.parametrize("file", ["mine.py", "words.txt", "scoring.py", "arm_a.py"])
def test_the_id_follows_each_file_that_can_change_an_answer(planned, file):
    before = planned()
    Path(file).write_text(Path(file).read_text() + "\n")
    after = planned()
    assert after.id != before.id
    assert file in " ".join(before.differences(after))


@pytest.mark.parametrize("change", [{"trials": 2}, {"arm": "b"}, {"model": {"top_k": 5}}])
def test_the_id_follows_each_setting_that_can_change_an_answer(planned, change):
    assert planned(**change).id != planned().id


def test_the_id_ignores_paths_defaults_run_settings_and_other_arms(planned):
    before = planned().id
    for unrelated in ("arm_b.py", "standin.py"):
        Path(unrelated).write_text("# changed")
    Path("moved").mkdir()
    for file in Path().glob("*.py"):
        shutil.copy(file, Path("moved", file.name.replace("mine", "renamed")))
    shutil.copy("words.txt", "moved/other.txt")

    after = planned(
        bench="moved/renamed.py:Mine",
        words="moved/other.txt",
        arm="a",
        model={"max_tokens": 4096, "thinking": "off"},
        run={"shard_size": 3, "reuse": "off"},
    )

    assert after.id == before


def test_arms_share_an_instrument(planned):
    assert planned(arm="a").bench.instrument == planned(arm="b").bench.instrument


def test_the_id_and_the_order_do_not_depend_on_the_hash_seed(planned):
    planned()
    script = (
        "import pathlib, fleet.config.cell as c, fleet.plan.cell as p;"
        "plan = p.plan_cell(c.load_cell(pathlib.Path('cell.toml')));"
        "print(plan.manifest.id, plan.cases['id'].to_pylist())"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1


def test_units_are_shuffled_whole(cold_lab):
    units = plan_cell(load_cell(Path(cold_lab.cell(cases=400)))).cases["unit"].to_pylist()
    runs = [unit for unit, _ in groupby(units)]
    assert len(runs) == len(set(runs)) == 100
    assert runs != sorted(runs, key=lambda unit: int(unit[1:]))


def test_the_benchs_commit_is_recorded_and_says_when_it_is_dirty(planned):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=0"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], check=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()

    assert planned().bench.commit == head
    Path("scoring.py").write_text("# edited")
    assert planned().bench.commit == f"{head}-dirty"


def rewritten(planned, old, new, **settings):
    Path("mine.py").write_text(BENCH.replace(old, new))
    return planned(**settings)


def test_params_that_a_bench_changes_still_count(planned):
    forgetful = "    def __init__(self, p): super().__init__(p); self.params.arm = p['arm'] = 'a'\n"
    ids = {rewritten(planned, "    def cases", f"{forgetful}    def cases", arm=a).id for a in "ab"}
    assert len(ids) == 2


def test_a_set_among_the_params_has_one_order(planned):
    tagged = rewritten(planned, "words: Path", "words: Path; tags: set[str]", tags=list("edcba"))
    assert tagged.params["tags"] == list("abcde")


def test_a_path_is_tracked_however_it_is_declared_or_else_refused(planned):
    optional = rewritten(planned, "words: Path", "words: __import__('pydantic').FilePath | None")
    assert optional.params["words"].startswith("sha256:")
    with pytest.raises(Refused, match=r"params\.more nests paths"):
        rewritten(planned, "words: Path", "words: Path; more: list[Path]", more=["words.txt"])


def test_a_bench_that_exits_on_import_is_refused(planned):
    with pytest.raises(Refused, match="SystemExit"):
        rewritten(planned, "class Mine", "raise SystemExit(0)\nclass Mine")


def test_files_that_trade_contents_are_another_cell(planned):
    Path("scoring.py").write_text("import other  # one")
    Path("other.py").write_text("import other  # two")
    before = planned()
    Path("scoring.py").write_text("import other  # two")
    Path("other.py").write_text("import other  # one")

    assert not before.is_continued_by(planned())
    assert list(before.differences(planned())) == ["the bench's instrument: other.py, scoring.py"]


def test_an_installed_bench_brings_its_own_package_and_no_library(planned):
    files = {
        "lab/__init__.py": "",
        "lab/scoring.py": "import library",
        "lab/unused.py": "",
        "lab/benches/__init__.py": "",
        "lab/benches/arm_a.py": "",
        "lab/benches/standin.py": "",
        "lab/benches/mine.py": BENCH.replace("import scoring", "from lab import scoring"),
        "library.py": "",
    }
    for name, text in files.items():
        Path("site-packages", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site-packages", name).write_text(text)

    bench = planned(bench="site-packages/lab/benches/mine.py:Mine").bench

    assert "lab/scoring.py" in bench.instrument
    assert not {"library.py", "lab/unused.py"} & bench.files.keys()


def test_a_stored_tripwire_cell_plays_the_tool_loop_that_is_in_its_id(cold_lab, monkeypatch):
    older = cold_lab.folder / "tools.py"
    raising = "\nToolLoop.__init__ = lambda *_, **__: 1 / 0"
    older.write_text(Path(tools.__file__).read_text() + raising)
    monkeypatch.setattr(tools, "__file__", str(older))

    bench = load_bench(cold_lab.cell(bench="tripwire"))

    (played,) = play_cases(bench, cases=islice(bench.cases(), 1))
    assert "ZeroDivisionError" in played.cause


@pytest.mark.parametrize("file", ["words.txt", "arm_a.py", "mine.py"])
def test_a_pipe_is_refused_before_anything_reads_it(planned, file):
    Path(file).unlink()
    os.mkfifo(file)

    with pytest.raises(Refused, match=rf"{file}.*(a pipe|no such Python file)"):
        planned()


def test_endless_cases_are_refused_by_their_size(cold_lab, monkeypatch):
    monkeypatch.setattr(limits, "CASES_BYTES", 50_000)
    Path("endless.py").write_text(
        "from echo import Case, Echo\n"
        "class Endless(Echo):\n"
        "    def cases(self):\n"
        "        yield from (Case(str(n), data='x' * 5000) for n in range(10))\n"
        "        raise AssertionError('read past the limit')"
    )

    with pytest.raises(Refused, match="past the limit of 50,000 bytes"):
        plan_cell(load_cell(Path(cold_lab.cell(bench="endless.py:Endless"))))
