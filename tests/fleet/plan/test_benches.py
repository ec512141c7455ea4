import pytest

from tests.support.lab import GOOD_CELL

BENCH = """from fleet import Bench, Case, Rate
class B(Bench):
    measures = {{"m": Rate({measure!r})}}
    def cases(self): return {cases}
    def play(self, case, model): ...
"""


@pytest.mark.parametrize(
    ("cases", "measure", "expected"),
    [
        ('[Case("a"), Case("a")]', "true", "two cases have the id 'a'"),
        ("[Case(7)]", "true", "a case's id must be plain text, not 7"),
        ('[Case("a", dials={"venue": 1})]', "true", "'venue' is named like a built-in column"),
        ('[Case("a", data={1, 2})]', "true", "data of case 'a' must be JSON"),
        ('[Case("a")]', "outcome = = 1", "has a bad measure, 'm'"),
        ("self.params['n']", "true", "b.py, line 4: KeyError: 'n'"),
        ("[", "true", "SyntaxError"),
    ],
)
def test_a_mistake_in_a_bench(refusal, cases, measure, expected):
    bench = BENCH.format(cases=cases, measure=measure)
    assert expected in refusal(GOOD_CELL.replace("echo.py:Echo", "b.py:B"), b_py=bench)


@pytest.mark.parametrize(
    "line", ['measures = [Rate("true")]', 'measures = {"m": "true"}', "levels = [2]", "note = 1"]
)
def test_a_declaration_of_the_wrong_shape_is_shown_the_right_one(refusal, line):
    bench = BENCH.format(cases='[Case("a")]', measure="true") + f"    {line}\n"
    name = line.split()[0]
    said = refusal(GOOD_CELL.replace("echo.py:Echo", "b.py:B"), b_py=bench)
    assert f"write `{name}` like this: {name} = " in said


def test_params_that_are_no_model_are_refused(refusal):
    bench = BENCH.format(cases='[Case("a")]', measure="true") + "    class Params: ...\n"
    said = refusal(GOOD_CELL.replace("echo.py:Echo", "b.py:B"), b_py=bench)
    assert "must be a subclass of pydantic's BaseModel" in said


def test_a_plug_in_that_does_not_import_is_shown_its_line(refusal, cold_lab, monkeypatch):
    (about := cold_lab.folder / "installed/plug-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: plug\nVersion: 1")
    (about / "entry_points.txt").write_text("[fleet.benches]\nplug = broken_plug:B")
    (about.parent / "broken_plug.py").write_text("\n1 / 0")
    monkeypatch.syspath_prepend(about.parent)

    said = refusal(GOOD_CELL.replace("echo.py:Echo", "plug"))

    assert "bench 'plug': broken_plug.py, line 2: ZeroDivisionError" in said
