"""A mistake in a file is refused before Ray starts, with the file, the key and the way out."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleet.client.resolve import resolve
from fleet.config.cell import CellSettings, RunSettings, WatchRule, load_cell
from fleet.config.venues import load_venues
from fleet.errors import Refused
from tests.support.lab import GOOD_CELL, PROJECT, toml
from workers import limits
from workers.providers.validate import validate
from workers.settings import ModelSettings, Price, Venue


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (
            GOOD_CELL + "temprature = 1",
            "model.temprature is not a known key. Did you mean 'temperature'?",
        ),
        (
            GOOD_CELL.replace("[model]", "[Model]"),
            "Model is not a known key. Did you mean 'model'?",
        ),
        (GOOD_CELL + 'seed = "1"', "model.seed should be a valid integer, not '1'."),
        (GOOD_CELL + "top_p = 2", "model.top_p should be less than or equal to 1, not 2."),
        (GOOD_CELL + 'thinking = "Off"', "model.thinking cannot be 'Off'. Did you mean 'off'?"),
        (
            GOOD_CELL + '[run]\nvenues = ["sprak"]',
            "run.venues names 'sprak', which is not in venues.toml. Did you mean 'spark'?",
        ),
        (
            GOOD_CELL + "[params]\ncasse = 3",
            "params.casse is not a known key. Did you mean 'cases'?",
        ),
        (GOOD_CELL + '[params]\ncases = "many"', "params.cases should be a valid integer"),
        (GOOD_CELL + "[params]\ncases = 0", "bench 'echo.py:Echo': it has no cases"),
        (
            GOOD_CELL + '[[run.watch]]\nmeasure = "evn"\nabove = 1',
            "run.watch[0].measure 'evn' is not a measure. Did you mean 'even'?",
        ),
        (
            GOOD_CELL + '[[run.watch]]\nmeasure = "even"\nabove = 0.5',
            "run.watch[0].above should be a count or the name of a cell, not 0.5.",
        ),
        (
            GOOD_CELL + '[[run.watch]]\nmeasure = "even"\nbelow = 1',
            "run.watch[0].below is for a mean.",
        ),
        (GOOD_CELL + '[[run.watch]]\nmeasure = "cost"', "run.watch[0] needs one of `above` and"),
        (
            GOOD_CELL + '[[run.watch]]\nmeasure = "even"\nabov = 1',
            "run.watch[0].abov is not a known key. Did you mean 'above'?",
        ),
        (GOOD_CELL + '[run]\nnotify = ["./tell"]', "run.notify names './tell', which is missing"),
        (
            GOOD_CELL.replace("test-model", "test-modle"),
            "model.name is 'test-modle', which no venue in venues.toml serves. "
            "Did you mean 'test-model'?",
        ),
        (
            GOOD_CELL.replace("echo.py:Echo", "clinc"),
            "bench 'clinc' is not known. Did you mean 'clinic'?",
        ),
        (
            GOOD_CELL.replace(":Echo", ":Eco"),
            "bench 'Eco' is no Bench in echo.py. Did you mean 'Echo'?",
        ),
        (
            GOOD_CELL.replace("echo.py", "eco.py"),
            "bench names eco.py, and there is no such Python file. Did you mean 'echo.py'?",
        ),
        ('bench = "clinic"', "model is missing. Add it: the model under test, and how"),
        (GOOD_CELL + "trials = 3", "model.trials is not a known key. It may belong at the top"),
        (
            GOOD_CELL + "budget_usd = 3",
            "model.budget_usd is not a known key. It may belong in [run]",
        ),
        (GOOD_CELL + 'model = "m"', "model.model is not a known key. The choices are"),
        ('bench = "clinic"\nmodel = "m"', "model should be a table, with its keys under [model]."),
        (
            GOOD_CELL.replace("echo.py:Echo", "prompts") + '[params]\nfile = "~nobody-here/p.csv"',
            "params.file names ~nobody-here/p.csv, which does not exist.",
        ),
        ('extends = "bas.toml"\n' + GOOD_CELL, "extends: bas.toml does not exist."),
        ('extends = "cell.toml"\n' + GOOD_CELL, "extends goes round in a circle"),
        (
            f"trials = {limits.TRIALS + 1}\n" + GOOD_CELL,
            "trials should be less than or equal to 1000",
        ),
    ],
)
def test_a_mistake_in_a_cell(refusal, cell, expected):
    said = refusal(cell)
    assert said.startswith(f"Error: cell.toml: {expected}")
    assert said.count("\n") == 1


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (GOOD_CELL + "seed = ", "is not valid TOML"),
        (GOOD_CELL.encode("utf-16"), "is not UTF-8 text"),
        (GOOD_CELL + "#" * limits.SETTINGS_BYTES, "is larger than the limit"),
        (GOOD_CELL + "x = " + "[" * 40 + "]" * 40, "is nested deeper than the limit"),
        (GOOD_CELL + "x = " + "[" * 9000 + "]" * 9000, "is nested deeper than the limit"),
    ],
    ids=["syntax", "encoding", "size", "nesting", "recursion"],
)
def test_a_file_that_cannot_be_read(refusal, cell, expected):
    assert refusal(cell).startswith(f"Error: cell.toml {expected}")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"kind": "vLLM"}, "venues.v.kind cannot be 'vLLM'. Did you mean 'vllm'?"),
        ({"url": "spark:8000"}, "venues.v.url must look like http://"),
        ({"node": "spark a"}, "venues.v.node must be up to 63 letters"),
        ({"concurrency": 0}, "venues.v.concurrency should be greater than or equal to 1"),
        ({"concurency": 4}, "venues.v.concurency is not a known key. Did you mean 'concurrency'?"),
        (
            {"price": {"input": 1, "ouput": 2}},
            "venues.v.price.ouput is not a known key. Did you mean 'output'?",
        ),
        ({"extra_body": {"seed": 3}}, "venues.v: extra_body.seed sets the model's seed"),
    ],
)
def test_a_mistake_in_the_venues(refusal, change, expected):
    venue = {"kind": "vllm", "url": "http://127.0.0.1:1", "model": "test-model", "concurrency": 4}
    said = refusal(venues_toml=toml({"venues": {"v": venue | change}}))
    assert said.startswith(f"Error: venues.toml: {expected}")
    assert said.count("\n") == 1


@pytest.mark.parametrize(
    "change",
    [
        {"api_key": "sk-SECRET"},
        {"api_key_env": "sk-SECRET"},
        {"headers_env": {"x-key": "sk-SECRET"}},
        {"headers": "Authorization: sk-SECRET"},
        {"url": "http://me:sk-SECRET@127.0.0.1:1/v1"},
        {"url": "me:sk-SECRET@127.0.0.1"},
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(refusal, change):
    venue = {"kind": "vllm", "url": "http://127.0.0.1:1", "model": "test-model", "concurrency": 4}
    said = refusal(venues_toml=toml({"venues": {"v": venue | change}}))
    assert next(iter(change)) in said
    assert "SECRET" not in said


def test_a_mistake_in_a_base_is_laid_at_that_files_door(refusal):
    said = refusal('extends = "base.toml"\n' + GOOD_CELL, base_toml="[model]\nsed = 1")
    assert said.startswith("Error: base.toml: model.sed")


def test_a_budget_is_refused_where_a_paid_venue_has_no_price(refusal, cold_lab):
    cold_lab.venue("spark", api_key_env="KEY")
    assert "venues.spark.price is missing" in refusal(GOOD_CELL + "[run]\nbudget_usd = 1")


def test_later_files_override_earlier_ones_key_by_key(tmp_path):
    files = {
        "root": GOOD_CELL + "seed = 1\ntop_k = 1\ntop_p = 0.1",
        "left": 'extends = "root.toml"\n[model]\ntop_k = 2\nseed = 2',
        "right": 'extends = "root.toml"\n[model]\nseed = 3',
        "cell": '\ufeffextends = ["left.toml", "right.toml"]\r\n[model]\r\ntop_p = 0.4\r\n',
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_bytes(text.encode())

    model = load_cell(tmp_path / "cell.toml").settings.model

    assert (model.name, model.top_k, model.seed, model.top_p) == ("test-model", 2, 3, 0.4)


SCALARS = st.one_of(st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False))
TEXTS = st.text(max_size=8) | st.sampled_from(["http://[", "http://a:b", "/", "..", "\0", "a.py:"])
VALUES = st.recursive(
    SCALARS | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
)
PLACES = [
    (*table, key)
    for table, model in {
        ("cell",): CellSettings,
        ("cell", "model"): ModelSettings,
        ("cell", "run"): RunSettings,
        ("cell", "run", "watch", 0): WatchRule,
        ("lab", "venues", "v"): Venue,
        ("lab", "venues", "v", "price"): Price,
    }.items()
    for key in model.model_fields
]


@pytest.mark.slow
@settings(max_examples=400, suppress_health_check=list(HealthCheck))
@given(place=st.sampled_from(PLACES), value=VALUES)
def test_any_value_at_any_key_is_taken_or_refused(cold_lab, place, value):
    venue = {"kind": "vllm", "url": "http://127.0.0.1:1", "model": "m", "concurrency": 1}
    files = table = {
        "cell": {"bench": "echo.py:Echo", "params": {"cases": 1}, "model": {"name": "m"}},
        "lab": {"venues": {"v": venue | {"price": {"input": 1, "output": 1}}}},
    }
    files["cell"]["run"] = {"watch": [{"measure": "even", "above": 1}]}
    for key in place[:-1]:
        table = table[key]
    table[place[-1]] = value
    for name, content in files.items():
        (cold_lab.folder / f"{name}.toml").write_text(toml(content))

    with contextlib.suppress(Refused):
        resolved = resolve("cell.toml", cold_lab.results, "lab.toml", rehearse=False)
        assert resolved.venues["v"].server


@pytest.mark.parametrize("path", sorted(PROJECT.glob("cells/*-*.toml")), ids=lambda path: path.stem)
def test_every_shipped_cell_has_a_shipped_venue_that_takes_its_settings(path):
    model = load_cell(path).settings.model
    venues = [
        v for v in load_venues(PROJECT / "venues.toml").venues.values() if v.model == model.name
    ]
    assert venues
    assert [validate(venue, model).refusals for venue in venues] == [[]] * len(venues)


def test_names_and_addresses_are_explained_in_words(refusal):
    said = refusal(venues_toml='cluster.address = "head"\n[venues."my box"]')
    assert "cluster.address must look like head.lan:6379." in said
    assert "venues.my box needs another name" in said


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("quiz.toml", "Did you mean 'cells/quiz.toml'?"),
        ("cells/quizz.toml", "Did you mean 'quiz.toml'?"),
        ("cells/other.toml", "start a lab folder with `fleet init`"),
        ("echo.py", "is a bench, not a cell"),
        ("cells/quiz.toml", "venues.toml does not exist. Work in a lab folder"),
    ],
)
def test_a_file_that_is_not_there(cold_lab, given, advice):
    (cold_lab.folder / "cells").mkdir()
    cold_lab.cell("cells/quiz")
    cold_lab.cell("beside")
    assert advice in cold_lab.fleet("submit", given, expect=2).stderr
