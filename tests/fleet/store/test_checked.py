import errno
import os

import pytest

from fleet.analysis import counts, digest_for_tables, verify
from fleet.plan.work import Work
from fleet.store import checked
from tests.support.stored import store_cell


@pytest.fixture
def cell(cold_lab, monkeypatch):
    monkeypatch.setattr(checked, "SETTLED_SECONDS", -1)
    return store_cell(cold_lab.cell(cases=8, run={"shard_size": 4}), "results")


def shards_hashed_by(read, cell):
    hashed, real = set(), checked.hash_name
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checked, "hash_name", lambda content: hashed.add(n := real(content)) or n)
        read(cell)
    return len(hashed & {path.name for path in cell.shard_files()})


@pytest.mark.parametrize("prepare", [counts, digest_for_tables])
def test_only_verify_and_a_resume_hash_what_has_not_changed(cell, prepare):
    prepare(cell)
    counts(cell)
    reads = (counts, verify, lambda cell: Work(cell, None))
    assert [shards_hashed_by(read, cell) for read in reads] == [0, 2, 2]


def test_a_change_is_seen_though_the_size_and_mtime_are_kept(cell):
    assert counts(cell).scored == 8
    path = cell.shard_files()[0]
    before, content = path.stat(), path.read_bytes()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(content[:9] + bytes([content[9] ^ 1]) + content[10:])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(cell).scored == 4


def test_a_file_that_has_just_changed_is_not_remembered(cell, monkeypatch):
    monkeypatch.setattr(checked, "SETTLED_SECONDS", 3600)
    assert [shards_hashed_by(counts, cell) for _ in range(2)] == [2, 2]


def test_a_torn_record_in_a_read_only_folder_only_costs_hashing(cell, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    (cell.folder / checked.FILE).write_text("[1")
    monkeypatch.setattr(checked, "write_atomically", read_only)
    assert (counts(cell).scored, shards_hashed_by(counts, cell)) == (8, 2)
