import hashlib
import json
import shutil
import stat
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fleet
from fleet.errors import Refused
from fleet.exchange import export, import_results
from fleet.store import locks
from fleet.store.cell import StoredCell
from fleet.store.results import Results
from tests.support.lab import PROJECT
from tests.support.stored import store_cell
from workers import limits

EXAMPLES = PROJECT / "examples"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A partial cell that is in the queue, with a verdict, a slice and a command to notify."""
    cell = store_cell(EXAMPLES / "quiz.toml", tmp_path_factory.mktemp("original"), limit=30)
    with cell.editing() as manifest:
        manifest.run = manifest.run.model_copy(update={"notify": ["./private-hook"]})
        manifest.order.workdir = manifest.order.venues_file = "/private/place"
    StoredCell.create(cell.slice("parity", "a").folder, manifest, cell.cases(), cell.code().files)
    cell.log_path.write_text("/private/place")
    fleet.verdict(cell, cell.cases()["id"][0].as_py(), "fine", author="a tester")
    return cell


@pytest.fixture(scope="module")
def archive(original, tmp_path_factory):
    return export(original, to=tmp_path_factory.mktemp("exports"))[0].path


def files_of(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def repack(path, files, *, sum_again=True):
    if sum_again:
        files["quiz/SHA256SUMS"] = "".join(
            f"{hashlib.sha256(content).hexdigest()}  {name.removeprefix('quiz/')}\n"
            for name, content in files.items()
            if name != "quiz/SHA256SUMS"
        )
    with zipfile.ZipFile(path, "w") as opened:
        for name, content in files.items():
            opened.writestr(name, content)
    return path


def refused(lab, path, message):
    before = set(lab.folder.rglob("*"))
    assert message in lab.fleet("import", path, expect=2).stderr
    assert set(lab.folder.rglob("*")) - before <= {lab.results.folder}


def test_export_then_import_gives_the_same_table(lab, original, archive):
    [made] = lab.json("import", archive.parent)
    assert (made["name"], made["scored"], made["complete"]) == ("quiz", 30, False)
    assert lab.json("table", "quiz") == lab.json("table", original.folder)
    assert len(lab.sql("FROM verdicts")) == 1
    assert lab.results.cell("quiz").slice("parity", "a").code() == original.code()
    lab.fleet("verify", "quiz")


def test_an_archive_that_was_zipped_again_on_a_mac_imports(tmp_path, archive):
    added = ("__MACOSX/._quiz", "__MACOSX/quiz/._x", "quiz/shards/._a.parquet", "quiz/.DS_Store")
    files = dict.fromkeys(added, b"Mac OS X") | files_of(archive)

    made = import_results(repack(tmp_path / "a.zip", files, sum_again=False), results=tmp_path)

    assert made.counts.scored == 30
    assert not list(tmp_path.rglob("._*"))


def test_sha256sums_lists_every_file_and_nothing_private_is_exported(archive):
    files = files_of(archive)
    listed = files.pop("quiz/SHA256SUMS").decode().splitlines()
    assert listed == [f"{hashlib.sha256(c).hexdigest()}  {n[5:]}" for n, c in files.items()]
    assert not any(b"private" in content for content in files.values())


def test_an_import_runs_nothing_and_joins_no_queue(lab, original, archive):
    files, ran = files_of(archive), lab.folder / "ran"
    manifest = original.manifest()
    files["quiz/bench/quiz.py"] = f"open({str(ran)!r}, 'w')".encode()
    manifest.bench.instrument["quiz.py"] = hashlib.sha256(files["quiz/bench/quiz.py"]).hexdigest()
    for name in ("quiz/manifest.json", "quiz/slices/parity/a/manifest.json"):
        files[name] = manifest.model_dump_json().encode()
    files["quiz/slices/parity/a/bench/quiz.py"] = files["quiz/bench/quiz.py"]
    lab.fleet("import", repack(lab.folder / "a.zip", files))
    assert not ran.exists()
    for path in lab.results.folder.rglob("manifest.json"):
        assert "private" not in path.read_text()
    assert fleet.resume(results=lab.results.folder).tables == []


def test_nothing_is_overwritten(lab, archive):
    lab.fleet("import", archive)
    refused(lab, archive, "already exists")
    assert lab.json("import", archive, "--name", "again")[0]["name"] == "again"
    lab.fleet("export", "quiz")
    assert "already exists" in lab.fleet("export", expect=2).stderr
    assert [path.name for path in (lab.folder / "exports").iterdir()] == ["quiz.zip"]


def test_a_name_that_another_command_holds_is_refused(lab, archive):
    with locks.held(lab.results.cell("quiz").lock_path("owner")):
        refused(lab, archive, "Another command")


def test_a_rehearsal_stays_one_under_any_name(lab):
    store_cell(EXAMPLES / "quiz.toml", lab.results.folder, rehearsal=True)
    lab.fleet("export")
    said = lab.fleet("import", "exports", "--name", "real").stdout
    assert said.startswith("Imported real.rehearsal:")
    assert "no model answered" in said


def test_a_damaged_shard_is_named_and_left_out(lab, original):
    shutil.copytree(original.folder, lab.results.folder / "quiz")
    (lab.results.folder / "quiz/shards/torn.parquet").write_bytes(b"PAR1")
    assert "torn.parquet is left out" in lab.fleet("export").stderr
    assert lab.json("import", "exports", "--name", "whole")[0]["scored"] == 30


@pytest.mark.parametrize(
    ("change", "sum_again", "message"),
    [
        ({"quiz/cases.parquet": b"other"}, False, "cases.parquet does not match its hash"),
        ({"quiz/extra": b""}, False, "extra is not in SHA256SUMS"),
        ({"quiz/cases.parquet": None}, False, "cases.parquet is missing"),
        ({"quiz/SHA256SUMS": None}, False, "lacks SHA256SUMS"),
        ({"quiz/cases.parquet": b"other"}, True, "cases.parquet is missing or damaged"),
        ({"quiz/bench/quiz.py": b"other"}, True, "quiz.py is missing or damaged"),
        ({"quiz/manifest.json": b"[]"}, True, "manifest.json cannot be read"),
        ({"quiz/manifest.json": b'{"format": 99}'}, True, "format 99"),
        ({"quiz/shards/x.parquet": b""}, True, "x.parquet does not belong"),
        ({"quiz/../../../escaped": b""}, True, "not a path inside"),
        ({"quiz//escaped": b""}, True, "not a path inside"),
        ({"other/file": b""}, True, "more than one cell"),
    ],
)
def test_an_archive_that_is_not_as_exported_leaves_nothing(
    lab, archive, change, sum_again, message
):
    files = {name: c for name, c in (files_of(archive) | change).items() if c is not None}
    refused(lab, repack(lab.folder / "a.zip", files, sum_again=sum_again), message)


def test_an_absolute_path_a_link_and_a_name_that_climbs_are_refused(lab, archive):
    files = files_of(archive)
    refused(lab, repack(lab.folder / "a.zip", files | {str(lab.folder / "x"): b""}), "not a path")
    link = zipfile.ZipInfo("quiz/link")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(repack(lab.folder / "b.zip", files), "a") as opened:
        opened.writestr(link, "..")
    refused(lab, "b.zip", "is a link")
    manifest = json.loads(files["quiz/manifest.json"]) | {"name": "../escaped"}
    files["quiz/manifest.json"] = json.dumps(manifest).encode()
    refused(lab, repack(lab.folder / "c.zip", files), "cannot name a cell")


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_FILE_BYTES", "ARCHIVE_FILES"])
def test_an_archive_past_a_limit_is_refused(lab, archive, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    refused(lab, archive, "there is room for 3")


@settings(max_examples=60)
@given(st.data())
def test_a_corrupted_archive_is_refused_or_whole(archive, tmp_path_factory, data):
    content, folder = bytearray(archive.read_bytes()), tmp_path_factory.mktemp("odd")
    # The zip's own index is at the end.
    position = -data.draw(st.integers(1, 900) | st.integers(1, len(content)))
    content[position] ^= data.draw(st.integers(1, 255))
    (folder / "a.zip").write_bytes(content[: data.draw(st.sampled_from([None, None, position]))])
    try:
        made = [import_results(folder / "a.zip", results=folder / "results")]
    except Refused:
        made = []
    assert [cell.counts.scored for cell in made] == [30] * len(Results(folder / "results").cells())


@pytest.mark.parametrize("place", ["extra", "shards", "slices", "bench/more"])
def test_a_link_in_a_cell_is_neither_followed_nor_dropped(original, tmp_path, place):
    link = shutil.copytree(original.folder, tmp_path / "quiz") / place
    link.mkdir(exist_ok=True)
    link.symlink_to(link.rename(tmp_path / "elsewhere"))
    with pytest.raises(Refused, match=f"{place} is a link"):
        export(tmp_path / "quiz", to=tmp_path / "exports")
    assert not (tmp_path / "exports").exists()


def test_an_imported_cell_and_its_slices_are_at_rest_and_can_be_exported(archive, tmp_path):
    import_results(archive, results=tmp_path)
    assert Results(tmp_path).cell("quiz").manifest().order.state == "stopped"
    [again] = export("quiz", results=tmp_path, to=tmp_path / "exports")
    assert files_of(again.path) == files_of(archive)
