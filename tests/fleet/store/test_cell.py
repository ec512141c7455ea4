"""A commit that fails at any step leaves results that open and resume whole."""

import errno
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.stored import store_cell

STEPS = ("open", "write", "fsync the file", "rename", "fsync the folder")


class Saboteur:
    """Fails one step of the atomic writes, counting from the first. A write gets half done."""

    def __init__(self, patch, step, error):
        self._steps = itertools.count()
        self._step, self._error = step, error
        real_open = Path.open

        def opening(path, mode="r", *rest, **options):
            if mode != "wb":
                return real_open(path, mode, *rest, **options)
            self._maybe_fail()
            return _TornFile(real_open(path, mode), self._maybe_fail)

        patch.setattr(Path, "open", opening)
        patch.setattr(os, "fsync", self._before(os.fsync))
        patch.setattr(Path, "replace", self._before(Path.replace))
        if error is SystemExit:  # a killed process tidies nothing
            patch.setattr(Path, "unlink", lambda *_, **__: None)

    def _before(self, call):
        return lambda *arguments: (self._maybe_fail(), call(*arguments))[1]

    def _maybe_fail(self):
        if next(self._steps) == self._step:
            raise self._error


class _TornFile:
    def __init__(self, file, maybe_fail):
        self._file, self._maybe_fail = file, maybe_fail
        self.flush, self.fileno = file.flush, file.fileno

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()

    def write(self, content):
        self._file.write(content[: len(content) // 2])
        self._maybe_fail()
        self._file.write(content[len(content) // 2 :])


FAILURES = [OSError(errno.ENOSPC, "No space left on device"), SystemExit]


@pytest.mark.slow
def test_a_failure_at_each_step_of_a_commit_leaves_a_cell_that_resumes_whole(lab):
    lab.serve()
    names = []
    for number, (step, error) in enumerate(itertools.product(range(len(STEPS)), FAILURES)):
        names.append(name := f"cell{number}")
        cell = store_cell(lab.cell(name, cases=12, run={"shard_size": 4}), "results", limit=8)
        last = cell.scan().whole[-1]
        content = last.read_bytes()
        last.unlink()

        with pytest.MonkeyPatch.context() as patch:
            Saboteur(patch, step, error)
            with pytest.raises((OSError, SystemExit)):
                cell.commit(content)

        assert cell.scan().damaged == {}
        renamed = step > STEPS.index("rename")
        assert lab.table("table", name)["scored"] == (8 if renamed else 4)

    assert [table["scored"] for table in lab.json("resume", *names)] == [12] * len(names)
    assert all(cell["ok"] and not cell["repeats"] for cell in lab.json("verify"))


@pytest.mark.parametrize("error", FAILURES)
@pytest.mark.parametrize("step", range(len(STEPS)))
def test_a_failure_while_editing_the_manifest_leaves_the_old_one_or_the_new(cold_lab, step, error):
    cell = store_cell(cold_lab.cell(cases=1), "results")

    with pytest.MonkeyPatch.context() as patch:
        Saboteur(patch, step, error)
        with pytest.raises((OSError, SystemExit)), cell.editing() as manifest:
            manifest.order.limit = 7

    assert cell.manifest().order.limit == (7 if step > STEPS.index("rename") else None)


@pytest.fixture
def small_disk(lab):
    folder = lab.results.folder
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here: that takes root, on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
def test_a_disk_that_really_fills_stops_the_run_clearly(lab, small_disk):
    lab.serve()
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(1_900_000))

    said = lab.fleet("submit", lab.cell(cases=200, run={"shard_size": 4}), expect=3).stderr

    assert "No space left on device" in said
    assert 0 < lab.table("table")["scored"] < 200
    ballast.unlink()
    assert lab.table("resume")["scored"] == 200
    assert lab.table("verify")["ok"]
