import json
import tomllib

import jsonschema
import pytest
from aiohttp import web

from fleet.config.venues import load_venues
from tests.support.server import ModelServer


def listing(*cards):
    return lambda: web.json_response({"data": list(cards)})


def test_a_running_server_gets_a_real_table_in_two_commands(lab):
    server = lab.enter_context(ModelServer(model='odd "name"/7b', answer=lambda _: "144"))

    lab.fleet("init", server.url)
    table = lab.table("submit", "cells/quiz.toml")

    assert (table["scored"], table["measures"]["right"]["k"]) == (40, 1)


@pytest.mark.parametrize(
    ("owner", "routes", "kind", "cap"),
    [
        ("vllm", {}, "vllm", 4),
        ("llamacpp", {"/props": {"total_slots": 3}}, "llamacpp", 3),
        ("library", {"/api/version": {"version": "0.12"}}, "ollama", 1),
        ("openai", {"/health/liveliness": "I'm alive!"}, "litellm", 4),
        ("someone", {}, "openai", 4),
    ],
)
def test_the_kind_of_server_is_found_out(cold_lab, owner, routes, kind, cap):
    server = cold_lab.enter_context(ModelServer())
    cards = [{"id": name, "owned_by": owner} for name in ("text-embed", "chatty")]
    server.routes = {
        path: lambda body=body: web.json_response(body) for path, body in routes.items()
    }
    server.routes["/v1/models"] = listing(*cards)

    cold_lab.fleet("init", "lab", "--url", f"127.0.0.1:{server.port}/")

    venue = load_venues(cold_lab.folder / "lab" / "venues.toml").venues["local"]
    assert (venue.kind, venue.concurrency, venue.model, venue.url) == (
        kind,
        cap,
        "chatty",
        server.url,
    )


def test_nothing_is_overwritten(cold_lab):
    server = cold_lab.enter_context(ModelServer())
    mine = cold_lab.folder / "venues.toml"
    mine.write_text("# mine")

    said = cold_lab.fleet("init", server.url).stdout

    assert mine.read_text() == "# mine"
    assert "Left as they were: venues.toml" in said
    assert f'url = "{server.url}"' in said
    assert "Wrote 0 files" in cold_lab.fleet("init", server.url).stdout


def test_a_server_that_comes_after_a_plain_init_names_all_that_must_change(cold_lab):
    server = cold_lab.enter_context(ModelServer())
    cold_lab.fleet("init")

    said = " ".join(cold_lab.fleet("init", server.url).stdout.split())

    assert "in cells/quiz.toml and cells/base/local.toml" in said
    assert "in place of any [venues.local]" in said


def test_a_server_that_cannot_be_asked_is_explained_and_nothing_is_written(cold_lab):
    server = cold_lab.enter_context(ModelServer(key="secret"))

    def refusal(*options):
        return cold_lab.fleet("init", "lab", "--url", server.url, *options, expect=2).stderr

    assert "--api-key-env" in refusal()
    assert "NO_SUCH_KEY holds no key" in refusal("--api-key-env", "NO_SUCH_KEY")
    server.key = None
    assert "Did you mean 'test-model'?" in refusal("--model", "test-modle")
    server.routes["/v1/models"] = listing()
    assert "lists no model" in refusal()
    server.stop()
    assert "Nothing answers" in refusal()
    assert not (cold_lab.folder / "lab").exists()


def test_the_schemas_take_every_file_written_and_catch_a_misspelt_key(cold_lab):
    cold_lab.fleet("init")
    files = {
        "venues": [cold_lab.folder / "venues.toml"],
        "cell": cold_lab.folder.glob("cells/**/*.toml"),
    }
    for kind, paths in files.items():
        schema = json.loads((cold_lab.folder / "schemas" / f"{kind}.json").read_text())
        validator = jsonschema.Draft202012Validator(schema)
        for path in paths:
            settings = tomllib.loads(path.read_text())
            validator.validate(settings)
            assert not validator.is_valid(settings | {"modle": {}})
