from workers.host import source_version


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
