import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from workers import tools
from workers.loader import INSTALLED_TOOLS, BenchCode

BENCH = b"""
from fleet import Bench
import helpers

class Mine(Bench):
    def cases(self): ...
    def play(self, case, model):
        from tools.words import WORD
        return helpers.NUMBER, WORD, open(self.params["file"]).read()
"""


def code(number):
    files = {
        "mine.py": BENCH,
        "helpers.py": f"NUMBER = {number}".encode(),
        "tools/words.py": b"from helpers import NUMBER\nWORD = f'word {NUMBER}'",
        "_params/file/data.txt": f"data {number}".encode(),
    }
    return BenchCode("mine:Mine", {}, {"file": "_params/file/data.txt"}, files)


def test_two_versions_of_a_bench_in_one_process_each_see_their_own_files(tmp_path):
    one, two = code(1).load(tmp_path), code(2).load(tmp_path)

    assert one.play(None, None) == (1, "word 1", "data 1")
    assert two.play(None, None) == (2, "word 2", "data 2")
    assert "helpers" not in sys.modules


def test_benches_that_load_at_once_each_find_their_files_whole(tmp_path):
    source = b"""
from fleet import Bench
class Mine(Bench):
    cases = play = None
    def __init__(self, params): self.size = len(open(params["file"]).read())
"""
    large = BenchCode("mine:Mine", {}, {"file": "f"}, {"mine.py": source, "f": b"x" * 3_000_000})
    folders = [tmp_path / str(number // 4) for number in range(40)]
    with ThreadPoolExecutor(4) as threads:
        assert {bench.size for bench in threads.map(large.load, folders)} == {3_000_000}


def with_tools(imports, stored):
    source = f"{imports}\nclass Mine:\n    def __init__(self, params): self.loop = ToolLoop"
    files = {"mine.py": source.encode(), "_elsewhere/0123abcd/tools.py": stored}
    return BenchCode("mine:Mine", {}, {}, files)


OLDER_TOOLS = INSTALLED_TOOLS.read_bytes() + b"\nToolLoop.is_older = True"


@pytest.mark.parametrize(
    "imports",
    [
        "from workers.tools import ToolLoop",
        "from workers import limits, tools; ToolLoop = tools.ToolLoop",
        "import workers.tools; ToolLoop = workers.tools.ToolLoop",
        "from fleet import Bench, ToolLoop",
    ],
)
def test_a_bench_that_stored_the_tool_loop_gets_its_own_copy(tmp_path, imports):
    assert with_tools(imports, OLDER_TOOLS).load(tmp_path).loop.is_older
    for other in (INSTALLED_TOOLS.read_bytes(), b"# a file of the user's with the same name"):
        assert with_tools(imports, other).load(tmp_path).loop is tools.ToolLoop


def test_a_bench_built_on_an_installed_one_does_not_mix_two_tool_loops(tmp_path):
    with pytest.raises(ImportError, match=r"tools\.py has changed"):
        with_tools("from workers.benches.tripwire import Tripwire", OLDER_TOOLS).load(tmp_path)
