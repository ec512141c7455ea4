import re

from tests.support.lab import PROJECT
from workers.node.version import source_version


def test_the_source_version_follows_the_code_that_nodes_supply(tmp_path):
    (tmp_path / "benches").mkdir()
    (tmp_path / "tools.py").write_bytes(b"x = 1\n")
    before = source_version(tmp_path)

    (tmp_path / "benches/quiz.py").write_text("sent by the head")
    (tmp_path / "._tools.py").write_bytes(b"\xff left by macOS")
    (tmp_path / "tools.py").write_bytes(b"x = 1\r\n")
    assert source_version(tmp_path) == before

    (tmp_path / "tools.py").write_bytes(b"x = 2\n")
    assert source_version(tmp_path) != before


def test_it_covers_every_file_that_one_bench_imports_from_another(tmp_path):
    sources = "".join(path.read_text() for path in PROJECT.glob("workers/benches/**/*.py"))
    imported = set(re.findall(r"(?:from|import) workers\.(benches[\w.]*)", sources))
    assert imported

    for module in imported:
        before = source_version(tmp_path)
        file = tmp_path / f"{module.replace('.', '/')}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x = 1")
        assert source_version(tmp_path) != before, module
