"""The public surface, as one line for each thing that a user's program may rely on."""

from __future__ import annotations

import ast
import dataclasses
import inspect
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path

import click

import fleet
import fleet.testing
import workers
from fleet.cli import main
from fleet.config.cell import CellSettings
from fleet.config.venues import VenuesFile
from fleet.plan.benches import GROUP
from fleet.report import report
from fleet.runner.metrics.catalog import METRICS

SNAPSHOT = Path(__file__).parents[1] / "tests" / "promises" / "surface.txt"
BORROWED = "stored bench imports "


def surface() -> set[str]:
    names = {f"fleet.{name}": getattr(fleet, name) for name in fleet.__all__}
    names |= {f"fleet.testing.{n}": getattr(fleet.testing, n) for n in fleet.testing.__all__}
    names["fleet.report.report"] = report
    python = (line for name, thing in names.items() for line in _python(name, thing))
    metrics = (f"metric {m.name} {label}".strip() for m in METRICS for label in ("", *m.labels))
    return {*python, *_commands(main, "fleet"), *_settings(), *_benches(), *metrics, *_borrowed()}


def _python(name: str, thing: object) -> Iterator[str]:
    yield f"python {name}"
    if inspect.isfunction(thing) or dataclasses.is_dataclass(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            position = f" at {place}" if parameter.kind < parameter.KEYWORD_ONLY else ""
            if parameter.name != "self":
                yield f"python {name}({parameter.name}{position})"
    if inspect.isclass(thing):
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                yield from _python(f"{name}.{member}", value)


def _commands(command: click.Command, path: str) -> Iterator[str]:
    yield f"command {path}"
    for option in (param for param in command.params if isinstance(param, click.Option)):
        for flag in (*option.opts, *option.secondary_opts):
            for choice in ("", *getattr(option.type, "choices", ())):
                yield f"command {path} {flag} {choice}".strip()
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{path} {name}")


def _settings() -> Iterator[str]:
    for root in (CellSettings, VenuesFile):
        schema = root.model_json_schema()
        for table, definition in {root.__name__: schema, **schema["$defs"]}.items():
            for key, value in definition["properties"].items():
                yield from (f"toml {table}.{key} {c}".strip() for c in ("", *value.get("enum", ())))


def _benches() -> Iterator[str]:
    for entry in entry_points(group=GROUP):
        bench = entry.load()
        yield from (f"bench {entry.name} param {key}" for key in bench.Params.model_fields)
        yield from (f"bench {entry.name} view {view}" for view in bench.views)
        if isinstance(bench.measures, dict):
            yield from (f"bench {entry.name} measure {measure}" for measure in bench.measures)


def _borrowed() -> Iterator[str]:
    """A built-in bench's stored copy takes these from whichever release resumes its cell."""
    for path in Path(workers.__file__).parent.glob("benches/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("workers"):
                yield from (f"{BORROWED}{node.module}.{alias.name}" for alias in node.names)
