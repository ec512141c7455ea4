"""Find the bench that a cell names."""

from __future__ import annotations

import inspect
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

from fleet.errors import suggest
from workers import limits
from workers.bench import Bench
from workers.loader import import_from

GROUP = "fleet.benches"
WORKERS = Path(limits.__file__).resolve().parent


class NoSuchBench(Exception):
    """Its message completes a sentence that starts with "bench"."""


def find_bench(name: str, beside: Path) -> type[Bench]:
    """The bench with this registered name, or at `file.py:Class` relative to `beside`."""
    file, colon, attribute = name.rpartition(":")
    if not colon:
        registered = entry_points(group=GROUP)
        if name.endswith(".py"):
            raise NoSuchBench(f'must name a class too, as in "{name}:Quiz".')
        if name not in registered.names:
            raise NoSuchBench(f"{name!r} is not known. {suggest(name, registered.names)}")
        found: type[Bench] = registered[name].load()
        return found
    path = (beside / file).resolve()
    if not path.is_file() or path.suffix != ".py":
        hint = suggest(path.name, [other.name for other in path.parent.glob("*.py")])
        hint = hint or "Write its path as seen from this file."
        raise NoSuchBench(f"names {beside / file}, and there is no such Python file. {hint}")
    root, module = import_root(path)
    members = vars(import_from(root, module, version=uuid4().hex))
    benches: dict[str, type[Bench]] = {
        key: member
        for key, member in members.items()
        if inspect.isclass(member) and issubclass(member, Bench) and member is not Bench
    }
    if attribute not in benches:
        hint = suggest(attribute, benches) or "Make it a subclass of fleet.Bench."
        raise NoSuchBench(f"{attribute!r} is no Bench in {file}. {hint}")
    return benches[attribute]


def source_folder(name: str, beside: Path) -> Path:
    """Where a bench's own code is, found without running any of it."""
    # Listing entry points reads every installed package, and no registered name has a colon.
    for entry in () if ":" in name else entry_points(group=GROUP, name=name):
        if (spec := find_spec(entry.module.partition(".")[0])) and spec.origin:
            return (
                Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            )
    return (beside / name).resolve().parent


def import_root(source: Path) -> tuple[Path, str]:
    """The folder from which a file is imported, and its name as a module from there."""
    root = source.parent
    # A built-in bench finds the rest of `workers` installed on each node.
    while (root / "__init__.py").exists() and root.parent != WORKERS:
        root = root.parent
    parts = source.relative_to(root).with_suffix("").parts
    return root, ".".join(parts).removesuffix(".__init__")
