import pytest

from workers.blame import blame


def test_the_line_is_the_deepest_of_the_benchs_own(tmp_path):
    def run(name, source, **names):
        exec(compile(source, tmp_path / name, "exec"), names)
        return names

    library = run(".venv/lib/site-packages/library.py", "def fail(): raise KeyError(7)")
    helper = run("parts/helper.py", "\ndef ask(): fail()", fail=library["fail"])
    with pytest.raises(KeyError) as caught:
        run("bench.py", "ask()", ask=helper["ask"])

    assert blame(caught.value, tmp_path) == "parts/helper.py, line 2: KeyError: 7"
    assert blame(caught.value, tmp_path / "bench.py") == "bench.py, line 1: KeyError: 7"
    assert blame(caught.value) == "KeyError: 7"
