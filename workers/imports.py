"""What a Python file imports, read from its source without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from workers.loader import holds_module

Name = tuple[str, ...]
"""The parts of a dotted name. For `from a import b` it is `a.b`, even if `b` is no module."""


def imported_files(path: Path, root: Path) -> Iterator[Path]:
    """The files under `root` that the import statements of this one would run."""
    if path.suffix != ".py":
        return
    package = path.parent.relative_to(root).parts

    def is_own(top: str) -> bool:
        """The neighbours of an installed package are libraries, which nodes must have too."""
        installed = root.name in ("site-packages", "dist-packages")
        return (top,) == package[:1] if installed else holds_module(root, top)

    yield from files_of(package, root)
    for level, name in imported_names(path):
        if level:
            yield from files_of((*package[: len(package) - level + 1], *name), root)
        elif is_own(name[0]):
            yield from files_of(name, root)


def imported_names(path: Path) -> tuple[tuple[int, Name], ...]:
    """Each name that the file imports, after the number of dots that lead it."""
    return _names_in(path.read_bytes(), path)


@lru_cache(maxsize=256)  # the cells of a study read the same files
def _names_in(source: bytes, path: Path) -> tuple[tuple[int, Name], ...]:
    names: list[tuple[int, Name]] = []
    for node in ast.walk(ast.parse(source, path)):
        if isinstance(node, ast.Import):
            names += ((0, tuple(alias.name.split("."))) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            names += ((node.level, (*module, alias.name)) for alias in node.names)
    return tuple(names)


def files_of(name: Name, root: Path) -> Iterator[Path]:
    """The files under `root` that importing this name would run, its packages' included."""
    for depth in range(1, len(name) + 1):
        stem = root.joinpath(*name[:depth])
        yield from filter(Path.is_file, (stem / "__init__.py", stem.parent / f"{stem.name}.py"))
